"""The store, and the work that each worker does on it between requests."""

from collections.abc import Callable

from oslo_config import cfg

from nova_holistic.scheduler.patterns import keeper
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Database


def open_store(conf: cfg.ConfigOpts) -> Database:
    return Database(conf.holistic_database.connection)


def start(worker: Callable[[], Worker]) -> None:
    keeper.start(worker)
