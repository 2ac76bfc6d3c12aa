"""Holding a request back until a server that it depends on has been built."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator

from nova_holistic.scheduler.batching import Seats
from nova_holistic.scheduler.whereabouts import Locator

#: Each waiting request keeps an RPC thread, and one project must not take them all.
MOST_PER_PROJECT = 64
#: Seconds between two looks at the servers.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


class BuildWaiter:
    def __init__(self, seats: Seats) -> None:
        self._seats = seats
        self._lock = threading.Lock()
        self._waiting = Counter[str]()

    def wait(
        self, project: str, locator: Locator, servers: Collection[str], until: float
    ) -> bool:
        """Whether one of the servers stopped being reschedulable in time.

        ``until`` is a reading of ``time.monotonic``. The caller must hold a seat.
        """
        with self._counted(project) as waiting, self._seats.vacated():
            pause = _FIRST_PAUSE
            while (
                waiting <= MOST_PER_PROJECT and (left := until - time.monotonic()) > 0
            ):
                time.sleep(min(pause, left))
                if locator.any_finished(servers):
                    return True
                pause = min(1.5 * pause, _LONGEST_PAUSE)
        return False

    @contextlib.contextmanager
    def _counted(self, project: str) -> Iterator[int]:
        with self._lock:
            self._waiting[project] += 1
            waiting = self._waiting[project]
        try:
            yield waiting
        finally:
            with self._lock:
                self._waiting -= Counter([project])
