"""One leader among the rebalancers that watch a cloud.

A leader can lose its lock without being told: a lease runs out, or a connection drops.
With etcd, MySQL and PostgreSQL, tooz cannot say whether a lock is still held. But with
every backend, releasing a lost lock fails, or else taking it again does. So the leader
proves that it leads by doing both. A second lock, the guard, keeps the others from
taking the first in between.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from nova_holistic.coordination import abandon, connect
from nova_holistic.model.errors import InputError

_LOCK = b"nova-holistic-rebalance"
#: Seconds that the leader waits for the guard: longer than a dead holder's lease.
_GUARD_WAIT = 45


class Leadership:
    """The process that holds the lock leads, until it ends or loses the backend."""

    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._coordinator = connect(url)
        except Exception as error:
            # Drivers let their libraries' own errors through.
            raise InputError(f"cannot use the coordination URL: {error}") from None
        self._lock: Any = None

    def seek(self) -> bool:
        """Become the leader if there is none. Return whether this process leads."""
        if not self.is_held():
            with self._resigning_on_error():
                self._coordinator = self._coordinator or connect(self._url)
                with self._guard(wait=False) as is_guarded:
                    self._lock = self._take() if is_guarded else None
        return self._lock is not None

    def is_held(self) -> bool:
        """Ask the backend. After a False, only ``seek`` can make this True again."""
        if self._lock:
            with self._resigning_on_error(), self._guard(_GUARD_WAIT) as is_guarded:
                was_held = self._lock.release()
                self._lock = self._take() if was_held and is_guarded else None
        return self._lock is not None

    def close(self) -> None:
        if self._lock:
            with contextlib.suppress(Exception):
                self._lock.release()
        if self._coordinator:
            abandon(self._coordinator)
        self._coordinator = self._lock = None

    def _take(self) -> Any:
        lock = self._coordinator.get_lock(_LOCK)
        return lock if lock.acquire(blocking=False) else None

    @contextlib.contextmanager
    def _guard(self, wait: float) -> Iterator[bool]:
        guard = self._coordinator.get_lock(_LOCK + b"-guard")
        is_taken = guard.acquire(blocking=wait)
        try:
            yield is_taken
        finally:
            if is_taken:
                guard.release()

    @contextlib.contextmanager
    def _resigning_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            # Whatever the cause, this process can no longer prove that it leads.
            self.close()
