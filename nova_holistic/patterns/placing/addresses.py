"""The addresses that a draft leaves on each segment of its routed networks."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Kind
from nova_holistic.shortlist.arrays import Integers, Levels, Mask, Vector
from nova_holistic.shortlist.network_masks import NetworkMasks


class DraftedAddresses:
    """It treats pools that share a segment as separate. The solver does not."""

    def __init__(self, kinds: Iterable[Kind], levels: Levels) -> None:
        self._levels = levels
        self._masks = {
            kind: [NetworkMasks(need, levels(HOST)) for need in kind.networks]
            for kind in kinds
        }
        #: By network, the addresses that the draft takes from each pool.
        self._taken = {
            each.need.network.id: np.zeros_like(each.room)
            for masks in self._masks.values()
            for each in masks
        }
        self._overlaps = cache(self._find_overlaps)

    def add(self, kind: Kind, rows: list[int], servers: int = 1) -> None:
        """Put so many servers on each of the hosts. A negative number removes them."""
        for each in self._masks[kind]:
            taken = self._taken[each.need.network.id]
            np.add.at(taken, each.pools.codes[rows], servers * each.need.addresses)

    def allowed(self, kind: Kind) -> Mask:
        """The hosts where one more such server could bind, and get its addresses."""
        mask = np.ones(len(self._levels(HOST).codes), bool)
        for each, room in self._room(kind):
            mask &= each.can_bind & (room > 0)[each.pools.codes]
        return mask

    def most_by_domain(self, kind: Kind, level: str) -> Vector:
        """How many more such servers the pools in each domain have addresses for."""
        most = np.full(self._levels(level).size, np.inf)
        for each, room in self._room(kind):
            domains, pools = self._overlaps(each, level)
            most = np.minimum(most, np.bincount(domains, room[pools], len(most)))
        return most

    def _room(self, kind: Kind) -> Iterator[tuple[NetworkMasks, Integers]]:
        for each in self._masks[kind]:
            room = each.room
            if addresses := each.need.addresses:
                left = room * addresses - self._taken[each.need.network.id]
                room = np.maximum(0, left // addresses)
            yield each, room

    def _find_overlaps(self, masks: NetworkMasks, level: str) -> Integers:
        """Two rows, with a column for each domain and pool that have a common host."""
        pairs = np.stack([self._levels(level).codes, masks.pools.codes])
        overlaps: Integers = np.unique(pairs[:, masks.can_bind], axis=1)
        return overlaps
