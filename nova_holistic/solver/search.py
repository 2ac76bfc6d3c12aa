"""The exact search: solve, run Nova's filters, exclude what they refuse, and repeat."""

import contextlib
import dataclasses
from collections.abc import Collection

from nova_holistic.model.layout import Placement
from nova_holistic.model.plan import Cause, Method, Refusal, Verdict
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.solver.engine import Engine, SolverFailed
from nova_holistic.solver.optimise import optimise
from nova_holistic.solver.replay import RefusedLoads, rejected_loads
from nova_holistic.solver.task import SearchResult, Task


class Search:
    """Serves one decision. Its tasks share a deadline and the filters' refusals."""

    def __init__(self, engine: Engine, deadline: Deadline) -> None:
        self._engine = engine
        self._deadline = deadline
        self._refused = RefusedLoads()

    def run(self, task: Task) -> SearchResult | None:
        """The best placement, or None if it must hold every request and cannot."""
        servers = sum(request.count for request in task.problem.requests)
        if servers == 1 and not task.has_choices:
            return _enumerate(task)

        task = dataclasses.replace(task, constraints=[*task.constraints, self._refused])
        while found := optimise(task, self._engine, self._deadline):
            if violation := task.violation(found.placement):
                raise SolverFailed(f"its plan breaks a rule: {violation}")
            loads = rejected_loads(found.placement)
            if not loads:
                break
            self._refused.learn(task.problem, loads, self._deadline)
        return found

    def explain(self, task: Task, pinned_to_zone: bool) -> Refusal:
        """Why a task for which ``run`` finds no placement is refused."""
        causes = self._minimal_causes(task)
        verdict = Verdict.RULE if causes else Verdict.NO_ROOM
        return Refusal(verdict, causes, pinned_to_zone)

    def _minimal_causes(self, task: Task) -> tuple[Cause, ...]:
        """A minimal set of rules under which the task fails; none if it lacks room.

        Each rule is dropped in turn, and stays dropped if the task fails without it.
        """

        def fails_under(causes: Collection[Cause]) -> bool:
            kept = [c for c in task.constraints if c.cause is None or c.cause in causes]
            return self.run(dataclasses.replace(task, constraints=kept)) is None

        needed = list(dict.fromkeys(c.cause for c in task.constraints if c.cause))
        if not needed or fails_under([]):
            return ()
        # If time runs out, the set is not minimal, but the task still fails under it.
        with contextlib.suppress(OutOfTime):
            for dropped in reversed(needed.copy()):
                others = [cause for cause in needed if cause != dropped]
                if others and fails_under(others):
                    needed = others
        return tuple(needed)


def _enumerate(task: Task) -> SearchResult | None:
    """Place a single server by trying its options, best first."""
    (request,) = task.problem.requests
    for option in task.rank(request):
        placement = task.alone(request, option)
        if not task.violation(placement) and not rejected_loads(placement):
            return SearchResult(placement, Method.ENUMERATION)
    if task.all_or_none:
        return None
    return SearchResult(Placement(task.problem, [], []), Method.ENUMERATION)
