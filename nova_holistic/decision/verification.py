"""Checking a claim against whatever was written while it was being decided.

Of two racing writers, at least one reads after both have written. That one judges
its plan as if it had come last, and gives way if the plan breaks a rule. Both may
give way: letting one win a tie would be unsafe, since the other may have answered.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from functools import cache

from nova_holistic.decision.groups import GroupState, as_members
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding, Kind, Request
from nova_holistic.scheduler.placement.claims import Abandoned, Conflict
from nova_holistic.scheduler.placement.client import ListingScope
from nova_holistic.scheduler.placement.post_claim_usage import PostClaimUsage
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import actions, reschedules
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker


class Verifier:
    """Made just before the plan is claimed."""

    def __init__(self, worker: Worker, briefing: ProblemBuilder, plan: Plan) -> None:
        self._worker = worker
        self._briefing = briefing
        self._placed = {t: r for t, r in briefing.requests.items() if r in plan.placed}
        self._plan = plan
        self._problem = briefing.problem()
        self._context = next(iter(self._placed)).context
        claimed: Counter[Resource] = Counter()
        for option in plan.options:
            claimed.update(option.uses)
        party, inventories = briefing.party, self._problem.inventories
        if party:
            scope = party.index.labels.scope({o.host.node for o in plan.options})
        else:
            scope = ListingScope(len({resource.provider for resource in inventories}))
        self._ledger = PostClaimUsage(
            worker.placement,
            self._context,
            claimed,
            inventories,
            estimated=party.believed if party else (),
            generations=party.generations if party else {},
            remembered=party.index.listings.generations if party else {},
            scope=scope,
        )

    def verify(self, unplaced: Sequence[str]) -> Plan:
        """Raise unless the plan, now claimed, breaks no rule and is still wanted.

        ``unplaced`` are the batch's other servers, which had no say in its rules.
        Returns the plan without any alternate that a racer has made unsafe.
        """
        worker, briefing, ledger = self._worker, self._briefing, self._ledger
        tickets, requests = list(self._placed), self._placed.values()
        group = briefing.group
        if group:
            roster = GroupState.around(worker, tickets, besides=unplaced)
            group = _group_now(roster, tickets, group, briefing.topology)
        kinds = {
            request.kind: dataclasses.replace(
                request.kind, group=group, bindings=self._bindings(ticket, request.kind)
            )
            for ticket, request in self._placed.items()
        }
        options = {
            Request(kinds[request.kind], request.count): [
                assignment.option for assignment in self._plan.placed[request]
            ]
            for request in requests
        }
        problem = dataclasses.replace(
            self._problem,
            requests=tuple(options),
            project_servers=cache(self._project_servers),
        )
        plan = self._plan
        if self._may_have_raced(group):
            now = dict(zip(options, requests, strict=True))
            before = {new: plan.placed[old] for new, old in now.items()}
            safe = worker.solver.keep_safe_alternates(problem, before)
            plan = dataclasses.replace(plan, placed={now[r]: safe[r] for r in now})
        evaluator = briefing.hearing and briefing.hearing.afresh()
        problem = dataclasses.replace(problem, evaluator=evaluator)
        # A swap takes no more room than its hold had.
        if not briefing.is_held:
            problem = dataclasses.replace(
                problem,
                inventories=ledger,
                granted=ledger.unraced(),
                physical=lambda r: worker.physical(self._context, r, ledger[r]),
            )
        if briefing.party:
            briefing.party.index.listings.generations.update(ledger.after)
        if violation := worker.solver.violation(problem, options):
            raise Conflict(f"After a race, {violation}")

        # Nobody frees a claim whose answer comes late. Last, to leave the least time.
        firsts = {ticket.servers[0]: ticket for ticket in tickets}
        if abandoned := actions.abandoned(briefing.locator, firsts, tickets[0].is_boot):
            raise Abandoned([firsts[server] for server in abandoned])
        return plan

    def _project_servers(self, project: str) -> tuple[Member, ...]:
        servers = self._briefing.read_project(project)
        if reschedules.unpredictable(servers):
            raise Conflict("After a race, a server of the project may go to any host")
        return as_members(
            servers.values(), self._briefing.topology, allow_for_undo=True
        )

    def _may_have_raced(self, now: Group | None) -> bool:
        """Whether the alternates were chosen without something that now binds them."""
        if self._worker.configuration.settings.max_racks_per_project:
            return True
        before = self._briefing.group
        if not (before and now and now.has_hard_rules):
            return False
        return now.rules != before.rules or Counter(now.members) != Counter(
            before.members
        )

    def _bindings(self, ticket: NovaRequest, kind: Kind) -> tuple[Binding, ...]:
        """With its pattern's as they are now, but for any that was relaxed."""
        if not ticket.pattern:
            return kind.bindings
        briefing = self._briefing
        try:
            now = list(ticket.pattern.bindings(briefing.locator, briefing.topology))
        except InvalidHint as error:
            raise Conflict(str(error)) from None
        return (*kind.bindings, *(b for b in now if b.name not in briefing.unbound))


def _group_now(
    roster: GroupState,
    tickets: Sequence[NovaRequest],
    before: Group,
    topology: AggregateTopology,
) -> Group:
    agreement = roster.agreement(tickets)
    group = roster.group(agreement, topology, allow_for_undo=True)
    if any(ticket in agreement.rejected for ticket in tickets):
        raise Conflict("After a race, the group's rules have changed")
    if group.has_hard_rules and not roster.is_complete:
        raise Conflict("A member's place can no longer be read")
    if roster.unpredictable(group, topology):
        raise Conflict("After a race, a member may yet go to any host")
    return dataclasses.replace(
        group, vacating=before.vacating, softened=before.softened
    )
