"""The boot of a server that has a hold's token."""

from collections.abc import Sequence
from typing import Any

from oslo_log import log as logging

from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.groups import Group
from nova_holistic.model.plan import Plan
from nova_holistic.scheduler.patterns import allocations, role_requests, swapping
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)


class HeldBoot(SchedulingCycle):
    """It takes its hold if filters and rules still allow that, or else any place."""

    def __init__(
        self, worker: Worker, ticket: NovaRequest, belonging: PatternMembership
    ) -> None:
        super().__init__(worker, [ticket])
        self._ticket, self._token = ticket, belonging.hold.token
        (self._server,) = ticket.servers
        self._belonging, self._hold = belonging, belonging.hold
        self._may_swap = True
        self._offer: swapping.Offer | None = None

    def _keep_trying(self) -> None:
        ticket, records = self._ticket, self._worker.records
        records.join(self._hold, self._server)
        if segments := self._hold.terms["segments"]:
            role_requests.keep_within(ticket.spec, segments)
            ticket.queries = self._worker.queries(ticket.context, ticket.spec)
        try:
            self._check_quota()
            super()._keep_trying()
        except checks.Exceeded as error:
            ticket.refuse(str(error), causes=checks.CAUSES)
        finally:
            if not (ticket.is_placed or ticket.doubts):
                records.leave(self._server, self._hold.id)
            if self.record.conflicts or ticket.doubts or not ticket.is_placed:
                self._sweep()

    def _check_quota(self) -> None:
        """Two boots with one token may both have been let in on the one hold."""
        hold = self._worker.records.hold(self._token)
        if not self._hold.server and hold and hold.server != self._server:
            checks.check_request(self._worker, self._ticket)

    def _sweep(self) -> None:
        """A swap that was undone may have brought back a hold that had just ended."""
        if not ((hold := self._worker.records.hold(self._token)) and hold.is_held):
            allocations.delete(self._worker, self._ticket.context, [self._hold.id])

    def _attempt(self) -> None:
        self._hold = self._worker.records.hold(self._token) or self._hold
        self._offer = None
        if self._may_swap and self._has_hold:
            self._offer = swapping.offer(
                self._worker.placement, self._ticket, self._hold
            )
        self._belonging.is_displaced = not self._offer
        super()._attempt()

    @property
    def _has_hold(self) -> bool:
        return bool(self._hold.is_held and self._hold.server == self._server)

    def _brief(
        self,
        tickets: Sequence[NovaRequest],
        topology: AggregateTopology,
        group: Group | None,
    ) -> ProblemBuilder:
        if not self._offer:
            return super()._brief(tickets, topology, group)
        self._ticket.candidates = self._offer.candidates
        return ProblemBuilder(
            self._worker,
            tickets,
            topology,
            group,
            unlimited=True,
            record=self.record,
            is_held=True,
        )

    def _concede(
        self, briefing: ProblemBuilder, roster: GroupState | None, plan: Plan
    ) -> Plan:
        return plan if self._offer else super()._concede(briefing, roster, plan)

    def _claimer(self, ticket: NovaRequest) -> claims.Claimer:
        if not self._offer:
            return super()._claimer(ticket)
        placement, generation = self._worker.placement, self._offer.generation
        return swapping.Swapper(ticket.context, placement, self._hold, generation)

    def _claim(self, briefing: ProblemBuilder, *args: Any) -> Plan:
        try:
            plan = super()._claim(briefing, *args)
        except claims.Full:
            self._may_swap = False
            raise
        try:
            self._release()
        except Exception:
            # The claim is made, so it must be answered. The hold will expire.
            LOG.exception("Cannot release a hold")
        return plan

    def _refuse(
        self, tickets: Sequence[NovaRequest], briefing: ProblemBuilder, plan: Plan
    ) -> None:
        if tickets and self._offer:
            LOG.info("Its held host will no longer do", instance_uuid=self._server)
            self._may_swap = False
        elif tickets and self._has_hold:
            # Its own hold may be all that is in the way.
            self._release()
        else:
            super()._refuse(tickets, briefing, plan)

    def _release(self) -> None:
        if self._has_hold:
            allocations.release(self._worker, self._ticket.context, [self._hold])
