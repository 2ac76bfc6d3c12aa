"""Where Nova's count of a project's usage differs from what the project will use.

Nova knows nothing of holds. It counts a boot, a resize or an unshelve only some time
after the scheduler has allowed it. And it counts boots that were refused.
"""

import copy
import enum
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models
from oslo_serialization import jsonutils

from nova_holistic.patterns import tokens
from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.quota import limits
from nova_holistic.scheduler.quota.limits import Charge
from nova_holistic.scheduler.request import hints_of
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.tables import Status

_RESIZING = (*task_states.resizing_states, task_states.RESIZE_REVERTING)
_UNCONFIRMED = ("pre-migrating", "migrating", "post-migrating", "finished", "reverting")


class Precedence(enum.IntEnum):
    """When the quota is too small for all, items later in this order are refused."""

    HELD = enum.auto()
    #: A resize that has its host. It cannot be refused any more.
    RESIZED = enum.auto()
    BOOT = enum.auto()
    MOVE = enum.auto()
    #: A pattern that is not stored yet.
    PLAN = enum.auto()
    UNVERIFIED_HOLD = enum.auto()


class QuotaItem(NamedTuple):
    """A hold or a server whose use of the quota Nova may miscount."""

    #: The id of the hold's pattern, or of the server.
    owner: str
    user: str | None
    order: tuple[Precedence, int, str]
    #: What the item is about to take.
    coming: Charge
    #: How much of that Nova counts already, or what it counts for a refused boot.
    counted: Charge
    is_refused: bool = False


class UncountedUsage:
    """Reads one project's QuotaItems. Each ``read`` queries the databases again."""

    def __init__(self, worker: Worker, context: Any, project: str) -> None:
        self._worker, self._context, self._project = worker, context.elevated(), project
        #: Each server's request. Stored ones lack what ports and devices need.
        self.specs: dict[str, Any] = {}

    def read(self) -> dict[str, QuotaItem]:
        """The items, by the id of the hold or server."""
        # Read holds, boots and cells in the order that a server passes through them, so
        # that none is missed.
        holds = self._worker.records.holds_of_project(self._project)
        boots = _boots(self._context, self._project)
        cells = nova_context.scatter_gather_all_cells(
            self._context, _unsettled, self._project, list(boots)
        )
        # Nova's count leaves out a cell that does not answer, too.
        answers = {
            cell: answer
            for cell, answer in cells.items()
            if not nova_context.is_cell_failure_sentinel(answer)
        }
        refused = answers.pop(objects.CellMapping.CELL0_UUID, {})
        servers = {
            uuid: each for cell in answers.values() for uuid, each in cell.items()
        }
        moving = {
            uuid: (row, resize)
            for uuid, (row, resize) in servers.items()
            if resize or row.task_state == task_states.UNSHELVING
        }
        unread = {*boots, *moving} - self.specs.keys()
        self.specs |= stored_specs(self._context, unread)
        known = self.specs.keys() - refused
        waiting = {server: n for server, n in boots.items() if server in known}
        return {
            **{hold.id: _held(hold) for hold in holds},
            **dict(self._booting(waiting, holds, servers)),
            **{s: self._moving(*moving[s]) for s in moving.keys() & self.specs.keys()},
            **{uuid: _refused(row) for uuid, (row, _) in refused.items()},
        }

    def _booting(
        self, boots: Mapping[str, int], holds: Sequence[Any], in_cells: Collection[str]
    ) -> Iterator[tuple[str, QuotaItem]]:
        """A boot on a hold adds only what it needs beyond that."""
        settings = self._worker.settings
        taken = {hold.server: hold for hold in holds}
        free = {hold.id: hold for hold in holds if not hold.server}
        for server, serial in boots.items():
            spec = self.specs[server]
            coming = whole = limits.charge(spec)
            token = hints_of(spec, settings).hold
            allowed = (h for h in free.values() if tokens.may_take(token, h.token))
            hold = taken.get(server) or next(allowed, None)
            # A boot that has its claim has swapped its own hold, and takes no other.
            if hold and not (hold.server is None and self._has_claim(server)):
                free.pop(hold.id, None)
                coming = whole - limits.charge_of_hold(hold.terms)
            if limits.counts_claims():
                counted = whole if self._has_claim(server) else limits.one_server()
            else:
                counted = whole if server in in_cells else Counter()
            order = (Precedence.BOOT, serial, "")
            yield server, QuotaItem(server, spec.user_id, order, coming, counted)

    def _moving(self, row: Any, resize: Any) -> QuotaItem:
        spec, coming = self.specs[row.uuid], Counter[str]()
        if not limits.counts_claims():
            if resize:
                # Until it is confirmed, it may end at either size.
                old, new = self._sizes(spec, resize)
                coming = (old | new) - limits.legacy_charge(row)
        elif not self._has_claim(row.uuid):
            if resize:
                old, new = self._sizes(spec, resize)
                coming = new - old
            else:
                coming = limits.charge(spec) - limits.one_server()
        precedence = (
            Precedence.RESIZED if resize and resize.dest_compute else Precedence.MOVE
        )
        return QuotaItem(
            row.uuid, row.user_id, (precedence, 0, row.uuid), coming, Counter()
        )

    def _sizes(self, spec: Any, resize: Any) -> Iterator[Charge]:
        for key in (resize.old_instance_type_id, resize.new_instance_type_id):
            sized = copy.deepcopy(spec)
            try:
                sized.flavor = objects.Flavor.get_by_id(self._context, key)
            except exception.FlavorNotFound:
                # It has been deleted, so the request's own copy is the best guess.
                sized = spec
            yield limits.charge(sized)

    def _has_claim(self, server: str) -> bool:
        found = self._worker.placement.get_allocs_for_consumer(self._context, server)
        return bool(found["allocations"])


def _held(hold: Any) -> QuotaItem:
    is_verified = hold.status != Status.PLANNING
    precedence = Precedence.HELD if is_verified else Precedence.UNVERIFIED_HOLD
    order, coming = (precedence, 0, hold.pattern), limits.charge_of_hold(hold.terms)
    return QuotaItem(hold.pattern, hold.user, order, coming, Counter())


def _refused(row: Any) -> QuotaItem:
    counted = (
        limits.one_server() if limits.counts_claims() else limits.legacy_charge(row)
    )
    return QuotaItem(
        row.uuid, row.user_id, (Precedence.BOOT, 0, ""), Counter(), counted, True
    )


@api_db.context_manager.reader
def stored_specs(context: Any, servers: Collection[str]) -> dict[str, Any]:
    """Nova's own call would load the whole group once for each of its members."""
    table = api_models.RequestSpec.__table__
    query = sa.select(*table.c["instance_uuid", "spec"])
    rows = context.session.execute(query.where(table.c.instance_uuid.in_(servers)))
    parse = objects.RequestSpec.obj_from_primitive
    return {uuid: parse(jsonutils.loads(text), context) for uuid, text in rows}


@api_db.context_manager.reader
def _boots(context: Any, project: str) -> dict[str, int]:
    """The serial number of each boot that has not reached its host, oldest first."""
    table = api_models.BuildRequest.__table__
    query = sa.select(*table.c["instance_uuid", "id"]).order_by(table.c.id)
    return dict(
        context.session.execute(query.where(table.c.project_id == project)).all()
    )


@cell_db.pick_context_manager_reader
def _unsettled(
    context: Any, project: str, boots: Collection[str]
) -> dict[str, tuple[Any, Any]]:
    """Servers that are new, moving or failed, each with its unconfirmed resize."""
    server = models.Instance.__table__.c
    columns = server["uuid", "user_id", "vcpus", "memory_mb", "vm_state", "task_state"]
    query = sa.select(*columns).where(
        server.project_id == project,
        server.deleted == 0,
        server.hidden.is_not(True),
        server.uuid.in_(boots)
        | server.vm_state.in_((vm_states.RESIZED, vm_states.ERROR))
        | server.task_state.in_((*_RESIZING, task_states.UNSHELVING)),
    )
    rows = list(context.session.execute(query))
    resizing = [
        row.uuid
        for row in rows
        if row.task_state in _RESIZING or row.vm_state == vm_states.RESIZED
    ]
    resizes = {
        each.instance_uuid: each
        for each in database.migrations(context, resizing, _UNCONFIRMED)
        if each.migration_type == "resize"
    }
    return {row.uuid: (row, resizes.get(row.uuid)) for row in rows}
