"""The alternates that servers have been given."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "alternates",
        sa.Column("server", sa.String(36), primary_key=True),
        sa.Column("decision", sa.String(36), primary_key=True),
        sa.Column("hosts", sa.JSON, nullable=False),
        sa.Column("migration", sa.String(36)),
        sa.Column("created", sa.BigInteger, nullable=False, index=True),
        mysql_charset="utf8mb4",
    )
