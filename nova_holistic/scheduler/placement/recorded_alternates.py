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

Placed = Mapping[NovaRequest, Request]


@contextlib.contextmanager
def recorded(worker: Worker, placed: Placed, plan: Plan) -> Iterator[Plan]:
    """Yields the plan with the alternates that may be given. Claim it in the block."""
    plan = plan.with_alternates({r: ours.alternates for ours, r in placed.items()})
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


def _needs_record(worker: Worker, placed: Placed, plan: Plan) -> bool:
    """A boot without a record is safe, since others wait for it. So most have none."""
    ours, request = next(iter(placed.items()))
    if not reschedules.are_enabled():
        return False
    if not ours.is_boot:
        return any(a.alternates for each in plan.placed.values() for a in each)
    has_hard_rules = request.kind.group and request.kind.group.has_hard_rules
    return bool(worker.settings.max_racks_per_project or has_hard_rules or ours.pattern)


def _record(worker: Worker, placed: Placed, plan: Plan) -> str | None:
    """The record's id, or None if there is no record."""
    first = next(iter(placed))
    if not (first.is_boot or first.resize):
        return None
    hosts = {
        server: [option.host.name for option in assignment.in_order]
        for ours, request in placed.items()
        for server, assignment in zip(ours.servers, plan.placed[request], strict=True)
    }
    try:
        return alternates.add(worker.store, hosts, first.resize)
    except ERRORS:
        LOG.exception("Giving no alternates, because the store cannot record them")
        return None
