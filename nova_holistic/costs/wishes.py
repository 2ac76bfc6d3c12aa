"""Soft rules and policies, an even ``spread``, repairs, and patterns' links."""

from collections.abc import Iterator, Sequence

from nova_holistic.costs.repair import repair_aims
from nova_holistic.model import traffic
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost
from nova_holistic.model.problem import Kind


class Wishes(Cost):
    """Each wish is an aim, so it outranks every weigher.

    Domain d holds e[d] members and gets a[d] more. Soft anti-affinity minimises the
    sum of (e[d] + a[d])^2, which rises by 2 * (e[d] + j) + 1 with the j-th server
    added. Soft affinity minimises the number of new domains. Before either, unlabelled
    hosts are avoided.
    """

    def aims(self, layout: Layout) -> Iterator[Amount]:
        return (aim for _, aim in self.named_aims(layout))

    def named_aims(self, layout: Layout) -> Iterator[tuple[str, Amount]]:
        for aim in repair_aims(layout, self.settings.cross_az_attach):
            yield "the repair of a broken rule", aim
        # The layout with the members yet to come ranks above the present one.
        for view in reversed(layout.views):
            for group, kinds in layout.problem.groups.items():
                for level, separates in group.wishes(self.settings.levels):
                    name = f"members {'apart' if separates else 'together'} by {level}"
                    unlabelled = view.total(
                        slot.servers
                        for slot in view.slots_of(kinds)
                        if not slot.host.is_labelled(level)
                    )
                    yield name, unlabelled
                    measure = _squares if separates else _new_domains
                    yield name, measure(view, group, kinds, level)
        for aim in _link_aims(layout, self.settings.levels):
            yield "the pattern's links", aim


def _squares(view: Layout, group: Group, kinds: frozenset[Kind], level: str) -> Amount:
    held = group.occupancy(level).counts
    return view.rising(view.added(level, kinds), lambda d, j: 2 * (held[d] + j) + 1)


def _new_domains(
    view: Layout, group: Group, kinds: frozenset[Kind], level: str
) -> Amount:
    held = group.occupancy(level).counts
    added = view.added(level, kinds)
    return view.total(view.any(added[d]) for d in added if d not in held)


def _link_aims(layout: Layout, levels: Sequence[str]) -> Iterator[Amount]:
    """For a pattern's server that moves: traffic times distance, as in its plan.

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
