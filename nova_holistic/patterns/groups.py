"""Roles that share a server group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nova_holistic.files.values import Invalid
from nova_holistic.model import hints
from nova_holistic.model.rules import Mode, Rule
from nova_holistic.patterns.pattern import NamedResource, Pattern, Servers


def share_rules(pattern: Pattern, levels: Sequence[str]) -> None:
    """Give each role the rules that the other roles of its group state.

    A group has the rules of the members that it has so far, and Heat boots them in any
    order. So each server must bring all the rules itself, even one that is not held.
    """
    by_group = defaultdict(list)
    for role in (*pattern.roles.values(), *pattern.not_held):
        if role.group:
            by_group[role.group.name, role.group.is_outside].append(role)
    for roles in by_group.values():
        own = {role: hints.parse(role.hints, levels).rules for role in roles}
        stated: dict[str, Rule] = {}
        for role, rules in own.items():
            for rule in rules:
                if (first := stated.setdefault(rule.name, rule)) != rule:
                    cause = f"{rule} differs from {first}, which its group has."
                    raise Invalid(cause, *role.hint_path(rule.name))
        for role, rules in own.items():
            inherit(role, (each for each in stated.values() if each not in rules))


def outside(pattern: Pattern) -> dict[str, NamedResource]:
    """Return the groups that exist already and that held servers join, by id."""
    return {
        role.group.name: NamedResource(role.group.name, role.hint_path("group"))
        for role in pattern.roles.values()
        if role.group and role.group.is_outside
    }


def adopt(pattern: Pattern, group: str, policy: Mode, max_per_host: int) -> None:
    """Give an outside group its real policy. Call it before ``resolve_levels``."""
    for each in (*pattern.roles.values(), *pattern.not_held):
        if each.group and each.group.is_outside and each.group.name == group:
            each.group = each.group._replace(policy=policy, max_per_host=max_per_host)


def inherit(role: Servers, rules: Iterable[Rule]) -> None:
    role.inherited = {**role.inherited, **{each.name: each.text for each in rules}}
