"""Placing several groups and kinds as one, all or nothing."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence

from nova_holistic.model.plan import Method, Plan, Refusal, Verdict
from nova_holistic.model.problem import Request
from nova_holistic.solver.alternates import assign
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.solver.engine import Engine, SolverFailed
from nova_holistic.solver.search import Search
from nova_holistic.solver.task import SearchResult, Task

LOG = logging.getLogger(__name__)

#: The share of the time limit that is spent on optimising. To prove that no placement
#: has less traffic can take far longer than to find the best.
_OPTIMISING_SHARE = 0.3


class AllOrNoneSolver:
    def __init__(
        self,
        engine: Engine,
        time_limit: float,
        task_for: Callable[[Sequence[Request]], Task],
    ) -> None:
        self._engine = engine
        self._time_limit = time_limit
        self._task_for = task_for

    def solve(self, task: Task, explain: bool) -> Plan:
        requests = task.problem.requests
        try:
            if found := self._find(task):
                placed = assign(task, found.placement, 0)
                return Plan(placed, {}, found.method, found.placement.choices)
            refused = self._explain(task) if explain else {}
            verdict = Verdict.NO_ROOM
        except OutOfTime:
            refused, verdict = {}, Verdict.OUT_OF_TIME
        except SolverFailed:
            LOG.exception("The solver failed")
            refused, verdict = {}, Verdict.SOLVER_FAILED
        return Plan(
            {}, refused or dict.fromkeys(requests, Refusal(verdict)), Method.MILP
        )

    def _find(self, task: Task) -> SearchResult | None:
        """The best placement found soon, or else any placement at all."""
        with contextlib.suppress(OutOfTime):
            return self._search(_OPTIMISING_SHARE).run(task)
        found = self._search(1).run(dataclasses.replace(task, costs=()))
        return found and found._replace(method=Method.INCUMBENT)

    def _explain(self, task: Task) -> dict[Request, Refusal]:
        """Refuse the first group that does not fit alone, or else every request."""
        search, parts = self._search(1), dict[object, list[Request]]()
        for request in task.problem.requests:
            parts.setdefault(request.kind.group or request, []).append(request)
        for part in (*map(self._task_for, parts.values()), task):
            part = dataclasses.replace(part, costs=(), all_or_none=True)
            if part.problem is task.problem or not search.run(part):
                requests = part.problem.requests
                is_pinned = any(each.kind.pinned_to_zone for each in requests)
                return dict.fromkeys(requests, search.explain(part, is_pinned))
        return {}

    def _search(self, share: float) -> Search:
        return Search(self._engine, Deadline(share * self._time_limit))
