"""The Reserver ports over Placement: a real claim, and a dry run."""

import contextlib
import dataclasses
from collections.abc import Iterator

from nova_holistic.decision.ports import CannotReserve, Conflict, Reservation, Reserver
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Problem
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.networks import promises
from nova_holistic.scheduler.placement.claims import Claimer
from nova_holistic.scheduler.placement.client import OUTAGES
from nova_holistic.scheduler.placement.recorded_alternates import (
    PlacedRequests,
    recorded,
)
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import actions, group_records
from nova_holistic.scheduler.worker import Worker


class ClaimReserver(Reserver[NovaRequest]):
    def __init__(
        self,
        worker: Worker,
        candidates: NovaCandidates,
        claimer: Claimer,
        record: DecisionRecord,
    ) -> None:
        self._worker, self._candidates, self._claimer = worker, candidates, claimer
        self._stage = record.stage

    @contextlib.contextmanager
    def reserve(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        with (
            self._with_partitions(requests),
            recorded(self._worker, requests, plan) as plan,
        ):
            # Before the claim, so that nothing can fail between claim and answer.
            for request, solver_request in requests.items():
                filtered = self._candidates.filtered[solver_request.kind.key]
                options = (o for a in plan.placed[solver_request] for o in a.in_order)
                request.selections = {
                    o: filtered.selection(o, request.spec) for o in options
                }
            with self._claimed(requests, plan, problem) as reservation:
                yield reservation
                # Nobody frees a claim whose answer comes late. This is checked last,
                # so that the conductor has the least time to give up after it.
                locator = self._worker.locator(next(iter(requests)).context)
                if abandoned := actions.abandoned(locator, list(requests)):
                    raise CannotReserve(abandoned, actions.ABANDONED)

    @contextlib.contextmanager
    def _with_partitions(self, requests: PlacedRequests) -> Iterator[None]:
        placed = {server for each in requests for server in each.servers}
        groups = {each.group: r.kind.group for each, r in requests.items()}
        with contextlib.ExitStack() as stack:
            for key, group in groups.items():
                if key and group and group.unrecorded:
                    stack.enter_context(
                        group_records.recording(self._worker.store, key, group, placed)
                    )
            yield

    @contextlib.contextmanager
    def _claimed(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        with self._stage(Stage.VERIFY):
            usage = self._candidates.before_claim(plan.options, problem.inventories)
        context = next(iter(requests)).context
        try:
            with self._write(requests, plan):
                afterwards = dataclasses.replace(
                    problem,
                    inventories=usage,
                    granted=usage.unraced(),
                    physical=lambda r: self._worker.physical(context, r, usage[r]),
                )
                yield Reservation(plan, afterwards)
        except Conflict:
            with contextlib.suppress(*OUTAGES):
                self._candidates.after_conflict(plan.options)
            raise

    @contextlib.contextmanager
    def _write(self, requests: PlacedRequests, plan: Plan) -> Iterator[None]:
        """Claim, and undo that if the block raises. The block is timed as verifying."""
        claim, version = {}, None
        for request, solver_request in requests.items():
            filtered = self._candidates.filtered[solver_request.kind.key]
            assignments = plan.placed[solver_request]
            claim[request] = [filtered.allocations[each.option] for each in assignments]
            version = filtered.candidates.version
        with (
            self._stage(Stage.CLAIM),
            self._claimer.tentatively(claim, version),
            promises.recorded(self._worker.store, requests, plan),
            self._stage(Stage.VERIFY),
        ):
            yield


class DryRunReserver(Reserver[NovaRequest]):
    """Writes nothing. It only checks the room that the index has estimated."""

    def __init__(self, candidates: NovaCandidates) -> None:
        self._candidates = candidates

    @contextlib.contextmanager
    def reserve(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        if not self._candidates.has_room(plan.options):
            raise Conflict("Placement has less room than the index showed")
        yield Reservation(plan)
