"""The nodes' free PCI devices, and how many servers PciPassthroughFilter may pass."""

import functools
import json
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from nova import objects
from nova.objects import fields, pci_device_pool
from nova.pci import stats
from numpy.typing import NDArray

from nova_holistic.scheduler.index.json_table import DATA, JsonTable
from nova_holistic.scheduler.index.numa import ANY_CELL, cell_bit
from nova_holistic.shortlist.arrays import UNLIMITED, Integers, Mask, Vector

#: The properties of a kind of pool, or those that a request asks of one.
_Properties = frozenset[tuple[str, Any]]

#: Left out of pools and requests alike, or each node would have kinds of its own.
_NOT_KEPT = {"count", "address", "numa_node", "parent_ifname", "rp_uuid", "rp_uuids"}
#: Under these policies, a device that is in a NUMA cell must be in one of the server's.
_SAME_CELL = (
    None,
    fields.PCINUMAAffinityPolicy.LEGACY,
    fields.PCINUMAAffinityPolicy.REQUIRED,
)
_KIND, _COUNT, _CELLS = range(3)


class _Free(NamedTuple):
    """A node's free devices of one kind."""

    devices: int = 0
    #: The NUMA cells that they are in, as bits.
    cells: int = 0


class PciTable(JsonTable[Mapping[_Properties, _Free]]):
    """Never shows less room than the filter finds, so a request may be refused on it.

    It leaves to the filter which of a node's pools Placement has chosen.
    """

    def __init__(self) -> None:
        super().__init__()
        #: Each node's free devices of all kinds, as PCIWeigher counts them.
        self.devices: Vector = np.zeros(0)
        self._codes: dict[_Properties, int] = {}
        #: By figure, slot and row. A node uses a slot for each kind that it has.
        self._figures = np.zeros((3, 0, 0), np.int32)
        self._is_known = np.zeros(0, bool)

    def room(self, spec: Any) -> Integers | None:
        """The most servers that each node may take. None if they need no device."""
        if not (requests := _requests(spec)):
            return None
        room = np.full(len(self), UNLIMITED, np.int64)
        with self._lock:
            needs = Counter[frozenset[int]]()
            for request in requests:
                needs[self._matching(request)] += request.count
            # Requests compete for the kinds of pool that they have in common.
            for kinds in {*needs, frozenset[int]().union(*needs)}:
                free = (self._figures[_COUNT] * self._slots(kinds)).sum(axis=0)
                count = sum(needs[each] for each in needs if each <= kinds)
                np.minimum(room, free // count, out=room)
            room[~self._is_known] = UNLIMITED
        return room

    def cells(self, spec: Any) -> list[NDArray[np.int32]]:
        """Sets of each node's NUMA cells. A server needs a cell from each set."""
        found = []
        with self._lock:
            for request in _requests(spec):
                policy = request.numa_policy if "numa_policy" in request else None
                if policy in _SAME_CELL:
                    of_slots = self._figures[_CELLS] * self._slots(
                        self._matching(request)
                    )
                    cells = np.bitwise_or.reduce(of_slots, axis=0)
                    found.append(np.where(self._is_known, cells, ANY_CELL))
        return found

    def _matching(self, request: Any) -> frozenset[int]:
        specs = frozenset(map(_properties, request.spec))
        return frozenset(
            code for kind, code in self._codes.items() if _serves(kind, specs)
        )

    def _slots(self, kinds: frozenset[int]) -> Mask:
        is_wanted = np.zeros(len(self._codes), bool)
        is_wanted[list(kinds)] = True
        slots: Mask = is_wanted.take(self._figures[_KIND])
        return slots

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self.devices = np.pad(self.devices, (0, rows))
        self._is_known = np.pad(self._is_known, (0, rows))
        self._figures = np.pad(self._figures, [(0, 0), (0, 0), (0, rows)])

    def _source(self, node: Any) -> tuple[Hashable, ...]:
        return (node.pci_stats,)

    def _parse(self, node: Any) -> Mapping[_Properties, _Free]:
        free: dict[_Properties, _Free] = {}
        for pool in _pools(node.pci_stats):
            if (count := int(pool["count"])) > 0:
                kind, bit = _properties(pool), cell_bit(pool.get("numa_node"))
                others = free.get(kind, _Free())
                free[kind] = _Free(others.devices + count, others.cells | bit)
        return free

    def _store(self, row: int, figures: Mapping[_Properties, _Free] | None) -> bool:
        slots = sorted(
            [self._codes.setdefault(kind, len(self._codes)), *free]
            for kind, free in (figures or {}).items()
        )
        if (spare := self._figures.shape[1] - len(slots)) < 0:
            self._figures = np.pad(self._figures, [(0, 0), (0, -spare), (0, 0)])
        slots += [[0, 0, 0]] * spare
        stored, is_known = self._figures[..., row].T, figures is not None
        if stored.tolist() == slots and self._is_known[row] == is_known:
            return False
        stored[:] = np.reshape(slots, stored.shape)
        self._is_known[row] = is_known
        self.devices[row] = sum(slot[_COUNT] for slot in slots)
        return True


def _requests(spec: Any) -> list[Any]:
    asked = spec.pci_requests if "pci_requests" in spec else None
    return [each for each in asked.requests if each.count > 0] if asked else []


def _pools(text: str | None) -> list[dict[str, Any]]:
    """As PciDeviceStats has them. Only the older formats cost a Nova object."""
    if not (stored := json.loads(text or "null")):
        return []
    if DATA not in stored:
        return [each.to_dict() for each in pci_device_pool.from_pci_stats(stored)]
    pools = (each[DATA] for each in stored[DATA]["objects"])
    return [pool | pool.pop("tags", {}) for pool in pools]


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
