"""The ways out of a refusal by rule: emptying a domain, and relaxed rules."""

import dataclasses
from collections.abc import Iterator
from functools import partial

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding, Kind
from nova_holistic.model.rules import MAX_DOMAINS, Mode, Rule, bounds
from nova_holistic.scheduler.worker import Worker


def concede(
    worker: Worker, briefing: ProblemBuilder, roster: GroupState | None, plan: Plan
) -> bool:
    """Loosen the briefing by one step that is allowed and may help; say if it did."""
    blamed = list(_blamed(plan))
    if not blamed:
        return False
    if roster and any(map(_gathers, blamed)) and _vacate(briefing, roster):
        return True
    if not may_relax(worker, briefing):
        return False

    # One at a time, so that the rest stay hard. Separating outranks gathering.
    origin = max(blamed, key=_gathers)
    if isinstance(origin, Binding):
        briefing.amend(partial(_unbound, origin))
        briefing.unbound.add(origin.name)
    elif group := briefing.group:
        briefing.regroup(dataclasses.replace(group, softened=group.softened | {origin}))
    briefing.concessions.append(f"Relaxed {origin}.")
    return True


def may_relax(worker: Worker, briefing: ProblemBuilder) -> bool:
    configuration = worker.configuration.settings
    is_evacuation = bool(briefing.mover and briefing.mover.evacuated_from)
    return next(iter(briefing.requests)).group in configuration.relaxed_groups or (
        is_evacuation and configuration.relax_rules_on_evacuate
    )


def _blamed(plan: Plan) -> Iterator[Rule | Binding]:
    for refusal in plan.refused.values():
        for cause in refusal.causes:
            if cause.origin:
                yield cause.origin


def _gathers(origin: Rule | Binding) -> bool:
    return isinstance(origin, Rule) and origin.as_wish is Mode.SOFT_AFFINITY


def _unbound(binding: Binding, kind: Kind) -> Kind:
    bindings = tuple(each for each in kind.bindings if each != binding)
    return dataclasses.replace(kind, bindings=bindings)


def _vacate(briefing: ProblemBuilder, roster: GroupState) -> bool:
    """Let a member leave its domain if it is one of those stranded there."""
    mover, group = briefing.mover, briefing.group
    if not mover or not group or group.vacating:
        return False
    unfit, source = briefing.locator.unfit_hosts(), mover.evacuated_from or mover.host
    if source is None or source not in unfit:
        return False
    # With one host to choose from, a refusal does not show that the domain is full.
    destination = next(iter(briefing.requests)).spec.requested_destination
    if destination and "host" in destination and destination.host:
        topology = briefing.topology
        here = topology.host(source)
        levels = {b.level for b in bounds(group.rules) if b.key == MAX_DOMAINS}
        if not any(
            unfit.issuperset(topology.hosts_in(level, here.domain(level)))
            for level in levels
        ):
            return False
    briefing.regroup(dataclasses.replace(group, vacating=unfit))
    # They will have to follow, so a domain with room for them all is preferred.
    stranded = [
        uuid
        for uuid, member in roster.others.items()
        if (member.destination or member.host) in unfit and uuid in roster.stored
    ]
    briefing.look_ahead(roster, stranded)
    briefing.concessions.append("Members on down or disabled hosts were no anchor.")
    return True
