"""Roles that share a server group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nova_holistic.files.values import Invalid
from nova_holistic.model import hints
from nova_holistic.model.rules import Rule
from nova_holistic.patterns.pattern import Pattern, Role


def share_rules(pattern: Pattern, levels: Sequence[str]) -> None:
    """Give each role the rules that the other roles of its group state.

    A group has the rules of the members that it has so far, and Heat boots them in any
    order. So each server must bring all the rules itself.
    """
    by_group = defaultdict(list)
    for role in (each for each in pattern.roles.values() if each.group):
        by_group[role.group].append(role)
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


def inherit(role: Role, rules: Iterable[Rule]) -> None:
    role.inherited = {**role.inherited, **{each.name: each.text for each in rules}}
