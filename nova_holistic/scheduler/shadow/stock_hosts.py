"""Nova's own host manager, kept beside ours while Nova decides."""

import threading
from typing import Any

from nova.scheduler import host_manager


class StockHosts:
    """Makes it when it is first needed, since it loads every instance of the cloud."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._manager: Any = None

    def manager(self) -> Any:
        with self._lock:
            self._manager = self._manager or host_manager.HostManager()
            return self._manager

    def forget(self) -> None:
        with self._lock:
            self._manager = None

    def tell(self, method: str, *args: Any) -> None:
        """Pass on a change. One that comes while the manager loads waits for it."""
        with self._lock:
            manager = self._manager
        if manager:
            getattr(manager, method)(*args)
