"""Deciding on a request that Nova has answered, and comparing the two answers.

Nova's hosts are judged by the constraints and costs of the very problem that our own
answer solves, so no rule is stated here.
"""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from oslo_config import cfg
from oslo_serialization import jsonutils

from nova_holistic.access import PolicyEnforcer
from nova_holistic.constraints.partitions import Partitions
from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.outcome import (
    INVALID_HINT,
    Deferred,
    Outcome,
    Placed,
    Refused,
)
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model import faults
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.layout import Placement
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint
from nova_holistic.model.problem import Kind, Option
from nova_holistic.model.rules import Rule
from nova_holistic.model.text import some
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.shadow.backend import (
    AnsweredState,
    EarlierBackend,
    ObservedBackend,
)
from nova_holistic.scheduler.shadow.findings import Difference, Dropped, Finding
from nova_holistic.scheduler.shadow.history import History
from nova_holistic.scheduler.shadow.observation import Observation
from nova_holistic.scheduler.worker import Worker
from nova_holistic.solver.task import Task

Verdict = tuple[Difference, str] | Dropped

_SAME = (Difference.NONE, "")


class _Decision(NamedTuple):
    request: NovaRequest
    backend: EarlierBackend
    builder: ProblemBuilder[NovaRequest] | None
    seconds: float


class Comparison:
    """For one request. It writes nothing, and takes no lock."""

    def __init__(
        self, worker: Worker, access: PolicyEnforcer, seen: Observation
    ) -> None:
        self._worker, self._access, self._seen = worker, access, seen
        #: Our time, for a request on which no decision of ours is needed.
        self._seconds = seen.seconds

    def make(self) -> Finding | Dropped | None:
        """None if the conductor has yet to record what the verdict depends on."""
        if self._seen.has_failed:
            return Dropped.ERROR
        if not self._seen.spec:
            # We run the same prefilters and send the same query, and so refuse too.
            return Finding(*_SAME, self._seconds)
        verdict = self._judge()
        if self._history.is_too_soon:
            return None
        if self._history.doubt:
            return self._history.doubt
        if isinstance(verdict, Dropped):
            return verdict
        return Finding(*verdict, self._seconds)

    @cached_property
    def _history(self) -> History:
        seen, cells = self._seen, self._worker.host_manager.cells
        cell = cells.get(seen.selections[0].cell_uuid) if seen.selections else None
        return History(self._worker.locator(seen.context), seen, cell)

    def _judge(self) -> Verdict:
        seen, request = self._seen, self._request()
        try:
            admission.admit(self._worker, self._access, request)
            if request.is_boot and request.group and request.hints.size:
                checks.check_dry_run(self._worker, request)
        except (InvalidHint, checks.QuotaExceeded) as error:
            return self._against_refusal(Refused.invalid_hint(error))
        if seen.spec.force_hosts or seen.spec.force_nodes:
            return _SAME

        decision, ours = self._decide(request)
        if isinstance(ours, Deferred):
            return Dropped.RACE
        if isinstance(ours, Refused) and not ours.refusal:
            is_hint = INVALID_HINT in ours.labels
            return self._against_refusal(ours) if is_hint else Dropped.ERROR
        if seen.selections:
            return self._against_hosts(decision, ours)
        if isinstance(ours, Refused):
            return _SAME
        if seen.has_lost_race:
            return Dropped.RACE
        return Difference.REFUSED_WHAT_FITS, f"Nova refused what fits. {_ours(ours)}"

    def _request(self) -> NovaRequest:
        seen, history = self._seen, self._history
        request = NovaRequest.of(
            seen.context,
            seen.spec.obj_clone(),
            seen.servers,
            self._worker.settings,
            history.operation,
            source=history.source,
        )
        if seen.with_alternates:
            request.alternates = cfg.CONF.scheduler.max_attempts - 1
        return request

    def _decide(self, request: NovaRequest) -> tuple[_Decision, Outcome]:
        """The decision among the hosts that Nova saw, and our answer."""
        seen, worker = self._seen, self._worker
        fresh = None
        backend = ObservedBackend(worker, request, seen, self._history)
        if worker.host_manager.is_large:
            # Nova may have seen every host. The index says which are worth a look.
            fresh = self._decide_afresh(request)
            kinds = fresh.builder.kinds if fresh.builder else ()
            backend.nodes = {o.host.node for kind in kinds for o in kind.options} | {
                each.compute_node_uuid for each in seen.selections
            }
        decision = _run(request, backend)
        if fresh and fresh.request.is_placed and isinstance(request.outcome, Refused):
            # The cloud has changed since, so the index may have passed a host over.
            request = dataclasses.replace(request, spec=seen.spec.obj_clone())
            backend = ObservedBackend(worker, request, seen, self._history)
            decision = _run(request, backend)
        self._seconds = fresh.seconds if fresh else seen.read_seconds + decision.seconds
        ours = request.outcome
        if isinstance(ours, Refused) and ours.refusal and self._was_cut_short:
            ours = (fresh or self._decide_afresh(request)).request.outcome
        assert ours
        return decision, ours

    def _decide_afresh(self, admitted: NovaRequest) -> _Decision:
        request = dataclasses.replace(admitted, spec=self._seen.spec.obj_clone())
        backend = EarlierBackend(self._worker, request, self._seen, self._history)
        return _run(request, backend)

    @property
    def _was_cut_short(self) -> bool:
        """Whether ``max_placement_results`` may have kept hosts from Nova."""
        # An answer with no limit may be longer.
        most = cfg.CONF.scheduler.max_placement_results
        return any(len(requests) == most for requests, *_ in self._seen.answers)

    def _against_refusal(self, ours: Refused) -> Verdict:
        if not self._seen.selections:
            return _SAME
        return Difference.WOULD_REFUSE, f"{self._novas} {_ours(ours)}"

    def _against_hosts(self, decision: _Decision, ours: Placed | Refused) -> Verdict:
        builder = decision.builder
        if not (builder and decision.request in builder.requests):
            return Dropped.ERROR
        if not (chosen := self._novas_options(decision, builder.kinds[0])):
            # A filter has changed its verdict on one of those hosts.
            return Dropped.RACE
        task, novas = self._as_placed(builder, chosen)
        answers = f"{self._novas} {_ours(ours)}"
        binding = (
            each
            for each in task.constraints
            if not self._holds_as_dealt_later(decision.request, each, novas)
        )
        if broken := _broken(binding, novas):
            return Difference.BROKE_RULE, f"Nova broke {some(broken, 5)}. {answers}"
        if isinstance(ours, Refused):
            return self._against_refusal(ours)
        if not isinstance(among_novas := decision.request.outcome, Placed):
            return _SAME
        options = [each.option for each in among_novas.assignments]
        _, best = self._as_placed(builder, options)
        if not (wish := task.wish_lost(novas, best)):
            return _SAME
        if self._seen.has_lost_race:
            return Dropped.RACE
        return Difference.WORSE_WISH, f"Nova met a wish less well: {wish}. {answers}"

    def _holds_as_dealt_later(
        self, request: NovaRequest, rule: Constraint, novas: Placement
    ) -> bool:
        """Whether the rule is ``partition``, and only our own dealing breaks it.

        We deal servers to partitions before we place them, but Nova deals none. Its
        servers are dealt afterwards by where they are, as the audit sees them.
        """
        if not (isinstance(rule, Partitions) and any(rule.violations(novas))):
            return False
        assert request.group
        state = AnsweredState(self._worker, request, self._seen, self._history)
        group = GroupState(state, self._worker.settings, request.group).group()
        after = group.occupancy(rule.level)
        return rule.fewest_moves(after) <= rule.fewest_moves(rule.occupancy) and all(
            slot.host.is_labelled(rule.level)
            and len(after.partitions.get(slot.host.domain(rule.level), ())) == 1
            for slot in novas.slots
        )

    def _novas_options(self, decision: _Decision, kind: Kind) -> list[Option]:
        """Empty unless each of Nova's choices is among ours."""
        allocations = decision.backend.candidates.filtered[kind.key].allocations
        chosen = []
        for selection in self._seen.selections:
            claimed = jsonutils.loads(selection.allocation_request)["allocations"]
            matching = (
                option
                for option in kind.options
                if option.host.node == selection.compute_node_uuid
                and allocations[option]["allocations"] == claimed
            )
            if not (option := next(matching, None)):
                return []
            chosen.append(option)
        return chosen

    def _as_placed(
        self, builder: ProblemBuilder[NovaRequest], options: Sequence[Option]
    ) -> tuple[Task, Placement]:
        # ``holistic:size`` is about servers that nobody has placed. And Placement has
        # checked the room, which may have grown since its answer.
        (asked,) = builder.requests.values()
        request = dataclasses.replace(asked, size=None)
        problem = dataclasses.replace(
            builder.problem(),
            requests=(request,),
            granted=frozenset(self._seen.candidates.summaries),
        )
        return self._worker.solver.as_placed(problem, {request: options})

    @property
    def _novas(self) -> str:
        return f"Nova chose {some(s.service_host for s in self._seen.selections)}."


def _run(request: NovaRequest, backend: EarlierBackend) -> _Decision:
    started, cycle = time.monotonic(), SchedulingCycle([request], backend)
    cycle.run()
    return _Decision(request, backend, cycle.builder, time.monotonic() - started)


def _ours(outcome: Placed | Refused) -> str:
    if isinstance(outcome, Refused):
        return f"We would refuse: {outcome.reason or faults.NO_ROOM}"
    hosts = some(each.option.host.name for each in outcome.assignments)
    return f"We would choose {hosts}."


def _broken(constraints: Iterable[Constraint], placement: Placement) -> list[str]:
    """Each rule that the placement breaks, with one example of how."""
    found: dict[str, str] = {}
    for constraint in constraints:
        for how in islice(constraint.violations(placement), 1):
            found.setdefault(_name(constraint.cause), how)
    return [f"{name} ({how})" for name, how in found.items()]


def _name(cause: Cause | None) -> str:
    if cause is None:
        return "a limit on a host's room"
    # The cause's own words leave out the numbers that a tenant must not see.
    return cause.origin.in_full if isinstance(cause.origin, Rule) else cause.rule
