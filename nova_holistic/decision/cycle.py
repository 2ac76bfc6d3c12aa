"""The scheduling cycle: read, solve, relax, reserve, verify and answer.

Every decision takes this path, live or from a cloud file. See ``ports`` for what
differs between them.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic

from nova_holistic.decision.dealing import Redealing
from nova_holistic.decision.groups import GroupState, read_groups
from nova_holistic.decision.outcome import INTERNAL_ERROR, Placed, Refused
from nova_holistic.decision.ports import (
    Backend,
    CannotReserve,
    Conflict,
    HostFull,
    R,
    StoreUnavailable,
)
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.relaxation import Relaxation, may_relax
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.decision.verification import verify
from nova_holistic.decision.waiting import defer_for_alternates
from nova_holistic.model import faults
from nova_holistic.model.groups import Group
from nova_holistic.model.plan import Plan

LOG = logging.getLogger(__name__)

BUSY = Refused(
    "Other requests kept taking the chosen hosts; there may be room. Try again.",
    labels=("conflicts",),
)
_UNREADABLE = Refused(
    "The place of a member of the group cannot be read now, so the group's rules "
    "cannot be checked. Try again later.",
    labels=("unreadable member",),
)
NO_STORE = Refused(
    "The group's stored rules cannot be read now, so its rules cannot be checked. "
    "Try again later.",
    labels=("unreadable rules",),
)


class SchedulingCycle(Generic[R]):
    """Decides on one request, on boots into one group, or on the roles of a pattern.

    The requests must have passed ``admission``.
    """

    def __init__(
        self,
        requests: Sequence[R],
        backend: Backend[R],
        record: DecisionRecord | None = None,
    ) -> None:
        self._requests = requests
        self._backend, self._settings = backend, backend.settings
        self.record = record or DecisionRecord(
            len(requests), sum(len(each.servers) for each in requests)
        )
        #: That of the latest attempt, which an explanation goes on from.
        self.builder: ProblemBuilder[R] | None = None

    @property
    def _open(self) -> list[R]:
        return [each for each in self._requests if each.outcome is None]

    def run(self) -> None:
        """Give every request an outcome. An unexpected error is the caller's."""
        while self._open:
            try:
                self._attempt()
            except CannotReserve as error:
                _refuse(error.requests, Refused(INTERNAL_ERROR, str(error)))
            except Conflict as conflict:
                LOG.info("Deciding again. %s", conflict)
                if not self._backend.back_off():
                    _refuse(self._open, BUSY)
            except StoreUnavailable as error:
                LOG.warning("Cannot use the store: %s", error)
                if not self._backend.back_off():
                    _refuse((each for each in self._open if each.group), NO_STORE)
            except self._backend.outages as outage:
                LOG.warning("Deciding again, because a service failed: %r", outage)
                if not self._backend.back_off():
                    _refuse(self._open, Refused(INTERNAL_ERROR))

    def _attempt(self) -> None:
        """Read the cloud, and answer at least one request or else fall back."""
        backend, settings = self._backend, self._settings
        ports = backend.ports(self._open, self.record)
        group_states = read_groups(ports.state, settings, self._open)
        groups = {key: each.group() for key, each in group_states.items()}
        ready = [each for each in self._open if not each.group]
        for key, group in groups.items():
            ready += _ready_to_join(group_states[key], group, self._open)
        if not ready:
            return

        builder = ProblemBuilder(backend, ports, ready, groups, self.record)
        self.builder, ready = builder, list(builder.requests)
        if not ready or _changes_rules(group_states, ready):
            return
        for each in group_states.values():
            # A pattern's waiting servers count already, where their holds are.
            if each.requests[0].is_boot and not each.requests[0].pattern:
                builder.look_ahead(each, each.waiting())

        relaxation = Relaxation(builder, group_states, settings)
        redealing = Redealing(builder, group_states)
        while True:
            plan = builder.solve()
            if defer_for_alternates(builder, group_states, plan, settings):
                return
            if not plan.placed and (redealing.step(plan) or relaxation.step(plan)):
                continue
            try:
                self._carry_out(builder, group_states, plan, relaxation)
            except Conflict as conflict:
                self.record.conflicts += 1
                if isinstance(conflict, HostFull) and ports.candidates.exclude(plan):
                    continue
                raise
            return

    def _carry_out(
        self,
        builder: ProblemBuilder[R],
        group_states: Mapping[str, GroupState],
        plan: Plan,
        relaxation: Relaxation,
    ) -> None:
        placed = [each for each, r in builder.requests.items() if r in plan.placed]
        refused = [each for each, r in builder.requests.items() if r in plan.refused]
        if placed and any(
            may_relax(each, self._settings) or _is_dealt(each, builder)
            for each in refused
        ):
            # Those that fit go first, so that no rule gives way for their sake, and so
            # that the others are dealt to the partitions that are then the smallest.
            refused = []
        elif _changes_rules(group_states, placed):
            # A failed boot states no rule, so the others are decided again without it.
            placed, refused = [], _most_at_fault(builder, plan)
        if placed:
            self._place(builder, placed, plan, relaxation)
        if refused and not self._backend.fall_back():
            for request in refused:
                request.outcome = _explained(builder, request, plan)

    def _place(
        self,
        builder: ProblemBuilder[R],
        placed: Sequence[R],
        plan: Plan,
        relaxation: Relaxation,
    ) -> None:
        requests = {request: builder.requests[request] for request in placed}
        others = (each for each in self._requests if each not in requests)
        unplaced = [s for each in others if not each.is_placed for s in each.servers]
        problem, reserver = builder.problem(), builder.ports.reserver
        chosen_by = self._backend.chosen_by(problem, plan)
        with reserver.reserve(requests, plan, problem) as (plan, afterwards, note):
            if afterwards:
                plan = verify(
                    self._backend,
                    builder,
                    plan,
                    before=problem,
                    afterwards=afterwards,
                    unplaced=unplaced,
                    relaxed=relaxation.relaxed,
                )
        # The room is taken now, so nothing that could fail may come after this.
        batch = len(builder.requests)
        for request, solver_request in requests.items():
            assignments = plan.placed[solver_request]
            hosts = ", ".join(each.option.host.name for each in assignments)
            summary = f"Placed on {hosts} by {plan.method}, in a batch of {batch}."
            if decider := chosen_by.get(solver_request.kind.key):
                summary += f" Chosen by {decider}."
            detail = " ".join(filter(None, (summary, note, *relaxation.notes)))
            request.outcome = Placed(assignments, detail, relaxation.relaxed)


def _refuse(requests: Iterable[SchedulingRequest], refused: Refused) -> None:
    for request in requests:
        request.outcome = refused


def _ready_to_join(members: GroupState, group: Group, requests: Sequence[R]) -> list[R]:
    """The group's requests that can be decided now, oldest first.

    The others are answered, or are left open for the next attempt.
    """
    rejected = members.merged.rejected
    # Rejected requests come last, since the rule that one clashes with may yet fail.
    ready = [r for r in requests if r in members.requests and r not in rejected]
    if not ready:
        for request in members.requests:
            request.outcome = Refused.invalid_hint(rejected[request])
    elif group.has_hard_rules and not members.is_complete:
        _refuse(ready, _UNREADABLE)
    elif awaited := members.unpredictable(group):
        for request in ready:
            request.wait_for(awaited)
    ready.sort(key=lambda each: members.serial(each.servers[0]))
    return [each for each in ready if not each.outcome]


def _is_dealt(request: R, builder: ProblemBuilder[R]) -> bool:
    return bool(builder.requests[request].partitions) and not request.hints.partition


def _changes_rules(
    group_states: Mapping[str, GroupState], joining: Sequence[R]
) -> bool:
    """Whether a group has other rules if only these of its requests join it."""
    return any(g.merge(joining).rules != g.merged.rules for g in group_states.values())


def _most_at_fault(builder: ProblemBuilder[R], plan: Plan) -> list[R]:
    """Of the refused requests that state rules, those that would fail even alone."""
    refusals = {
        request: plan.refused[solver_request]
        for request, solver_request in builder.requests.items()
        if solver_request in plan.refused
    }
    stating = [each for each in refusals if each.hints.rules] or list(refusals)
    return [
        each
        for each in stating
        if all(c.origin in (None, *each.hints.rules) for c in refusals[each].causes)
    ] or stating[-1:]


def _explained(builder: ProblemBuilder[R], request: R, plan: Plan) -> Refused:
    solver_request = builder.requests[request]
    refusal = plan.refused[solver_request]
    detail = faults.detail(refusal, solver_request.kind)
    if builder.policies:
        detail += builder.policies.detail(refusal, solver_request.kind)
    return Refused(faults.describe(refusal), detail, faults.labels(refusal), refusal)
