"""The periodic search for leaked claims of servers whose scheduling has failed."""

import datetime
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from nova import context as nova_context
from nova import objects
from oslo_concurrency import lockutils
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.leaks import failures
from nova_holistic.scheduler.leaks.freeing import ClaimCleanup, CleanupResult
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

#: A server is checked once more after this time, because a claim may reach Placement
#: after the conductor has given up.
_RECHECK_AFTER = datetime.timedelta(minutes=2)
#: After this time, a server that still cannot be checked is left to the audit.
_GIVE_UP_AFTER = datetime.timedelta(days=1)


@dataclass
class _FailedServer:
    failed: datetime.datetime
    noticed: datetime.datetime
    due: datetime.datetime


class LeakCleaner:
    """Frees leaked claims. One worker on each scheduler node does the work.

    It stores nothing: after a restart it finds the same failures in Nova's tables.
    """

    def __init__(self, worker: Callable[[], Worker], lock_path: str) -> None:
        self._worker = worker
        self._lock: Any = lockutils.external_lock("holistic-leaks", lock_path=lock_path)
        self._is_leader = False
        self._cursors: dict[str, failures.Cursor] = defaultdict(failures.Cursor)
        self._failed: dict[str, _FailedServer] = {}

    def run_once(self) -> bool:
        """Check the servers that are due, and return whether anything was freed."""
        if not self._is_leader and not self._try_to_lead():
            return False
        worker, context = self._worker(), nova_context.get_admin_context()
        now = timeutils.utcnow()
        self._find_failures(worker, context, now)
        due = [server for server, entry in self._failed.items() if entry.due <= now]
        outcomes = each(partial(_attempt, worker, context), due)
        for server, outcome in outcomes.items():
            failure = self._failed[server]
            if outcome is CleanupResult.CLEAN:
                failure.due = failure.failed + _RECHECK_AFTER
            is_done = outcome is CleanupResult.CLEAN and failure.due <= now
            if is_done or now - failure.noticed > _GIVE_UP_AFTER:
                del self._failed[server]
        return CleanupResult.FREED in outcomes.values()

    def _try_to_lead(self) -> bool:
        """The lock only avoids repeated work. It is held until the process ends."""
        try:
            self._is_leader = self._lock.acquire(blocking=False)
        except (OSError, RuntimeError) as error:
            LOG.info("Each worker will look for leaks, for lack of a lock: %s", error)
            self._is_leader = True
        return self._is_leader

    def _find_failures(
        self, worker: Worker, context: Any, now: datetime.datetime
    ) -> None:
        def read(cell_context: Any) -> Any:
            return failures.read(cell_context, *positions[cell_context.cell_uuid])

        # Not the host manager's cells, which lack cell0.
        cells = objects.CellMappingList.get_all(context)
        positions = {cell.uuid: self._cursors[cell.uuid].position() for cell in cells}
        for cell, found in worker.locator(context).ask(cells, read).items():
            for server, failed in self._cursors[cell].advance(*found).items():
                self._failed[server] = _FailedServer(failed, now, now)


def _attempt(worker: Worker, context: Any, server: str) -> CleanupResult:
    try:
        return ClaimCleanup(worker, context, server).attempt()
    except Exception as error:
        # One server's error must not keep the others' claims from being freed.
        LOG.warning("Cannot look for a leaked claim: %r", error, instance_uuid=server)
        return CleanupResult.TRY_AGAIN
