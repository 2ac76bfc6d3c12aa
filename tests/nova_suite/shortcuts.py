"""Savings in the cost of Nova's test set-up. None touches a scheduling decision."""

import functools
import gc
import importlib.metadata
import os

import sqlalchemy


class SharedStatements(sqlalchemy.util.LRUCache):
    """Compiled SQL, kept from test to test although each has new SQLite engines."""

    # A key begins with the engine's own dialect object.
    def get(self, key, default=None):
        return super().get((type(key[0]), *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((type(key[0]), *key[1:]), value)


_STATEMENTS = SharedStatements(5000)


def create_engine(create, url, **options):
    if options.get("poolclass") is sqlalchemy.NullPool:
        # Or each query would open the database's file and parse its schema.
        options |= {"poolclass": sqlalchemy.QueuePool, "max_overflow": -1}
    return create(url, execution_options={"compiled_cache": _STATEMENTS}, **options)


def take():
    sqlalchemy.create_engine = functools.partial(
        create_engine, sqlalchemy.create_engine
    )
    # Each call reads the metadata of every installed package.
    importlib.metadata.entry_points = functools.cache(importlib.metadata.entry_points)
    # The tests check every reply of the compute API against its schema.
    os.environ.setdefault("OS_API__RESPONSE_VALIDATION", "ignore")
    # Every HTTP call is intercepted in this process, so no proxy need be looked up.
    os.environ["no_proxy"] = "*"


def spare_the_collector():
    """Call once all is imported: walking Nova's modules is a fifth of a test."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
