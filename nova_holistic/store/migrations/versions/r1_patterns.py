"""Patterns, their holds and their members."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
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
        sa.Column(
            "template", sa.Text().with_variant(mysql.LONGTEXT, "mysql", "mariadb")
        ),
        mysql_charset="utf8mb4",
    )
    op.create_table(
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
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "members",
        sa.Column("server", sa.String(36), primary_key=True),
        sa.Column("hold", sa.String(36), nullable=False),
        sa.Column("pattern", sa.String(36), nullable=False, index=True),
        sa.Column("is_settled", sa.Boolean, nullable=False, index=True),
        mysql_charset="utf8mb4",
    )
