"""``holistic:rack=partition``: no domain has members of two partitions."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from nova_holistic.constraints.limits import Added, LimitConstraint
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement, Slot
from nova_holistic.model.plugins import Model, Row


class Partitions(LimitConstraint):
    """For each d, at most one partition p has a[p, d] > 0, and d must be open to p.

    ``Occupancy.closed_to`` says which domains are open. The solver has split each
    request beforehand, so that a kind is of one partition. A kind of none stands for
    members that are only announced, and that will name their own.
    """

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        sizes = Counter[str]()
        for request in (each for each in model.requests if each.kind in self.kinds):
            sizes.update(dict.fromkeys(request.kind.partitions, request.count))
        closed, by_domain = self._added_by_partition(model)
        yield model.total(slot.servers for slot in closed) == 0
        for domain, parts in by_domain.items():
            if len(parts) > 1 and domain in added:
                # This bound and the right-hand side below change no solution. They let
                # the solver prove at once that each partition needs a domain.
                for name, servers in parts.items():
                    model.require(servers <= sizes[name])
                present = model.total(map(model.any, parts.values()))
                yield present <= model.any(added[domain])

    def violations(self, placement: Placement) -> Iterator[str]:
        yield from super().violations(placement)
        closed, by_domain = self._added_by_partition(placement)
        shared = [slot.host.domain(self.level) for slot in closed]
        shared += (domain for domain, parts in by_domain.items() if len(parts) > 1)
        for domain in shared:
            yield f"{self.level} {domain} would hold two partitions"

    def _violations(self, added: Added) -> Iterator[str]:
        return iter(())

    def fewest_moves(self, members: Occupancy) -> int:
        return sum(
            parts.total() - max(parts.values()) for parts in members.partitions.values()
        )

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        return self._has_no_member(placement, alternate)

    def _added_by_partition(
        self, layout: Layout
    ) -> tuple[list[Slot], dict[str, dict[str, Amount]]]:
        """The slots in domains that are closed to them, and the others' a[p, d]."""
        closed, entering = [], []
        for slot in self._entering(layout):
            domain, source = slot.host.domain(self.level), slot.kind.source
            for name in slot.kind.partitions:
                leaves = source.domain(self.level) if source else None
                if domain in self.occupancy.closed_to(name, leaves):
                    closed.append(slot)
                else:
                    entering.append(((domain, name), slot.servers))
        by_domain: dict[str, dict[str, Amount]] = defaultdict(dict)
        for (domain, name), servers in layout.tally(entering).items():
            by_domain[domain][name] = servers
        return closed, by_domain
