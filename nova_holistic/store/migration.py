"""The revision of the store's tables, and bringing them up to date."""

import threading

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

#: The revision that ``tables`` describes.
HEAD = "4"
#: Nova keeps its own revision in ``alembic_version``.
VERSION_TABLE = "holistic_alembic_version"

# Alembic keeps the running migration in global variables.
_ONE_AT_A_TIME = threading.Lock()


def revision(connection: sa.Connection) -> str | None:
    """Return None if there are no tables, and "" if they are only partly made."""
    names = sa.inspect(connection).get_table_names()
    if VERSION_TABLE in names:
        return _number_in(connection, VERSION_TABLE)
    return "1" if {"patterns", "holds", "members"}.issubset(names) else None


def has_revision_1(connection: sa.Connection) -> bool:
    name = "alembic_version"
    return (
        sa.inspect(connection).has_table(name) and _number_in(connection, name) == "1"
    )


def run(connection: sa.Connection) -> None:
    config = Config()
    config.set_main_option("script_location", f"{__package__}:migrations")
    config.attributes.update(connection=connection, version_table=VERSION_TABLE)
    with _ONE_AT_A_TIME:
        command.upgrade(config, HEAD)


def _number_in(connection: sa.Connection, table: str) -> str:
    query = sa.table(table, sa.column("version_num")).select()
    return str(connection.scalar(query) or "")
