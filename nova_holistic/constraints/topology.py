"""A group's hard rules at every level."""

from collections.abc import Iterator

from nova_holistic.constraints.limit_types import constraint_for
from nova_holistic.model import rules
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, ConstraintFamily
from nova_holistic.model.problem import Problem
from nova_holistic.model.rules import Mode, Rule, RuleSource

_ADVICE: dict[object, str] = {
    Mode.AFFINITY: "Try fewer or smaller servers, or soft-affinity.",
    Mode.ANTI_AFFINITY: "Try fewer servers, spread or soft-anti-affinity.",
    Mode.SPREAD: "Try fewer or smaller servers, or soft-spread.",
    Mode.PARTITION: "Try fewer partitions, or fewer or smaller servers.",
    rules.IN: "Try fewer or smaller servers, or ask the operator.",
    rules.MAX_SERVERS: "Try fewer servers or a higher max_servers.",
    rules.MIN_DOMAINS: "Try smaller servers or a lower min_domains.",
    rules.MAX_DOMAINS: "Try fewer or smaller servers, or a higher max_domains.",
}
_ORIGINS = {
    RuleSource.STORED: " (stored for the group)",
    RuleSource.HINT: "",
    RuleSource.FLAVOR: " (from a flavor)",
    RuleSource.DEFAULT: " (this cloud's default)",
}


class Topology(ConstraintFamily):
    """``affinity``, ``spread``, ``partition`` and the other hard rules of a group."""

    def parts(self, problem: Problem) -> Iterator[Constraint]:
        for group, kinds in problem.groups.items():
            for limit in group.limits:
                if limit.rule:
                    yield constraint_for(limit, kinds, _cause(limit.rule))


def _cause(rule: Rule) -> Cause:
    advice = _ADVICE[rule.key or rule.value]
    return Cause(f"{rule}{_ORIGINS[rule.source]}", advice, origin=rule)
