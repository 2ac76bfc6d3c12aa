"""A group's hard rules at every level."""

from collections.abc import Iterator

from nova_holistic.constraints import limits
from nova_holistic.model import rules
from nova_holistic.model.groups import Group
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, ConstraintFamily
from nova_holistic.model.problem import Kind, Problem
from nova_holistic.model.rules import Mode, Rule, RuleSource

_LIMITS: dict[str, type[limits.Limit]] = {
    rules.MAX_SERVERS: limits.MaxServers,
    rules.MIN_DOMAINS: limits.MinDomains,
    rules.MAX_DOMAINS: limits.MaxDomains,
}
_ADVICE: dict[object, str] = {
    Mode.AFFINITY: "Try fewer or smaller servers, or soft-affinity.",
    Mode.ANTI_AFFINITY: "Try fewer servers, spread or soft-anti-affinity.",
    Mode.SPREAD: "Try fewer or smaller servers, or soft-spread.",
    rules.MAX_SERVERS: "Try fewer servers or a higher max_servers.",
    rules.MIN_DOMAINS: "Try smaller servers or a lower min_domains.",
    rules.MAX_DOMAINS: "Try fewer or smaller servers, or a higher max_domains.",
}
_ORIGINS = {
    RuleSource.HINT: "",
    RuleSource.FLAVOR: " (from a flavor)",
    RuleSource.DEFAULT: " (this cloud's default)",
}


class Topology(ConstraintFamily):
    """``affinity``, ``anti-affinity``, ``spread`` and the numeric keys."""

    def parts(self, problem: Problem) -> Iterator[Constraint]:
        for group, kinds in problem.groups.items():
            yield from limits_of(group, kinds)


def limits_of(group: Group, kinds: frozenset[Kind]) -> Iterator[limits.Limit]:
    binding = group.binding_rules
    spread = {r.level: r for r in binding if r.value is Mode.SPREAD}
    for bound in rules.bounds(binding):
        level = bound.level
        scope = (level, bound.number, kinds, group.counted_by(bound))
        yield _LIMITS[bound.key](*scope, _cause(bound.rule))
        if bound.key == rules.MIN_DOMAINS and level in spread:
            yield limits.EvenShare(*scope, _cause(spread[level]))


def _cause(rule: Rule) -> Cause:
    advice = _ADVICE[rule.key or rule.value]
    return Cause(f"{rule}{_ORIGINS[rule.source]}", advice, origin=rule)
