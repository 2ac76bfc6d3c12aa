"""Keeping a pattern's server near the servers it is linked to, when it moves."""

from collections.abc import Iterator, Sequence

from nova_holistic.model import traffic
from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount, Layout


def link_aims(layout: Layout, levels: Sequence[str]) -> Iterator[Amount]:
    """Traffic times distance, as in the pattern's plan.

    Distance is the number of levels, other than host, at which two servers differ.
    """
    for kind in (each for each in layout.problem.kinds if each.partners):
        near = {
            level: traffic.by_domain(kind.partners, level)
            for level in levels
            if level != HOST
        }
        yield layout.total(
            (kbps.total() - kbps[slot.host.domain(level)]) * slot.servers
            for slot in layout.slots_of([kind])
            for level, kbps in near.items()
        )
