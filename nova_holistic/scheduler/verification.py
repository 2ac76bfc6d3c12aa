"""Checking a claim against whatever was written while it was being decided.

Of two racing writers, at least one reads after both have written. That one judges
its plan as if it had come last, and gives way if the plan breaks a rule. Both may
give way: letting one win a tie would be unsafe, since the other may have answered.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Request
from nova_holistic.scheduler import actions
from nova_holistic.scheduler.briefing import Briefing
from nova_holistic.scheduler.claims import Abandoned, Conflict
from nova_holistic.scheduler.roster import Roster
from nova_holistic.scheduler.ticket import Ticket
from nova_holistic.scheduler.topology import Topology
from nova_holistic.scheduler.worker import Worker


def verify(
    worker: Worker, briefing: Briefing, plan: Plan, unplaced: Sequence[str]
) -> None:
    """Raise unless the plan, now claimed, still breaks no rule and is still wanted.

    ``unplaced`` are the batch's other servers, which had no say in its rules.
    """
    placed = {t: r for t, r in briefing.requests.items() if r in plan.placed}
    tickets = list(placed)
    context = tickets[0].context
    group = briefing.group
    if group:
        roster = Roster(worker, tickets, besides=unplaced)
        group = _group_now(roster, tickets, group, briefing.topology)
    kinds = {r.kind: dataclasses.replace(r.kind, group=group) for r in placed.values()}
    options = {
        Request(kinds[request.kind], request.count): [
            assignment.option for assignment in plan.placed[request]
        ]
        for request in placed.values()
    }

    ours: Counter[Resource] = Counter()
    for option in (each for chosen in options.values() for each in chosen):
        ours.update(option.uses)
    problem = briefing.problem()
    inventories = {
        resource: Inventory(
            problem.inventories[resource].capacity, used - ours[resource]
        )
        for resource, used in _usage(worker, context, list(ours)).items()
    }
    problem = dataclasses.replace(
        problem,
        requests=tuple(options),
        inventories={**problem.inventories, **inventories},
        project_servers=partial(briefing.read_project, doubting=True),
    )
    if violation := worker.solver.violation(problem, options):
        raise Conflict(f"After a race, {violation}")

    # Nobody frees a claim whose answer comes too late. Last, to leave the least time.
    firsts = {ticket.servers[0]: ticket for ticket in tickets}
    if abandoned := actions.abandoned(briefing.locator, firsts, tickets[0].is_boot):
        raise Abandoned([firsts[server] for server in abandoned])


def _group_now(
    roster: Roster, tickets: Sequence[Ticket], before: Group, topology: Topology
) -> Group:
    agreement = roster.agreement(tickets)
    group = roster.group(agreement, topology, doubting=True)
    if any(ticket in agreement.rejected for ticket in tickets):
        raise Conflict("After a race, the group's rules have changed")
    if group.has_hard_rules and not roster.is_complete:
        raise Conflict("A member's place can no longer be read")
    return dataclasses.replace(
        group, vacating=before.vacating, softened=before.softened
    )


def _usage(
    worker: Worker, context: Any, resources: Sequence[Resource]
) -> Mapping[Resource, int]:
    """Placement's own check of capacity can be lost in a race on MariaDB."""
    usages = {}
    for provider in {resource.provider for resource in resources}:
        found = worker.placement.read(context, f"/resource_providers/{provider}/usages")
        if found is None:
            raise Conflict(f"Provider {provider} is gone")
        usages[provider] = found["usages"]
    return {r: usages[r.provider].get(r.resource_class, 0) for r in resources}
