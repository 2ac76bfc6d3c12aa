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
from nova_holistic.scheduler.briefing import Briefing
from nova_holistic.scheduler.claims import Conflict
from nova_holistic.scheduler.placement import PlacementFailed
from nova_holistic.scheduler.roster import Roster
from nova_holistic.scheduler.ticket import Ticket
from nova_holistic.scheduler.topology import Topology
from nova_holistic.scheduler.worker import Worker


def verify(
    worker: Worker, briefing: Briefing, plan: Plan, unplaced: Sequence[str]
) -> None:
    """Raise Conflict unless the plan, now claimed, still breaks no rule.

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
        response = worker.placement.get(
            f"/resource_providers/{provider}/usages",
            global_request_id=context.global_id,
        )
        if response.status_code != 200:
            raise PlacementFailed(f"{response.status_code} {response.text}")
        usages[provider] = response.json()["usages"]
    return {r: usages[r.provider].get(r.resource_class, 0) for r in resources}
