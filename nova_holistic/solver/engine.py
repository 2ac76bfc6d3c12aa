"""Running a PuLP solver, and reading its answer with care."""

import enum
import time
from collections.abc import Callable
from operator import call
from typing import Any

import highspy
import pulp

from nova_holistic.model.errors import ConfigurationError
from nova_holistic.solver.clock import Deadline

_GAP = 1e-7
#: How far from a whole number a value may be and count as one.
_INTEGER_TOLERANCE = 1e-7
#: The time for the LP relaxation: at most these seconds, and this share of the limit.
_RELAXATION_TIME = 0.05

#: Calls a function with arguments in a thread where it may block for a long time.
Offload = Callable[..., object]


class SolveStatus(enum.Enum):
    OPTIMAL = enum.auto()
    #: Time ran out after a solution was found.
    FEASIBLE = enum.auto()
    INFEASIBLE = enum.auto()
    #: Time ran out before any solution was found.
    UNKNOWN = enum.auto()


class SolverFailed(Exception):
    """The solver gave up for some reason other than time, or its answer is wrong."""


class _Highs(pulp.HiGHS):  # type: ignore[misc]
    """Tries the LP relaxation first, which is much quicker and often integral."""

    def callSolver(self, lp: Any) -> None:
        model = lp.solverModel
        model.setOptionValue("solve_relaxation", True)
        model.setOptionValue("time_limit", _RELAXATION_TIME * min(1.0, self.timeLimit))
        model.run()
        if model.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            values = model.getSolution().col_value
            counts = (values[x.index] for x in lp.variables() if x.isInteger())
            if all(abs(each - round(each)) <= _INTEGER_TOLERANCE for each in counts):
                return
        model.clearSolver()
        model.setOptionValue("solve_relaxation", False)
        left = max(0.0, self.timeLimit - model.getRunTime())
        model.setOptionValue("time_limit", left)
        model.run()


class Engine:
    """Runs the configured MILP solver within a deadline."""

    def __init__(self, name: str, offload: Offload = call) -> None:
        self._name = name
        self._offload = offload
        known = name.lower() in ("highs", "cbc") or name in pulp.listSolvers()
        if not known or not self._create(1).available():
            others = set(pulp.listSolvers(onlyAvailable=True))
            choices = {"highs", "cbc"} | others - {"HiGHS", "PULP_CBC_CMD"}
            raise ConfigurationError.unknown("solver", name, choices)

    def _create(self, seconds: float) -> Any:
        options = {"msg": False, "timeLimit": seconds}
        exact = {"gapRel": 0, "gapAbs": _GAP}
        if self._name.lower() == "highs":
            # HiGHS is safe among threads and across forks only if it uses one thread.
            return _Highs(threads=1, **options, **exact)
        if self._name.lower() == "cbc":
            path = pulp.PULP_CBC_CMD.pulp_cbc_path
            return pulp.COIN_CMD(path=path, **options, **exact)
        return pulp.getSolver(self._name, **options)

    def run(self, program: Any, deadline: Deadline) -> SolveStatus:
        seconds = deadline.left
        if not seconds:
            return SolveStatus.UNKNOWN
        started = time.monotonic()
        solver = self._create(seconds)
        if isinstance(solver, pulp.LpSolver_CMD):
            # Waiting for a process blocks no other green thread.
            program.solve(solver)
        else:
            self._offload(program.solve, solver)
        # ``status`` says "Optimal" for any solution, so ``sol_status`` is read.
        if program.sol_status == pulp.LpSolutionOptimal:
            return SolveStatus.OPTIMAL
        if program.sol_status == pulp.LpSolutionIntegerFeasible:
            return SolveStatus.FEASIBLE
        # Stopped by its limit, CBC may call a feasible model infeasible.
        if time.monotonic() - started > seconds / 2:
            return SolveStatus.UNKNOWN
        if program.status == pulp.LpStatusInfeasible:
            return SolveStatus.INFEASIBLE
        raise SolverFailed(f"{self._name} ended as {pulp.LpStatus[program.status]}")
