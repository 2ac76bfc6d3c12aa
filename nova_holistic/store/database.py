"""The connection to the store, whose tables are made by the first write."""

import threading
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from oslo_db import api as retrying
from oslo_db import exception
from oslo_db.sqlalchemy import enginefacade

from nova_holistic.store import migration

#: A row, with its columns as attributes.
Row = Any

#: What a database raises when it is down, or refuses a statement.
ERRORS = (exception.DBError, sa.exc.SQLAlchemyError)


class UnknownRevision(exception.DBError):
    """The tables were written by a later release."""


def _may_be_a_race(error: Exception) -> bool:
    """Each database has its own errors for "another has just made that"."""
    hopeless = (exception.DBConnectionError, UnknownRevision)
    return isinstance(error, ERRORS) and not isinstance(error, hopeless)


class Database:
    """It connects at first use, so it can be made before a fork."""

    def __init__(self, facade: Any, file: Path | None = None) -> None:
        """``facade`` is one of oslo.db's transaction contexts, such as Nova's."""
        self._facade = facade
        #: Set only for an SQLite database that is not Nova's.
        self.file = file
        self._upgrading = threading.Lock()
        self._is_ready = False

    @classmethod
    def at(cls, url: str, **options: Any) -> "Database":
        facade = enginefacade.transaction_context()
        facade.configure(connection=url, max_retries=0, **options)
        parsed = sa.make_url(url)
        is_file = parsed.get_backend_name() == "sqlite" and parsed.database
        return cls(facade, Path(str(parsed.database)) if is_file else None)

    def read(self, query: Any) -> Sequence[Row]:
        """No rows if there are no tables yet. A database that is down raises."""
        if not self._is_ready:
            # Asked each time, since another node may have just made the tables.
            if self.revision() is None:
                return []
            self.upgrade()
        with self._facade.reader.using(SimpleNamespace()) as session:
            return list(session.connection().execute(query))

    def write(self, *statements: Any) -> bool:
        """Run them in one transaction, and say whether the last one matched a row."""
        self.upgrade()
        return bool(self._write(statements))

    def revision(self) -> str | None:
        """As :func:`migration.revision`. It creates and changes nothing."""
        if self.file and not self.file.exists():
            return None
        with self._facade.reader.using(SimpleNamespace()) as session:
            found = migration.revision(session.connection())
        if found and int(found) > int(migration.HEAD):
            raise UnknownRevision(
                f"The store is at revision {found}, from a later release of "
                f"nova-holistic. This release knows revision {migration.HEAD}."
            )
        return found

    def upgrade(self) -> None:
        """Create the tables, or bring them up to date."""
        with self._upgrading:
            if not self._is_ready:
                self._upgrade()
                self._is_ready = True

    # No lock works on every database: Galera has none. So workers race, and one whose
    # step fails because another has just taken it looks again at what is left to do.
    @retrying.wrap_db_retry(  # type: ignore[untyped-decorator]  # oslo.db has no types.
        exception_checker=_may_be_a_race,
        max_retries=20,
        retry_interval=0.05,
        max_retry_interval=0.5,
        jitter=True,
    )
    def _upgrade(self) -> None:
        if self.revision() == migration.HEAD:
            return
        if self.file:
            # The file holds tenants' scripts.
            self.file.touch(mode=0o600)
        with self._facade.writer.using(SimpleNamespace()) as session:
            migration.run(session.connection())

    @retrying.wrap_db_retry(retry_on_deadlock=True, retry_interval=0.05)  # type: ignore[untyped-decorator]  # oslo.db has no types.
    def _write(self, statements: Sequence[Any]) -> int:
        with self._facade.writer.using(SimpleNamespace()) as session:
            run = session.connection().execute
            return int([run(each).rowcount for each in statements][-1])
