"""Holding a request back until a server that it depends on has been built."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.plan import Plan
from nova_holistic.scheduler.batching import WorkSlots
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.state.locator import ServerLocator

#: Seconds between two looks at the servers.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


def wait_for_members(
    briefing: ProblemBuilder, roster: GroupState, plan: Plan, *, has_way_out: bool
) -> bool:
    """Put off each ticket that the members' alternates keep from a place, if any.

    A refusal ``has_way_out`` if a rule may give. It does so once the wait is over.
    """
    group = briefing.group
    if not (group and group.has_hard_rules):
        return False
    members = roster.with_alternates
    awaited = reschedules.may_leave_domain(
        members, group.hard_levels, briefing.topology
    )
    if not awaited:
        return False
    reserved = {host for uuid in awaited for host in members[uuid].alternates or ()}
    for ticket, request in briefing.requests.items():
        if request in plan.refused:
            is_by_rule = bool(plan.refused[request].causes)
            must_wait = is_by_rule and (ticket.may_wait or not has_way_out)
        else:
            # A build on a failing host is likely to fail, so a wait is the lesser harm.
            hosts = {each.option.host for each in plan.placed[request]}
            must_wait = ticket.may_wait and briefing.any_safer(
                request.kind, reserved, than=hosts
            )
        if must_wait:
            ticket.wait_for(awaited)
    return any(ticket.answer for ticket in briefing.requests)


class BuildWaiter:
    """A waiting request keeps its RPC thread, so only so many may wait.

    One project may have as many as there are seats, and all projects twice that.
    """

    def __init__(self, seats: WorkSlots) -> None:
        self._seats = seats
        self._lock = threading.Lock()
        self._waiting = Counter[str]()

    def wait(
        self,
        ticket: NovaRequest,
        locator: ServerLocator,
        servers: Collection[str],
        until: float,
    ) -> bool:
        """Whether the build or resize of one of the servers ended in time.

        ``until`` is a reading of ``time.monotonic``. The caller must hold a seat.
        """
        with self.place(ticket.spec.project_id) as may_wait:
            pause = _FIRST_PAUSE
            while may_wait and (left := until - time.monotonic()) > 0:
                time.sleep(min(pause, left))
                if locator.any_finished(servers):
                    return True
                may_wait = not locator.are_deleted(ticket.servers)
                pause = min(1.5 * pause, _LONGEST_PAUSE)
        return False

    @contextlib.contextmanager
    def place(self, project: str) -> Iterator[bool]:
        """Give up the caller's seat for any wait. Yields False if too many wait."""
        waiting, seats = self._waiting, self._seats.count
        with self._lock:
            waiting[project] += 1
            is_within = waiting[project] <= seats and waiting.total() <= 2 * seats
        try:
            with self._seats.vacated():
                yield is_within
        finally:
            with self._lock:
                waiting -= Counter([project])
