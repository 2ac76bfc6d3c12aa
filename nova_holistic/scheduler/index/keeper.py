"""Building the index, and keeping it up to date."""

import datetime
import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nova import context as nova_context
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.model.columns import Mask
from nova_holistic.scheduler import database
from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.index.labels import Labels
from nova_holistic.scheduler.index.listings import Listings
from nova_holistic.scheduler.index.table import Table

LOG = logging.getLogger(__name__)

_PAGE = 10_000
#: Nodes read again at each refresh, in rotation, whatever their time stamps say.
_SWEEP = 500
#: For slow commits, and for the clocks of those who stamp the rows.
_OVERLAP = datetime.timedelta(seconds=5)


@dataclass
class _Cell:
    """How far a cell has been read."""

    code: int
    last_id: int = 0
    swept_to: int = 0
    polled_at: datetime.datetime | None = None
    unfit: frozenset[str] = frozenset()
    is_silent: bool = False


class Index:
    """Empty until its first refresh."""

    def __init__(
        self, host_manager: Any, placement: Callable[[], Any], servicegroup: Any
    ) -> None:
        self._host_manager = host_manager
        self._servicegroup = servicegroup
        self._cells: dict[str, _Cell] = {}
        self._codes = itertools.count()
        self._polls = SharedReads(at_once=1)
        #: The nodes with their aggregates. Replaced whole when either set changes.
        self.labels = Labels(Table(), host_manager)
        self._unfit = np.zeros(0, bool)
        self.listings = Listings(placement, lambda: self.labels.table)
        #: Queries of the whole cloud, which are the last resort.
        self.last_resorts = SharedReads(at_once=2)

    def keep_fresh(self, interval: Callable[[], float]) -> None:
        def refresh_forever() -> None:
            while True:
                time.sleep(interval())
                self.refresh()

        threading.Thread(target=refresh_forever, name="index", daemon=True).start()

    def refresh(self) -> None:
        try:
            self.catch_up()
            self.labels.table.forget_old_corrections()
            self.listings.refresh(nova_context.get_admin_context())
        except Exception as error:
            LOG.warning("Cannot refresh the index: %r", error)

    def catch_up(self) -> None:
        """Take in all that has changed in Nova up to now."""
        self._polls.read(None, self._poll)

    def cell_code(self, cell: str) -> int:
        if cell not in self._cells:
            self._cells.setdefault(cell, _Cell(next(self._codes)))
        return self._cells[cell].code

    def answering(self, cells: Sequence[str], table: Table) -> Mask:
        """The nodes in those of these cells that answered when last asked."""
        mask = np.zeros(len(table), bool)
        for cell in cells:
            code = self.cell_code(cell)
            if not self._cells[cell].is_silent:
                mask |= table.cells == code
        return mask

    def fit(self, size: int) -> Mask:
        """The nodes whose service is up and enabled."""
        unfit = self._unfit[:size]
        return np.concatenate([~unfit, np.ones(size - len(unfit), bool)])

    def observe(self, cell: str, nodes: Sequence[Any] | None) -> None:
        """Take in rows that a request has just read; None if the cell was silent."""
        code = self.cell_code(cell)
        self._cells[cell].is_silent = nodes is None
        self.labels.table.write(code, nodes or ())

    def _poll(self) -> None:
        mappings = list(self._host_manager.cells.values())
        for mapping in mappings:
            self.cell_code(mapping.uuid)
        started = timeutils.utcnow()
        answers = nova_context.scatter_gather_cells(
            nova_context.get_admin_context(),
            mappings,
            nova_context.CELL_TIMEOUT,
            self._read_cell,
        )
        heard = {}
        for uuid, answer in answers.items():
            self._cells[uuid].is_silent = nova_context.is_cell_failure_sentinel(answer)
            if not self._cells[uuid].is_silent:
                heard[uuid] = answer
        self._take_in(
            {uuid: [*swept, *rest] for uuid, (swept, rest, _) in heard.items()}
        )
        for uuid, (swept, rest, unfit) in heard.items():
            cell = self._cells[uuid]
            cell.swept_to = swept[-1].id if len(swept) == _SWEEP else 0
            cell.last_id = max([cell.last_id, *(node.id for node in rest)])
            cell.polled_at, cell.unfit = started, frozenset(unfit)
        names = (name for cell in list(self._cells.values()) for name in cell.unfit)
        self._unfit = self.labels.table.hosts.hosts_in(names)

    def _read_cell(self, context: Any) -> tuple[Sequence[Any], list[Any], set[str]]:
        cell = self._cells[context.cell_uuid]
        swept, rest, after = [], [], cell.last_id
        if cell.polled_at:
            swept = database.nodes_after(context, cell.swept_to, _SWEEP)
            rest += database.nodes_changed(context, cell.polled_at - _OVERLAP)
        while page := database.nodes_after(context, after, _PAGE):
            rest += page
            after = page[-1].id
        return swept, rest, database.unfit_hosts(context, self._servicegroup)

    def _take_in(self, by_cell: Mapping[str, Sequence[Any]]) -> None:
        table = before = self.labels.table
        nodes = itertools.chain.from_iterable(by_cell.values())
        if new := [n for n in nodes if n.uuid and not n.deleted and not table.holds(n)]:
            table = table.extended(new)
        for cell, rows in by_cell.items():
            table.write(self._cells[cell].code, rows)
        version = self._host_manager.aggregates_version
        if table is not before or version != self.labels.version:
            self.labels = Labels(table, self._host_manager)
