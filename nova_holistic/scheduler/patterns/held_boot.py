"""The ports for the boot of a server that has the token of a hold."""

import contextlib
from collections.abc import Iterator, Sequence

from oslo_log import log as logging

from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.outcome import Refused
from nova_holistic.decision.ports import HostFull, Reservation, Reserver
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Problem
from nova_holistic.scheduler.backend import ClaimingBackend
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.patterns import allocations, growth, swapping
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.placement.recorded_alternates import PlacedRequests
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row

LOG = logging.getLogger(__name__)


class HeldBootBackend(ClaimingBackend, Reserver[NovaRequest]):
    """The server takes its hold if filters and rules still allow that.

    Otherwise it is placed like any other, and the hold is released. So is a server
    past its role's planned count, which has no hold.
    """

    def __init__(self, worker: Worker, requests: Sequence[NovaRequest]) -> None:
        super().__init__(worker, requests)
        (self._request,) = requests
        (self._server,) = self._request.servers
        assert isinstance(self._request.pattern, PatternMembership)
        self._membership = self._request.pattern
        self._hold = self._membership.hold
        self._may_swap, self._has_hold = True, False
        self._held: swapping.HeldRoom | None = None

    def _run(self, cycle: SchedulingCycle[NovaRequest]) -> None:
        request, records = self._request, self._worker.records
        admitted_on = self._hold
        self._membership.join(NovaState(self._worker, request.context))
        self._hold = self._membership.hold
        try:
            self._check_quota(admitted_on)
            cycle.run()
        except checks.QuotaExceeded as error:
            request.outcome = Refused(str(error), labels=checks.CAUSES)
        finally:
            is_unsure = bool(request.unanswered_claims)
            if not (request.is_placed or is_unsure):
                records.leave(self._server, self._hold.id)
            if cycle.record.conflicts or is_unsure or not request.is_placed:
                self._delete_ended_hold()

    def _check_quota(self, admitted_on: Row) -> None:
        """Two boots with one token may both have been admitted on the one hold."""
        hold = self._worker.records.hold(self._hold.token)
        was_free = admitted_on.is_held and not admitted_on.server
        if was_free and not (hold and hold.server == self._server):
            checks.check_request(self._worker, self._request)

    def _delete_ended_hold(self) -> None:
        """A swap that was undone may have brought back a hold that had just ended."""
        hold = self._worker.records.hold(self._hold.token)
        if not ((hold and hold.is_held) or isinstance(self._hold, growth.StandIn)):
            allocations.delete(self._worker, self._request.context, [self._hold.id])

    def _candidates(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> NovaCandidates:
        worker = self._worker
        hold = worker.records.hold(self._hold.token)
        self._has_hold = bool(hold and hold.is_held and hold.server == self._server)
        self._hold = hold or self._hold
        self._held = None
        if self._may_swap and self._has_hold:
            self._held = swapping.held_room(worker.placement, self._request, self._hold)
        self._membership.takes_hold = bool(self._held)
        self._request.hold_taken = self._hold.id if self._held else None
        if not self._held:
            return super()._candidates(state, requests, conflicts)
        candidates = swapping.HeldCandidates(worker, state, requests)
        candidates.held = self._held
        return candidates

    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]:
        self._inner = super()._reserver(state)
        if self._held:
            context, placement = self._request.context, self._worker.placement
            claimer = swapping.Swapper(
                context, placement, self._hold, self._held.generation
            )
            self._inner = swapping.SwapReserver(
                self._worker, self.candidates, claimer, self._record
            )
        return self

    @contextlib.contextmanager
    def reserve(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        try:
            with self._inner.reserve(requests, plan, problem) as reservation:
                yield reservation
        except HostFull:
            self._may_swap = False
            raise
        try:
            self._release()
        except Exception:
            # The claim is made, so it must be answered. The hold will expire.
            LOG.exception("Cannot release a hold")

    def fall_back(self) -> bool:
        if self._held:
            LOG.info("Its held host will no longer do", instance_uuid=self._server)
            self._may_swap = False
            return True
        # Its own hold may be all that is in the way.
        return self._release()

    def _release(self) -> bool:
        """Returns whether there was a hold to release."""
        if self._has_hold:
            allocations.release(self._worker, self._request.context, [self._hold])
        return self._has_hold
