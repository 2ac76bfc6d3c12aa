"""Reading a cloud file's ``scheduler:`` key, by the definitions of nova.conf."""

from functools import partial
from pathlib import Path
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model.errors import ConfigurationError, InputError
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.text import quoted
from nova_holistic.snapshot import settings
from nova_holistic.snapshot.cloud import Cloud, PolicyFile, Topic, is_uuid

#: Keys of the file that say the same as an option, with that option's name.
_TOP_LEVEL = {"levels": "topology_levels", "default_rules": "default_rules"}


def read(mapping: Any) -> dict[str, Any]:
    """Give each value the type that oslo.config would give it."""
    # Importing oslo.config takes time, which a file without this key need not spend.
    from nova_holistic.conf.scheduler import HOLISTIC_OPTS

    readers: dict[str, values.Reader[Any]] = {
        option.name: partial(_convert, option) for option in HOLISTIC_OPTS
    }
    readers["default_rules"] = values.texts
    readers["cross_az_attach"] = values.flag
    readers["enabled_filters"] = _filter_names
    return values.record(dict, readers)(mapping)


def _convert(option: Any, value: Any) -> Any:
    if option.secret:
        # No tool uses one, so only the fact that it is set is kept.
        return bool(value)
    if isinstance(option.default, dict) and type(value) is dict:
        value = values.mapping_of(values.text)(value)
    elif isinstance(option.default, list) and type(value) is list:
        value = values.texts(value)
    elif value != "":
        value = values.text(value)
    try:
        converted = option.type(value)
    except ValueError as error:
        raise Invalid(str(error)) from None
    # oslo.config takes "nan" and "inf" for numbers.
    return values.number(value) if isinstance(option.default, float) else converted


def _filter_names(value: Any) -> list[str]:
    return [name.strip() for each in values.texts(value) for name in each.split(",")]


def merge_top_level(cloud: Cloud) -> None:
    """Copy two options to the top-level keys that say the same, which tools read."""
    for key, option in _TOP_LEVEL.items():
        if option in cloud.scheduler:
            given = list(filter(None, cloud.scheduler[option]))
            other = [each for each in getattr(cloud, key) if each != ZONE]
            if other and other != given:
                cause = f"it differs from the file's {key}; give one of the two"
                raise Invalid(cause, "scheduler", option)
            setattr(cloud, key, given)


def trail_as_written(key_path: KeyPath, root: Any) -> KeyPath:
    """Point a fault in a key that ``merge_top_level`` made at the option itself."""
    if key_path and key_path[0] in _TOP_LEVEL and key_path[0] not in root:
        return ["scheduler", _TOP_LEVEL[str(key_path[0])]]
    return key_path


def check(cloud: Cloud) -> None:
    """Refuse what would keep the scheduler from starting."""
    names = {name for group in cloud.groups for name in (group.id, group.name)}
    for name in filter(None, cloud.scheduler.get("relaxed_groups", ())):
        # A group that has been deleted may still be in nova.conf, by its UUID.
        if name not in names and not is_uuid(name):
            cause = f"no group is named {quoted(name)}"
            raise Invalid(cause, "scheduler", "relaxed_groups")
    if cloud.scheduler:
        from nova_holistic.solver import registry

        try:
            registry.load_constraints(chosen := settings.settings_of(cloud))
            registry.load_costs(chosen)
        except ConfigurationError as error:
            raise Invalid(str(error), "scheduler") from None


def include_policy_dir(cloud: Cloud, folder: Path) -> None:
    """Read ``policy_dir``, unless the file has the policies' text.

    A relative path starts at ``folder``. ``policy_url`` is never fetched, since a file
    that somebody sent must not make a tool call a server.
    """
    if cloud.policies:
        return
    cloud.policies = files = list[PolicyFile]()
    for name in filter(None, cloud.scheduler.get("policy_dir", ())):
        from nova_holistic.policy import loading

        path = folder / name if (folder / name).exists() else Path(name)
        try:
            files += [
                PolicyFile(s.path.name, s.text) for s in loading.sources_in([path])
            ]
        except InputError as error:
            cloud.leave_out(Topic.POLICIES, f"policy_dir was not read: {error}.")
    if cloud.scheduler.get("policy_url"):
        cloud.leave_out(Topic.POLICIES, "The policies at policy_url were not fetched.")
