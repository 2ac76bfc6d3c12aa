"""Routed networks: ports must be able to bind, and to get their addresses."""

from collections.abc import Iterator, Mapping

from nova_holistic.model import faults
from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement, Slot
from nova_holistic.model.networks import NetworkNeed, Pool
from nova_holistic.model.plugins import (
    AlternateScope,
    Constraint,
    ConstraintFamily,
    Model,
    Row,
)
from nova_holistic.model.problem import Kind, Problem


class Networks(ConstraintFamily):
    def parts(self, problem: Problem) -> Iterator[Constraint]:
        takers: dict[str, dict[Kind, NetworkNeed]] = {}
        for kind in problem.kinds:
            for need in kind.networks:
                yield _Reach(kind, need)
                if need.addresses:
                    takers.setdefault(need.network.id, {})[kind] = need
        # These come last. An explanation drops the last rule first, and so blames
        # addresses only if the request would fit with more of them.
        yield from map(_Addresses, takers.values())


class _Reach(Constraint):
    """x[k, o] = 0 for each option o on a host where the kind's ports cannot bind."""

    def __init__(self, kind: Kind, need: NetworkNeed) -> None:
        self._kind, self._need = kind, need
        self.cause = faults.out_of_reach(need)

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NEIGHBOURS

    def rows(self, model: Model) -> Iterator[Row]:
        yield model.total(slot.servers for slot in self._ruled_out(model)) == 0

    def violations(self, placement: Placement) -> Iterator[str]:
        for slot in self._ruled_out(placement):
            yield f"{slot.host.name} is not on the segment of {self._need.network.id}"

    def _ruled_out(self, layout: Layout) -> list[Slot]:
        slots = layout.slots_of([self._kind])
        return [slot for slot in slots if not self._need.reaches(slot.host.name)]


class _Addresses(Constraint):
    """The hosts of a segment share its free addresses.

    For each pool p: the sum of addresses[k] * x[k, o] over options on p <= room[p].
    Neutron chooses among the segments of a host that is on several. So where pools
    overlap, a pool that gets a server must have room for its rivals' servers too.
    """

    def __init__(self, needs: Mapping[Kind, NetworkNeed]) -> None:
        self._needs = needs
        self._network = next(iter(needs.values())).network
        self.cause = faults.out_of_addresses(self._network)

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NOTHING

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """The address is counted only there. A port also keeps it if a build fails."""
        pool = self._network.segments.pool
        return pool(primary.name) == pool(alternate.name)

    def rows(self, model: Model) -> Iterator[Row]:
        for pool, own, rivals in self._ports(model):
            room = self._network.room(pool)
            if (excess := model.most(own + rivals) - room) <= 0:
                continue
            is_unused = 1 - self._is_used(model, pool) if model.most(rivals) else 0
            yield own + rivals <= room + excess * is_unused

    def violations(self, placement: Placement) -> Iterator[str]:
        for pool, own, rivals in self._ports(placement):
            if own and own + rivals > (room := self._network.room(pool)):
                where = " and ".join(sorted(pool)) or "no segment"
                yield f"{where} gives {own + rivals} addresses with {room} free"

    def _is_used(self, model: Model, pool: Pool) -> Amount:
        pool_of, slots = self._network.segments.pool, model.slots_of(self._needs)
        on_pool = (s.servers for s in slots if pool_of(s.host.name) == pool)
        return model.any(model.total(on_pool))

    def _ports(self, layout: Layout) -> Iterator[tuple[Pool, Amount, Amount]]:
        """Each pool, with the new ports on its hosts, and on those of its rivals."""
        segments, needs = self._network.segments, self._needs
        ports = layout.tally(
            (segments.pool(slot.host.name), needs[slot.kind].addresses * slot.servers)
            for slot in layout.slots_of(needs)
        )
        for pool, own in ports.items():
            others = (p for p in segments.rivals.get(pool, ()) if p != pool)
            yield pool, own, layout.total(ports.get(each, 0) for each in others)
