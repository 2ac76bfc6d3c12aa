"""Tell when a server is worth asking the API about, and when a claim is made.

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
# Much less than a worker takes from its claim to its answer.
CLAIM_INTERVAL = 0.01

_IS_IDLE = sqlalchemy.text(
    " UNION ".join(
        f"SELECT 1 FROM {cell}.instances WHERE uuid = :server"
        " AND (deleted OR task_state IS NULL AND vm_state != 'building')"
        for cell in ("nova_cell0", "nova_cell1")
    )
)
_HAS_HOST = sqlalchemy.text(
    "SELECT 1 FROM nova_cell1.instances WHERE uuid = :server AND host IS NOT NULL"
)
_NEWEST_CLAIM = sqlalchemy.text("SELECT MAX(id) FROM placement.allocations")


class DatabasePoller:
    def __init__(self, database_url: str) -> None:
        self._lock = threading.Lock()
        self._engine = sqlalchemy.create_engine(
            database_url, isolation_level="AUTOCOMMIT", pool_reset_on_return=None
        )

    def moments(self, server: str, timeout: float) -> Iterator[None]:
        """Yield whenever the server has no task, and at long intervals otherwise."""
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

    def await_host(self, server: str, timeout: float) -> None:
        """Wait until a new server has reached its first host, or has failed."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if self._read(_HAS_HOST, server=server) or self._is_idle(server):
                return
            time.sleep(INTERVAL)

    def newest_claim(self) -> int:
        return self._read(_NEWEST_CLAIM)

    def await_claim(self, newest: int, timeout: float) -> bool:
        """Wait for a later claim than this one. False if none has come."""
        deadline = time.monotonic() + timeout
        while self.newest_claim() <= newest:
            if time.monotonic() > deadline:
                return False
            time.sleep(CLAIM_INTERVAL)
        return True

    def close(self) -> None:
        self._engine.dispose()

    def _is_idle(self, server: str) -> bool:
        return bool(self._read(_IS_IDLE, server=server))

    def _read(self, query: sqlalchemy.TextClause, **values: str) -> int:
        with self._lock, self._engine.connect() as connection:
            return int(connection.scalar(query, values) or 0)
