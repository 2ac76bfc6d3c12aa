"""Importing ``holistic.sqlite``, where each node kept its patterns at revision 1.

Each pattern is copied in one transaction, together with a note that it has been. So
any number of workers may import at once, or die half-way, and a pattern that is deleted
later stays deleted. The file is left as it is, since it may be read-only.
"""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import sqlalchemy as sa
from oslo_db import exception

from nova_holistic.store import migration
from nova_holistic.store.database import Database
from nova_holistic.store.tables import HOLDS, IMPORTS, MEMBERS, PATTERNS

FILE_NAME = "holistic.sqlite"

#: By its name in the file: the table to copy to, and its column for the pattern's id.
_TABLES = {
    "patterns": (PATTERNS, "id"),
    "holds": (HOLDS, "pattern"),
    "members": (MEMBERS, "pattern"),
}


def waiting(database: Database, file: Path) -> list[str]:
    """Return the ids of the file's patterns that have not been imported yet."""
    is_the_store = database.file and database.file.resolve() == file.resolve()
    if is_the_store or not file.exists():
        return []
    with _opened(file) as source:
        if not migration.has_revision_1(source):
            return []
        # A member may outlive its pattern's row.
        keys = {
            key
            for name, (_, column) in _TABLES.items()
            for key in source.scalars(sa.table(name, sa.column(column)).select())
        }
    if keys and database.revision() == migration.HEAD:
        keys -= {row.pattern for row in database.read(IMPORTS.select())}
    return sorted(keys)


def import_file(database: Database, file: Path) -> int:
    """Return the number of patterns that this call imported."""
    if not (keys := waiting(database, file)):
        return 0
    imported = 0
    with _opened(file) as source:
        old = sa.MetaData()
        old.reflect(source, only=list(_TABLES))
        for key in keys:
            statements = [IMPORTS.insert().values(pattern=key)]
            if database.read(sa.select(PATTERNS.c.id).where(PATTERNS.c.id == key)):
                # The store's copy is newer. An operator may have put it there.
                _write_once(database, statements)
                continue
            for name, (table, column) in _TABLES.items():
                query = old.tables[name].select().where(sa.column(column) == key)
                rows = source.execute(query).mappings()
                statements += [table.insert().values(**row) for row in rows]
            imported += _write_once(database, statements)
    return imported


def _write_once(database: Database, statements: Sequence[sa.Insert]) -> bool:
    try:
        database.write(*statements)
    except exception.DBDuplicateEntry:
        # Another worker has just imported it.
        return False
    return True


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[sa.Connection]:
    # Not "ro": SQLite must be able to roll back what a killed writer left. It opens
    # a file that it cannot write for reading.
    uri = f"{file.resolve().as_uri()}?mode=rw"
    engine = sa.create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(uri, uri=True),
        poolclass=sa.NullPool,
    )
    with engine.connect() as connection:
        yield connection
