"""Doing slow reads side by side, and not doing the same one twice."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from oslo_log import log as logging

LOG = logging.getLogger(__name__)

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")

# Enough to keep Placement busy, and well within the client's pool of connections.
_THREADS = 4


def each(read: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
    items = list(items)
    if len(items) <= 1:
        return {item: read(item) for item in items}
    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(items, pool.map(read, items), strict=True))


def in_background(read: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(read)
    finally:
        pool.shutdown(wait=False)


def forever(name: str, work: Callable[[], None], interval: Callable[[], float]) -> None:
    """Repeat the work in the background, with a pause before each time."""

    def repeat() -> None:
        while True:
            time.sleep(interval())
            try:
                work()
            except Exception:
                LOG.exception("Cannot refresh the %s", name)

    threading.Thread(target=repeat, name=name, daemon=True).start()


@dataclass
class _SharedRead:
    lock: threading.Lock = field(default_factory=threading.Lock)
    started: float = -1.0
    result: Any = None


class SharedReads:
    """Callers that arrive during a read share the next one, so none gets old data."""

    def __init__(self, at_once: int, kept: int = 0) -> None:
        """The ``kept`` latest results stay, for callers that give ``since``."""
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(at_once)
        self._flights: WeakValueDictionary[Hashable, _SharedRead] = (
            WeakValueDictionary()
        )
        self._kept = deque[_SharedRead](maxlen=kept)

    def read(
        self, key: Hashable, read: Callable[[], Result], since: float | None = None
    ) -> Result:
        """A read that started after ``since``, a ``time.monotonic``, is new enough."""
        asked = time.monotonic() if since is None else since
        with self._lock:
            flight = self._flights.setdefault(key, _SharedRead())
        with flight.lock:
            if flight.started <= asked:
                with self._turns:
                    started = time.monotonic()
                    flight.result = read()
                    flight.started = started
                self._kept.append(flight)
            result: Result = flight.result
            return result
