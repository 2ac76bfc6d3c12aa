"""Whether a group's existing members keep its hard rules."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from nova_holistic.constraints.limits import constraint_for
from nova_holistic.model.groups import Group
from nova_holistic.model.limits import Limit
from nova_holistic.model.rules import Mode, Rule


class RuleViolation(NamedTuple):
    #: None for the group's Nova policy.
    rule: Rule | None
    #: Names domains, so only operators may see it.
    detail: str


def violations(group: Group) -> Iterator[RuleViolation]:
    """The broken rules. The members are checked as if all had just been added."""
    broken = set()
    for limit in _limits_when_empty(group.policy, group.rules, group.max_per_host):
        counts, rule = group.occupancy(limit.level).counts, limit.rule
        if rule not in broken and not constraint_for(limit).allows(counts):
            broken.add(rule)
            shown = [f"{n} in {domain}" for domain, n in counts.most_common(10)]
            if len(counts) > len(shown):
                shown.append("and more")
            yield RuleViolation(rule, f"By {limit.level}, it has {', '.join(shown)}.")


def title(group: Group, rule: Rule | None) -> str:
    """How an operator's report names a rule, or with None the group's policy."""
    return rule.in_full if rule else f"The {group.policy} policy"


@functools.lru_cache(maxsize=256)
def _limits_when_empty(
    policy: Mode, rules: tuple[Rule, ...], max_per_host: int
) -> tuple[Limit, ...]:
    return Group(policy, rules, max_per_host=max_per_host).limits
