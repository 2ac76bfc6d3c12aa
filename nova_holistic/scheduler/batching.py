"""Gathering the requests of one group that meet in a worker."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from oslo_config import cfg
from oslo_messaging import opts

Item = TypeVar("Item")

_POOL_SIZE = "executor_thread_pool_size"
#: Threads allowed for each that may be working; the rest can only be waiting.
#: Kept low, because the pool grows to its limit and idle threads wake every second.
_THREADS_PER_SLOT = 4


class WorkSlots:
    """Keeps requests that wait for their group from using up the RPC threads.

    An RPC handler holds its thread until it answers. So the pool is made
    larger, and its configured size bounds instead the handlers that are working.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = threading.Semaphore(count)

    @classmethod
    def in_place_of_pool(cls, conf: cfg.ConfigOpts) -> "WorkSlots":
        for _, options in opts.list_opts():
            conf.register_opts([each for each in options if each.name == _POOL_SIZE])
        conf.clear_override(_POOL_SIZE)
        count = conf[_POOL_SIZE]
        conf.set_override(_POOL_SIZE, count * _THREADS_PER_SLOT)
        return cls(count)

    def taken(self) -> contextlib.AbstractContextManager[object]:
        return self._free

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        self._free.release()
        try:
            yield
        finally:
            self._free.acquire()


@dataclass(eq=False)
class _Queued(Generic[Item]):
    item: Item
    alone: bool
    is_done: bool = False
    woken: threading.Event = field(default_factory=threading.Event)


class Batcher(Generic[Item]):
    """One batch for each key runs at a time, in the thread of its oldest item."""

    def __init__(self, slots: WorkSlots) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self._queues: dict[Hashable, list[_Queued[Item]]] = {}

    def submit(
        self,
        key: Hashable,
        item: Item,
        run: Callable[[Sequence[Item]], None],
        *,
        guard: contextlib.AbstractContextManager[None],
        window: float = 0,
        alone: bool = False,
    ) -> None:
        """Return once the item's batch has run. The caller must hold a work slot.

        ``run`` gets the batch. It runs inside ``guard``, and the batch grows until
        then. An item that is ``alone`` takes its turn but shares no batch.
        """
        waiter = _Queued(item, alone)
        with self._lock:
            queue = self._queues.setdefault(key, [])
            queue.append(waiter)
            is_first = len(queue) == 1

        with contextlib.ExitStack() as held:
            with self._slots.released():
                if not is_first:
                    waiter.woken.wait()
                    if waiter.is_done:
                        return
                batch = [waiter]
                held.callback(self._finish, key, batch)
                if is_first and window and not alone:
                    time.sleep(window)
                held.enter_context(guard)
            if not alone:
                with self._lock:
                    batch[:] = [each for each in queue if not each.alone]
            run([each.item for each in batch])

    def _finish(self, key: Hashable, batch: list[_Queued[Item]]) -> None:
        with self._lock:
            queue = self._queues[key]
            for each in batch:
                queue.remove(each)
                each.is_done = True
                each.woken.set()
            if queue:
                queue[0].woken.set()
            else:
                del self._queues[key]
