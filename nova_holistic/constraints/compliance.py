"""Whether a group keeps its hard rules as it stands."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from nova_holistic.constraints import group_policy, topology
from nova_holistic.constraints.limits import Limit
from nova_holistic.model.groups import Group
from nova_holistic.model.rules import Mode, Rule


class RuleViolation(NamedTuple):
    #: None for the group's Nova policy.
    rule: Rule | None
    #: For the operator alone.
    detail: str


def violations(group: Group) -> Iterator[RuleViolation]:
    """The constraints judge its members as if all had just been added."""
    broken = set()
    for limit in limits_of(group):
        counts, rule = group.occupancy(limit.level).counts, rule_of(limit)
        if rule not in broken and not limit.allows(counts):
            broken.add(rule)
            shown = [f"{n} in {domain}" for domain, n in counts.most_common(10)]
            detail = ", ".join(shown + ["and more"] * (len(counts) > len(shown)))
            yield RuleViolation(rule, f"By {limit.level}, it has {detail}.")


def limits_of(group: Group) -> list[Limit]:
    """As they are for a group with no members."""
    return _limits(group.policy, group.rules, group.max_per_host)


def rule_of(limit: Limit) -> Rule | None:
    origin = limit.cause.origin if limit.cause else None
    return origin if isinstance(origin, Rule) else None


def title(group: Group, rule: Rule | None) -> str:
    return rule.in_full if rule else f"The {group.policy} policy"


@functools.lru_cache(maxsize=256)
def _limits(policy: Mode, rules: tuple[Rule, ...], max_per_host: int) -> list[Limit]:
    empty = Group(policy, rules, max_per_host=max_per_host)
    return [
        *group_policy.limits_of(empty, frozenset()),
        *topology.limits_of(empty, frozenset()),
    ]
