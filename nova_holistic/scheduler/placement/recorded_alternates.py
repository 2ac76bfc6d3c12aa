"""Recording a plan's alternates before its claim, for later decisions to avoid."""

import contextlib
from collections.abc import Iterator, Mapping

from oslo_log import log as logging

from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Request
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import alternates
from nova_holistic.store.database import ERRORS

LOG = logging.getLogger(__name__)

#: The requests that a plan places, each with the solver's request for it.
PlacedRequests = Mapping[NovaRequest, Request]


@contextlib.contextmanager
def recorded(worker: Worker, placed: PlacedRequests, plan: Plan) -> Iterator[Plan]:
    """Yields the plan with the alternates that may be given. Claim it in the block."""
    plan = plan.with_alternates({r: each.alternates for each, r in placed.items()})
    if not _needs_record(worker, placed, plan):
        yield plan
    elif decision := _record(worker, placed, plan):
        try:
            yield plan
        except Exception:
            # Otherwise others could wait for alternates that were never given.
            with contextlib.suppress(*ERRORS):
                servers = [server for each in placed for server in each.servers]
                alternates.remove(worker.store, servers, decision)
            raise
    else:
        yield plan.with_alternates(dict.fromkeys(plan.placed, 0))


def _needs_record(worker: Worker, placed: PlacedRequests, plan: Plan) -> bool:
    """A boot without a record is safe, since others wait for it. So most have none."""
    request, solver_request = next(iter(placed.items()))
    if not reschedules.are_enabled():
        return False
    if not request.is_boot:
        return any(a.alternates for each in plan.placed.values() for a in each)
    group, is_limited = solver_request.kind.group, worker.settings.max_racks_per_project
    return bool(is_limited or request.pattern or (group and group.has_hard_rules))


def _record(worker: Worker, placed: PlacedRequests, plan: Plan) -> str | None:
    """The record's id, or None if there is no record."""
    first = next(iter(placed))
    if not (first.is_boot or first.resize):
        return None
    hosts = {
        server: [option.host.name for option in assignment.in_order]
        for request, r in placed.items()
        for server, assignment in zip(request.servers, plan.placed[r], strict=True)
    }
    try:
        return alternates.add(worker.store, hosts, first.resize)
    except ERRORS:
        LOG.exception("Giving no alternates, because the store cannot record them")
        return None
