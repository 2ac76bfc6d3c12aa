"""Tell when a server is worth asking the API about.

Polling the API costs it more than the operations themselves, and so starves the
races. Nothing read here is used to judge an operation.
"""

import threading
import time
from collections.abc import Iterator

import sqlalchemy

INTERVAL = 0.3
# Seconds between looks at a server that has no task, and at one that keeps its task.
IDLE_AGAIN = 1.5
BUSY_AGAIN = 12

_IS_IDLE = sqlalchemy.text(
    " UNION ".join(
        f"SELECT 1 FROM {cell}.instances WHERE uuid = :server"
        " AND (deleted OR task_state IS NULL AND vm_state != 'building')"
        for cell in ("nova_cell0", "nova_cell1")
    )
)


class Watcher:
    def __init__(self, database_url: str) -> None:
        self._lock = threading.Lock()
        self._engine = sqlalchemy.create_engine(
            database_url, isolation_level="AUTOCOMMIT", pool_reset_on_return=None
        )

    def moments(self, server: str, timeout: float) -> Iterator[None]:
        """Yield when the server has no task, and now and then regardless."""
        looked = time.monotonic()
        deadline = looked + timeout
        while time.monotonic() < deadline:
            time.sleep(INTERVAL)
            if self._is_idle(server):
                yield
                time.sleep(IDLE_AGAIN)
            elif time.monotonic() > looked + BUSY_AGAIN:
                yield
                looked = time.monotonic()

    def close(self) -> None:
        self._engine.dispose()

    def _is_idle(self, server: str) -> bool:
        with self._lock, self._engine.connect() as connection:
            return connection.scalar(_IS_IDLE, {"server": server}) is not None
