"""Tables for the rules and the partitions of server groups.

Each step looks first whether it has been done, for the same reason as in revision 2.
"""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_METADATA = sa.MetaData()

sa.Table(
    "holistic_group_rules",
    _METADATA,
    sa.Column("group_id", sa.String(36), primary_key=True),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("rules", sa.JSON, nullable=False),
    mysql_charset="utf8mb4",
)
sa.Table(
    "holistic_partitions",
    _METADATA,
    sa.Column("group_id", sa.String(36), primary_key=True),
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("name", sa.String(63), nullable=False),
    mysql_charset="utf8mb4",
)


def upgrade() -> None:
    _METADATA.create_all(op.get_bind(), checkfirst=True)
