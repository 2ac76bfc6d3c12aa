"""One decision: read, solve, claim and answer, for a batch of tickets."""

from collections.abc import Sequence

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.model import faults
from nova_holistic.model.plan import Plan
from nova_holistic.scheduler import claims
from nova_holistic.scheduler.briefing import Briefing
from nova_holistic.scheduler.roster import Roster
from nova_holistic.scheduler.ticket import INTERNAL_ERROR, Answer, Ticket
from nova_holistic.scheduler.topology import Topology
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

_MOST_CONFLICTS = 10

_BUSY = "Other requests kept taking the chosen hosts; there may be room. Try again."
_UNREADABLE = (
    "The place of a member of the group cannot be read now, so the group's rules "
    "cannot be checked. Try again later."
)


class Decision:
    """The tickets are boots into one group, or else there is just one."""

    def __init__(self, worker: Worker, tickets: Sequence[Ticket]) -> None:
        self._worker = worker
        self._tickets = tickets
        self._unlimited = False

    @property
    def _open(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets if ticket.answer is None]

    def make(self) -> None:
        """Answer every ticket, whatever happens."""
        try:
            self._keep_trying()
        except Exception:
            LOG.exception("Cannot schedule")
            for ticket in self._open:
                ticket.refuse(INTERNAL_ERROR)
        # Before the group's next batch starts, or it would plan for these.
        for ticket in self._tickets:
            if ticket.answer and ticket.answer.fault is not None:
                self._worker.just_refused.add(list(ticket.servers))

    def _keep_trying(self) -> None:
        conflicts = 0
        while self._open:
            try:
                self._attempt()
            except claims.AlreadyClaimed as error:
                for ticket in error.tickets:
                    ticket.refuse(INTERNAL_ERROR, "A server has an allocation already.")
            except claims.Conflict:
                conflicts += 1
                if conflicts == _MOST_CONFLICTS:
                    for ticket in self._open:
                        ticket.refuse(_BUSY)
                    return
                claims.back_off(conflicts)
            for ticket in self._open:
                ticket.candidates = None

    def _attempt(self) -> None:
        """Answer some tickets at least, or raise, or widen the search."""
        worker, first = self._worker, self._open[0]
        topology = Topology(worker.host_manager, worker.configuration.settings.levels)
        if first.group is None:
            briefing = Briefing(
                worker, self._open, topology, None, unlimited=self._unlimited
            )
            if self._open:
                self._place_without_group(briefing, first)
            return

        locator = worker.locator(first.context)
        roster = Roster(self._open, locator, worker.configuration, worker.just_refused)
        self._tickets = sorted(self._tickets, key=lambda t: roster.serial(t.servers[0]))
        agreement = roster.agreement(self._open)
        group = roster.group(agreement, topology)
        for ticket in self._open:
            if ticket in agreement.rejected:
                ticket.refuse(agreement.rejected[ticket])
            elif group.has_hard_rules and not roster.is_complete:
                ticket.refuse(_UNREADABLE)
        if not self._open:
            return

        briefing = Briefing(worker, self._open, topology, group, unlimited=True)
        if not self._open or roster.agreement(self._open).rules != group.rules:
            return
        if first.is_boot:
            briefing.look_ahead(roster, roster.waiting(agreement))
        plan = self._solve(briefing)

        # A failed boot states no rule, so the others are judged again without it.
        refused = [t for t in self._open if briefing.requests[t] in plan.refused]
        kept = [ticket for ticket in self._open if ticket not in refused]
        if roster.agreement(kept).rules != group.rules:
            stating = [ticket for ticket in refused if ticket.hints.rules]
            self._refuse(stating, briefing, plan)
            if stating:
                return
        self._carry_out(briefing, plan)

    def _place_without_group(self, briefing: Briefing, ticket: Ticket) -> None:
        while True:
            plan = self._solve(briefing)
            if plan.refused and not self._unlimited and _was_cut_short(briefing):
                self._unlimited = True
                return
            try:
                self._carry_out(briefing, plan)
            except claims.Conflict:
                if len(ticket.servers) > 1:
                    raise
                # Nothing else has to be read again, so go straight to the next best.
                (assignment,) = plan.placed[briefing.requests[ticket]]
                briefing.strike(ticket, assignment.option)
            else:
                return

    def _solve(self, briefing: Briefing) -> Plan:
        alternates = max(ticket.alternates for ticket in briefing.requests)
        return self._worker.solver.solve(briefing.problem(), alternates)

    def _carry_out(self, briefing: Briefing, plan: Plan) -> None:
        claim, answers, version = {}, {}, None
        for ticket, request in briefing.requests.items():
            if request not in plan.placed:
                continue
            survey, assignments = briefing.surveys[request.kind], plan.placed[request]
            version = survey.candidates.version
            claim[ticket] = [survey.allocations[each.option] for each in assignments]
            selections = [
                [*map(survey.selection, (a.option, *a.alternates[: ticket.alternates]))]
                for a in assignments
            ]
            hosts = ", ".join(each.option.host.name for each in assignments)
            batch = len(briefing.requests)
            detail = f"Placed on {hosts} by {plan.method}, in a batch of {batch}."
            answers[ticket] = Answer(selections, detail=detail)

        # Last, so that nothing which could fail comes between claim and answer.
        if claim:
            context = next(iter(claim)).context
            claims.Claimer(context, self._worker.placement).claim(claim, version)
        for ticket, answer in answers.items():
            ticket.answer = answer
        self._refuse(self._open, briefing, plan)

    def _refuse(
        self, tickets: Sequence[Ticket], briefing: Briefing, plan: Plan
    ) -> None:
        for ticket in tickets:
            request = briefing.requests[ticket]
            refusal = plan.refused[request]
            ticket.refuse(
                faults.describe(refusal), faults.detail(refusal, request.kind)
            )


def _was_cut_short(briefing: Briefing) -> bool:
    """Whether [scheduler] max_placement_results may have hidden some hosts."""
    limit = cfg.CONF.scheduler.max_placement_results
    return any(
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
