"""The record of addresses on routed networks that servers and holds will take."""

import time
import uuid
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_holistic.store.database import Database
from nova_holistic.store.tables import ADDRESSES, HOLDS, NETWORKS_SINCE

#: In seconds. A decision that began before a row was written must still find that row
#: when it verifies, even if the build has ended.
_LEAST_AGE = 90


class Promise(NamedTuple):
    """A row. ``tables.ADDRESSES`` explains the fields."""

    network: str
    consumer: str
    hold: str | None
    host: str
    addresses: int
    ports: int
    decision: str = ""
    #: True for a hold that stands, False for one that has ended, None for a server.
    is_held: bool | None = None


_COLUMNS = Promise._fields[:-1]
_ALL = sa.select(*ADDRESSES.c[_COLUMNS], HOLDS.c.is_held).outerjoin(
    HOLDS, HOLDS.c.id == ADDRESSES.c.consumer
)
_ON_NETWORK = _ALL.where(
    ADDRESSES.c.network == sa.bindparam("network"), HOLDS.c.is_held.is_not(False)
)


def add(store: Database, promises: Sequence[Promise]) -> str:
    """Record them under a new id, which is returned."""
    decision = str(uuid.uuid4())
    shared = {"decision": decision, "created": int(time.time())}
    rows = [dict(zip(_COLUMNS, each, strict=False)) | shared for each in promises]
    store.write(sa.insert(ADDRESSES).values(rows))
    return decision


def remove(store: Database, decision: str) -> None:
    store.write(sa.delete(ADDRESSES).where(ADDRESSES.c.decision == decision))


def on_network(store: Database, network: str) -> list[Promise]:
    """All but those of holds that have ended."""
    rows = store.read(_ON_NETWORK, {"network": network}, since=NETWORKS_SINCE)
    return list(map(Promise._make, rows))


def held(store: Database) -> dict[str, dict[str, int]]:
    """By network and then by host, the addresses that standing holds will take."""
    query = _ALL.where(HOLDS.c.is_held.is_(True))
    rows = map(Promise._make, store.read(query, since=NETWORKS_SINCE))
    found: dict[str, dict[str, int]] = {}
    # A hold that was decided twice has two rows.
    for each in {(row.network, row.consumer): row for row in rows}.values():
        by_host = found.setdefault(each.network, {})
        by_host[each.host] = by_host.get(each.host, 0) + each.addresses
    return found


def old_enough_to_remove(store: Database) -> list[Promise]:
    rows = store.read(_ALL.where(_is_old()), since=NETWORKS_SINCE)
    return list(map(Promise._make, rows))


def remove_old(store: Database, consumers: Collection[str]) -> None:
    if consumers:
        is_named = ADDRESSES.c.consumer.in_(consumers)
        store.write(sa.delete(ADDRESSES).where(is_named, _is_old()))


def _is_old() -> Any:
    return ADDRESSES.c.created < time.time() - _LEAST_AGE
