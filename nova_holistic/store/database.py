"""The connection to the store."""

import threading
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from oslo_db import api as retrying
from oslo_db.sqlalchemy import enginefacade

from nova_holistic.store import migration

#: A row, with its columns as attributes.
Row = Any


class Database:
    """It connects at first use, so it can be made before a fork."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._file = migration.sqlite_file(url)
        self._connecting = threading.Lock()
        self._facade: Any = None

    @property
    def exists(self) -> bool:
        """A cloud that has never had a pattern has no SQLite file."""
        return not self._file or self._file.exists()

    def read(self, query: Any) -> Sequence[Row]:
        if not self.exists:
            return []
        with self._connected().reader.connection.using(SimpleNamespace()) as connection:
            return list(connection.execute(query))

    @retrying.wrap_db_retry(retry_on_deadlock=True, retry_interval=0.05)  # type: ignore[untyped-decorator]  # oslo.db has no types.
    def write(self, *statements: Any) -> bool:
        """Whether the last one matched a row."""
        with self._connected().writer.connection.using(SimpleNamespace()) as connection:
            counts = [connection.execute(each).rowcount for each in statements]
        return bool(counts[-1])

    def _connected(self) -> Any:
        with self._connecting:
            if not self._facade:
                if self._file:
                    migration.upgrade(self._url)
                facade = enginefacade.transaction_context()
                facade.configure(connection=self._url, max_retries=0)
                self._facade = facade
            return self._facade
