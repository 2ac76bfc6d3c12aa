"""The wish that a move should mend a hard rule that is broken."""

from collections.abc import Iterator

from nova_holistic.model import rules
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import ZONE, Host
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.rules import Bound, Mode


def repair_aims(layout: Layout, may_change_zone: bool) -> Iterator[Amount]:
    """For each broken rule, the movers that go where they do not help to mend it."""
    for kind in layout.problem.kinds:
        if not (kind.group and kind.source):
            continue
        cures = [
            (bound.level, domains, inside)
            for bound in rules.bounds(kind.group.binding_rules)
            for domains, inside in _cure(kind.group, bound, kind.source)
        ]
        if cures and not may_change_zone:
            cures.insert(0, (ZONE, {kind.source.domain(ZONE)}, True))
        for level, domains, inside in cures:
            added = layout.added(level, [kind])
            yield layout.total(n for d, n in added.items() if (d in domains) != inside)


def _cure(group: Group, bound: Bound, source: Host) -> Iterator[tuple[set[str], bool]]:
    """If the rule is broken: some domains, and whether to go inside or outside them."""
    level, here = bound.level, source.domain(bound.level)
    if bound.key == rules.MAX_DOMAINS:
        counts = group.anchors(level).counts
        if len(counts.keys() | {here}) > bound.number:
            fullest = counts.most_common(bound.number)
            least = fullest[-1][1]
            yield {domain for domain, held in counts.items() if held >= least}, True
        return

    others = group.occupancy(level)
    cap = bound.number
    if bound.key == rules.MIN_DOMAINS:
        is_spread = any(
            r.level == level and r.value is Mode.SPREAD for r in group.rules
        )
        cap = -(-(others.total + 1) // bound.number) if is_spread else others.total + 1
        if len(others.counts) < bound.number:
            cap = 1
    if others.counts[here] >= cap:
        yield {here}, False
