"""A PuLP problem, with helpers to add unknowns and rows."""

import itertools
from typing import Any

import pulp

from nova_holistic.model.plugins import Row
from nova_holistic.solver.convex_cost import TOLERANCE


class Program:
    def __init__(self) -> None:
        self.program = pulp.LpProblem("placement", pulp.LpMinimize)
        #: A row without unknowns is false. Solvers differ in how they treat one.
        self.impossible = False
        self._names = itertools.count()

    def variable(
        self, low: float | None, high: float | None, whole: bool = True
    ) -> Any:
        category = pulp.LpInteger if whole else pulp.LpContinuous
        return self.program.add_variable(f"v{next(self._names)}", low, high, category)

    def require(self, row: Row) -> None:
        if not isinstance(row, pulp.LpConstraint):
            self.impossible |= not row
        elif any(coefficient for _, coefficient in row.items()):
            self.program += row
        elif row.sense == pulp.LpConstraintEQ:
            self.impossible |= abs(row.constant) > TOLERANCE
        else:
            self.impossible |= row.constant * row.sense < -TOLERANCE
