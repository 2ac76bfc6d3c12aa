"""Tables for servers' ports.

Each step looks first whether it has been done, for the same reason as in revision 2.
"""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

_METADATA = sa.MetaData()

sa.Table(
    "holistic_addresses",
    _METADATA,
    sa.Column("decision", sa.String(36), primary_key=True),
    sa.Column("consumer", sa.String(36), primary_key=True),
    sa.Column("network", sa.String(36), primary_key=True),
    sa.Column("hold", sa.String(36)),
    sa.Column("host", sa.String(255), nullable=False),
    sa.Column("addresses", sa.Integer, nullable=False),
    sa.Column("ports", sa.Integer, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    mysql_charset="utf8mb4",
)
sa.Table(
    "holistic_refused_nics",
    _METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("nics", sa.JSON, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False, index=True),
    mysql_charset="utf8mb4",
)
sa.Table(
    "holistic_port_requests",
    _METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("likeness", sa.String(64), nullable=False),
    sa.Column("ports", sa.Text, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    mysql_charset="utf8mb4",
)


def upgrade() -> None:
    connection = op.get_bind()
    _METADATA.create_all(connection, checkfirst=True)
    # An index is a statement of its own, so a table may have been left without it.
    for table in _METADATA.tables.values():
        for index in table.indexes:
            index.create(connection, checkfirst=True)
