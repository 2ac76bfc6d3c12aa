"""Solving the MILP for one aim after another."""

from collections.abc import Container, Iterable, Iterator

import pulp

from nova_holistic.model.layout import Amount, Placement
from nova_holistic.model.plan import Method
from nova_holistic.model.problem import Request, RequestRole
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.solver.engine import Engine, SolverFailed, SolveStatus
from nova_holistic.solver.formulation import Formulation
from nova_holistic.solver.splitting import by_whole
from nova_holistic.solver.task import SearchResult, Task

#: The share of the time left that may be spent on trying the optimistic bounds.
_OPTIMISTIC_SHARE = 0.25


class _TooOptimistic(Exception):
    """Raised when the optimistic bounds are infeasible or take too long.

    The caller then solves the full model.
    """


def optimise(task: Task, engine: Engine, deadline: Deadline) -> SearchResult | None:
    """The best placement, or None if it must hold every request and cannot."""
    deadline.check()
    run = _Optimiser(task, engine, deadline)
    method = Method.MILP
    try:
        try:
            run.solve(optimistic=True)
        except _TooOptimistic:
            run.solve(optimistic=False)
    except OutOfTime:
        if run.best is None:
            raise
        method = Method.INCUMBENT
    return SearchResult(run.best, method, run.is_fullest) if run.best else None


class _Optimiser:
    def __init__(self, task: Task, engine: Engine, deadline: Deadline) -> None:
        self._task = task
        self._engine = engine
        self._deadline = deadline
        self._milp: Formulation
        self._is_optimistic = False
        self.best: Placement | None = None
        self.is_fullest = False

    def solve(self, optimistic: bool) -> None:
        self._milp = Formulation(self._task.problem, self._task.constraints)
        self._is_optimistic = optimistic
        aims = filter(_varies, self._aims())
        first = next(aims, 0)
        requests = self._task.problem.requests

        # Usually everything fits, and assuming so saves a solve.
        self._fix(requests, placed=requests)
        if not self._minimise(first):
            self._is_optimistic = False
            if not self._admit_most():
                return
            self._improve(first)
        self.is_fullest = True
        for aim in aims:
            self._improve(aim)
        if self._milp.has_unproved_bounds:
            self._minimise(0)

    def _aims(self) -> Iterator[Amount]:
        """Yield aims lazily, so later aims' unknowns do not slow earlier solves."""
        aims = self._task.ranked_aims(self._milp.model)
        while (
            self._is_optimistic and (aim := self._milp.optimistic_aim(aims)) is not None
        ):
            yield aim
        yield from aims
        yield self._task.cost(self._milp.model)

    def _admit_most(self) -> bool:
        """Decide which requests are placed: the requested, then those yet to come."""
        problem, admitted = self._task.problem, self._milp.admitted
        requested = problem.requested
        coming = [r for r in problem.requests if r.role is not RequestRole.REQUESTED]
        for request in coming if self._task.all_or_none else problem.requests:
            admitted[request].lowBound = 0

        if self._task.all_or_none:
            if not coming or not self._minimise(0):
                return False
        else:
            # One more request outweighs any preference for older ones.
            wholes = [first for first, *_ in by_whole(requested)]
            worth = len(wholes) * (len(wholes) + 1)
            self._improve(
                pulp.lpSum((age - worth) * admitted[r] for age, r in enumerate(wholes))
            )
        assert self.best is not None
        self.is_fullest = True
        self._fix(requested, self.best.placed)

        if coming:
            self._improve(
                pulp.lpSum(
                    (-len(coming) if r.role is RequestRole.WAITING else 1) * admitted[r]
                    for r in coming
                )
            )
            self._fix(coming, self.best.placed)
        return True

    def _fix(self, requests: Iterable[Request], placed: Container[Request]) -> None:
        for request in requests:
            unknown = self._milp.admitted[request]
            unknown.lowBound = unknown.upBound = int(request in placed)

    def _improve(self, aim: Amount) -> None:
        if _varies(aim) and not self._minimise(aim):
            raise SolverFailed("a model that has a solution was called infeasible")

    def _minimise(self, aim: Amount) -> bool:
        """Reach the least value of an aim and keep it there. False if infeasible."""
        milp = self._milp
        # For an empty objective PuLP adds an unknown that breaks later CBC runs.
        anything = next(iter(milp.admitted.values()))
        milp.program.setObjective(aim if _varies(aim) else anything)
        while True:
            status = self._run()
            if status is SolveStatus.INFEASIBLE:
                return False
            if status is SolveStatus.UNKNOWN:
                raise OutOfTime
            is_underpriced = milp.extend_convex_costs()
            if not is_underpriced or self.best is None:
                self.best = milp.placement()
            if status is SolveStatus.FEASIBLE:
                raise OutOfTime
            if not is_underpriced:
                break
        if _varies(aim):
            reached = pulp.value(aim)
            is_whole = abs(reached - round(reached)) < 1e-4
            milp.require(aim <= (round(reached) if is_whole else reached + 1e-6))
        return True

    def _run(self) -> SolveStatus:
        milp = self._milp
        if milp.has_unproved_bounds:
            soon = Deadline(_OPTIMISTIC_SHARE * self._deadline.left)
            status = None if milp.impossible else self._engine.run(milp.program, soon)
            if status not in (SolveStatus.OPTIMAL, SolveStatus.FEASIBLE):
                raise _TooOptimistic
            milp.has_unproved_bounds = False
            if status is SolveStatus.OPTIMAL:
                return status
            self.best = milp.placement()
        if milp.impossible:
            return SolveStatus.INFEASIBLE
        return self._engine.run(milp.program, self._deadline)


def _varies(aim: Amount) -> bool:
    return any(pulp.lpSum([aim]).values())
