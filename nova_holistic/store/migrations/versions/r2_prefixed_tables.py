"""Tables with a prefix, so that they can share a database with Nova's.

Revision 1 had ``patterns``, ``holds`` and ``members``, and kept its number in
``alembic_version``. Where those exist they are renamed; the rest are created.

Each step looks first whether it has been done. MySQL cannot roll a step back, so this
may find the work of a worker that died, or of one that is still at it.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from nova_holistic.store.migration import has_revision_1

revision = "2"
down_revision = None

_RENAMED = ("patterns", "holds", "members")
_METADATA = sa.MetaData()


def _table(name: str, *columns: sa.schema.SchemaItem) -> None:
    sa.Table(f"holistic_{name}", _METADATA, *columns, mysql_charset="utf8mb4")


_table(
    "patterns",
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("project", sa.String(255), nullable=False, index=True),
    sa.Column("user", sa.String(255), nullable=False),
    sa.Column("name", sa.String(255), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("changed", sa.BigInteger, nullable=False),
    sa.Column("expires", sa.BigInteger, nullable=False),
    sa.Column("tended", sa.BigInteger, index=True),
    sa.Column("plan", sa.JSON, nullable=False),
    sa.Column("stack", sa.JSON, nullable=False),
    sa.Column("template", sa.Text().with_variant(mysql.LONGTEXT, "mysql", "mariadb")),
)
_table(
    "holds",
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("pattern", sa.String(36), nullable=False, index=True),
    sa.Column("token", sa.String(64), nullable=False, unique=True),
    sa.Column("role", sa.String(255), nullable=False),
    sa.Column("nth", sa.Integer, nullable=False),
    sa.Column("name", sa.String(255), nullable=False),
    sa.Column("host", sa.String(255), nullable=False),
    sa.Column("is_held", sa.Boolean, nullable=False),
    sa.Column("server", sa.String(36)),
    sa.Column("terms", sa.JSON, nullable=False),
)
_table(
    "members",
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("hold", sa.String(36), nullable=False),
    sa.Column("pattern", sa.String(36), nullable=False, index=True),
    sa.Column("is_settled", sa.Boolean, nullable=False, index=True),
)
_table(
    "alternates",
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("decision", sa.String(36), primary_key=True),
    sa.Column("hosts", sa.JSON, nullable=False),
    sa.Column("migration", sa.String(36)),
    sa.Column("created", sa.BigInteger, nullable=False, index=True),
)
_table(
    "leases",
    sa.Column("subject", sa.String(36), primary_key=True),
    sa.Column("expires", sa.BigInteger, nullable=False),
)
_table("imports", sa.Column("pattern", sa.String(36), primary_key=True))


def upgrade() -> None:
    connection = op.get_bind()
    if has_revision_1(connection):
        for name in _RENAMED:
            if sa.inspect(connection).has_table(name):
                op.rename_table(name, f"holistic_{name}")
        # Last, so that the next worker goes on renaming if this one dies.
        op.drop_table("alembic_version")
    for table in _METADATA.tables.values():
        table.create(connection, checkfirst=True)
        # An index is a statement of its own, and keeps its name when its table moves.
        found = {i["name"] for i in sa.inspect(connection).get_indexes(table.name)}
        for index in table.indexes:
            if index.name not in found:
                index.create(connection)
            if (old := str(index.name).replace("holistic_", "")) in found:
                op.drop_index(old, table.name)
