"""The preference that a move should repair a hard rule that is already broken."""

from collections.abc import Iterator

from nova_holistic.model.hosts import ZONE
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.limits import Limit
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import IN, MAX_DOMAINS, PARTITION

#: A level, some of its domains, and whether to go inside or outside them.
_Target = tuple[str, frozenset[str], bool]


def repair_aims(layout: Layout, may_change_zone: bool) -> Iterator[Amount]:
    """For each broken rule, the number of moved servers that do not help repair it."""
    for kind in layout.problem.kinds:
        if not (kind.group and kind.source):
            continue
        targets = [
            target
            for limit in kind.group.limits
            if limit.rule and (target := _target(kind, limit))
        ]
        if targets and not may_change_zone:
            targets.insert(0, (ZONE, frozenset([kind.source.domain(ZONE)]), True))
        for level, domains, inside in dict.fromkeys(targets):
            added = layout.added(level, [kind])
            yield layout.total(n for d, n in added.items() if (d in domains) != inside)


def _target(kind: Kind, limit: Limit) -> _Target | None:
    """Where a moving server should go, if it breaks the limit where it is."""
    assert kind.group and kind.source and limit.rule
    level, here = limit.level, kind.source.domain(limit.level)
    if limit.key == IN:
        named = frozenset(limit.rule.domains)
        return None if here in named else (level, named, True)
    if limit.key == PARTITION:
        closed = frozenset().union(*map(limit.occupancy.closed_to, kind.partitions))
        return (level, closed, False) if here in closed else None
    if limit.key == MAX_DOMAINS:
        counts = limit.occupancy.counts
        if len(counts.keys() | {here}) <= limit.number:
            return None
        least = counts.most_common(limit.number)[-1][1]
        return level, frozenset(d for d, held in counts.items() if held >= least), True

    others = kind.group.occupancy(level)
    if (cap := limit.cap(others.total + 1)) is None:
        is_broken = here in others.counts and len(others.counts) < limit.number
    else:
        is_broken = others.counts[here] >= cap
    return (level, frozenset([here]), False) if is_broken else None
