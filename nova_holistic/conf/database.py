"""The options of the store."""

from oslo_config import cfg

DATABASE_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "connection",
        default="sqlite:///$state_path/holistic.sqlite",
        secret=True,
        help="""
The database of patterns and their holds, as a URL for SQLAlchemy.

The default, ``holistic.sqlite`` under ``state_path``, is made for the first pattern
and serves the workers of one node. Schedulers on several nodes must share another,
made with ``nova-holistic db sync``.
""",
    ),
]
