"""The connection to the store. The first write creates the tables."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from alembic.util import CommandError
from oslo_db import api as retrying
from oslo_db import exception
from oslo_db.sqlalchemy import enginefacade

from nova_holistic.store import migration

#: A row, with its columns as attributes.
Row = Any

#: What a database raises when it is down, or refuses a statement.
ERRORS = (exception.DBError, sa.exc.SQLAlchemyError)

# MySQL checks the privileges for a statement as it prepares it, and runs nothing.
_PRIVILEGE_CHECK = "PREPARE holistic_trial FROM 'CREATE TABLE holistic_trial (id INT)'"
_ACCESS_DENIED = (1044, 1142)


class UnknownRevision(exception.DBError):  # type: ignore[misc]  # Untyped base.
    """The tables were written by a later release."""


class NotPermitted(exception.DBError):  # type: ignore[misc]  # Untyped base.
    """The database's user may not make the tables."""


def _may_be_a_race(error: Exception) -> bool:
    """Accept nearly any error: each database reports a lost race differently."""
    permanent = (exception.DBConnectionError, UnknownRevision, NotPermitted)
    # Alembic's error says that another worker has just raised the revision.
    possible = (*ERRORS, CommandError)
    return isinstance(error, possible) and not isinstance(error, permanent)


class Database:
    """The store's database. It connects at first use, so it is safe to fork."""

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

    def read(
        self, query: Any, values: Mapping[str, Any] | None = None, *, since: int = 0
    ) -> Sequence[Row]:
        """Run a query. It returns no rows if the tables do not exist yet.

        ``since`` is the revision that added the query's table. An older store has no
        rows of it, and can say so even if this database user may not migrate it.
        """
        if not self._is_ready:
            # Check each time, since another node may have just created the tables.
            revision = self.revision()
            if revision is None or int(revision or 0) < since:
                return []
            self.upgrade()
        with self._transaction(self._facade.reader) as connection:
            return list(connection.execute(query, values))

    def write(self, *statements: Any) -> bool:
        """Run statements in one transaction. Return whether the last matched a row."""
        self.upgrade()
        return bool(self._write(statements))

    def revision(self) -> str | None:
        """Return :func:`migration.revision`, without creating anything."""
        if self.file and not self.file.exists():
            return None
        with self._transaction(self._facade.reader) as connection:
            found = migration.revision(connection)
        if found and int(found) > int(migration.HEAD):
            raise UnknownRevision(
                f"The store is at revision {found}, from a later release of "
                f"nova-holistic. This release knows revision {migration.HEAD}."
            )
        return found

    def check_permission(self) -> None:
        """Raise if MySQL would refuse to make the tables. It creates nothing."""
        with self._transaction(self._facade.reader) as connection:
            if connection.dialect.name not in ("mysql", "mariadb"):
                return
            try:
                connection.exec_driver_sql(_PRIVILEGE_CHECK)
            except sa.exc.OperationalError as error:
                if error.orig is None or error.orig.args[0] not in _ACCESS_DENIED:
                    raise
                raise NotPermitted(
                    "The database's user may not create tables. Run 'nova-holistic "
                    "db sync' with the connection of a user who may."
                ) from None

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
        self.check_permission()
        with self._transaction(self._facade.writer) as connection:
            migration.run(connection)

    @retrying.wrap_db_retry(retry_on_deadlock=True, retry_interval=0.05)  # type: ignore[untyped-decorator]  # oslo.db has no types.
    def _write(self, statements: Sequence[Any]) -> int:
        with self._transaction(self._facade.writer) as connection:
            return int([connection.execute(each).rowcount for each in statements][-1])

    @contextlib.contextmanager
    def _transaction(self, kind: Any) -> Iterator[sa.Connection]:
        try:
            with kind.using(SimpleNamespace()) as session:
                yield session.connection()
        except ERRORS:
            # The tables may be gone, if the database was restored from a backup.
            self._is_ready = False
            raise
