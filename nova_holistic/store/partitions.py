"""The partition of each member of a group. Once it has a claim, it never changes."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
from oslo_db import exception

from nova_holistic.store.database import Database
from nova_holistic.store.tables import GROUPS_SINCE, PARTITIONS


def of_group(store: Database, group: str) -> dict[str, str]:
    """By server. Deleted members are among them."""
    query = PARTITIONS.select().where(PARTITIONS.c.group_id == group)
    return {row.server: row.name for row in store.read(query, since=GROUPS_SINCE)}


def of_all_groups(store: Database) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for row in store.read(PARTITIONS.select(), since=GROUPS_SINCE):
        found.setdefault(row.group_id, {})[row.server] = row.name
    return found


def add(store: Database, group: str, partitions: Mapping[str, str]) -> bool:
    """Record all these servers, or none if another worker has just recorded one."""
    rows = [
        {"server": server, "group_id": group, "name": name}
        for server, name in sorted(partitions.items())
    ]
    try:
        return not rows or store.write(sa.insert(PARTITIONS).values(rows))
    except exception.DBDuplicateEntry:
        return False


def remove(store: Database, group: str, servers: Collection[str]) -> None:
    # Without the group, MySQL would scan and lock the whole table.
    rows = PARTITIONS.delete().where(PARTITIONS.c.group_id == group)
    store.write(rows.where(PARTITIONS.c.server.in_(servers)))
