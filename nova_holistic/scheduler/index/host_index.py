"""Building the index, and keeping it up to date."""

import datetime
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from nova import context as nova_context
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import SharedReads, each
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.listings import Listings
from nova_holistic.scheduler.index.sharing import SharingProviders
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.shortlist.arrays import Mask, resized

LOG = logging.getLogger(__name__)

#: So many nodes are read at once. A row may have several kilobytes.
_PAGE = 5000
_CELLS_AT_ONCE = 8
#: Each refresh looks at this many nodes again, in rotation, whatever their time stamps.
_RESCAN = 500
#: Polls overlap by this much, to allow for slow commits and for clock skew.
_OVERLAP = datetime.timedelta(seconds=5)


@dataclass
class _CellProgress:
    """How far a cell's compute nodes have been read."""

    code: int
    last_id: int = 0
    rescanned_to: int = 0
    polled_at: datetime.datetime | None = None
    #: By each node's id, its row in the table and the version that was written there.
    known: dict[int, tuple[int, object]] = field(default_factory=dict)
    down_hosts: frozenset[str] = frozenset()
    is_unresponsive: bool = False
    #: The cell timed out rather than failed, so asking again would be as slow.
    is_hung: bool = False


_Read = Callable[[Any, _CellProgress], None]


class HostIndex:
    """Every compute node's load and aggregates. Empty until the first refresh."""

    def __init__(
        self, host_manager: Any, placement: Callable[[], Any], servicegroup: Any
    ) -> None:
        self._host_manager = host_manager
        self._servicegroup = servicegroup
        self._cells: dict[str, _CellProgress] = {}
        self._created_at = timeutils.utcnow()
        self._codes = itertools.count()
        self._polls = SharedReads(at_once=_CELLS_AT_ONCE, kept=_CELLS_AT_ONCE)
        self._lock = threading.Lock()
        #: The nodes with their aggregates. Replaced whole when either set changes.
        self.labels = NodeAggregates(NodeTable(), host_manager)
        self._is_down = np.zeros(0, bool)
        self.sharing = SharingProviders(placement)
        self.listings = Listings(placement, lambda: self.labels.table)
        #: Limits and shares the queries that show where there is no room.
        self.room_checks = SharedReads(at_once=4, kept=16)
        #: Limits and shares the queries that ask Placement about the whole cloud.
        self.fallback_queries = SharedReads(at_once=2)

    def refresh(self) -> None:
        context = nova_context.get_admin_context()
        try:
            self._poll_all(self._host_manager.cells, self._read_changes, None)
            self.labels.table.forget_old_corrections()
            self.sharing.refresh(context, self.labels)
            self.listings.refresh(context)
        except Exception as error:
            LOG.warning("Cannot refresh the index: %r", error)

    def catch_up(self, cells: Iterable[str], since: float | None = None) -> None:
        """Read what has changed in these cells and in aggregates.

        A poll that started after ``since``, a ``time.monotonic``, is not repeated.
        """
        answering = (cell for cell in cells if not self.is_hung(cell))
        self._poll_all(answering, self._read_changes, since)

    def read_all(self, cells: Iterable[str]) -> None:
        """Read every node of these cells, which in a small cloud is as quick."""
        self._poll_all(cells, self._read_whole, None)

    @property
    def age(self) -> float:
        """Seconds since the stalest cell was read."""
        cells = map(self._cell, list(self._host_manager.cells))
        oldest = min(
            (c.polled_at or self._created_at for c in cells), default=self._created_at
        )
        return float(timeutils.delta_seconds(oldest, timeutils.utcnow()))

    def cell_code(self, cell: str) -> int:
        return self._cell(cell).code

    def is_unresponsive(self, cell: str) -> bool:
        return self._cell(cell).is_unresponsive

    def is_hung(self, cell: str) -> bool:
        return self._cell(cell).is_hung

    def answering(self, cells: Sequence[str], table: NodeTable) -> Mask:
        """The nodes of these cells, leaving out cells that did not answer last time."""
        mask = np.zeros(len(table), bool)
        for cell in map(self._cell, cells):
            if not cell.is_unresponsive:
                mask |= table.cells == cell.code
        return mask

    def up_and_enabled(self, size: int) -> Mask:
        return ~resized(self._is_down, size, False)

    def observe(self, cell: str, nodes: Sequence[Any]) -> None:
        """Update the index with rows that a request has just read."""
        progress = self._cell(cell)
        self.labels.table.write(progress.code, nodes)
        # A poll may have just written a newer version, so the next must do so again.
        for node in nodes:
            progress.known.pop(node.id, None)

    def mark_unresponsive(self, cell: str, sentinel: object) -> None:
        self._cell(cell).is_unresponsive = True
        self._cell(cell).is_hung = sentinel is nova_context.did_not_respond_sentinel

    def _cell(self, uuid: str) -> _CellProgress:
        return self._cells.get(uuid) or self._cells.setdefault(
            uuid, _CellProgress(next(self._codes))
        )

    def _poll_all(self, cells: Iterable[str], read: _Read, since: float | None) -> None:
        each(
            lambda cell: self._polls.read(cell, partial(self._poll, cell, read), since),
            cells,
        )
        self._update(None, ())

    def _poll(self, uuid: str, read: _Read) -> None:
        if not (mapping := self._host_manager.cells.get(uuid)):
            return
        cell, started = self._cell(uuid), timeutils.utcnow()

        def read_cell(context: Any) -> Any:
            read(context, cell)
            return database.down_or_disabled_hosts(context, self._servicegroup)

        admin, timeout = nova_context.get_admin_context(), nova_context.CELL_TIMEOUT
        answer = nova_context.scatter_gather_cells(admin, [mapping], timeout, read_cell)
        if nova_context.is_cell_failure_sentinel(answer[uuid]):
            self.mark_unresponsive(uuid, answer[uuid])
            return
        cell.down_hosts = frozenset(answer[uuid])
        cell.polled_at, cell.is_unresponsive, cell.is_hung = started, False, False

    def _read_whole(self, context: Any, cell: _CellProgress) -> None:
        cell.last_id = 0
        live = self._read_new(context, cell)
        with self._lock:
            self.labels.table.keep_only(cell.code, live)

    def _read_changes(self, context: Any, cell: _CellProgress) -> None:
        if cell.last_id:
            found = database.versions_after(context, cell.rescanned_to, _RESCAN)
            cell.rescanned_to = found[-1].id if len(found) == _RESCAN else 0
            since = cell.polled_at or self._created_at
            found += database.versions_since(context, since - _OVERLAP)
            changed, disks = set(), {}
            for node, version, least_disk in found:
                if (known := cell.known.get(node)) and known[1] == version:
                    disks[known[0]] = least_disk
                else:
                    changed.add(node)
            self.labels.table.write_least_disk(disks)
            ids = sorted(changed)
            for first in range(0, len(ids), _PAGE):
                page = database.nodes_by_id(context, ids[first : first + _PAGE])
                self._update(cell, page)
        self._read_new(context, cell)

    def _read_new(self, context: Any, cell: _CellProgress) -> list[str]:
        """Returns the nodes' UUIDs. A read that is cut short goes on next time."""
        uuids: list[str] = []
        while page := database.nodes_after(context, cell.last_id, _PAGE):
            self._update(cell, page)
            cell.last_id = page[-1].id
            uuids += (node.uuid for node in page)
            if len(page) < _PAGE:
                break
        return uuids

    def _update(self, cell: _CellProgress | None, nodes: Sequence[Any]) -> None:
        with self._lock:
            table = before = self.labels.table
            live = (node for node in nodes if node.uuid and not node.deleted)
            if new := [node for node in live if not table.holds(node)]:
                table = table.extended(new)
            if cell:
                # First, since a request may write an older version at any moment.
                for node in filter(table.holds, nodes):
                    cell.known[node.id] = (table.row_of[node.uuid], node.version)
                table.write(cell.code, nodes)
            version = self._host_manager.aggregates_version
            if table is not before or version != self.labels.version:
                self.labels = NodeAggregates(table, self._host_manager)
            if not cell:
                cells = list(self._cells.values())
                self._is_down = table.hosts.hosts_in(
                    n for c in cells for n in c.down_hosts
                )
