"""Checks a whole pattern: its size, the names that it refers to, and its levels."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from nova_holistic.decision import admission
from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model import hints
from nova_holistic.model.inheritance import contradictions
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold, nearest
from nova_holistic.patterns import components, groups, ports
from nova_holistic.patterns.hot.files import ROOT
from nova_holistic.patterns.pattern import (
    BACK_END,
    MOST_ENTRIES,
    MOST_ROLES,
    MOST_SERVERS,
    MOST_VOLUMES,
    POOL,
    SERVER,
    Output,
    Pattern,
    Pin,
    Role,
    Servers,
    Volume,
    qualified_name,
)

_MOST_RUNS = 5000
#: The limit on the total characters that the template repeats for each server.
_MOST_REPEATED = 2**21


def check(pattern: Pattern) -> None:
    _check_sizes(pattern)
    roles = pattern.roles
    parties = [*roles, *(qualified_name(*each) for each in pattern.volumes())]
    for role, volume in pattern.volumes():
        if volume.name == SERVER:
            raise Invalid("near and apart give that name a meaning", *volume.key_path)
        others = [SERVER, *(v.name for v in role.volumes if v is not volume)]
        for relation in volume.relations:
            _require_known("volume", relation.other, others, volume.key_path)
    for role in roles.values():
        if len(role.pins) > role.size:
            raise Invalid("there are more pins than servers", *role.key_path, "pin")
    for tie, key_path in zip(pattern.ties, _tie_paths(pattern), strict=True):
        for name in tie.parties:
            _require_known("role or volume", name, parties, (*key_path, "between"))
    for nth, link in enumerate(pattern.links):
        for name in link[:2]:
            _require_known("role", name, roles, ("links", nth, "between"))
    ports.check(pattern)
    _check_components(pattern)


def _tie_paths(pattern: Pattern) -> Iterable[KeyPath]:
    """Yield each tie's path. Ties from one entry share the same list object."""
    entries: dict[int, int] = {}
    for tie in pattern.ties:
        yield "rules", entries.setdefault(id(tie.parties), len(entries))


def _check_sizes(pattern: Pattern) -> None:
    roles = pattern.roles.values()
    if not (roles or pattern.template):
        raise Invalid("there is no server to place", "servers")
    section = "resources" if pattern.template else "servers"
    runs = (pattern.roles.get(each.server) for each in pattern.components.values())
    volumes = sum(role.size * len(role.volumes) for role in roles)
    characters = _repeated_characters(pattern)
    for what, number, most, key in (
        ("roles", len(roles), MOST_ROLES, section),
        ("servers", sum(role.size for role in roles), MOST_SERVERS, section),
        ("volumes", volumes + len(pattern.unattached_volumes), MOST_VOLUMES, section),
        ("rules", len(pattern.ties), MOST_ENTRIES, "rules"),
        ("links", len(pattern.links), MOST_ENTRIES, "links"),
        ("components", len(pattern.components), MOST_ENTRIES, "components"),
        ("runs", sum(r.size for r in runs if r), _MOST_RUNS, "components"),
        ("characters to render", characters, _MOST_REPEATED, section),
    ):
        if number > most:
            key_path = (ROOT, key) if pattern.template else (key,)
            cause = f"there are {number:,} {what}; the limit is {most:,}"
            raise Invalid(cause, *key_path)


def _repeated_characters(pattern: Pattern) -> int:
    """Estimate how many characters rendering repeats for the servers."""
    if pattern.template:
        return 0
    each = {
        name: len(repr((r.flavor, r.image, r.key_name, r.zone, r.hints)))
        + len(repr(ports.render(r, 0)))
        + len(repr([volume.type for volume in r.volumes]))
        for name, r in pattern.roles.items()
    }
    for c in (c for c in pattern.components.values() if c.server in each):
        entries = len(c.inputs) + len(c.after) + len(c.outputs)
        entries += len(pattern.roles[c.server].volumes)
        each[c.server] += len(repr(c.inputs)) + 60 * entries
    return sum(role.size * each[name] for name, role in pattern.roles.items())


def _check_components(pattern: Pattern) -> None:
    known = pattern.components
    for name, component in known.items():
        key_path = ("components", name)
        _require_known("role", component.server, pattern.roles, (*key_path, "server"))
        for earlier in component.after:
            _require_known("component", earlier, known, (*key_path, "after"))
        for key, source in component.inputs.items():
            if isinstance(source, Output):
                place, producer = (*key_path, "inputs", key), source.component
                _require_known("component", producer, known, place)
                _require_known(
                    f"output of {producer}", source.name, known[producer].outputs, place
                )
    if cycle := components.cycle(pattern):
        words = " waits for ".join([*cycle, cycle[0]])
        raise Invalid(f"there is a cycle: {words}", "components", cycle[0])


def _require_known(
    what: str, name: str, choices: Collection[str], key_path: KeyPath
) -> None:
    if name not in choices:
        guess = f"; did you mean {nearest(name, choices)}?" if choices else ""
        raise Invalid(f"no {what} is named {quoted(name)}{guess}", *key_path)


def resolve_levels(pattern: Pattern, levels: Sequence[str]) -> None:
    """Check the rules against a cloud's levels, and spell each as the cloud does."""
    try:
        for role in pattern.roles.values():
            _check_hints(role, levels, is_native=pattern.template is None)
            role.pin = _pin(role.pin, levels, role.key_path)
            role.pins = [_pin(each, levels, role.key_path) for each in role.pins]
            role.volumes = [_volume(each, levels) for each in role.volumes]
        for entry in pattern.not_held:
            _check_each_hint(entry, levels)
        groups.share_rules(pattern, levels)
        for role in pattern.roles.values():
            _check_contradictions(role, levels, is_native=pattern.template is None)
        ties = []
        for tie, key_path in zip(pattern.ties, _tie_paths(pattern), strict=True):
            has_role = any(name in pattern.roles for name in tie.parties)
            known = levels if has_role else _pool_levels(levels)
            level = _level(tie.level, known, (*key_path, tie.level))
            ties.append(tie._replace(level=level))
        pattern.ties = ties
    except Invalid as error:
        raise pattern.fault(error.key_path, str(error)) from None


def _pool_levels(levels: Sequence[str]) -> list[str]:
    return [*levels, POOL, BACK_END]


def _check_each_hint(servers: Servers, levels: Sequence[str]) -> None:
    if not hints.parse(servers.hints, levels).errors:
        return
    for name, values in servers.hints.items():
        for error in hints.parse({name: values}, levels).errors:
            raise Invalid(error, *servers.hint_path(name))


def _check_hints(role: Role, levels: Sequence[str], is_native: bool) -> None:
    _check_each_hint(role, levels)
    parsed = hints.parse(role.hints, levels)
    # A template usually creates its group, and so has no UUID to give.
    errors = [
        error.replace("group=UUID", "group: {get_resource: GROUP}")
        for error in admission.unusable_hints(parsed, has_group=bool(role.group))
    ]
    if parsed.hold:
        errors.append("It has a hold already. Give the template as you wrote it.")
    if is_native and (parsed.references or parsed.size):
        errors.append("Only a group's rules go here. See pin, and the pattern's rules.")
    if errors:
        raise Invalid(errors[0], *_rules_path(role, is_native))


def _check_contradictions(role: Role, levels: Sequence[str], is_native: bool) -> None:
    if group := role.group:
        rules = hints.parse(role.all_hints, levels).rules
        for error in contradictions(rules, group.policy, group.max_per_host):
            raise Invalid(error, *_rules_path(role, is_native))


def _rules_path(role: Role, is_native: bool) -> KeyPath:
    return (*role.key_path, "rules") if is_native else role.key_path


def _volume(volume: Volume, levels: Sequence[str]) -> Volume:
    key_path, pool_levels = volume.key_path, _pool_levels(levels)
    relations = []
    for each in volume.relations:
        known = levels if each.other == SERVER else pool_levels
        place = (*key_path, "near" if each.together else "apart")
        relations.append(each._replace(level=_level(each.level, known, place)))
    return dataclasses.replace(
        volume,
        relations=relations,
        rules={
            _level(level, pool_levels, (*key_path, "rules")): mode
            for level, mode in volume.rules.items()
        },
        pin=_pin(volume.pin, pool_levels, key_path),
    )


def _pin(pin: Pin, levels: Sequence[str], key_path: KeyPath) -> Pin:
    return {_level(key, levels, (*key_path, "pin")): pin[key] for key in pin}


def _level(typed: str, levels: Sequence[str], key_path: KeyPath) -> str:
    known = {fold(level): level for level in levels}
    if fold(typed) not in known:
        _require_known("level", typed, levels, key_path)
    return known[fold(typed)]
