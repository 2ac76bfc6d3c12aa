"""Recording a plan's alternates before its claim, for later decisions to avoid."""

import contextlib
from collections.abc import Iterator, Mapping

from oslo_log import log as logging

from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Request
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import alternates
from nova_holistic.store.database import ERRORS

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def recorded(worker: Worker, briefing: ProblemBuilder, plan: Plan) -> Iterator[Plan]:
    """Yields the plan with the alternates that may be given. Claim it in the block."""
    placed = {t: r for t, r in briefing.requests.items() if r in plan.placed}
    plan = plan.with_alternates({r: t.alternates for t, r in placed.items()})
    if not _needs_record(worker, briefing, plan):
        yield plan
    elif decision := _record(worker, briefing, plan, placed):
        try:
            yield plan
        except Exception:
            # Or others could wait for alternates that were never given.
            with contextlib.suppress(*ERRORS):
                servers = [server for ticket in placed for server in ticket.servers]
                alternates.remove(worker.store, servers, decision)
            raise
    else:
        yield plan.with_alternates(dict.fromkeys(plan.placed, 0))


def _needs_record(worker: Worker, briefing: ProblemBuilder, plan: Plan) -> bool:
    """A boot without a record is safe, since others wait for it. So most have none."""
    ticket = next(iter(briefing.requests))
    if ticket.is_dry_run or not reschedules.are_enabled():
        return False
    if not ticket.is_boot:
        return any(a.alternates for each in plan.placed.values() for a in each)
    is_limited = worker.configuration.settings.max_racks_per_project
    has_hard_rules = briefing.group and briefing.group.has_hard_rules
    return bool(is_limited or has_hard_rules or ticket.pattern)


def _record(
    worker: Worker,
    briefing: ProblemBuilder,
    plan: Plan,
    placed: Mapping[NovaRequest, Request],
) -> str | None:
    """The record's id, or None if there is no record."""
    hosts = {
        server: [option.host.name for option in assignment.in_order]
        for ticket, request in placed.items()
        for server, assignment in zip(ticket.servers, plan.placed[request], strict=True)
    }
    resize = None
    if not next(iter(placed)).is_boot:
        (mover,) = briefing.locator.locate(hosts).values()
        if not (resize := mover.resize):
            return None
    try:
        return alternates.add(worker.store, hosts, resize)
    except ERRORS:
        LOG.exception("Giving no alternates, because the store cannot record them")
        return None
