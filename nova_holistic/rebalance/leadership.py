"""One leader among the rebalancers that watch a cloud."""

import contextlib
from typing import Any

import tooz

from nova_holistic.coordination import connect
from nova_holistic.model.errors import InputError

_LOCK = b"nova-holistic-rebalance"


class Leadership:
    """Whoever holds the lock leads, until it ends or loses touch with the backend."""

    def __init__(self, url: str) -> None:
        try:
            self._coordinator = connect(url)
        except Exception as error:
            # Drivers let their libraries' own errors through.
            raise InputError(f"cannot use the coordination URL: {error}") from None
        self._lock: Any = None

    def seek(self) -> bool:
        """Become the leader if there is none. Whether this one leads."""
        if not self.is_held():
            self._release()
            with contextlib.suppress(Exception):
                lock = self._coordinator.get_lock(_LOCK)
                self._lock = lock if lock.acquire(blocking=False) else None
        return self._lock is not None

    def is_held(self) -> bool:
        try:
            return self._lock is not None and bool(self._lock.is_still_owner())
        except tooz.NotImplemented:
            return True
        except Exception:
            return False

    def close(self) -> None:
        self._release()
        with contextlib.suppress(Exception):
            self._coordinator.stop()

    def _release(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            with contextlib.suppress(Exception):
                lock.release()
