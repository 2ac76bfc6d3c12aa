"""The record of where Nova's conductor may still send a server."""

import datetime
import time
import uuid
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from nova_holistic.store.database import Database, Row
from nova_holistic.store.tables import ALTERNATES

#: A build that has lasted longer is stuck, and Nova will not try another host.
LIFETIME = datetime.timedelta(days=1)


def add(
    store: Database, hosts: Mapping[str, Sequence[str]], migration: str | None
) -> str:
    """Record each server's chosen host and then its alternates, under a new id."""
    decision = str(uuid.uuid4())
    shared = {"decision": decision, "migration": migration, "created": int(time.time())}
    rows = [{"server": s, "hosts": list(each), **shared} for s, each in hosts.items()]
    store.write(sa.insert(ALTERNATES).values(rows))
    return decision


def remove(store: Database, servers: Collection[str], decision: str) -> None:
    columns = ALTERNATES.c
    is_named = columns.server.in_(servers) & (columns.decision == decision)
    store.write(sa.delete(ALTERNATES).where(is_named))


def of_servers(store: Database, servers: Collection[str]) -> Sequence[Row]:
    """Return the rows. A server has several if it was decided more than once."""
    return store.read(sa.select(ALTERNATES).where(ALTERNATES.c.server.in_(servers)))


def purge(store: Database) -> None:
    is_old = ALTERNATES.c.created < time.time() - LIFETIME.total_seconds()
    # Read first, because a write would create the tables.
    if store.read(sa.select(ALTERNATES.c.server).where(is_old).limit(1)):
        store.write(sa.delete(ALTERNATES).where(is_old))
