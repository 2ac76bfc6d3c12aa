"""A decision that claims nothing, and the explanation of its outcome."""

import contextlib
import dataclasses
from http import HTTPStatus
from typing import Any

from nova import exception
from oslo_log import log as logging

from nova_holistic.access import PolicyEnforcer
from nova_holistic.decision.cycle import NO_STORE, SchedulingCycle
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.outcome import INTERNAL_ERROR, Placed, Refused
from nova_holistic.decision.ports import StoreUnavailable
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model import faults
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.plan import Refusal, Verdict
from nova_holistic.model.rules import RuleSource
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.backend import DryRunBackend
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import scattered_room
from nova_holistic.scheduler.rpc.stages import stages
from nova_holistic.scheduler.state import group_records
from nova_holistic.scheduler.worker import Worker
from nova_holistic.solver.advice import Variant, suggest
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

#: Seconds after which no further suggestion is tried.
_SUGGESTION_SECONDS = 30
_UNPROVED = (Verdict.OUT_OF_TIME, Verdict.SOLVER_FAILED)


def run(
    worker: Worker, access: PolicyEnforcer, request: NovaRequest, explain: bool
) -> dict[str, Any]:
    """A request that has an outcome already is only reported on."""
    request.may_wait = False
    if request.group and not request.is_group_new:
        # The cycle would retry for a minute before it gave up on the store.
        group_records.rules(worker.store, request.group, worker.settings.levels)
    if not request.outcome:
        _admit(worker, access, request)
    backend = DryRunBackend(worker, [request])
    cycle = SchedulingCycle([request], backend)
    try:
        cycle.run()
    except Exception:
        LOG.exception("Cannot make a dry run")
    if request.outcome is NO_STORE:
        raise StoreUnavailable("A dry run cannot read its group's rules")
    found: dict[str, Any] = {"fits": request.is_placed, "reason": None, "hosts": []}
    detail = ""
    refusal: Refusal | None = None
    match request.outcome:
        case Placed(assignments):
            found["hosts"] = [each.option.host.name for each in assignments]
        case Refused(reason, detail, _, refusal) if reason != INTERNAL_ERROR:
            found["reason"] = reason or faults.NO_ROOM
        case _:
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, INTERNAL_ERROR)
    if explain:
        found |= {"stages": [], "conflict": [], "suggestions": []}
        found["detail"] = detail or None
        if (builder := cycle.builder) and (refusal or request.is_placed):
            asked = builder.requests[request]
            found |= stages(worker, backend.candidates, builder.problem(), asked)
            if refusal and refusal.verdict not in _UNPROVED:
                found["conflict"] = [cause.rule for cause in refusal.causes]
                found["suggestions"] = _suggestions(backend, builder, request, refusal)
                if not refusal.causes:
                    found["suggestions"] += scattered_room.suggestions(worker, request)
    return found


def _admit(worker: Worker, access: PolicyEnforcer, request: NovaRequest) -> None:
    try:
        admission.admit(worker, access, request)
        if request.is_boot:
            checks.check_dry_run(worker, request)
        if worker.host_manager.is_large:
            request.queries = worker.queries_for_cycle(
                request.context, request.spec, request.nics
            )
    except (InvalidHint, checks.QuotaExceeded) as error:
        request.outcome = Refused(str(error))
    except exception.NoValidHost:
        request.outcome = Refused(faults.NO_ROOM)


def _suggestions(
    backend: DryRunBackend,
    builder: ProblemBuilder[NovaRequest],
    request: NovaRequest,
    refusal: Refusal,
) -> list[dict[str, Any]]:
    asked, deadline = builder.requests[request], Deadline(_SUGGESTION_SECONDS)
    variant = Variant(asked.count, asked.size, asked.kind.group, asked.kind.bindings)

    def fits(variant: Variant) -> bool:
        deadline.check()
        return _fits(builder, backend.candidates, request, variant)

    # The tenant cannot change the flavor's references, nor other members' hints.
    references = request.hints.references
    fixed: set[object] = {str(r) for r in references if r.source is not RuleSource.HINT}
    if request.group:
        state = builder.ports.state
        others = GroupState(state, backend.settings, request.group, [request]).merge(())
        fixed.update(rule for rule in others.rules if rule.source is RuleSource.HINT)
    found = []
    with contextlib.suppress(OutOfTime):
        for each in suggest(variant, refusal.causes, fits, fixed):
            found.append(each._asdict())
    return found


def _fits(
    builder: ProblemBuilder[NovaRequest],
    candidates: NovaCandidates,
    request: NovaRequest,
    variant: Variant,
) -> bool:
    asked = builder.requests[request]
    builder.requests[request] = dataclasses.replace(
        asked,
        count=variant.servers,
        size=variant.size,
        partitions=asked.partitions[: variant.servers],
    )
    builder.amend(
        lambda kind: dataclasses.replace(
            kind,
            group=variant.group,
            bindings=variant.bindings if kind is asked.kind else kind.bindings,
        )
    )
    candidates.restart_clocks()
    plan = builder.solve()
    if not candidates.has_room(plan.options):
        return False
    if any(refusal.verdict in _UNPROVED for refusal in plan.refused.values()):
        raise OutOfTime
    return bool(plan.placed)
