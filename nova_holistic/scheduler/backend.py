"""Giving the scheduling cycle its ports over Nova."""

import abc
import contextlib
from collections.abc import Mapping, Sequence
from functools import partial

from oslo_log import log as logging

from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.outcome import INTERNAL_ERROR, Refused
from nova_holistic.decision.ports import Backend, Ports, Reserver
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Problem
from nova_holistic.scheduler.candidates.indexed import IndexedCandidates
from nova_holistic.scheduler.candidates.small_cloud import SmallCloudCandidates
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.candidates.whole_query import WholeQueryCandidates
from nova_holistic.scheduler.networks.state import NovaNetworks
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.placement.client import OUTAGES, attempts
from nova_holistic.scheduler.placement.reservers import ClaimReserver, DryRunReserver
from nova_holistic.scheduler.policies.source import NovaPolicyFacts
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import actions
from nova_holistic.scheduler.state.nova_state import DryRunState, NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import refused_nics
from nova_holistic.store.database import ERRORS

LOG = logging.getLogger(__name__)


class NovaBackend(Backend[NovaRequest]):
    outages: tuple[type[Exception], ...] = OUTAGES
    state_class = NovaState
    #: Those of the latest attempt.
    candidates: NovaCandidates
    _networks: NovaNetworks | None = None

    def __init__(self, worker: Worker, requests: Sequence[NovaRequest]) -> None:
        super().__init__(worker.settings, worker.solver)
        self._worker, self._requests = worker, requests
        self._attempts = attempts()
        next(self._attempts)

    def ports(
        self, requests: Sequence[NovaRequest], record: DecisionRecord
    ) -> Ports[NovaRequest]:
        self._record = record
        state = self.state_class(self._worker, requests[0].context, requests)
        self.candidates = self._candidates(state, requests, record.conflicts)
        policies = NovaPolicyFacts.of(self._worker, state, requests)
        networks = self._networks = NovaNetworks(self._worker, requests)
        return Ports(state, self.candidates, self._reserver(state), policies, networks)

    def back_off(self) -> bool:
        return next(self._attempts, None) is not None

    def _candidates(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> NovaCandidates:
        if not self._worker.host_manager.is_large:
            return self._in_small_cloud(state, requests, conflicts)
        return IndexedCandidates(
            self._worker, state, requests, conflicts, self._before_long_search
        )

    def _in_small_cloud(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> NovaCandidates:
        return WholeQueryCandidates(self._worker, state, requests)

    def _before_long_search(self) -> None:
        """Give up whatever other projects' requests could be waiting for."""
        return

    @abc.abstractmethod
    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]: ...


class ClaimingBackend(NovaBackend):
    """For the boots and moves that Nova's conductor asks for."""

    def __init__(self, worker: Worker, requests: Sequence[NovaRequest]) -> None:
        super().__init__(worker, requests)
        self._network_lock = contextlib.ExitStack()
        self._holds_lock = self._has_held_lock = False

    def decide(self) -> DecisionRecord:
        """Run the cycle. Every request gets an outcome, whatever happens."""
        cycle = SchedulingCycle(self._requests, self)
        for request in self._requests:
            request.record = cycle.record
        try:
            with self._network_lock:
                self._run(cycle)
        except Exception:
            LOG.exception("Cannot schedule")
            for request in self._requests:
                request.outcome = request.outcome or Refused(INTERNAL_ERROR)
        self._clean_up()
        self._record_refused_nics()
        cycle.record.finish()
        return cycle.record

    def back_off(self) -> bool:
        """Those who lose a race for addresses take turns, or all would race again."""
        if self._holds_lock or not (self._networks and self._networks.contended):
            return super().back_off()
        network, self._holds_lock = min(self._networks.contended), True
        self._network_lock.enter_context(
            self._worker.locks.held(network, kind="network-")
        )
        if not self._has_held_lock:
            # The first wait for the lock is no part of the time for retries.
            self._attempts, self._has_held_lock = attempts(), True
        return super().back_off()

    def chosen_by(self, problem: Problem, plan: Plan) -> Mapping[str, str]:
        with self._record.stage(Stage.SOLVE):
            return self.solver.chosen_by(problem, plan)

    def _run(self, cycle: SchedulingCycle[NovaRequest]) -> None:
        cycle.run()

    def ports(
        self, requests: Sequence[NovaRequest], record: DecisionRecord
    ) -> Ports[NovaRequest]:
        self._clean_up()
        return super().ports(requests, record)

    def _in_small_cloud(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> NovaCandidates:
        return SmallCloudCandidates(self._worker, state, requests, conflicts)

    def _before_long_search(self) -> None:
        # The lock only makes races rarer. The addresses are checked in any case.
        self._network_lock.close()
        self._holds_lock = False

    def _clean_up(self) -> None:
        for request in (each for each in self._requests if not each.is_placed):
            # Nova still shows these as waiting, and their rules must stop counting.
            if isinstance(request.outcome, Refused):
                self._worker.just_refused.add(list(request.servers))
            # A late claim of our own could otherwise be taking up the last room.
            try:
                claims.undo_unanswered(request)
            except claims.UndoFailed as error:
                LOG.error("%s", error)

    def _record_refused_nics(self) -> None:
        for request in self._requests:
            if (
                request.nics
                and request.is_boot
                and isinstance(request.outcome, Refused)
            ):
                try:
                    refused_nics.add(self._worker.store, request.servers, request.nics)
                except ERRORS:
                    LOG.exception("Cannot record the networks of a refused boot")

    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]:
        worker, context = self._worker, self._requests[0].context
        latest_move = partial(actions.latest_move, state.locator)
        claimer = claims.Claimer(context, worker.placement, latest_move)
        return ClaimReserver(worker, self.candidates, claimer, self._record)


class DryRunBackend(NovaBackend):
    state_class = DryRunState

    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]:
        return DryRunReserver(self.candidates)
