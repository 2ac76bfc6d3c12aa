"""The rounds in which one worker of each node looks at the servers that have failed."""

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
from nova_holistic.scheduler.leaks.freeing import Freeing, Outcome
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

#: A claim that was on its way to Placement may land after the conductor has given up.
_SECOND_LOOK = datetime.timedelta(minutes=2)
#: After so long, a server that cannot be judged is left to the audit.
_PATIENCE = datetime.timedelta(days=1)


@dataclass
class _Suspect:
    failed: datetime.datetime
    noticed: datetime.datetime
    due: datetime.datetime


class Healer:
    """It keeps nothing on disk. A new one finds the same failures in Nova's tables."""

    def __init__(self, worker: Callable[[], Worker], lock_path: str) -> None:
        self._worker = worker
        self._lock: Any = lockutils.external_lock("holistic-leaks", lock_path=lock_path)
        self._is_chosen = False
        self._cursors: dict[str, failures.Cursor] = defaultdict(failures.Cursor)
        self._suspects: dict[str, _Suspect] = {}

    def make_round(self) -> bool:
        """Returns whether anything was freed."""
        if not self._is_chosen and not self._take_over():
            return False
        worker, context = self._worker(), nova_context.get_admin_context()
        now = timeutils.utcnow()
        self._find_suspects(worker, context, now)
        due = [server for server, it in self._suspects.items() if it.due <= now]
        outcomes = each(partial(_attempt, worker, context), due)
        for server, outcome in outcomes.items():
            suspect = self._suspects[server]
            if outcome is Outcome.CLEAN:
                suspect.due = suspect.failed + _SECOND_LOOK
            is_done = outcome is Outcome.CLEAN and suspect.due <= now
            if is_done or now - suspect.noticed > _PATIENCE:
                del self._suspects[server]
        return Outcome.FREED in outcomes.values()

    def _take_over(self) -> bool:
        """The lock only saves work. Its holder keeps it until the process ends."""
        try:
            self._is_chosen = self._lock.acquire(blocking=False)
        except (OSError, RuntimeError) as error:
            LOG.info("Each worker will look for leaks, for lack of a lock: %s", error)
            self._is_chosen = True
        return self._is_chosen

    def _find_suspects(
        self, worker: Worker, context: Any, now: datetime.datetime
    ) -> None:
        def read(cell_context: Any) -> Any:
            return failures.read(cell_context, *positions[cell_context.cell_uuid])

        # Not the host manager's cells, which lack cell0.
        cells = objects.CellMappingList.get_all(context)
        positions = {cell.uuid: self._cursors[cell.uuid].position() for cell in cells}
        for cell, found in worker.locator(context).ask(cells, read).items():
            for server, failed in self._cursors[cell].advance(*found).items():
                self._suspects[server] = _Suspect(failed, now, now)


def _attempt(worker: Worker, context: Any, server: str) -> Outcome:
    try:
        return Freeing(worker, context, server).attempt()
    except Exception as error:
        # One server's trouble must not keep the others' claims from being freed.
        LOG.warning("Cannot look for a leaked claim: %r", error, instance_uuid=server)
        return Outcome.TRY_AGAIN
