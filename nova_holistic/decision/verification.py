"""Checking a claim against whatever was written while it was being decided.

Of two racing writers, at least one reads after both have written. That one judges
its plan as if it had come last, and gives way if the plan breaks a rule. Both may
give way: letting one win a tie would be unsafe, since the other may have answered.
"""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any

from nova_holistic.decision import locations, references
from nova_holistic.decision.groups import GroupState, read_groups
from nova_holistic.decision.ports import Backend, CloudState, Conflict
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding, Kind, Problem, Request


def verify(
    backend: Backend[Any],
    builder: ProblemBuilder[Any],
    plan: Plan,
    *,
    before: Problem,
    afterwards: Problem,
    unplaced: Sequence[str],
    relaxed: Collection[object],
) -> Plan:
    """Raise Conflict unless the plan, now claimed, breaks no rule.

    ``unplaced`` are the batch's other servers, which had no say in its rules.
    Returns the plan without any alternate that a racer has made unsafe.
    """
    state, settings = builder.ports.state, backend.settings
    placed = {request: r for request, r in builder.requests.items() if r in plan.placed}
    groups = {
        key: _group_now(members, builder.groups[key])
        for key, members in read_groups(state, settings, list(placed), unplaced).items()
    }
    relaxed_names = {each.name for each in relaxed if isinstance(each, Binding)}
    networks = builder.ports.networks
    network_now = cache(networks.after_claim if networks else lambda network: network)
    kinds = {
        kind: dataclasses.replace(
            kind,
            group=groups.get(request.group),
            bindings=_bindings_now(state, request, kind, relaxed_names),
            networks=tuple(
                need._replace(network=network_now(need.network))
                for need in kind.networks
            ),
        )
        for kind, request in {r.kind: each for each, r in placed.items()}.items()
    }
    earlier = {
        Request(kinds[r.kind], r.count, partitions=r.partitions): r
        for r in placed.values()
    }
    assignments = {now: plan.placed[old] for now, old in earlier.items()}
    fresh: dict[str, Any] = {
        "requests": tuple(earlier),
        "project_servers": cache(partial(_project_now, builder)),
    }
    if (
        settings.max_racks_per_project
        or any(_has_changed(builder.groups[key], now) for key, now in groups.items())
        or any(old.bindings != now.bindings for old, now in kinds.items())
    ):
        problem = dataclasses.replace(before, **fresh)
        safe = backend.solver.keep_safe_alternates(problem, assignments)
        plan = dataclasses.replace(plan, placed={earlier[r]: safe[r] for r in earlier})
    evaluator = builder.policies and builder.policies.evaluator_after_claim()
    problem = dataclasses.replace(afterwards, evaluator=evaluator, **fresh)
    options = {r: [each.option for each in its] for r, its in assignments.items()}
    if violation := backend.solver.violation(problem, options):
        raise Conflict(f"After a race, {violation}")
    return plan


def _group_now(members: GroupState, before: Group) -> Group:
    group = members.group(allow_for_undo=True)
    if any(request in members.merged.rejected for request in members.requests):
        raise Conflict("After a race, the group's rules have changed")
    if group.has_hard_rules and not members.is_complete:
        raise Conflict("A member's place can no longer be read")
    servers = (server for each in members.requests for server in each.servers)
    if any(group.partitions.get(s) != before.partitions.get(s) for s in servers):
        raise Conflict("After a race, a server is in another partition")
    if members.unpredictable(group):
        raise Conflict("After a race, a member may yet go to any host")
    return dataclasses.replace(
        group, vacating=before.vacating, softened=before.softened
    )


def _has_changed(before: Group, now: Group) -> bool:
    """Whether the alternates were chosen without something that now binds them."""
    return now.has_hard_rules and (
        now.rules != before.rules or Counter(now.members) != Counter(before.members)
    )


def _project_now(builder: ProblemBuilder[Any], project: str) -> tuple[Member, ...]:
    servers = builder.read_project(project)
    if locations.may_go_anywhere(servers):
        raise Conflict("After a race, a server of the project may go to any host")
    host = builder.ports.state.host
    return locations.as_members(servers.values(), host, allow_for_undo=True)


def _bindings_now(
    state: CloudState, request: SchedulingRequest, kind: Kind, relaxed: Collection[str]
) -> tuple[Binding, ...]:
    """The kind's bindings, and those that other servers and its pattern set now."""
    try:
        now = list(references.to_servers(state, request))
        now += request.pattern.bindings(state) if request.pattern else ()
    except InvalidHint as error:
        raise Conflict(str(error)) from None
    except locations.MustWait:
        raise Conflict("After a race, a named server may yet change domain") from None
    binding = (each for each in now if each.name not in relaxed)
    return tuple(dict.fromkeys((*kind.bindings, *binding)))
