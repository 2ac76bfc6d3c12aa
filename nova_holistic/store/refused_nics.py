"""The record of the ports that refused boots asked for on routed networks."""

import datetime
import time
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from nova_holistic.model.networks import Nic
from nova_holistic.store.database import Database
from nova_holistic.store.tables import NETWORKS_SINCE, REFUSED_NICS

LIFETIME = datetime.timedelta(days=30)


def add(store: Database, servers: Collection[str], nics: Sequence[Nic]) -> None:
    now = int(time.time())
    listed = [[nic.network, sorted(nic.subnets), nic.needs_address] for nic in nics]
    rows = [{"server": each, "nics": listed, "created": now} for each in servers]
    store.write(sa.insert(REFUSED_NICS).values(rows))


def of_server(store: Database, server: str) -> tuple[Nic, ...]:
    query = sa.select(REFUSED_NICS.c.nics).where(REFUSED_NICS.c.server == server)
    return tuple(
        Nic(network, frozenset(subnets), needs_address)
        for row in store.read(query, since=NETWORKS_SINCE)
        for network, subnets, needs_address in row.nics
    )


def purge(store: Database) -> None:
    is_old = REFUSED_NICS.c.created < time.time() - LIFETIME.total_seconds()
    # Read first, because a write would create the tables.
    query = sa.select(REFUSED_NICS.c.server).where(is_old).limit(1)
    if store.read(query, since=NETWORKS_SINCE):
        store.write(sa.delete(REFUSED_NICS).where(is_old))
