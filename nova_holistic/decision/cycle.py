"""One decision: read, solve, claim, verify and answer, for a batch of tickets."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.relaxation import concede, may_relax
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.decision.verification import Verifier
from nova_holistic.model import faults
from nova_holistic.model.groups import Group
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Option, Request
from nova_holistic.scheduler.placement import claims, client, recorded_alternates
from nova_holistic.scheduler.request import (
    INTERNAL_ERROR,
    INVALID_HINT,
    Answer,
    NovaRequest,
)
from nova_holistic.scheduler.state import actions
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.waiting import wait_for_members
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

_BUSY = "Other requests kept taking the chosen hosts; there may be room. Try again."
_UNREADABLE = (
    "The place of a member of the group cannot be read now, so the group's rules "
    "cannot be checked. Try again later."
)


class SchedulingCycle:
    """The tickets are boots into one group, or else there is just one."""

    def __init__(self, worker: Worker, tickets: Sequence[NovaRequest]) -> None:
        self._worker = worker
        self._tickets = tickets
        self._unlimited = False
        self.record = DecisionRecord(len(tickets), sum(len(t.servers) for t in tickets))
        for ticket in tickets:
            ticket.record = self.record

    @property
    def _open(self) -> list[NovaRequest]:
        return [ticket for ticket in self._tickets if ticket.answer is None]

    def make(self) -> None:
        """Answer every ticket, whatever happens."""
        try:
            self._keep_trying()
        except Exception:
            LOG.exception("Cannot schedule")
            for ticket in self._open:
                ticket.refuse(INTERNAL_ERROR)
        self._note_refusals()
        self._release_late_claims()
        self.record.finish()

    def _release_late_claims(self) -> None:
        if doubted := [t for t in self._tickets if t.doubts and not t.is_placed]:
            try:
                self._claimer(doubted[0]).release(doubted)
            except claims.UndoFailed as error:
                LOG.error("%s", error)

    def _claimer(self, ticket: NovaRequest) -> claims.Claimer:
        latest_move = partial(actions.latest_move, self._worker.locator(ticket.context))
        return claims.Claimer(ticket.context, self._worker.placement, latest_move)

    def _note_refusals(self) -> None:
        """Nova still shows these as waiting, and their rules must stop counting."""
        for ticket in self._tickets:
            if ticket.answer and not (ticket.is_placed or ticket.answer.awaited):
                self._worker.just_refused.add(list(ticket.servers))

    def _keep_trying(self) -> None:
        for _ in client.attempts():
            try:
                self._answer_all()
            except claims.Conflict as conflict:
                LOG.info("Deciding again. %s", conflict)
                answer = Answer(fault=_BUSY, causes=("conflicts",))
            except client.OUTAGES as outage:
                LOG.warning("Deciding again, because Placement failed: %r", outage)
                answer = Answer(fault=INTERNAL_ERROR)
            else:
                return
        for ticket in self._open:
            ticket.answer = answer

    def _answer_all(self) -> None:
        while self._open:
            try:
                self._attempt()
            except claims.Futile as error:
                for ticket in error.tickets:
                    ticket.refuse(INTERNAL_ERROR, error.reason)
            finally:
                for ticket in self._tickets:
                    ticket.candidates = None

    def _attempt(self) -> None:
        """Answer some tickets at least, or raise, or widen the search."""
        self._note_refusals()
        # One of our own could otherwise be taking up the last room.
        self._release_late_claims()
        worker = self._worker
        topology = AggregateTopology(
            worker.host_manager, worker.configuration.settings.levels
        )
        if self._open[0].group:
            self._place_in_group(topology)
        else:
            self._place_without_group(self._open[0], topology)

    def _place_in_group(self, topology: AggregateTopology) -> None:
        roster = GroupState.around(self._worker, self._open)
        self._tickets = sorted(self._tickets, key=lambda t: roster.serial(t.servers[0]))
        agreement = roster.agreement(self._open)
        group = roster.group(agreement, topology)
        # The others go first, since the rule that a ticket clashes with may yet fail.
        tickets = [each for each in self._open if each not in agreement.rejected]
        if not tickets:
            for ticket in self._open:
                ticket.refuse(agreement.rejected[ticket], causes=INVALID_HINT)
            return
        if group.has_hard_rules and not roster.is_complete:
            for ticket in tickets:
                ticket.refuse(_UNREADABLE, causes=("unreadable member",))
            return
        if awaited := roster.unpredictable(group, topology):
            for ticket in tickets:
                ticket.wait_for(awaited)
            return

        briefing = self._brief(tickets, topology, group)
        tickets = list(briefing.requests)
        if not tickets or roster.agreement(tickets).rules != group.rules:
            return
        # A pattern's waiting servers count already, where their holds are.
        if tickets[0].is_boot and not tickets[0].pattern:
            briefing.look_ahead(roster, roster.waiting(agreement))
        plan = briefing.solve()
        has_way_out = bool(briefing.mover) or may_relax(self._worker, briefing)
        if wait_for_members(briefing, roster, plan, has_way_out=has_way_out):
            return
        # Those that fit go first, so that no rule gives for their sake.
        defers_misfits = bool(plan.placed) and may_relax(self._worker, briefing)
        if not defers_misfits:
            plan = self._concede(briefing, roster, plan)

        # A failed boot states no rule, so the others are judged again without it.
        fitting = [each for each in tickets if briefing.requests[each] in plan.placed]
        if defers_misfits:
            self._carry_out(briefing, dataclasses.replace(plan, refused={}))
        elif roster.agreement(fitting).rules != group.rules:
            self._refuse(_most_at_fault(briefing, plan), briefing, plan)
        else:
            self._carry_out(briefing, plan)

    def _place_without_group(
        self, ticket: NovaRequest, topology: AggregateTopology
    ) -> None:
        briefing = self._brief([ticket], topology, None)
        has_struck = False
        while not ticket.answer:
            plan = briefing.solve()
            may_miss_hosts = has_struck or _was_cut_short(briefing)
            if plan.refused and may_miss_hosts and not self._unlimited:
                self._unlimited = True
                return
            plan = self._concede(briefing, None, plan)
            try:
                self._carry_out(briefing, plan)
            except claims.Full:
                if len(ticket.servers) > 1 or briefing.party:
                    raise
                # Nothing else has to be read again, so go straight to the next best.
                (assignment,) = plan.placed[briefing.requests[ticket]]
                briefing.strike(assignment.option)
                has_struck = True
            else:
                return

    def _brief(
        self,
        tickets: Sequence[NovaRequest],
        topology: AggregateTopology,
        group: Group | None,
    ) -> ProblemBuilder:
        unlimited = self._unlimited or group is not None
        return ProblemBuilder(
            self._worker,
            tickets,
            topology,
            group,
            unlimited=unlimited,
            record=self.record,
        )

    def _concede(
        self, briefing: ProblemBuilder, roster: GroupState | None, plan: Plan
    ) -> Plan:
        while concede(self._worker, briefing, roster, plan):
            plan = briefing.solve()
        return plan

    def _carry_out(self, briefing: ProblemBuilder, plan: Plan) -> None:
        if plan.placed:
            with recorded_alternates.recorded(self._worker, briefing, plan) as offered:
                self._place(briefing, offered)
        misfits = [t for t, r in briefing.requests.items() if r in plan.refused]
        self._refuse(misfits, briefing, plan)

    def _place(self, briefing: ProblemBuilder, plan: Plan) -> None:
        placed = {t: r for t, r in briefing.requests.items() if r in plan.placed}
        claim, version = {}, None
        selections: dict[tuple[Request, Option], Any] = {}
        for ticket, request in placed.items():
            survey, chosen = briefing.surveys[request.kind], plan.placed[request]
            version = survey.candidates.version
            claim[ticket] = [survey.allocations[each.option] for each in chosen]
            for option in (o for each in chosen for o in each.in_order):
                selections[request, option] = survey.selection(option)

        # Last, so that nothing which could fail comes between claim and answer.
        plan = self._claim(briefing, plan, claim, version)
        for ticket, request in placed.items():
            chosen = plan.placed[request]
            hosts = ", ".join(each.option.host.name for each in chosen)
            batch = len(briefing.requests)
            detail = f"Placed on {hosts} by {plan.method}, in a batch of {batch}."
            ticket.answer = Answer(
                [[selections[request, o] for o in each.in_order] for each in chosen],
                detail=" ".join([detail, *briefing.concessions]),
            )

    def _claim(
        self,
        briefing: ProblemBuilder,
        plan: Plan,
        claim: claims.Claim,
        version: str | None,
    ) -> Plan:
        """Returns the plan without the alternates that a race has made unsafe."""
        others = (t for t in self._tickets if t not in claim and not t.is_placed)
        unplaced = [server for ticket in others for server in ticket.servers]
        record, claimer = self.record, self._claimer(next(iter(claim)))
        with record.stage(Stage.VERIFY):
            verifier = Verifier(self._worker, briefing, plan)
        if briefing.party:
            briefing.party.expect(plan.options)
        try:
            with (
                record.stage(Stage.CLAIM),
                claimer.tentatively(claim, version),
                record.stage(Stage.VERIFY),
            ):
                return verifier.verify(unplaced)
        except claims.Conflict:
            record.conflicts += 1
            if briefing.party:
                briefing.party.learn(plan.options)
            raise

    def _refuse(
        self, tickets: Sequence[NovaRequest], briefing: ProblemBuilder, plan: Plan
    ) -> None:
        for ticket in tickets:
            request = briefing.requests[ticket]
            refusal = plan.refused[request]
            detail = faults.detail(refusal, request.kind)
            if briefing.hearing:
                detail += briefing.hearing.detail(refusal, request.kind)
            ticket.refuse(faults.describe(refusal), detail, faults.labels(refusal))


def _most_at_fault(briefing: ProblemBuilder, plan: Plan) -> list[NovaRequest]:
    """Of the misfits that state rules, those that would fail without the others."""
    misfits = {
        ticket: plan.refused[request]
        for ticket, request in briefing.requests.items()
        if request in plan.refused
    }
    stating = [ticket for ticket in misfits if ticket.hints.rules] or list(misfits)
    return [
        ticket
        for ticket in stating
        if all(c.origin in (None, *ticket.hints.rules) for c in misfits[ticket].causes)
    ] or stating[-1:]


def _was_cut_short(briefing: ProblemBuilder) -> bool:
    """Whether [scheduler] max_placement_results may have hidden some hosts."""
    limit = cfg.CONF.scheduler.max_placement_results
    return not briefing.party and any(
        len(
            {
                id(each)
                for offers in s.candidates.by_provider.values()
                for each in offers
            }
        )
        >= limit
        for s in briefing.surveys.values()
    )
