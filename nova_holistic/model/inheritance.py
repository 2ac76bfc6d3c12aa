"""How a group's rules follow from its stored rules, hints, flavors and defaults."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nova_holistic.model import rules as r
from nova_holistic.model.hosts import HOST, RACK
from nova_holistic.model.rules import Mode, Rule, RuleSource, hint_name


@dataclass(frozen=True)
class MemberRules:
    """The rules that one member states, through hints and flavor."""

    member: Hashable
    rules: tuple[Rule, ...]
    #: The member has been accepted before, so it cannot be refused now.
    settled: bool = False
    #: The member names a partition, and where it does so.
    names_partition: RuleSource | None = None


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
    merged = _merge(statements, defaults, policy, max_per_host)
    # Only now, since the member that states ``partition`` need not be the oldest.
    sources = {rule.source for each in statements for rule in each.rules}
    rejected = {
        each.member: error
        for each in statements
        if not (each.settled or each.member in merged.rejected)
        and (
            error := _partition_error(each, merged.rules, RuleSource.STORED in sources)
        )
    }
    if not rejected:
        return merged
    # The rules that these members state end with them, which may clear the others.
    stating = [each for each in statements if each.member in rejected and each.rules]
    rejected = {each.member: rejected[each.member] for each in stating} or rejected
    others = [each for each in statements if each.member not in rejected]
    merged = merge_rules(others, defaults, policy, max_per_host)
    return MergedRules(merged.rules, rejected | merged.rejected)


def _merge(
    statements: Sequence[MemberRules],
    defaults: Sequence[Rule],
    policy: Mode,
    max_per_host: int,
) -> MergedRules:
    rank = partial(_rank, defaults=defaults, policy=policy, max_per_host=max_per_host)
    # Members mostly say the same, so each distinct statement is judged once.
    accepted: dict[tuple[Rule, ...], int] = {}
    for age, statement in enumerate(statements):
        if statement.settled:
            accepted.setdefault(statement.rules, age)

    rejected: dict[Hashable, str] = {}
    for age, statement in enumerate(statements):
        if statement.settled or not statement.rules:
            continue
        before = rank(accepted)
        proposed = accepted | {
            statement.rules: min(age, accepted.get(statement.rules, age))
        }
        known = set(contradictions(before, policy, max_per_host))
        after = contradictions(rank(proposed), policy, max_per_host)
        errors = [
            *_differences(statement.rules, before),
            *(each for each in after if each not in known),
        ]
        if errors:
            rejected[statement.member] = errors[0]
        else:
            accepted = proposed
    rules = rank(accepted)
    return MergedRules(tuple(x for x in rules if x.value is not Mode.NONE), rejected)


def _rank(
    ages: dict[tuple[Rule, ...], int],
    defaults: Sequence[Rule],
    policy: Mode,
    max_per_host: int,
) -> list[Rule]:
    stated = [rule for rules in sorted(ages, key=ages.__getitem__) for rule in rules]
    winners: dict[tuple[str, str], Rule] = {}
    for rule in sorted([*stated, *defaults], key=lambda rule: rule.source):
        winners.setdefault((rule.level, rule.key), rule)
    cancelled = {
        rule.level: rule.source for rule in winners.values() if rule.value is Mode.NONE
    }
    rules = [
        rule
        for _, rule in sorted(winners.items())
        if rule.source <= cancelled.get(rule.level, rule.source)
    ]
    while beaten := _beaten_by_stored(rules, policy, max_per_host):
        rules.remove(beaten)
    return rules


def _beaten_by_stored(
    rules: Sequence[Rule], policy: Mode, max_per_host: int
) -> Rule | None:
    """A rule from another source that contradicts a stored one."""
    if any(rule.source is RuleSource.STORED for rule in rules):
        for pair in _contradicting(rules, policy, max_per_host):
            stated = [rule for each in pair for rule in each.rules]
            sources = {rule.source for rule in stated}
            if RuleSource.STORED in sources and len(sources) > 1:
                return max(stated, key=lambda rule: rule.source)
    return None


def _partition_error(
    statement: MemberRules, rules: Sequence[Rule], has_stored_rules: bool
) -> str | None:
    name, count = hint_name(r.PARTITION), hint_name(r.PARTITIONS)
    if levels := r.partition_levels(rules):
        if statement.names_partition or r.partition_count(rules):
            return None
        return (
            f"The group has {hint_name(levels[0])}=partition. Add the hint "
            f"{name}=NAME, or {count}=N to have a partition chosen."
        )
    hinted = [x for x in statement.rules if x.source is RuleSource.HINT]
    # A stored rule may have replaced the rule that these hints were written for.
    if not (has_stored_rules or r.partition_levels(statement.rules)) and (
        statement.names_partition is RuleSource.HINT or r.partition_count(hinted)
    ):
        used = count if r.partition_count(hinted) else name
        return f"{used} needs a rule such as {hint_name(RACK)}=partition."
    return None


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
    for upper, lower in _contradicting(rules, policy, max_per_host):
        yield f"There is a contradiction between {upper.name} and {lower.name}."


class _DomainCount(NamedTuple):
    """The most, or the fewest, domains that a growing group uses under some rules."""

    level: str
    number: int
    name: str
    #: Empty for the group's policy.
    rules: tuple[Rule, ...] = ()


def _contradicting(
    rules: Sequence[Rule], policy: Mode, max_per_host: int
) -> Iterator[tuple[_DomainCount, _DomainCount]]:
    upper, lower = [], []
    counts = tuple(rule for rule in rules if rule.key == r.PARTITIONS)
    for bound in r.bounds(rules):
        stated = _DomainCount(bound.level, bound.number, str(bound.rule), (bound.rule,))
        if bound.key in (r.MAX_DOMAINS, r.IN):
            upper.append(stated)
        elif bound.key == r.MIN_DOMAINS:
            lower.append(stated)
        elif bound.key == r.PARTITION:
            number, both = r.partition_count(rules) or 2, (bound.rule, *counts)
            lower.append(stated._replace(number=number, rules=both))
        elif bound.number == 1:
            lower.append(stated._replace(number=2))
    if policy is Mode.AFFINITY:
        upper.append(_DomainCount(HOST, 1, "the group's affinity policy"))
    elif policy is Mode.ANTI_AFFINITY and max_per_host == 1:
        lower.append(_DomainCount(HOST, 2, "the group's anti-affinity policy"))

    # A host is in one domain of any level.
    for most in upper:
        for least in lower:
            if most.level in (least.level, HOST) and least.number > most.number:
                yield most, least
