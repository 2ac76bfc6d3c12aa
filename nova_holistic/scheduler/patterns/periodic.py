"""The periodic task that ends expired holds, and restores those that went missing."""

import time
from collections.abc import Sequence

from nova import context as nova_context
from oslo_log import log as logging

from nova_holistic.model.ties import HOLDER
from nova_holistic.scheduler.leaks import history
from nova_holistic.scheduler.leaks.freeing import ClaimCleanup, CleanupResult
from nova_holistic.scheduler.patterns import allocations
from nova_holistic.scheduler.placement.claims import BLIND_VERSION
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row
from nova_holistic.store.tables import HOLDING, Status

LOG = logging.getLogger(__name__)

_EXPIRED = "Its holds expired before it was deployed."
#: How long a worker may take from recording a plan to having verified its holds.
_PLANNING_SECONDS = 180
#: The first microversion that counts consumers.
_COUNTING_VERSION = "1.38"


class HoldMaintenance:
    """One run. Any number of workers may run at once, and may die in the middle."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._records = worker, worker.records
        self._context = nova_context.get_admin_context()

    def make(self) -> None:
        self._records.abandon_plans(int(time.time()) - _PLANNING_SECONDS)
        interval = self._worker.configuration.hold_check_interval
        ended = []
        for pattern in self._records.claim_due(interval):
            holds = self._records.holds([pattern.id])
            if time.time() >= pattern.expires:
                self._expire(pattern, holds)
                continue
            ended += [hold.id for hold in holds if not hold.is_held]
            if pattern.status not in HOLDING:
                allocations.release(self._worker, self._context, holds)
            elif pattern.status != Status.PLANNING:
                for hold in filter(_is_untaken, holds):
                    self._repair(hold)
        # A worker may have died after it ended a hold, and before it told Placement.
        if ended and self._count_in_placement() > self._records.count_holds():
            allocations.delete(self._worker, self._context, ended)
        self.settle_members()

    def settle_members(self) -> None:
        """Make a hold again if its boot has failed, with no worker left to undo it."""
        if not (members := {m.server: m for m in self._records.unsettled()}):
            return
        locator = self._worker.locator(self._context)
        cells = locator.cells_of(members)
        built = [
            members.pop(uuid) for uuid, cell in cells.items() if not cell.is_cell0()
        ]
        if built:
            self._records.settle(built)
        for server, member in members.items():
            try:
                if history.read(locator, self._context, server).is_gone:
                    self._remove_member(member)
            except history.HistoryUnreadable as error:
                LOG.warning("Cannot settle a member of a pattern: %s", error)

    def _remove_member(self, member: Row) -> None:
        outcome = ClaimCleanup(self._worker, self._context, member.server).attempt()
        if outcome is CleanupResult.TRY_AGAIN:
            return
        self._records.leave(member.server, member.hold)
        # At once, before another request takes the room.
        for hold in self._records.holds([member.pattern]):
            if hold.id == member.hold and _is_untaken(hold):
                self._repair(hold)

    def _count_in_placement(self) -> int:
        path = f"/usages?project_id={HOLDER}&consumer_type=all"
        found = self._worker.placement.read(self._context, path, _COUNTING_VERSION)
        return sum(each["consumer_count"] for each in found["usages"].values())

    def _expire(self, pattern: Row, holds: Sequence[Row]) -> None:
        records, key = self._records, pattern.id
        records.advance(key, [Status.PLANNING], Status.DELETED)
        if holds and all(hold.server for hold in holds):
            # Its owner gave the template to Heat.
            records.advance(key, [Status.HELD], Status.DEPLOYED)
        records.advance(key, [Status.HELD], Status.FAILED, {"reason": _EXPIRED})
        # Every one, since a worker may have died between the record and Placement.
        consumers = [hold.id for hold in holds]
        records.end_holds(consumers)
        allocations.delete(self._worker, self._context, consumers)
        records.retire(key)

    def _repair(self, hold: Row) -> None:
        placement, context = self._worker.placement, self._context
        if placement.get_allocs_for_consumer(context, hold.id)["allocations"]:
            return
        if not _is_untaken(self._records.hold(hold.token)):
            return
        held = hold.terms["request"]["allocations"]
        body = {hold.id: allocations.entry(held)}
        if placement.post("/allocations", body, BLIND_VERSION).status_code != 204:
            LOG.warning("The hold %s was deleted, and its room is taken", hold.id)
            return
        # A racing claim may have taken the same room, or a boot the hold.
        stocks = (stock for p in held for stock in placement.stock(context, p).values())
        is_over = any(s.inventory.used > s.inventory.capacity for s in stocks)
        if is_over or not _is_untaken(self._records.hold(hold.token)):
            allocations.delete(self._worker, context, [hold.id])
        else:
            LOG.warning("The hold %s was deleted, and has been made again", hold.id)


def _is_untaken(hold: Row | None) -> bool:
    return bool(hold and hold.is_held and not hold.server)
