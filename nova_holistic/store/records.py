"""Reading and writing the records. Each change is one transaction, and checks first."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from nova_holistic.store.database import Database, Row
from nova_holistic.store.tables import (
    HOLDING,
    HOLDS,
    MEMBERS,
    PATTERNS,
    UNSEEN,
    Status,
)

_LEAN = sa.select(*(column for column in PATTERNS.c if column.name != "template"))


class Records:
    def __init__(self, database: Database) -> None:
        self._read, self._write = database.read, database.write

    def add(
        self, pattern: Mapping[str, Any], holds: Sequence[Mapping[str, Any]]
    ) -> None:
        now = int(time.time())
        times = dict.fromkeys(("created", "changed", "tended"), now)
        self._write(
            PATTERNS.insert().values(status=Status.PLANNING, **times, **pattern),
            HOLDS.insert().values([{**each, "is_held": True} for each in holds]),
        )

    def pattern(self, key: str) -> Row | None:
        return next(iter(self._read(_LEAN.where(PATTERNS.c.id == key))), None)

    def template(self, key: str) -> str:
        query = sa.select(PATTERNS.c.template).where(PATTERNS.c.id == key)
        return "".join(row.template or "" for row in self._read(query))

    def listed(self, project: str | None) -> Sequence[Row]:
        query = _LEAN.where(PATTERNS.c.status.not_in(UNSEEN))
        if project is not None:
            query = query.where(PATTERNS.c.project == project)
        return self._read(query.order_by(PATTERNS.c.created, PATTERNS.c.id))

    def living(self) -> Sequence[Row]:
        """Of every project, those that are being planned too."""
        return self._read(_LEAN.where(PATTERNS.c.status != Status.DELETED))

    def advance(
        self, key: str, origins: Collection[str], status: str, stack: Any = None
    ) -> bool:
        """Change its status, if that is one of the ``origins``."""
        fields: dict[str, Any] = {"status": status, "changed": int(time.time())}
        if stack is not None:
            fields["stack"] = stack
        if status == Status.DELETED:
            # So that a worker comes back to it.
            fields |= {"tended": 0, "template": None}
        is_due = sa.and_(PATTERNS.c.id == key, PATTERNS.c.status.in_(origins))
        return bool(self._write(PATTERNS.update().where(is_due).values(fields)))

    def holds(self, patterns: Collection[str]) -> Sequence[Row]:
        query = HOLDS.select().where(HOLDS.c.pattern.in_(patterns))
        return self._read(query.order_by(HOLDS.c.role, HOLDS.c.nth))

    def hold(self, token: str) -> Row | None:
        return next(
            iter(self._read(HOLDS.select().where(HOLDS.c.token == token))), None
        )

    def holds_of_project(self, project: str) -> Sequence[Row]:
        """Those that are held now, each with its pattern's ``user`` and ``status``."""
        query = sa.select(HOLDS, PATTERNS.c.user, PATTERNS.c.status).where(
            PATTERNS.c.project == project,
            PATTERNS.c.status.in_(HOLDING),
            PATTERNS.c.expires > time.time(),
            HOLDS.c.pattern == PATTERNS.c.id,
            HOLDS.c.is_held,
        )
        return self._read(query)

    def members(self, patterns: Collection[str]) -> Sequence[Row]:
        return self._read(MEMBERS.select().where(MEMBERS.c.pattern.in_(patterns)))

    def join(self, hold: Row, server: str) -> None:
        """Before any claim for the server. The first to come gets the hold."""
        member = {"server": server, "hold": hold.id, "pattern": hold.pattern}
        is_free = sa.and_(HOLDS.c.id == hold.id, HOLDS.c.server.is_(None))
        self._write(
            MEMBERS.delete().where(MEMBERS.c.server == server),
            MEMBERS.insert().values(**member, is_settled=False),
            HOLDS.update().where(is_free).values(server=server),
        )

    def leave(self, server: str, hold: str) -> None:
        """For a boot that has come to nothing."""
        is_its = sa.and_(HOLDS.c.id == hold, HOLDS.c.server == server)
        self._write(
            HOLDS.update().where(is_its).values(server=None),
            MEMBERS.delete().where(MEMBERS.c.server == server),
        )

    def unsettled(self) -> Sequence[Row]:
        return self._read(MEMBERS.select().where(MEMBERS.c.is_settled == sa.false()))

    def settle(self, members: Sequence[Row]) -> None:
        its = MEMBERS.c.server.in_([each.server for each in members])
        self._write(MEMBERS.update().where(its).values(is_settled=True))

    def end_holds(self, holds: Collection[str]) -> None:
        self._write(HOLDS.update().where(HOLDS.c.id.in_(holds)).values(is_held=False))

    def count_holds(self) -> int:
        """Those that should have an allocation of their own."""
        query = sa.select(sa.func.count()).where(HOLDS.c.is_held)
        return sum(count for (count,) in self._read(query))

    def abandon_plans(self, created_before: int) -> None:
        """Their workers are dead, or will find that they can no longer finish."""
        query = sa.select(PATTERNS.c.id).where(
            PATTERNS.c.tended.is_not(None),
            PATTERNS.c.status == Status.PLANNING,
            PATTERNS.c.created < created_before,
        )
        for each in self._read(query):
            self.advance(each.id, [Status.PLANNING], Status.DELETED)

    def take_turns(self, interval: int) -> list[Row]:
        """The patterns that need tending, and that no other worker has just taken."""
        now = int(time.time())
        return [
            each
            for each in self._read(_LEAN.where(PATTERNS.c.tended <= now - interval))
            if self._write(_unchanged(each.id, each.tended).values(tended=now))
        ]

    def retire(self, key: str) -> None:
        """Once its holds have been swept for the last time."""
        is_it = PATTERNS.c.id == key
        is_deleted = PATTERNS.c.status == Status.DELETED
        self._write(PATTERNS.update().where(is_it, ~is_deleted).values(tended=None))
        if (pattern := self.pattern(key)) and pattern.status == Status.DELETED:
            self._write(
                MEMBERS.delete().where(MEMBERS.c.pattern == key, MEMBERS.c.is_settled),
                HOLDS.delete().where(HOLDS.c.pattern == key),
                PATTERNS.delete().where(is_it),
            )


def _unchanged(key: str, tended: int) -> Any:
    return PATTERNS.update().where(PATTERNS.c.id == key, PATTERNS.c.tended == tended)
