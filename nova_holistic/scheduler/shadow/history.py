"""Where servers were when Nova decided, from Nova's records a few seconds later.

Requests that raced are put in the order of their rows. So of two that broke a rule
together, the later one is reported, whichever workers judge them.
"""

import datetime
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova.compute import instance_actions
from nova.db.main import api as cell_db
from nova.db.main import models

from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.request import Operation
from nova_holistic.model.leaks import EVACUATION
from nova_holistic.scheduler.shadow.findings import Dropped
from nova_holistic.scheduler.shadow.observation import Observation
from nova_holistic.scheduler.state.locator import ServerLocator

_SHELVING = (instance_actions.SHELVE, instance_actions.SHELVE_OFFLOAD)


class _Record(NamedTuple):
    """One server's rows in its cell, oldest first."""

    cell: str
    instance: Any
    migrations: Sequence[Any]
    #: Those that shelve or unshelve it, which leave no migration.
    actions: Sequence[Any]


class History:
    """Undoes, on paper, what has happened to servers since one request."""

    def __init__(self, locator: ServerLocator, seen: Observation, cell: Any) -> None:
        """``cell`` is the CellMapping of the host that Nova chose, if there is one."""
        self._locator, self._seen, self._cell = locator, seen, cell
        #: Set if the order of two boots depends on a row that has yet to be made.
        self.is_too_soon = False
        #: Set if the cloud of that moment could not be told.
        self.doubt: Dropped | None = None
        self._own = self._read(seen.servers[:1]).get(seen.servers[0])
        self._migration = None if seen.is_boot else self._own_migration()

    @property
    def operation(self) -> Operation:
        if self._seen.is_boot:
            return Operation.BOOT
        kind = self._migration and self._migration.migration_type
        return Operation.EVACUATION if kind == EVACUATION else Operation.MOVE

    @property
    def source(self) -> str | None:
        """The host that the request's server was to leave."""
        return self._migration.source_compute if self._migration else None

    def rewind(self, servers: Locations, named: Collection[str] = ()) -> Locations:
        """``named`` servers count even if they came later: we would wait for them."""
        # A missing row of its own may have been made since, before the others' rows.
        own = self._seen.servers[0]
        records = self._read(servers if self._own else {*servers, own})
        self._own = self._own or records.get(own)
        earlier = {}
        for uuid, now in servers.items():
            record = records.get(uuid)
            if uuid in self._seen.servers:
                earlier[uuid] = _on(self.source, now.project)
            elif uuid not in named and self._came_later(record, now):
                earlier[uuid] = ServerLocation(ServerState.GONE, now.project)
            else:
                earlier[uuid] = self._place(record, now) if record else now
        return earlier

    def _own_migration(self) -> Any:
        if not self._own:
            self.doubt = Dropped.ERROR
            return None
        request_id = self._seen.context.request_id
        if any(each.request_id == request_id for each in self._own.actions):
            return None
        migrations = self._own.migrations
        begun = [m for m in migrations if m.created_at <= self._seen.answered]
        # None has begun if the API's clock is ahead of this node's.
        return begun[-1] if begun else next(iter(migrations), None)

    def _came_later(self, record: _Record | None, now: ServerLocation) -> bool:
        is_placed = self._seen.is_boot and bool(self._seen.selections)
        if is_placed and self._own:
            if record:
                return _is_newer(record, self._own)
            # The conductor makes a server's row as soon as it has been placed.
            return bool(now.host) or now.state is ServerState.WAITING
        is_new = bool(record and record.instance.created_at > self._seen.started)
        if is_placed and now.host and (is_new or not record):
            self.is_too_soon = True
        return is_new if record else now.state is ServerState.WAITING

    def _place(self, record: _Record, now: ServerLocation) -> ServerLocation:
        row, started = record.instance, self._seen.started
        if row.deleted:
            if not row.host or _latest(row.deleted_at) <= started:
                return now
            if row.deleted_at <= self._seen.answered:
                self.doubt = Dropped.RACE
            now = _on(row.host, row.project_id)
        for action in (each for each in record.actions if each.created_at > started):
            if action.action not in _SHELVING:
                return _on(None, row.project_id)
            if not now.host:
                # Nova keeps no record of the host that it had.
                self.doubt = Dropped.RACE
            break
        for migration in record.migrations:
            if migration.source_compute and self._began_later(record, migration):
                return _on(migration.source_compute, row.project_id)
        return now

    def _began_later(self, record: _Record, migration: Any) -> bool:
        if self._own and self._migration and self._own.cell == record.cell:
            return bool(migration.id > self._migration.id)
        return _latest(migration.created_at) > self._seen.started

    def _read(self, servers: Collection[str]) -> dict[str, _Record]:
        # The conductor maps a server to its cell only after it has made the row.
        cell_of = dict.fromkeys(servers, self._cell) if self._cell else {}
        cell_of |= self._locator.cells_of(servers)
        cells = {cell.uuid: cell for cell in cell_of.values() if not cell.is_cell0()}
        answers = self._locator.ask(cells.values(), _read_cell, list(cell_of))
        if len(answers) < len(cells):
            self.doubt = Dropped.ERROR
        return {
            uuid: _Record(cell.uuid, *answers[cell.uuid][uuid])
            for uuid, cell in cell_of.items()
            if uuid in answers.get(cell.uuid, ())
        }


def _is_newer(one: _Record, other: _Record) -> bool:
    row, other_row = one.instance, other.instance
    if one.cell == other.cell:
        return bool(row.id > other_row.id)
    # Stamps are often equal, and each of two servers must see the same order.
    return (row.created_at, row.uuid) > (other_row.created_at, other_row.uuid)


def _on(host: str | None, project: str | None) -> ServerLocation:
    state = ServerState.PLACED if host else ServerState.HOSTLESS
    return ServerLocation(state, project, host)


def _latest(stamp: datetime.datetime) -> datetime.datetime:
    """The latest moment that a stamp may stand for. MySQL keeps whole seconds."""
    return stamp if stamp.microsecond else stamp + datetime.timedelta(seconds=1)


@cell_db.pick_context_manager_reader
def _read_cell(context: Any, servers: list[str]) -> dict[str, tuple[Any, Any, Any]]:
    """Deleted rows too."""

    def by_server(model: Any, columns: Sequence[str], *where: Any) -> Any:
        table, rows = model.__table__, defaultdict(list)
        query = sa.select(*table.c["id", "instance_uuid", "created_at", *columns])
        query = query.where(table.c.instance_uuid.in_(servers), *where)
        for row in context.session.execute(query.order_by(table.c.id)):
            rows[row.instance_uuid].append(row)
        return rows

    table = models.Instance.__table__
    columns = ("id", "uuid", "project_id", "host", "created_at", "deleted_at")
    query = sa.select(*table.c[*columns, "deleted"]).where(table.c.uuid.in_(servers))
    instances = list(context.session.execute(query))
    migrations = by_server(models.Migration, ("source_compute", "migration_type"))
    actions = by_server(
        models.InstanceAction,
        ("action", "request_id"),
        models.InstanceAction.action.in_((*_SHELVING, instance_actions.UNSHELVE)),
    )
    return {r.uuid: (r, migrations[r.uuid], actions[r.uuid]) for r in instances}
