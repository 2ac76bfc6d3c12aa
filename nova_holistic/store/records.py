"""Reads and writes patterns, their holds and their members.

Each change is one transaction, and its WHERE clause checks the expected state.
"""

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

_WITHOUT_TEMPLATE = sa.select(
    *(column for column in PATTERNS.c if column.name != "template")
)


class Records:
    def __init__(self, database: Database) -> None:
        self._read, self._write = database.read, database.write

    def add(
        self, pattern: Mapping[str, Any], holds: Sequence[Mapping[str, Any]]
    ) -> None:
        now = int(time.time())
        times = dict.fromkeys(("created", "changed", "tended"), now)
        rows = [{**each, "is_held": True} for each in holds]
        self._write(
            PATTERNS.insert().values(status=Status.PLANNING, **times, **pattern),
            *([HOLDS.insert().values(rows)] if rows else []),
        )

    def pattern(self, key: str) -> Row | None:
        rows = self._read(_WITHOUT_TEMPLATE.where(PATTERNS.c.id == key))
        return rows[0] if rows else None

    def template(self, key: str) -> str:
        query = sa.select(PATTERNS.c.template).where(PATTERNS.c.id == key)
        return "".join(row.template or "" for row in self._read(query))

    def listed(self, project: str | None) -> Sequence[Row]:
        query = _WITHOUT_TEMPLATE.where(PATTERNS.c.status.not_in(UNSEEN))
        if project is not None:
            query = query.where(PATTERNS.c.project == project)
        return self._read(query.order_by(PATTERNS.c.created, PATTERNS.c.id))

    def not_deleted(self) -> Sequence[Row]:
        """Return every project's patterns, including those being planned."""
        return self._read(_WITHOUT_TEMPLATE.where(PATTERNS.c.status != Status.DELETED))

    def advance(
        self, key: str, origins: Collection[str], status: str, stack: Any = None
    ) -> bool:
        """Change a pattern's status, if its present status is in ``origins``."""
        fields: dict[str, Any] = {"status": status, "changed": int(time.time())}
        if stack is not None:
            fields["stack"] = stack
        if status not in HOLDING:
            # Heat will not be given it again, and its files may be large or private.
            fields["template"] = None
        if status == Status.DELETED:
            # Make it due at once, so that a worker frees its holds.
            fields["tended"] = 0
        is_due = sa.and_(PATTERNS.c.id == key, PATTERNS.c.status.in_(origins))
        return bool(self._write(PATTERNS.update().where(is_due).values(fields)))

    def holds(self, patterns: Collection[str]) -> Sequence[Row]:
        query = HOLDS.select().where(HOLDS.c.pattern.in_(patterns))
        return self._read(query.order_by(HOLDS.c.role, HOLDS.c.nth))

    def hold(self, token: str) -> Row | None:
        rows = self._read(HOLDS.select().where(HOLDS.c.token == token))
        return rows[0] if rows else None

    def holds_of_role(self, token: str) -> Sequence[Row]:
        """Return the holds whose tokens are this one with an index."""
        query = HOLDS.select().where(
            HOLDS.c.token.startswith(f"{token}.", autoescape=True)
        )
        return self._read(query.order_by(HOLDS.c.role, HOLDS.c.nth))

    def holds_of_project(self, project: str) -> Sequence[Row]:
        """Return the active holds, with their patterns' ``user`` and ``status``."""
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
        """Record a member before it claims. The first member gets the hold."""
        member = {"server": server, "hold": hold.id, "pattern": hold.pattern}
        is_free = sa.and_(HOLDS.c.id == hold.id, HOLDS.c.server.is_(None))
        self._write(
            MEMBERS.delete().where(MEMBERS.c.server == server),
            MEMBERS.insert().values(**member, is_settled=False),
            HOLDS.update().where(is_free).values(server=server),
        )

    def leave(self, server: str, hold: str) -> None:
        """Remove a member whose boot has failed, and free its hold for another."""
        is_its_hold = sa.and_(HOLDS.c.id == hold, HOLDS.c.server == server)
        self._write(
            HOLDS.update().where(is_its_hold).values(server=None),
            MEMBERS.delete().where(MEMBERS.c.server == server),
        )

    def unsettled(self) -> Sequence[Row]:
        """Return the members that Nova may not have mapped to a cell yet."""
        return self._read(MEMBERS.select().where(MEMBERS.c.is_settled == sa.false()))

    def settle(self, members: Sequence[Row]) -> None:
        is_listed = MEMBERS.c.server.in_([each.server for each in members])
        self._write(MEMBERS.update().where(is_listed).values(is_settled=True))

    def end_holds(self, holds: Collection[str]) -> None:
        self._write(HOLDS.update().where(HOLDS.c.id.in_(holds)).values(is_held=False))

    def count_holds(self) -> int:
        """Count the holds that should have an allocation in Placement."""
        query = sa.select(sa.func.count()).where(HOLDS.c.is_held)
        return sum(count for (count,) in self._read(query))

    def count_without_holds(self, project: str) -> int:
        """Count the project's HELD patterns of which no server is held."""
        query = sa.select(sa.func.count()).where(
            PATTERNS.c.project == project,
            PATTERNS.c.status == Status.HELD,
            ~sa.exists().where(HOLDS.c.pattern == PATTERNS.c.id),
        )
        return sum(count for (count,) in self._read(query))

    def abandon_plans(self, created_before: int) -> None:
        """Delete stale plans. Their workers are dead, or will fail to finish."""
        query = sa.select(PATTERNS.c.id).where(
            PATTERNS.c.tended.is_not(None),
            PATTERNS.c.status == Status.PLANNING,
            PATTERNS.c.created < created_before,
        )
        for each in self._read(query):
            self.advance(each.id, [Status.PLANNING], Status.DELETED)

    def claim_due(self, interval: int) -> list[Row]:
        """Claim the patterns that are due for a check. Only one worker gets each."""
        now = int(time.time())
        due = self._read(_WITHOUT_TEMPLATE.where(PATTERNS.c.tended <= now - interval))
        claim = PATTERNS.update().values(tended=now)
        return [
            p for p in due if self._write(claim.filter_by(id=p.id, tended=p.tended))
        ]

    def retire(self, key: str) -> None:
        """Stop checking a pattern, after its holds were freed for the last time."""
        has_key = PATTERNS.c.id == key
        is_deleted = PATTERNS.c.status == Status.DELETED
        self._write(PATTERNS.update().where(has_key, ~is_deleted).values(tended=None))
        if (pattern := self.pattern(key)) and pattern.status == Status.DELETED:
            self._write(
                MEMBERS.delete().where(MEMBERS.c.pattern == key, MEMBERS.c.is_settled),
                HOLDS.delete().where(HOLDS.c.pattern == key),
                PATTERNS.delete().where(has_key),
            )
