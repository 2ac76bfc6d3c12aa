"""The ports for planning a whole pattern in one cycle."""

from collections.abc import Mapping, Sequence

from nova_holistic.decision.ports import Reserver
from nova_holistic.model.plan import Method, Plan
from nova_holistic.model.problem import Problem
from nova_holistic.patterns.placing import joint
from nova_holistic.patterns.placing.joint import PatternInputs, PatternPlan
from nova_holistic.scheduler.backend import NovaBackend
from nova_holistic.scheduler.patterns.drafted_candidates import (
    DraftedCandidates,
    DraftedIndex,
    DraftedWholeQuery,
)
from nova_holistic.scheduler.patterns.role_requests import RoleRequest
from nova_holistic.scheduler.placement.reservers import DryRunReserver
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import DryRunState, NovaState
from nova_holistic.scheduler.worker import Worker


class RoleRefused(Exception):
    """One role has been refused, so the others must not be placed."""


class PatternBackend(NovaBackend):
    """Places all the roles or none, and holds nothing."""

    # The API answers an outage with an error, so that its caller can try again.
    outages = ()
    state_class: type[NovaState] = DryRunState
    candidates: DraftedCandidates
    #: The latest, with the volumes' pools.
    pattern_plan: PatternPlan

    def __init__(
        self, worker: Worker, roles: Sequence[RoleRequest], inputs: PatternInputs
    ) -> None:
        #: By the key of each one's kind.
        self.roles: Mapping[str, RoleRequest] = {r.request.servers[0]: r for r in roles}
        super().__init__(worker, [each.request for each in roles])
        self.inputs = inputs

    def solve(self, problem: Problem, alternates: int) -> Plan:
        self._require_all()
        is_final = self.candidates.is_final
        self.pattern_plan = joint.solve(self.solver, self.inputs, problem, is_final)
        return self.pattern_plan.plan

    def place_nothing(self) -> None:
        """In place of the cycle, for a template of which no server is held."""
        self.pattern_plan = PatternPlan(Plan({}, {}, Method.ENUMERATION), {}, {})

    def back_off(self) -> bool:
        """The planner starts again instead, with pools and quota read afresh."""
        return False

    def _candidates(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> DraftedCandidates:
        self._require_all()
        worker = self._worker
        candidates: DraftedCandidates = (
            DraftedIndex(worker, state, requests, conflicts, self._before_long_search)
            if worker.host_manager.is_large
            else DraftedWholeQuery(worker, state, requests)
        )
        candidates.inputs = self.inputs
        return candidates

    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]:
        return DryRunReserver(self.candidates)

    def _require_all(self) -> None:
        if any(each.outcome for each in self._requests):
            raise RoleRefused
