"""A decision that stops short of its claim, and what can be said of it."""

import contextlib
import dataclasses
from http import HTTPStatus
from typing import Any

from nova import exception

from nova_holistic.access import Access
from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model import faults
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.plan import Plan, Verdict
from nova_holistic.model.rules import RuleSource
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.placement.claims import Conflict
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import INTERNAL_ERROR, NovaRequest
from nova_holistic.scheduler.rpc.specs import Asked
from nova_holistic.scheduler.rpc.stages import stages
from nova_holistic.scheduler.worker import Worker
from nova_holistic.solver.advice import Variant, suggest
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.wire import RequestError

#: Seconds after which no further suggestion is tried.
_PATIENCE = 30
_UNPROVED = (Verdict.OUT_OF_TIME, Verdict.SOLVER_FAILED)


class _Rehearsal(SchedulingCycle):
    last: tuple[ProblemBuilder, Plan] | None = None

    def _claim(self, briefing: ProblemBuilder, plan: Plan, *_: Any) -> Plan:
        if briefing.party and not briefing.party.has_room(plan.options):
            self.record.conflicts += 1
            raise Conflict("Placement has less room than the index showed")
        self.last = briefing, plan
        return plan

    def _refuse(self, requests: Any, briefing: ProblemBuilder, plan: Plan) -> None:
        self.last = briefing, plan
        super()._refuse(requests, briefing, plan)


def rehearse(
    worker: Worker, access: Access, context: Any, asked: Asked, explain: bool
) -> dict[str, Any]:
    spec, settings = asked.spec, worker.configuration.settings
    hints = admission.hints_of(spec, settings)
    request = NovaRequest(
        context, spec, asked.servers, hints, asked.is_boot, 0, None, is_dry_run=True
    )
    rehearsal = _Rehearsal(worker, [request])
    try:
        if asked.forbidden:
            raise InvalidHint(asked.forbidden)
        if asked.is_boot:
            admission.check_boot(worker, access, request)
            checks.check_question(worker, request)
        if worker.host_manager.is_large:
            request.queries = worker.queries(context, spec)
    except (InvalidHint, checks.Exceeded) as error:
        request.refuse(str(error))
    except exception.NoValidHost:
        request.refuse(faults.NO_ROOM)
    else:
        rehearsal.make()

    answer = request.answer
    if answer is None or answer.fault == INTERNAL_ERROR:
        raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, INTERNAL_ERROR)
    found: dict[str, Any] = {
        "fits": request.is_placed,
        "reason": None if request.is_placed else answer.fault or faults.NO_ROOM,
        "hosts": [selection.service_host for selection, *_ in answer.selections],
    }
    if explain:
        found |= {"stages": [], "conflict": [], "suggestions": []}
        found["detail"] = None if request.is_placed else answer.detail or None
        if rehearsal.last:
            found |= _explain(worker, request, *rehearsal.last)
    return found


def _explain(
    worker: Worker, ticket: NovaRequest, briefing: ProblemBuilder, plan: Plan
) -> dict[str, Any]:
    request = briefing.requests[ticket]
    found: dict[str, Any] = {
        "stages": stages(worker, ticket.context, briefing, request)
    }
    refusal = plan.refused.get(request)
    if refusal and refusal.verdict not in _UNPROVED:
        found["conflict"] = [cause.rule for cause in refusal.causes]
        kind, deadline = request.kind, Deadline(_PATIENCE)
        asked = Variant(request.count, request.size, kind.group, kind.bindings)

        def fits(variant: Variant) -> bool:
            deadline.check()
            return _fits(briefing, ticket, variant)

        found["suggestions"] = []
        with contextlib.suppress(OutOfTime):
            for each in suggest(asked, refusal.causes, fits, _fixed(worker, ticket)):
                found["suggestions"].append(each._asdict())
    return found


def _fixed(worker: Worker, ticket: NovaRequest) -> set[object]:
    """The flavor's references, and the group's other members' hints."""
    references = ticket.hints.references
    fixed: set[object] = {str(r) for r in references if r.source is not RuleSource.HINT}
    if ticket.group:
        stated = GroupState.around(worker, [ticket]).agreement(()).rules
        fixed.update(rule for rule in stated if rule.source is RuleSource.HINT)
    return fixed


def _fits(briefing: ProblemBuilder, ticket: NovaRequest, variant: Variant) -> bool:
    request = briefing.requests[ticket]
    briefing.requests[ticket] = dataclasses.replace(
        request, count=variant.servers, size=variant.size
    )
    if briefing.party:
        briefing.party.restart_clocks()
    briefing.amend(
        lambda kind: dataclasses.replace(
            kind,
            group=variant.group,
            bindings=variant.bindings if kind is request.kind else kind.bindings,
        )
    )
    plan = briefing.solve()
    if briefing.party and not briefing.party.has_room(plan.options):
        return False
    if any(refusal.verdict in _UNPROVED for refusal in plan.refused.values()):
        raise OutOfTime
    return bool(plan.placed)
