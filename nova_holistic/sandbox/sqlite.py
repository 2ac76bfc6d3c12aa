"""Tunes SQLite for the many threads of an OpenStack service."""

from typing import Any

import sqlalchemy
from oslo_db.sqlalchemy import enginefacade

_create_engine = sqlalchemy.create_engine
_create_session = enginefacade._TransactionFactory._create_session


def install() -> None:
    """Tune every engine made from now on. oslo.db has no options for this."""
    sqlalchemy.create_engine = _create_tuned_engine
    enginefacade._TransactionFactory._create_session = _create_marked_session


def _create_tuned_engine(url: Any, **options: Any) -> sqlalchemy.Engine:
    if sqlalchemy.make_url(url).get_backend_name() != "sqlite":
        return _create_engine(url, **options)
    # oslo.db would connect, and so parse the schema, for every transaction.
    options.update(
        poolclass=sqlalchemy.QueuePool,
        pool_size=16,
        max_overflow=-1,
        pool_pre_ping=False,
        connect_args={"timeout": 120, "check_same_thread": False},
    )
    engine = _create_engine(url, **options)
    sqlalchemy.event.listen(engine, "connect", _connect)
    sqlalchemy.event.listen(engine, "begin", _begin)
    return engine


def _connect(connection: Any, record: Any) -> None:
    connection.execute("PRAGMA synchronous = OFF")


def _create_marked_session(factory: Any, mode: Any, bind: Any = None) -> Any:
    session = _create_session(factory, mode, bind)
    if bind is None and mode is not enginefacade._WRITER:
        session.bind = session.bind.execution_options(only_reads=True)
    return session


def _begin(connection: sqlalchemy.Connection) -> None:
    # After a plain BEGIN, a transaction that reads and then writes fails at once
    # with "database is locked" instead of waiting. Readers must not take the lock,
    # though: Placement opens one in the middle of a write when it retries a claim.
    only_reads = connection.get_execution_options().get("only_reads")
    # The mark is oslo.db's own, and keeps it from beginning a second time.
    if "in_transaction" not in connection.info:
        connection.exec_driver_sql("BEGIN" if only_reads else "BEGIN IMMEDIATE")
        connection.info["in_transaction"] = True
