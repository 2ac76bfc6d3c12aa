"""A MILP of any shape, with aims that are minimised one after another."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pulp

from nova_holistic.model.layout import Amount
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.convex_cost import solved
from nova_holistic.solver.engine import Engine, SolveStatus
from nova_holistic.solver.program import Program

_SLACK = 1e-4


class Solution(NamedTuple):
    aims: list[float]
    watched: Sequence[int]
    is_optimal: bool


class RankedProgram(Program):
    """A MILP with ranked aims. Every aim must be at least zero."""

    def number(self, low: int, high: int) -> Amount:
        return self.variable(low, high)

    def total(self, amounts: Iterable[Amount]) -> Amount:
        return pulp.lpSum(amounts)

    def positive_part(self, amount: Amount) -> Amount:
        """max(0, amount). It is exact only where it is minimised."""
        low, high = _bounds(amount)
        if low >= 0 or high <= 0:
            return amount if high > 0 else 0
        unknown = self.variable(0, high, whole=False)
        self.require(unknown >= amount)
        return unknown

    def is_positive(self, amount: Amount) -> Amount:
        """1 if a whole amount is above 0, else 0. Exact only where it is minimised."""
        low, high = _bounds(amount)
        if low > 0 or high <= 0:
            return int(high > 0)
        unknown = self.number(0, 1)
        self.require(amount <= high * unknown)
        return unknown

    def solve(
        self,
        leading: Sequence[Amount],
        rest: Sequence[Amount],
        watched: Sequence[Amount],
        engine: Engine,
        deadline: Deadline,
    ) -> Solution | None:
        """Minimise ``leading``, then ``rest``, and read the values of ``watched``.

        The leading aims can usually all reach their lower bounds, so that is tried
        first.
        """
        aims = [self.total([aim]) for aim in (*leading, *rest)]
        lower_bounds = [max(0.0, _bounds(aim)[0]) for aim in aims]
        caps = [self.variable(None, None, whole=False) for _ in aims]
        for aim, cap in zip(aims, caps, strict=True):
            self.require(aim <= cap)

        def minimise(aim: Amount, by: Deadline) -> SolveStatus:
            self.program.setObjective(aim + 0 * caps[0])
            return engine.run(self.program, by)

        def read(status: SolveStatus) -> Solution:
            values = [round(aim.value() or 0, 4) for aim in aims]
            chosen = [solved(each) for each in watched]
            return Solution(values, chosen, status is SolveStatus.OPTIMAL)

        if self.impossible:
            return None
        best, first = None, len(leading)
        for cap, floor in zip(caps[:first], lower_bounds, strict=False):
            cap.upBound = floor + _SLACK
        status = minimise(aims[first], Deadline(deadline.left / 2))
        if status in (SolveStatus.OPTIMAL, SolveStatus.FEASIBLE):
            best = read(status)
            caps[first].upBound, first = best.aims[first] + _SLACK, first + 1
        else:
            first = 0
            for cap in caps:
                cap.upBound = None
        is_optimal = not best or best.is_optimal
        for nth in range(first, len(aims)):
            if any(aims[nth].values()) and not (
                best and best.aims[nth] <= lower_bounds[nth]
            ):
                # Half the time is kept back, so a hard aim leaves some for later ones.
                share = 1 if nth == len(aims) - 1 else 0.5
                status = minimise(aims[nth], Deadline(share * deadline.left))
                is_optimal &= status is SolveStatus.OPTIMAL
                if status in (SolveStatus.OPTIMAL, SolveStatus.FEASIBLE):
                    found = read(status)
                    # The earlier aims are capped. They differ only by the slack.
                    found.aims[:nth] = (best or found).aims[:nth]
                    best = min(found, best or found, key=lambda each: each.aims)
            if best:
                caps[nth].upBound = best.aims[nth] + _SLACK
        return best and best._replace(is_optimal=is_optimal)


def _bounds(amount: Any) -> tuple[float, float]:
    expression = pulp.lpSum([amount])
    low = high = expression.constant
    for unknown, weight in expression.items():
        least = -math.inf if unknown.lowBound is None else unknown.lowBound
        most = math.inf if unknown.upBound is None else unknown.upBound
        if weight:
            low += weight * (least if weight > 0 else most)
            high += weight * (most if weight > 0 else least)
    return low, high
