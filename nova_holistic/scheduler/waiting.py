"""Holding a request back until a server that it depends on has been built."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator

from nova_holistic.scheduler.batching import WorkSlots
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.locator import ServerLocator

#: Seconds between two looks at the servers.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


class BuildWaiter:
    """A waiting request keeps its RPC thread, so only so many may wait.

    One project may have as many as there are slots, and all projects twice that.
    """

    def __init__(self, slots: WorkSlots) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self._waiting = Counter[str]()

    def wait(
        self,
        request: NovaRequest,
        locator: ServerLocator,
        servers: Collection[str],
        until: float,
    ) -> bool:
        """Whether the build or resize of one of the servers ended in time.

        ``until`` is a reading of ``time.monotonic``. The caller must hold a work slot.
        """
        with self.waiting(request.project) as may_wait:
            pause = _FIRST_PAUSE
            while may_wait and (left := until - time.monotonic()) > 0:
                time.sleep(min(pause, left))
                if locator.any_finished(servers):
                    return True
                may_wait = not locator.are_deleted(request.servers)
                pause = min(1.5 * pause, _LONGEST_PAUSE)
        return False

    @contextlib.contextmanager
    def waiting(self, project: str) -> Iterator[bool]:
        """Give up the caller's work slot meanwhile. Yields False if too many wait."""
        waiting, slots = self._waiting, self._slots.count
        with self._lock:
            waiting[project] += 1
            is_within = waiting[project] <= slots and waiting.total() <= 2 * slots
        try:
            with self._slots.released():
                yield is_within
        finally:
            with self._lock:
                waiting -= Counter([project])
