"""The queue of the shadow's work, and the pace at which one thread does it."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from oslo_log import log as logging

from nova_holistic.scheduler.shadow.findings import Dropped

LOG = logging.getLogger(__name__)

Item = TypeVar("Item")

MOST_REQUESTS = 100
#: Each request keeps the state of every host that Nova considered for it.
MOST_HOSTS = 20_000
#: In seconds. The conductor needs a moment to record Nova's answer.
LEAST_AGE = 1.0
MOST_AGE = 60.0
#: Work that overlaps a request slows it, since the two share Python's global lock. So
#: such work is followed by a rest, and takes only this share of the time.
BUSY_SHARE = 0.05
#: A rest ends early once there has been no request for so many seconds.
QUIET_SECONDS = 2.0


class _Entry(NamedTuple, Generic[Item]):
    item: Item
    hosts: int
    added: float
    due: float


class Backlog(Generic[Item]):
    def __init__(
        self,
        work: Callable[[Item], bool],
        drop: Callable[[Dropped], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """``work`` returns False if the item is to be tried again later."""
        self._work, self._drop, self._clock = work, drop, clock
        self._lock = threading.Lock()
        self._added = threading.Event()
        self._entries: deque[_Entry[Item]] = deque()
        self._hosts = 0
        self._in_flight = 0
        self._last_answer = self._rest_until = float("-inf")

    def start(self) -> None:
        threading.Thread(target=self._run, name="backlog", daemon=True).start()

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Wraps each of Nova's requests, so that the work can keep out of its way."""
        with self._lock:
            self._in_flight += 1
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1
                self._last_answer = self._clock()

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= MOST_REQUESTS or self._hosts >= MOST_HOSTS

    def add(self, item: Item, hosts: int) -> None:
        with self._lock:
            if self.is_full:
                self._drop(Dropped.QUEUE_FULL)
                return
            self._append(item, hosts, self._clock())
        self._added.set()

    def _append(self, item: Item, hosts: int, added: float) -> None:
        self._entries.append(_Entry(item, hosts, added, self._clock() + LEAST_AGE))
        self._hosts += hosts

    def step(self) -> float | None:
        """Do or drop the first item if it is time. Returns the seconds to wait.

        None means that the queue is empty.
        """
        with self._lock:
            if not self._entries:
                self._added.clear()
                return None
            started, entry = self._clock(), self._entries[0]
            is_too_old = started - entry.added > MOST_AGE
            if not is_too_old and (wait := self._wait(entry, started)) > 0:
                return wait
            self._hosts -= self._entries.popleft().hosts
        if is_too_old:
            self._drop(Dropped.TOO_OLD)
            return 0
        try:
            if not self._work(entry.item):
                with self._lock:
                    self._append(entry.item, entry.hosts, entry.added)
        except Exception:
            LOG.exception("Cannot judge Nova's decision")
            self._drop(Dropped.ERROR)
        if self._in_flight or self._last_answer > started:
            self._rest_until = started + (self._clock() - started) / BUSY_SHARE
        return 0

    def _wait(self, entry: _Entry[Item], now: float) -> float:
        quiet_from = now if self._in_flight else self._last_answer
        rested = min(self._rest_until, quiet_from + QUIET_SECONDS)
        return max(rested, entry.due) - now

    def _run(self) -> None:
        while True:
            if (wait := self.step()) is None:
                self._added.wait()
            else:
                time.sleep(wait)
