"""The two ways out of a refusal by rule: leaving lost hosts, and relaxed rules."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.pattern_rules import closed_domain
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.request import Operation, SchedulingRequest
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import MAX_DOMAINS, Mode, Rule
from nova_holistic.model.settings import Settings


def may_relax(request: SchedulingRequest, settings: Settings) -> bool:
    is_evacuation = request.operation is Operation.EVACUATION
    return request.group in settings.relaxed_groups or (
        is_evacuation and settings.relax_rules_on_evacuate
    )


class Relaxation:
    """Loosens one attempt's problem, a step at a time."""

    def __init__(
        self,
        builder: ProblemBuilder[Any],
        group_states: Mapping[str, GroupState],
        settings: Settings,
    ) -> None:
        self._builder, self._settings = builder, settings
        self._group_states = group_states
        self.relaxed: list[Rule | Binding] = []
        #: The steps taken, for the operator's log.
        self.notes: list[str] = []

    def step(self, plan: Plan) -> bool:
        """Take one step that is allowed and may help. Returns whether there was one."""
        builder = self._builder
        if not builder.ports.candidates.offers_whole_cloud:
            return False
        blamed = [
            (request, cause.origin)
            for request, solver_request in builder.requests.items()
            if solver_request in plan.refused
            for cause in plan.refused[solver_request].causes
            if cause.origin
        ]
        if any(_gathers(origin) and self._vacate(each) for each, origin in blamed):
            return True
        if allowed := [each for each in blamed if may_relax(each[0], self._settings)]:
            # One at a time, so that the rest stay hard. Staying together gives first.
            self._relax(*max(allowed, key=lambda each: _gathers(each[1])))
        return bool(allowed)

    def _relax(self, request: SchedulingRequest, origin: Rule | Binding) -> None:
        builder = self._builder
        if isinstance(origin, Binding):
            builder.amend(
                lambda kind: dataclasses.replace(
                    kind, bindings=tuple(b for b in kind.bindings if b != origin)
                )
            )
        elif key := request.group:
            group = builder.groups[key]
            group = dataclasses.replace(group, softened=group.softened | {origin})
            builder.replace_group(key, group)
        self.relaxed.append(origin)
        self.notes.append(f"Relaxed {origin}.")

    def _vacate(self, request: SchedulingRequest) -> bool:
        """Let a member on a down or disabled host leave the others on such hosts."""
        builder, key, source = self._builder, request.group, request.source
        if not key or not source or (group := builder.groups[key]).vacating:
            return False
        state = builder.ports.state
        if source not in (unavailable := state.unavailable_hosts()):
            return False
        # With one host to choose from, a refusal does not show that the domain is full.
        if request.requested_host and not any(
            closed_domain(state, source, limit.level)
            for limit in group.limits
            if limit.rule and limit.key == MAX_DOMAINS
        ):
            return False
        builder.replace_group(key, dataclasses.replace(group, vacating=unavailable))
        # The others will have to follow, so a domain with room for all is preferred.
        members = self._group_states[key]
        stranded = [
            uuid
            for uuid, each in members.others.items()
            if (each.destination or each.host) in unavailable and uuid in members.specs
        ]
        builder.look_ahead(members, stranded)
        self.notes.append("Members on down or disabled hosts were no anchor.")
        return True


def _gathers(origin: Rule | Binding) -> bool:
    """Whether it is a group's rule that keeps the members together."""
    return isinstance(origin, Rule) and origin.as_wish is Mode.SOFT_AFFINITY
