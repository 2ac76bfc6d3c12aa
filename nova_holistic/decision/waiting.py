"""Deferring a request until the builds of other members of its group have ended."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.relaxation import may_relax
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Request
from nova_holistic.model.rules import PARTITION
from nova_holistic.model.settings import Settings


def defer_for_alternates(
    builder: ProblemBuilder[Any],
    group_states: Mapping[str, GroupState],
    plan: Plan,
    settings: Settings,
) -> bool:
    """Defer each request that other members' alternates keep from a place.

    Returns whether there was one.
    """
    for key, group in builder.groups.items():
        members = group_states[key]
        if not group.has_hard_rules or not (
            awaited := members.may_leave_domain(group.hard_levels)
        ):
            continue
        located = members.with_alternates
        reserved = {host for uuid in awaited for host in located[uuid].alternates or ()}
        for request in (each for each in members.requests if each in builder.requests):
            solver_request = builder.requests[request]
            if solver_request in plan.refused:
                # Once the wait is over, a rule that may give way does so.
                has_way_out = not request.is_boot or may_relax(request, settings)
                is_by_rule = bool(plan.refused[solver_request].causes)
                must_wait = is_by_rule and (request.may_wait or not has_way_out)
            else:
                hosts = [each.option.host for each in plan.placed[solver_request]]
                # A build on a failing host is likely to fail, so waiting is better.
                must_wait = request.may_wait and (
                    builder.ports.candidates.any_safer(
                        solver_request.kind, reserved, than=set(hosts)
                    )
                    or _widens_partition(group, solver_request, hosts, awaited)
                )
            if must_wait:
                request.wait_for(awaited)
    return any(each.outcome for each in builder.requests)


def _widens_partition(
    group: Group, request: Request, hosts: Sequence[Host], awaited: Collection[str]
) -> bool:
    """Whether a partition takes a new domain while alternates fill its present ones.

    It would keep that domain after the builds, and a later partition may need it.
    """
    building = {group.partitions.get(server) for server in awaited}
    return any(
        name in building and host.domain(limit.level) not in limit.occupancy.partitions
        for limit in group.limits
        if limit.key == PARTITION and limit.level != HOST
        for name, host in zip(request.partitions, hosts, strict=True)
    )
