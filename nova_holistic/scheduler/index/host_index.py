"""Building the index, and keeping it up to date."""

import datetime
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nova import context as nova_context
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import SharedReads, each
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.listings import Listings
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.shortlist.arrays import Mask

LOG = logging.getLogger(__name__)

_PAGE = 10_000
_CELLS_AT_ONCE = 8
#: Each refresh reads this many nodes again, in rotation, whatever their time stamps.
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
    down_hosts: frozenset[str] = frozenset()
    is_unresponsive: bool = False
    #: The cell timed out rather than failed, so asking again would be as slow.
    is_hung: bool = False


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
        self._polls = SharedReads(at_once=_CELLS_AT_ONCE)
        self._lock = threading.Lock()
        #: The nodes with their aggregates. Replaced whole when either set changes.
        self.labels = NodeAggregates(NodeTable(), host_manager)
        self._is_down = np.zeros(0, bool)
        self.listings = Listings(placement, lambda: self.labels.table)
        #: Limits and shares the queries that ask Placement about the whole cloud.
        self.fallback_queries = SharedReads(at_once=2)

    def refresh(self) -> None:
        try:
            each(self._poll_now, self._host_manager.cells)
            self.labels.table.forget_old_corrections()
            self.listings.refresh(nova_context.get_admin_context())
        except Exception as error:
            LOG.warning("Cannot refresh the index: %r", error)

    def catch_up(self, cells: Iterable[str]) -> None:
        """Read what has changed in these cells and in aggregates, up to now."""
        each(self._poll_now, (c for c in cells if not self._cell(c).is_hung))
        self._update(None, ())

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

    def answering(self, cells: Sequence[str], table: NodeTable) -> Mask:
        """The nodes of these cells, leaving out cells that did not answer last time."""
        mask = np.zeros(len(table), bool)
        for cell in map(self._cell, cells):
            if not cell.is_unresponsive:
                mask |= table.cells == cell.code
        return mask

    def up_and_enabled(self, size: int) -> Mask:
        is_down = self._is_down[:size]
        return np.concatenate([~is_down, np.ones(size - len(is_down), bool)])

    def observe(self, cell: str, nodes: Sequence[Any]) -> None:
        """Update the index with rows that a request has just read."""
        self.labels.table.write(self.cell_code(cell), nodes)

    def mark_unresponsive(self, cell: str, sentinel: object) -> None:
        self._cell(cell).is_unresponsive = True
        self._cell(cell).is_hung = sentinel is nova_context.did_not_respond_sentinel

    def _cell(self, uuid: str) -> _CellProgress:
        return self._cells.get(uuid) or self._cells.setdefault(
            uuid, _CellProgress(next(self._codes))
        )

    def _poll_now(self, cell: str) -> None:
        self._polls.read(cell, lambda: self._poll(cell))

    def _poll(self, uuid: str) -> None:
        if not (mapping := self._host_manager.cells.get(uuid)):
            return
        cell, started = self._cell(uuid), timeutils.utcnow()
        answer = nova_context.scatter_gather_cells(
            nova_context.get_admin_context(),
            [mapping],
            nova_context.CELL_TIMEOUT,
            self._read_cell,
            cell,
        )[uuid]
        if nova_context.is_cell_failure_sentinel(answer):
            self.mark_unresponsive(uuid, answer)
            return
        rescanned, rest, down_hosts = answer
        cell.down_hosts = frozenset(down_hosts)
        self._update(cell, [*rescanned, *rest])
        cell.rescanned_to = rescanned[-1].id if len(rescanned) == _RESCAN else 0
        cell.last_id = max([cell.last_id, *(node.id for node in rest)])
        cell.polled_at, cell.is_unresponsive, cell.is_hung = started, False, False

    def _read_cell(
        self, context: Any, cell: _CellProgress
    ) -> tuple[Sequence[Any], list[Any], set[str]]:
        rescanned, rest, after = [], [], cell.last_id
        if cell.polled_at:
            rescanned = database.nodes_after(context, cell.rescanned_to, _RESCAN)
            rest += database.nodes_changed(context, cell.polled_at - _OVERLAP)
        while page := database.nodes_after(context, after, _PAGE):
            rest += page
            after = page[-1].id
        down = database.down_or_disabled_hosts(context, self._servicegroup)
        return rescanned, rest, down

    def _update(self, cell: _CellProgress | None, nodes: Sequence[Any]) -> None:
        with self._lock:
            table = before = self.labels.table
            live = (node for node in nodes if node.uuid and not node.deleted)
            if new := [node for node in live if not table.holds(node)]:
                table = table.extended(new)
            if cell:
                table.write(cell.code, nodes)
            version = self._host_manager.aggregates_version
            if table is not before or version != self.labels.version:
                self.labels = NodeAggregates(table, self._host_manager)
            down_hosts = (
                name for c in list(self._cells.values()) for name in c.down_hosts
            )
            self._is_down = table.hosts.hosts_in(down_hosts)
