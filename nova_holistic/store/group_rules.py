"""The rules that are stored for server groups. See ``model.stored_rules``."""

from collections.abc import Callable, Collection, Mapping

import sqlalchemy as sa
from oslo_db import api as retrying
from oslo_db import exception

from nova_holistic.store.database import Database
from nova_holistic.store.tables import GROUP_RULES, GROUPS_SINCE

Stored = Mapping[str, str]

# Built once, since every request with a group runs it twice.
_OF_GROUP = GROUP_RULES.select().where(GROUP_RULES.c.group_id == sa.bindparam("group"))


class ConcurrentUpdate(exception.DBError):  # type: ignore[misc]  # Untyped base.
    """Another update of the group's rules came between the read and the write."""


def of_group(store: Database, group: str) -> Stored:
    rows = store.read(_OF_GROUP, {"group": group}, since=GROUPS_SINCE)
    return rows[0].rules if rows else {}


def of_all_groups(store: Database) -> dict[str, Stored]:
    """By id, every group that has had rules. Some may have none now."""
    rows = store.read(GROUP_RULES.select(), since=GROUPS_SINCE)
    return {row.group_id: row.rules for row in rows}


@retrying.wrap_db_retry(  # type: ignore[untyped-decorator]  # oslo.db has no types.
    exception_checker=lambda error: isinstance(error, ConcurrentUpdate),
    max_retries=20,
    retry_interval=0.02,
    max_retry_interval=0.2,
    jitter=True,
)
def update(store: Database, group: str, change: Callable[[Stored], Stored]) -> Stored:
    """Store and return ``change(rules)``. If ``change`` raises, nothing is written.

    After a race ``change`` is called again, with the winner's rules. So no update is
    lost, and each is checked against all the rules that it ends up beside.
    """
    rows = store.read(_OF_GROUP, {"group": group}, since=GROUPS_SINCE)
    before = rows[0].rules if rows else {}
    if (after := dict(change(before))) == before:
        return after
    if rows:
        # A row stays even with no rules, so that a generation is never used twice.
        seen = {"group_id": group, "generation": rows[0].generation}
        values = {"rules": after, "generation": rows[0].generation + 1}
        if not store.write(GROUP_RULES.update().filter_by(**seen).values(values)):
            raise ConcurrentUpdate
        return after
    try:
        store.write(
            GROUP_RULES.insert().values(group_id=group, generation=0, rules=after)
        )
    except exception.DBDuplicateEntry:
        raise ConcurrentUpdate from None
    return after


def remove(store: Database, groups: Collection[str]) -> None:
    store.write(GROUP_RULES.delete().where(GROUP_RULES.c.group_id.in_(groups)))
