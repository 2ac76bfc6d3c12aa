"""The ports of the boots that a scheduler has received, and has yet to answer."""

import time
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from nova_holistic.store.database import Database, Row
from nova_holistic.store.tables import NETWORKS_SINCE, PORT_REQUESTS

#: In seconds. An older row was left by a worker that died.
_LIFETIME = 3600


def add(store: Database, server: str, likeness: str, ports: str) -> None:
    row = {"server": server, "likeness": likeness, "ports": ports}
    store.write(
        # A broker may deliver one request twice.
        sa.delete(PORT_REQUESTS).filter_by(server=server),
        sa.insert(PORT_REQUESTS).values(**row, created=int(time.time())),
    )


def remove(store: Database, server: str) -> None:
    store.write(sa.delete(PORT_REQUESTS).filter_by(server=server))


def of_servers(store: Database, servers: Collection[str]) -> Sequence[Row]:
    query = sa.select(PORT_REQUESTS).where(PORT_REQUESTS.c.server.in_(servers))
    return store.read(query, since=NETWORKS_SINCE)


def purge(store: Database) -> None:
    is_old = PORT_REQUESTS.c.created < time.time() - _LIFETIME
    oldest = sa.select(PORT_REQUESTS.c.server).where(is_old).limit(1)
    # Read first, because a write would create the tables.
    if store.read(oldest, since=NETWORKS_SINCE):
        store.write(sa.delete(PORT_REQUESTS).where(is_old))
