"""Renders a pattern for Heat. A pattern file becomes one flat template."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from nova_holistic.model.hints import HOLD
from nova_holistic.model.rules import hint_name
from nova_holistic.patterns import ports, scripts
from nova_holistic.patterns.hot import dialects, kinds
from nova_holistic.patterns.hot.inputs import Rendered
from nova_holistic.patterns.pattern import Component, Output, Pattern, Role, Volume
from nova_holistic.patterns.tokens import POOL_HINT

Resources = Iterator[tuple[str, dict[str, Any]]]

_COMPONENT = "component"


class PoolToken(NamedTuple):
    token: str
    zone: str | None


@dataclass
class Tokens:
    """The tokens that send each server to its hold, and each volume to its pool."""

    #: The token of each role. A server's token is ``ROLE_TOKEN.NUMBER``.
    holds: Mapping[str, str] = field(default_factory=dict)
    #: By role, server and volume.
    pools: Mapping[tuple[str, int, str], PoolToken] = field(default_factory=dict)


def render_stack(pattern: Pattern, tokens: Tokens) -> Rendered:
    if pattern.rewrite:
        return pattern.rewrite(tokens.holds, tokens.pools)
    return Rendered(template=_flat_template(pattern, tokens))


def render(pattern: Pattern, tokens: Tokens) -> dict[str, Any]:
    """Return only the top template."""
    return render_stack(pattern, tokens).template


def _flat_template(pattern: Pattern, tokens: Tokens) -> dict[str, Any]:
    resources: dict[str, Any] = {}
    for role in pattern.roles.values():
        resources |= dict(_servers(pattern, role, tokens))
    for component in pattern.components.values():
        resources |= dict(_software(pattern, component))
    outputs = {
        f"{name}.{key}": {"value": _value(pattern, Output(name, key))}
        for name, component in pattern.components.items()
        for key in component.outputs
    }
    return {
        dialects.HOT: "2021-04-16",
        "description": f"The pattern {pattern.name}",
        "resources": resources,
        "outputs": outputs,
    }


def component_of(resource: str) -> str | None:
    kind, *rest = resource.split(".")
    return rest[0] if kind == _COMPONENT and rest else None


class _TemplateDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(template: Mapping[str, Any]) -> str:
    return yaml.dump(template, Dumper=_TemplateDumper, sort_keys=False, width=1000)


def _resource(kind: str, /, **properties: Any) -> dict[str, Any]:
    return {"type": kind, "properties": {k: v for k, v in properties.items() if v}}


def _servers(pattern: Pattern, role: Role, tokens: Tokens) -> Resources:
    hints: dict[str, Any] = {key: value for key, (value,) in role.all_hints.items()}
    if role.group:
        hints["group"] = {"get_resource": (group := f"group.{role.group.name}")}
        name, policies = f"{pattern.name}-{role.group.name}", [role.group.policy.value]
        yield group, _resource(kinds.SERVER_GROUP, name=name, policies=policies)
    has_agent = any(each.server == role.name for each in pattern.components.values())
    for nth in range(role.size):
        server, name = f"server.{role.name}.{nth}", f"{pattern.name}-{role.server(nth)}"
        networking = ports.render(role, nth)
        for key, properties in networking.ports.items():
            yield key, _resource("OS::Neutron::Port", **properties)
        yield (
            server,
            _resource(
                kinds.SERVER,
                name=name,
                flavor=role.flavor.name,
                image=role.image and role.image.name,
                key_name=role.key_name and role.key_name.name,
                **networking.properties,
                availability_zone=role.zone,
                scheduler_hints=hints | _hold_hint(tokens, role, str(nth)),
                user_data_format="SOFTWARE_CONFIG" if has_agent else "RAW",
                software_config_transport=has_agent and "POLL_SERVER_HEAT",
            ),
        )
        for volume in role.volumes:
            key = f"{role.name}.{nth}.{volume.name}"
            made = _resource(
                kinds.VOLUME,
                name=f"{name}-{volume.name}",
                size=volume.size,
                volume_type=volume.type and volume.type.name,
            )
            _add_pool_hint(made["properties"], tokens, role, nth, volume)
            yield f"volume.{key}", made
            # Attach it separately, because a block device would delay the boot.
            yield (
                f"attachment.{key}",
                _resource(
                    kinds.ATTACHMENT,
                    instance_uuid={"get_resource": server},
                    volume_id={"get_resource": f"volume.{key}"},
                ),
            )


def _hold_hint(tokens: Tokens, role: Role, nth: str) -> dict[str, str]:
    token = tokens.holds.get(role.name)
    return {hint_name(HOLD): f"{token}.{nth}"} if token else {}


def _add_pool_hint(
    properties: dict[str, Any], tokens: Tokens, role: Role, nth: int, volume: Volume
) -> None:
    if pool := tokens.pools.get((role.name, nth, volume.name)):
        properties.setdefault(kinds.HINTS, {})[POOL_HINT] = pool.token
        if pool.zone:
            # Otherwise Cinder would look only in its default zone.
            properties["availability_zone"] = pool.zone


def _software(pattern: Pattern, component: Component) -> Resources:
    config, role = f"config.{component.name}", pattern.roles[component.server]
    inputs = {key: _value(pattern, each) for key, each in component.inputs.items()}
    yield (
        config,
        _resource(
            "OS::Heat::SoftwareConfig",
            group="script",
            inputs=[
                {"name": key, "type": "Json" if _is_list(pattern, each) else "String"}
                for key, each in component.inputs.items()
            ],
            outputs=[{"name": name} for name in component.outputs],
            config=scripts.guarded(component),
        ),
    )
    earlier = [f"done.{name}" for name in component.after]
    runs = _runs(pattern, component.name)
    # These two resources stand for all the runs. Without them, each run of the next
    # component would have to list every run of this one.
    if any(component.name in other.after for other in pattern.components.values()):
        yield f"done.{component.name}", {"type": "OS::Heat::None", "depends_on": runs}
    for name in component.outputs if role.count else ():
        listed = [{"get_attr": [run, name]} for run in runs]
        yield (
            f"output.{component.name}.{name}",
            _resource("OS::Heat::Value", value=listed),
        )
    for nth, run in enumerate(runs):
        deployment = _resource(
            "OS::Heat::SoftwareDeployment",
            name=component.name,
            config={"get_resource": config},
            server={"get_resource": f"server.{role.name}.{nth}"},
            signal_transport="HEAT_SIGNAL",
            input_values=inputs,
        )
        disks = [f"attachment.{role.name}.{nth}.{each.name}" for each in role.volumes]
        yield (
            run,
            deployment | ({"depends_on": earlier + disks} if earlier + disks else {}),
        )


def _runs(pattern: Pattern, name: str) -> list[str]:
    role = pattern.roles[pattern.components[name].server]
    return [f"{_COMPONENT}.{name}.{nth}" for nth in range(role.size)]


def _is_list(pattern: Pattern, source: Output | str) -> bool:
    if not isinstance(source, Output):
        return False
    return bool(pattern.roles[pattern.components[source.component].server].count)


def _value(pattern: Pattern, source: Output | str) -> Any:
    if not isinstance(source, Output):
        return source
    if _is_list(pattern, source):
        return {"get_attr": [f"output.{source.component}.{source.name}", "value"]}
    return {"get_attr": [_runs(pattern, source.component)[0], source.name]}
