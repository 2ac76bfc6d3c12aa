"""The options of the database that has nova-holistic's own tables."""

from oslo_config import cfg

DATABASE_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "connection",
        secret=True,
        help="""
A database for the schedulers' own tables, as a URL for SQLAlchemy.

By default they are kept in Nova's API database, with the prefix ``holistic_``. Every
scheduler must use the same database. The tables are made when they are first needed.
""",
    ),
]
