"""Whether a group's existing members keep its hard rules."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from nova_holistic.constraints.limit_types import constraint_for
from nova_holistic.model import faults
from nova_holistic.model.groups import Group, Occupancy
from nova_holistic.model.limits import Limit
from nova_holistic.model.rules import PARTITION, Mode, Rule

#: How many domains a detail names.
_SHOWN = 10


class RuleViolation(NamedTuple):
    #: None for the group's Nova policy.
    rule: Rule | None
    #: Names domains, so only operators may see it.
    detail: str
    #: At least so many members must move to mend it. Room may call for more.
    moves: int


def violations(group: Group) -> Iterator[RuleViolation]:
    """The broken rules, each once."""
    found: dict[Rule | None, RuleViolation] = {}
    for limit in _limits_when_empty(group.policy, group.rules, group.max_per_host):
        members, rule = group.occupancy(limit.level), limit.rule
        moves = constraint_for(limit).fewest_moves(members)
        if moves > (found[rule].moves if rule in found else 0):
            found[rule] = RuleViolation(rule, _detail(limit, members), moves)
    yield from found.values()


def _detail(limit: Limit, members: Occupancy) -> str:
    if limit.key == PARTITION:
        shared = {d: parts for d, parts in members.partitions.items() if len(parts) > 1}
        partitions = faults.describe_partitions(shared, _SHOWN)
        return f"By {limit.level}, it has the partitions {partitions}."
    shown = [f"{n} in {domain}" for domain, n in members.counts.most_common(_SHOWN)]
    if len(members.counts) > len(shown):
        shown.append("and more")
    return f"By {limit.level}, it has {', '.join(shown)}."


def title(group: Group, rule: Rule | None) -> str:
    """How an operator's report names a rule, or with None the group's policy."""
    return rule.in_full if rule else f"The {group.policy} policy"


@functools.lru_cache(maxsize=256)
def _limits_when_empty(
    policy: Mode, rules: tuple[Rule, ...], max_per_host: int
) -> tuple[Limit, ...]:
    return Group(policy, rules, max_per_host=max_per_host).limits
