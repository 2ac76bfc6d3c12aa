"""How far free addresses limit a number of new servers."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.model.networks import NetworkNeed, Pool
from nova_holistic.shortlist.arrays import Integers, Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState


class AddressLimits:
    """For servers like a hostless one. ``room`` is always a number for each host."""

    def __init__(self, state: SnapshotState, server: Server) -> None:
        self._state = state
        needs = state.segments.needs_of(server)
        self._masks = [state.segments.masks(need) for need in needs if need.addresses]

    def limit(self, need: NetworkNeed) -> str:
        """What has run out, in words."""
        return f"addresses on {self._state.segments.entries[need.network.id].name}"

    def pools(self) -> Iterator[tuple[Mask, int]]:
        """The hosts of each pool, and the most servers that it has addresses for."""
        for each in self._masks:
            for code in each.pools.by_name.values():
                yield each.pools.codes == code, int(each.room[code])

    def most(self, room: Integers) -> tuple[int, str | None]:
        """An upper bound, and what runs out if the bound is less than the room."""
        rows = np.arange(len(room))
        bounds = (
            (
                int(np.minimum(e.pools.sums(rows, room), e.room).sum()),
                self.limit(e.need),
            )
            for e in self._masks
        )
        return min([(int(room.sum()), None), *bounds], key=lambda each: each[0])

    def trimmed(self, room: Integers) -> Integers:
        """A part of the room for which there are sure to be addresses."""
        if not self._masks:
            return room
        needs, kept = [each.need for each in self._masks], np.zeros_like(room)
        taken = [Counter[Pool]() for _ in needs]
        for row in np.flatnonzero(room).tolist():
            pools = [
                n.network.segments.pool(self._state.nodes[row].name) for n in needs
            ]
            kept[row] = count = min(room[row], *map(_left, needs, pools, taken))
            for need, pool, ports in zip(needs, pools, taken, strict=True):
                ports[pool] += count * need.addresses
        return kept

    def peers(self, row: int) -> Mask:
        """The hosts that a server may be able to move to, if it boots on this one."""
        mask = np.ones(len(self._state.nodes), bool)
        for each in self._masks:
            segments = each.need.network.segments
            pool = segments.pool(self._state.nodes[row].name)
            names = (host for segment in pool for host in segments.hosts[segment])
            mask &= self._state.inventory.domains(HOST).hosts_in(names)
        return mask

    def parts(self) -> Integers | None:
        """A number for each host. A server can move to just those with the same.

        None if segments overlap, so that the hosts cannot be divided like that.
        """
        segments = (each.need.network.segments for each in self._masks)
        if any(len(rivals) > 1 for s in segments for rivals in s.rivals.values()):
            return None
        codes = [each.pools.codes for each in self._masks]
        table = np.column_stack([np.zeros(len(self._state.nodes), np.int64), *codes])
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def _left(need: NetworkNeed, pool: Pool, taken: Counter[Pool]) -> int:
    """How many more servers the pool takes, with no rival in use left short."""
    network = need.network
    in_use = [each for each in network.segments.rivals[pool] if taken[each]]
    left = (network.room(p) - network.competing(p, taken) for p in (pool, *in_use))
    return max(0, min(left)) // need.addresses
