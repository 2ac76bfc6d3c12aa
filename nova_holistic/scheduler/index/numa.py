"""The nodes' NUMA cells, and how many servers NUMATopologyFilter may put in them."""

import enum
import json
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from nova.objects import fields
from nova.virt import hardware
from numpy.typing import NDArray
from oslo_config import cfg
from oslo_utils import units

from nova_holistic.scheduler.index.json_table import DATA, JsonTable
from nova_holistic.shortlist.arrays import UNLIMITED, Integers

_Counts = NDArray[np.int32]

#: The version of Nova's NUMACell that is understood.
_CELL_VERSION = "1.5"
_LARGEST = np.iinfo(np.int32).max
_UNKNOWN = -1
#: A set of a host's cells is an integer with a bit for each.
ANY_CELL = _LARGEST


class _Figure(enum.IntEnum):
    """What is kept of a host cell. Memory is in MiB."""

    BIT = 0
    SHARED_CPUS = enum.auto()
    #: This and the next are what the allocation ratios leave.
    FREE_VCPUS = enum.auto()
    FREE_MEMORY = enum.auto()
    FREE_PCPUS = enum.auto()
    #: The free cores that the thread policy ``isolate`` may take.
    WHOLE_CORES = enum.auto()
    #: The free CPUs that have a free sibling, for the thread policy ``require``.
    PAIRED_PCPUS = enum.auto()
    SMALL_PAGE_MEMORY = enum.auto()
    #: Spans a figure for each page size, from the smallest.
    FREE_PAGE_MEMORY = enum.auto()


class _Layout(NamedTuple):
    cells: int
    #: In KiB, from the smallest.
    page_sizes: tuple[int, ...]


class _Topology(NamedTuple):
    layout: _Layout
    #: By figure and cell.
    figures: _Counts


class _GuestCell(NamedTuple):
    """What one cell of a server needs of a host cell."""

    memory: int
    vcpus: int
    pcpus: int
    emulator_pcpus: int


class _Guest(NamedTuple):
    """A server's topology. Nova gives all its cells the same policies and page size."""

    cells: Counter[_GuestCell]
    cpu_policy: str
    thread_policy: str | None
    page_size: int | None


class _Block:
    """The nodes of one layout, so that a few with many cells do not widen the rest."""

    def __init__(self, layout: _Layout) -> None:
        self.layout = layout
        self.size = 0
        self.rows = np.zeros(0, np.int64)
        width = _Figure.FREE_PAGE_MEMORY + len(layout.page_sizes)
        #: By figure, cell and slot.
        self.figures = np.zeros((width, layout.cells, 0), np.int32)

    def add(self, row: int) -> int:
        """Returns the row's slot."""
        if self.size == len(self.rows):
            more = (0, self.size // 4 + 16)
            self.rows = np.pad(self.rows, more)
            self.figures = np.pad(self.figures, [(0, 0), (0, 0), more])
        self.rows[self.size] = row
        self.size += 1
        return self.size - 1

    def remove(self, slot: int) -> int:
        """Returns the row that takes the slot."""
        self.size -= 1
        self.rows[slot] = self.rows[self.size]
        self.figures[..., slot] = self.figures[..., self.size]
        return int(self.rows[slot])

    def room(self, guest: _Guest, device_cells: Sequence[_Counts]) -> _Counts | int:
        if self.layout.cells < guest.cells.total():
            return 0
        alone = {cell: self._cell_room(guest, [cell]) for cell in guest.cells}
        bounds = [_servers(alone[cell], count) for cell, count in guest.cells.items()]
        together = next(iter(alone.values()))
        if len(guest.cells) > 1:
            takes_any = np.any(list(alone.values()), axis=0)
            together = self._cell_room(guest, guest.cells) * takes_any
            bounds.append(_servers(together, guest.cells.total()))
        for cells in device_cells:
            bits = self.figures[_Figure.BIT, :, : self.size]
            has_devices = bits & cells[self.rows[: self.size]] != 0
            bounds.append((together * has_devices).sum(axis=0, dtype=np.int32))
        room: _Counts = np.min(bounds, axis=0)
        return room

    def _cell_room(self, guest: _Guest, cells: Collection[_GuestCell]) -> _Counts:
        """The most of these guest cells, in any mix, that each host cell can take."""
        figures = self.figures[..., : self.size]
        least = _GuestCell(*map(min, zip(*cells, strict=True)))
        room = np.full(figures.shape[1:], UNLIMITED, np.int32)

        def limit(figure: _Figure, amount: int) -> None:
            if amount:
                np.minimum(room, figures[figure] // amount, out=room)

        limit(_Figure.FREE_PCPUS, least.pcpus + least.emulator_pcpus)
        if guest.thread_policy == fields.CPUThreadAllocationPolicy.ISOLATE:
            limit(_Figure.WHOLE_CORES, least.pcpus)
        elif guest.thread_policy == fields.CPUThreadAllocationPolicy.REQUIRE:
            limit(_Figure.PAIRED_PCPUS, least.pcpus)
        if guest.cpu_policy != fields.CPUAllocationPolicy.DEDICATED:
            limit(_Figure.FREE_VCPUS, least.vcpus)
            limit(_Figure.FREE_MEMORY, least.memory)
            # No server is overcommitted against itself.
            room *= figures[_Figure.SHARED_CPUS] >= least.vcpus
        if (
            guest.cpu_policy == fields.CPUAllocationPolicy.SHARED
            and not guest.page_size
        ):
            room *= figures[_Figure.SMALL_PAGE_MEMORY] >= least.memory
        elif least.memory:
            in_pages = np.zeros_like(room)
            for size in _page_sizes(guest.page_size, self.layout.page_sizes):
                if any(cell.memory * units.Ki % size == 0 for cell in cells):
                    nth = _Figure.FREE_PAGE_MEMORY + self.layout.page_sizes.index(size)
                    in_pages += figures[nth] // least.memory
            np.minimum(room, in_pages, out=room)
        return room


class NumaTable(JsonTable[_Topology]):
    """Never shows less room than the filter finds, so a request may be refused on it.

    It leaves to the filter the affinity of networks to cells.
    """

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_Block] = []
        self._codes: dict[_Layout, int] = {}
        self._block_of = np.zeros(0, np.int32)
        self._slot_of = np.zeros(0, np.int32)

    def room(self, spec: Any, device_cells: Sequence[_Counts] = ()) -> Integers | None:
        """The most servers that each node may take. None if they have no topology.

        ``device_cells`` is from ``PciTable.cells``.
        """
        if "numa_topology" not in spec or not spec.numa_topology:
            return None
        guest = _guest(spec.numa_topology)
        room = np.full(len(self), UNLIMITED, np.int64)
        with self._lock:
            for block in self._blocks:
                room[block.rows[: block.size]] = block.room(guest, device_cells)
        return np.minimum(room, UNLIMITED, out=room)

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self._block_of = np.pad(self._block_of, (0, rows), constant_values=_UNKNOWN)
        self._slot_of = np.pad(self._slot_of, (0, rows))

    def _source(self, node: Any) -> tuple[Hashable, ...]:
        return node.numa_topology, node.cpu_allocation_ratio, node.ram_allocation_ratio

    def _parse(self, node: Any) -> _Topology | None:
        text = node.numa_topology
        stored = json.loads(text)[DATA]["cells"] if text else []
        if not stored:
            return _NO_TOPOLOGY
        if any(cell["nova_object.version"] != _CELL_VERSION for cell in stored):
            return None
        ratios = _ratio(node, "cpu"), _ratio(node, "ram")
        sizes, figures = zip(
            *(_host_cell(cell[DATA], *ratios) for cell in stored), strict=True
        )
        # Nova carries its choice of page size from one cell to the next.
        if len(set(sizes)) > 1:
            return None
        return _Topology(
            _Layout(len(stored), sizes[0]), np.array(figures, np.int32).T.clip(min=0)
        )

    def _store(self, row: int, figures: _Topology | None) -> bool:
        old, new = self._block_of[row], self._code(figures)
        if new != old:
            if old != _UNKNOWN:
                slot = int(self._slot_of[row])
                self._slot_of[self._blocks[old].remove(slot)] = slot
            if new != _UNKNOWN:
                self._slot_of[row] = self._blocks[new].add(row)
            self._block_of[row] = new
        if not figures:
            return bool(new != old)
        stored = self._blocks[new].figures[..., self._slot_of[row]]
        has_changed = new != old or (stored != figures.figures).any()
        stored[:] = figures.figures
        return bool(has_changed)

    def _code(self, topology: _Topology | None) -> int:
        if not topology:
            return _UNKNOWN
        if topology.layout not in self._codes:
            self._codes[topology.layout] = len(self._blocks)
            self._blocks.append(_Block(topology.layout))
        return self._codes[topology.layout]


_NO_TOPOLOGY = _Topology(
    _Layout(0, ()), np.zeros((_Figure.FREE_PAGE_MEMORY, 0), np.int32)
)


def cell_bit(cell: Any) -> int:
    """The set of the cell with this id, or of any cell if the id has no bit."""
    has_bit = isinstance(cell, int) and 0 <= cell < ANY_CELL.bit_length()
    return int(1 << cell) if has_bit else ANY_CELL


def _ratio(node: Any, resource: str) -> float:
    """With the defaults that Nova's ComputeNode gives a row that has none."""
    name = f"{resource}_allocation_ratio"
    return float(getattr(node, name) or cfg.CONF[name] or cfg.CONF[f"initial_{name}"])


def _host_cell(
    cell: dict[str, Any], cpu_ratio: float, ram_ratio: float
) -> tuple[tuple[int, ...], list[int]]:
    """A stored NUMACell's page sizes, and its figures in the order of ``_Figure``."""
    shared, dedicated = set(cell["cpuset"]), set(cell["pcpuset"])
    free = dedicated.difference(cell["pinned_cpus"])
    free_threads = [len(free.intersection(core)) for core in cell["siblings"]]
    threads = max(map(len, cell["siblings"]), default=1)
    # Only a host that is configured with vcpu_pin_set may leave siblings idle.
    can_isolate = threads == 1 or shared == dedicated
    pages = sorted(
        (each[DATA] for each in cell["mempages"]), key=lambda p: p["size_kb"]
    )
    return tuple(each["size_kb"] for each in pages), [
        cell_bit(cell["id"]),
        len(shared),
        int(len(shared) * cpu_ratio) - cell["cpu_usage"],
        int(cell["memory"] * ram_ratio) - cell["memory_usage"],
        len(free),
        free_threads.count(threads) if can_isolate else 0,
        sum(count for count in free_threads if count > 1),
        pages[0]["total"] * pages[0]["size_kb"] // units.Ki,
        *(
            (p["total"] - p["used"] - p.get("reserved", 0)) * p["size_kb"] // units.Ki
            for p in pages
        ),
    ]


def _guest(topology: Any) -> _Guest:
    first = topology.cells[0]
    policy = first.get("cpu_policy", None) or fields.CPUAllocationPolicy.SHARED
    is_pinned = policy != fields.CPUAllocationPolicy.SHARED
    has_emulator_cpu = is_pinned and topology.emulator_threads_isolated
    cells = Counter(
        _GuestCell(
            # An image may divide the flavor's memory into any whole numbers.
            memory=min(max(cell.memory, 0), _LARGEST),
            vcpus=len(cell.cpuset),
            pcpus=len(cell.get("pcpuset", ())) if is_pinned else 0,
            emulator_pcpus=int(has_emulator_cpu and cell is first),
        )
        for cell in topology.cells
    )
    return _Guest(
        cells, policy, first.get("cpu_thread_policy", None), first.get("pagesize", None)
    )


def _page_sizes(asked: int | None, sizes: Sequence[int]) -> Sequence[int]:
    """Those of a host's page sizes that may back a guest's memory."""
    if not asked or asked == hardware.MEMPAGES_SMALL:
        return sizes[:1]
    if asked == hardware.MEMPAGES_LARGE:
        return sizes[1:]
    return [size for size in sizes if asked in (size, hardware.MEMPAGES_ANY)]


def _servers(cell_room: _Counts, cells: int) -> _Counts:
    """How many servers fit, if each needs this many different host cells.

    A host cell takes at most one cell of each server. So the j roomiest leave
    ``cells - j`` of each server to the others, for every j.
    """
    servers: _Counts = cell_room.sum(axis=0, dtype=np.int32) // cells
    if cells == 1:
        return servers
    roomiest, others = cell_room[0], np.empty_like(cell_room[1:])
    for nth, room in enumerate(cell_room[1:]):
        np.minimum(roomiest, room, out=others[nth])
        roomiest = np.maximum(roomiest, room)
    return np.minimum(servers, _servers(others, cells - 1), out=servers)
