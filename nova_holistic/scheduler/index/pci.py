"""The nodes' free PCI devices, and how many servers PciPassthroughFilter may pass."""

import functools
import json
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from nova import objects
from nova.objects import pci_device_pool
from nova.pci import stats

from nova_holistic.scheduler.index.json_table import DATA, JsonTable
from nova_holistic.shortlist.arrays import UNLIMITED, Integers, Vector

#: The properties of a kind of pool, or those that a request asks of one.
_Properties = frozenset[tuple[str, Any]]

#: Left out of pools and requests alike, or each node would have kinds of its own.
_NOT_KEPT = {"count", "address", "numa_node", "parent_ifname", "rp_uuid", "rp_uuids"}


class PciTable(JsonTable[Counter[_Properties]]):
    """Never shows less room than the filter finds, so a request may be refused on it.

    It leaves to the filter which of a node's pools Placement has chosen.
    """

    def __init__(self) -> None:
        super().__init__()
        #: Each node's free devices of all kinds, as PCIWeigher counts them.
        self.devices: Vector = np.zeros(0)
        self._codes: dict[_Properties, int] = {}
        #: By slot and row. A node uses a slot for each kind of pool that it has.
        self._kinds = np.zeros((0, 0), np.int32)
        self._counts = np.zeros((0, 0), np.int32)
        self._is_known = np.zeros(0, bool)

    def room(self, spec: Any) -> Integers | None:
        """The most servers that each node may take. None if they need no device."""
        asked = spec.pci_requests if "pci_requests" in spec else None
        if not asked or not asked.requests:
            return None
        room = np.full(len(self), UNLIMITED, np.int64)
        with self._lock:
            needs = Counter[frozenset[int]]()
            for request in asked.requests:
                needs[self._matching(request)] += max(request.count, 0)
            # Requests compete for the kinds of pool that they have in common.
            for kinds in {*needs, frozenset[int]().union(*needs)}:
                if count := sum(needs[each] for each in needs if each <= kinds):
                    np.minimum(room, self._free(kinds) // count, out=room)
            room[~self._is_known] = UNLIMITED
        return room

    def _matching(self, request: Any) -> frozenset[int]:
        specs = frozenset(map(_properties, request.spec))
        return frozenset(
            code for kind, code in self._codes.items() if _serves(kind, specs)
        )

    def _free(self, kinds: frozenset[int]) -> Integers:
        is_wanted = np.zeros(len(self._codes), bool)
        is_wanted[list(kinds)] = True
        free: Integers = (self._counts * is_wanted.take(self._kinds)).sum(axis=0)
        return free

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self.devices = np.pad(self.devices, (0, rows))
        self._is_known = np.pad(self._is_known, (0, rows))
        self._pad([(0, 0), (0, rows)])

    def _pad(self, widths: list[tuple[int, int]]) -> None:
        self._kinds = np.pad(self._kinds, widths)
        self._counts = np.pad(self._counts, widths)

    def _source(self, node: Any) -> tuple[Hashable, ...]:
        return (node.pci_stats,)

    def _parse(self, node: Any) -> Counter[_Properties]:
        stored = json.loads(node.pci_stats or "null")
        if stored and DATA in stored:
            pools = [each[DATA] for each in stored[DATA]["objects"]]
            pools = [pool | pool.pop("tags", {}) for pool in pools]
        elif stored:
            pools = [each.to_dict() for each in pci_device_pool.from_pci_stats(stored)]
        else:
            pools = []
        free = Counter[_Properties]()
        for pool in pools:
            free[_properties(pool)] += int(pool["count"])
        return free

    def _store(self, row: int, figures: Counter[_Properties] | None) -> bool:
        before = self._row(row)
        pools = sorted(
            (self._codes.setdefault(kind, len(self._codes)), count)
            for kind, count in (figures or {}).items()
            if count > 0
        )
        if len(pools) > len(self._kinds):
            self._pad([(0, len(pools) - len(self._kinds)), (0, 0)])
        self._counts[:, row] = 0
        for slot, pool in enumerate(pools):
            self._kinds[slot, row], self._counts[slot, row] = pool
        self.devices[row] = sum(count for _, count in pools)
        self._is_known[row] = figures is not None
        return before != (None if figures is None else pools)

    def _row(self, row: int) -> list[tuple[int, int]] | None:
        if not self._is_known[row]:
            return None
        kinds, counts = self._kinds[:, row].tolist(), self._counts[:, row].tolist()
        return [pool for pool in zip(kinds, counts, strict=True) if pool[1]]


def _properties(given: Mapping[str, Any]) -> _Properties:
    return frozenset(item for item in given.items() if item[0] not in _NOT_KEPT)


@functools.lru_cache(maxsize=50_000)
def _serves(kind: _Properties, specs: frozenset[_Properties]) -> bool:
    """Whether Nova would give a device of this kind to a request with these specs."""
    host = stats.PciDeviceStats(numa_topology=None)
    host.pools = [dict(kind, count=1)]
    request = objects.InstancePCIRequest(
        count=1, spec=list(map(dict, specs)), alias_name=None
    )
    return bool(host.support_requests([request], provider_mapping=None))
