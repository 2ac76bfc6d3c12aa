"""The compute nodes and their loads, as columns."""

import copy
import enum
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from oslo_config import cfg

from nova_holistic.model.hosts import BASIC, Inventory
from nova_holistic.scheduler.index.numa import NumaTable
from nova_holistic.scheduler.index.pci import PciTable
from nova_holistic.shortlist.arrays import UNLIMITED, Domains, Integers, Mask, Vector

#: How long a correction from Placement overrides a row that has not changed.
_CORRECTION_SECONDS = 300


class Column(enum.IntEnum):
    """Each of the first three spans a column for each basic resource class."""

    TOTAL = 0
    CAPACITY = 3
    USED = 6
    INSTANCES = 9
    IO_OPS = enum.auto()
    FAILED_BUILDS = enum.auto()
    HYPERVISOR_VERSION = enum.auto()
    IS_LIVE = enum.auto()
    #: In GB. It is last, since it changes all the time and by little.
    LEAST_DISK = enum.auto()


_WIDTH = Column.LEAST_DISK + 1
_SPAN = len(BASIC)
_CAPACITY = slice(Column.CAPACITY, Column.CAPACITY + _SPAN)
_USED = slice(Column.USED, Column.USED + _SPAN)


class NodeTable:
    """A node keeps its row for ever. Numbers change in place; new nodes need a copy.

    Nova's rows lag behind claims, and do not show what an operator sets in Placement.
    So ``capacity`` and ``used`` start from Nova's rows, and are then corrected.
    """

    def __init__(self) -> None:
        self.uuids: list[str] = []
        self.names: list[str] = []
        self.row_of: dict[str, int] = {}
        self.hosts = Domains(np.zeros(0, np.int64), {})
        self.cells = np.zeros(0, np.int64)
        self.columns = np.zeros((_WIDTH, 0))
        self.capacity = np.zeros((_SPAN, 0))
        self.used = np.zeros((_SPAN, 0))
        #: The root provider's inventory is not the row's, so Placement must be asked.
        self.differs_in_placement = np.zeros(0, bool)
        self._corrected_at = np.zeros(0)
        self.numa, self.pci = NumaTable(), PciTable()

    def __len__(self) -> int:
        return len(self.uuids)

    def rows_of(self, uuids: Iterable[str]) -> list[int]:
        """Of those that are nodes of the table."""
        return [row for row in map(self.row_of.get, uuids) if row is not None]

    def holds(self, node: Any) -> bool:
        row = self.row_of.get(node.uuid)
        return row is not None and self.names[row] == node.host

    def extended(self, nodes: Sequence[Any]) -> Self:
        """A copy with rows for new nodes, and new names for those that changed host."""
        table = copy.copy(self)
        table.uuids, table.names = list(self.uuids), list(self.names)
        table.row_of, by_name = dict(self.row_of), dict(self.hosts.by_name)
        for node in nodes:
            if node.uuid not in table.row_of:
                table.row_of[node.uuid] = len(table.uuids)
                table.uuids.append(node.uuid)
                table.names.append(node.host)
            table.names[table.row_of[node.uuid]] = node.host
            by_name.setdefault(node.host, len(by_name) + 1)

        def grown(array: Any) -> Any:
            return np.pad(
                array, [(0, 0)] * (array.ndim - 1) + [(0, len(table) - len(self))]
            )

        table.hosts = Domains(grown(self.hosts.codes), by_name)
        for node in nodes:
            table.hosts.codes[table.row_of[node.uuid]] = by_name[node.host]
        table.cells, table.columns = grown(self.cells), grown(self.columns)
        table.capacity, table.used = grown(self.capacity), grown(self.used)
        table.differs_in_placement = grown(self.differs_in_placement)
        table._corrected_at = grown(self._corrected_at)
        table.numa = self.numa.extended(len(table))
        table.pci = self.pci.extended(len(table))
        return table

    def write(self, cell: int, nodes: Sequence[Any]) -> None:
        """Store rows of ``compute_nodes``, skipping nodes that the table lacks."""
        nodes = [
            node
            for node in filter(self.holds, nodes)
            # A node that has changed cells leaves a deleted row in its old cell.
            if not node.deleted or self.cells[self.row_of[node.uuid]] == cell
        ]
        rows = np.array([self.row_of[node.uuid] for node in nodes], np.int64)
        columns = np.array(list(map(_columns, nodes)), float).reshape(-1, _WIDTH).T
        loads = slice(_USED.stop)
        changed = rows[(self.columns[loads, rows] != columns[loads]).any(axis=0)]
        self.cells[rows] = cell
        self.columns[:, rows] = columns
        self._drop_corrections(changed)
        self.numa.write(rows.tolist(), nodes)
        self.pci.write(rows.tolist(), nodes)

    def write_least_disk(self, by_row: Mapping[int, int | None]) -> None:
        least = list(map(_least_disk, by_row.values()))
        self.columns[Column.LEAST_DISK, list(by_row)] = least

    def keep_only(self, cell: int, uuids: Iterable[str]) -> None:
        """Count the cell's other nodes as deleted."""
        is_gone = self.cells == cell
        is_gone[self.rows_of(uuids)] = False
        self.columns[Column.IS_LIVE, is_gone] = 0

    def forget_old_corrections(self) -> None:
        age = time.monotonic() - self._corrected_at
        old = np.flatnonzero((self._corrected_at != 0) & (age > _CORRECTION_SECONDS))
        self._drop_corrections(old)
        self.differs_in_placement[old] = False

    def correct(self, row: int, inventories: Mapping[str, Inventory]) -> None:
        """Replace a node's capacity and usage with those that Placement reports."""
        for nth, name in enumerate(BASIC):
            if name in inventories:
                self.capacity[nth, row], self.used[nth, row] = inventories[name]
        self._corrected_at[row] = time.monotonic()

    def take(self, row: int, amounts: Mapping[str, int]) -> None:
        """Count a claim, which the node's row will show only once the build starts."""
        self.used[:, row] += [amounts.get(each, 0) for each in BASIC]
        self._corrected_at[row] = time.monotonic()

    def inventories(self, row: int) -> dict[str, Inventory]:
        capacity, used = self.capacity[:, row].tolist(), self.used[:, row].tolist()
        return {
            name: Inventory(int(capacity[nth]), int(used[nth]))
            for nth, name in enumerate(BASIC)
        }

    def room(
        self, amounts: Mapping[str, int], shared: Mapping[str, Mask] | None = None
    ) -> Integers:
        """How many servers each node has the basic resources for.

        ``shared`` has, for some classes, the nodes that can get them elsewhere.
        """
        room = np.full(len(self), float(UNLIMITED))
        for name in amounts.keys() & BASIC:
            is_own = ~shared[name] if shared and name in shared else True
            np.minimum(room, self.room_in(name, amounts[name]), out=room, where=is_own)
        return np.array(np.maximum(room, 0), np.int64)

    def room_in(self, resource_class: str, amount: int) -> Vector:
        nth = BASIC.index(resource_class)
        # Nova sets an inventory's max_unit to its total.
        is_big_enough: Mask = self.columns[Column.TOTAL + nth] >= amount
        room: Vector = (self.capacity[nth] - self.used[nth]) / amount * is_big_enough
        return room

    def unreported(self, resource_class: str) -> Vector:
        """What is claimed on each node beyond what its row shows."""
        nth = BASIC.index(resource_class)
        extra: Vector = np.maximum(0, self.used[nth] - self.columns[Column.USED + nth])
        return extra

    def _drop_corrections(self, rows: Integers) -> None:
        self.capacity[:, rows] = self.columns[_CAPACITY, rows]
        self.used[:, rows] = self.columns[_USED, rows]


def _columns(node: Any) -> list[float]:
    conf = cfg.CONF
    stats = json.loads(node.stats or "{}") or {}
    free_ram, free_disk = node.free_ram_mb or 0, node.free_disk_gb or 0
    return [
        *(node.vcpus, node.memory_mb, node.local_gb),
        node.vcpus * (node.cpu_allocation_ratio or conf.initial_cpu_allocation_ratio),
        node.memory_mb
        * (node.ram_allocation_ratio or conf.initial_ram_allocation_ratio),
        node.local_gb
        * (node.disk_allocation_ratio or conf.initial_disk_allocation_ratio),
        *(node.vcpus_used, node.memory_mb - free_ram, node.local_gb - free_disk),
        *(
            int(stats.get(key, 0))
            for key in ("num_instances", "io_workload", "failed_builds")
        ),
        node.hypervisor_version or 0,
        not node.deleted,
        _least_disk(node.disk_available_least),
    ]


def _least_disk(gigabytes: int | None) -> float:
    return np.inf if gigabytes is None else gigabytes
