"""How a group's rules follow from its members' hints, their flavors and defaults."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nova_holistic.model import rules as r
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import Mode, Rule, RuleSource


@dataclass(frozen=True)
class MemberRules:
    """The rules that one member states, through hints and flavor."""

    member: Hashable
    rules: tuple[Rule, ...]
    #: The member has been accepted before, so it cannot be refused now.
    settled: bool = False


@dataclass(frozen=True)
class MergedRules:
    rules: tuple[Rule, ...]
    #: Members whose statement cannot stand, each with the reason for its owner.
    rejected: dict[Hashable, str]


def merge_rules(
    statements: Sequence[MemberRules],
    defaults: Sequence[Rule],
    policy: Mode,
    max_per_host: int = 1,
) -> MergedRules:
    """Work out a group's rules. ``statements`` are oldest first."""
    # Members mostly say the same, so each distinct statement is judged once.
    accepted: dict[tuple[Rule, ...], int] = {}
    for age, statement in enumerate(statements):
        if statement.settled:
            accepted.setdefault(statement.rules, age)

    rejected: dict[Hashable, str] = {}
    for age, statement in enumerate(statements):
        if statement.settled or not statement.rules:
            continue
        before = _rank(accepted, defaults)
        proposed = accepted | {
            statement.rules: min(age, accepted.get(statement.rules, age))
        }
        known = set(contradictions(before, policy, max_per_host))
        after = contradictions(_rank(proposed, defaults), policy, max_per_host)
        errors = [
            *_differences(statement.rules, before),
            *(each for each in after if each not in known),
        ]
        if errors:
            rejected[statement.member] = errors[0]
        else:
            accepted = proposed
    rules = _rank(accepted, defaults)
    return MergedRules(tuple(x for x in rules if x.value is not Mode.NONE), rejected)


def _rank(ages: dict[tuple[Rule, ...], int], defaults: Sequence[Rule]) -> list[Rule]:
    stated = [rule for rules in sorted(ages, key=ages.__getitem__) for rule in rules]
    winners: dict[tuple[str, str], Rule] = {}
    for rule in sorted([*stated, *defaults], key=lambda rule: rule.source):
        winners.setdefault((rule.level, rule.key), rule)
    cancelled = {
        rule.level: rule.source for rule in winners.values() if rule.value is Mode.NONE
    }
    return [
        rule
        for _, rule in sorted(winners.items())
        if rule.source <= cancelled.get(rule.level, rule.source)
    ]


def _differences(stated: Iterable[Rule], group: Iterable[Rule]) -> Iterator[str]:
    hinted = {(x.level, x.key): x for x in group if x.source is RuleSource.HINT}
    for rule in stated:
        current = hinted.get((rule.level, rule.key), rule)
        if rule.source is RuleSource.HINT and current.value != rule.value:
            yield (
                f"{rule} differs from the group's {current}. "
                "Leave the hint out to inherit it, or use another group."
            )


def contradictions(
    rules: Sequence[Rule], policy: Mode, max_per_host: int = 1
) -> Iterator[str]:
    """Pairs of hard rules that no group could grow under."""
    bounds = r.bounds(rules)
    # Each is (level, a number of domains, name). A host is in one domain of any level.
    upper = [(b.level, b.number, str(b.rule)) for b in bounds if b.key == r.MAX_DOMAINS]
    lower = [(b.level, b.number, str(b.rule)) for b in bounds if b.key == r.MIN_DOMAINS]
    lower += [(x.level, 2, str(x)) for x in rules if x.value is Mode.ANTI_AFFINITY]
    if policy is Mode.AFFINITY:
        upper.append((HOST, 1, "the group's affinity policy"))
    elif policy is Mode.ANTI_AFFINITY and max_per_host == 1:
        lower.append((HOST, 2, "the group's anti-affinity policy"))

    for level, most, name in upper:
        for other_level, least, other_name in lower:
            if level in (other_level, HOST) and least > most:
                yield f"There is a contradiction between {name} and {other_name}."
