"""A problem as a MILP in PuLP."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pulp

from nova_holistic.model.layout import Amount, Key, Placement, Slot
from nova_holistic.model.plugins import Constraint, Model, Row
from nova_holistic.model.problem import Problem, Request, Role

_TOLERANCE = 1e-9


class Formulation:
    """The unknowns and the rows; the objective is up to the caller.

    y[r] says whether request r is placed, and x[k, o] counts the servers of kind k
    that take option o. Members yet to come have counts of their own.
    """

    def __init__(self, problem: Problem, constraints: Iterable[Constraint]) -> None:
        self.problem = problem
        self.program = pulp.LpProblem("placement", pulp.LpMinimize)
        #: Set when a row without unknowns is false, which solvers handle unevenly.
        self.impossible = False
        self.ladders: list[Ladder] = []
        self._names = itertools.count()
        self.admitted = {request: self.variable(0, 1) for request in problem.requests}
        self._break_symmetry()

        coming = [r for r in problem.requests if r.role is not Role.REQUESTED]
        self._now = self._slots(problem.requested)
        self._later = self._slots(coming)
        self.model = _View(self, problem.requested, self._now)
        if coming:
            self.model.eventual = _View(self, problem.requests, self._now + self._later)
        for constraint in constraints:
            for view in self.model.views:
                for row in constraint.rows(view):
                    self.require(row)
                    _tighten(row)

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
            self.impossible |= abs(row.constant) > _TOLERANCE
        else:
            self.impossible |= row.constant * row.sense < -_TOLERANCE

    def placement(self) -> Placement:
        """The solver's last answer."""
        placed = {r for r, unknown in self.admitted.items() if _whole(unknown)}
        now, later = (
            [s._replace(servers=n) for s in slots if (n := _whole(s.servers))]
            for slots in (self._now, self._later)
        )
        return Placement(self.problem, now, placed, later=later)

    def deepen_ladders(self) -> bool:
        """Mend the prices if the last solution was underpriced, and say if it was."""
        if not any(ladder.is_underpriced() for ladder in self.ladders):
            return False
        # All of them, or the next solution would only move to another short one.
        for ladder in self.ladders:
            ladder.deepen()
        return True

    def _slots(self, requests: Sequence[Request]) -> list[Slot]:
        slots = []
        for kind in dict.fromkeys(request.kind for request in requests):
            wanted = sum(r.count for r in requests if r.kind is kind)
            for option in kind.options:
                if room := self.problem.room(option, wanted):
                    slots.append(Slot(kind, option, self.variable(0, room)))
        return slots

    def _break_symmetry(self) -> None:
        older: dict[object, Any] = {}
        for request, unknown in self.admitted.items():
            likeness = (request.kind, request.count, request.role, request.size)
            if likeness in older:
                self.require(unknown <= older[likeness])
            older[likeness] = unknown


def _tighten(row: Row) -> None:
    """Bound each unknown of a cap by it. A host that can take one needs no ladder."""
    if not isinstance(row, pulp.LpConstraint) or row.sense != pulp.LpConstraintLE:
        return
    terms = list(row.items())
    if row.constant <= 0 and all(f > 0 and x.lowBound == 0 for x, f in terms):
        for unknown, factor in terms:
            if unknown.cat == pulp.LpInteger:
                most = math.floor(-row.constant / factor + _TOLERANCE)
                unknown.upBound = min(unknown.upBound, most)


def _whole(amount: Amount) -> int:
    return round(pulp.value(amount) or 0)


class Ladder:
    """A convex price, as an unknown held above a line for each rung.

    A host with room for 500 servers seldom gets five, so rungs are laid only as
    deep as solutions reach. Missing rungs can only understate the price, so an
    optimum that needs none of them is the true optimum.
    """

    def __init__(
        self,
        owner: Formulation,
        servers: Amount,
        price: Callable[[int], float],
        most: int,
    ) -> None:
        self._most = most
        self._owner = owner
        self._servers = servers
        self._price = price
        self._depth = 0
        self._paid = 0.0
        self._last_price = -math.inf
        self.cost = owner.variable(None, None, whole=False)

    def lay(self, depth: int) -> None:
        depth = min(depth, self._most)
        for nth in range(self._depth, depth):
            price = self._price(nth)
            if price > self._last_price + _TOLERANCE:
                line = price * self._servers + (self._paid - price * nth)
                self._owner.require(self.cost >= line)
            self._paid += price
            self._last_price = price
        self._depth = max(self._depth, depth)

    def is_underpriced(self) -> bool:
        """Whether the last solution went past the rungs, to where prices are higher."""
        servers = _whole(self._servers)
        return (
            servers > self._depth
            and self._price(servers - 1) > self._last_price + _TOLERANCE
        )

    def deepen(self) -> None:
        self.lay(max(2 * self._depth, _whole(self._servers) + 1))


class _View(Model):
    def __init__(
        self, owner: Formulation, requests: Sequence[Request], slots: Sequence[Slot]
    ) -> None:
        self._owner = owner
        self._servers = sum(request.count for request in requests)
        self._indicators: dict[frozenset[tuple[str, float]], Amount] = {}
        self.problem = owner.problem
        self.requests = requests
        self.slots = slots
        self.eventual = self

    def admitted(self, request: Request) -> Amount:
        return self._owner.admitted[request]

    def total(self, amounts: Iterable[Amount]) -> Amount:
        return pulp.lpSum(amounts)

    def binary(self) -> Amount:
        return self._owner.variable(0, 1)

    def most(self, amount: Amount) -> float:
        expression = pulp.lpSum([amount])
        highest: float = expression.constant
        for unknown, coefficient in expression.items():
            bound = unknown.upBound if coefficient > 0 else unknown.lowBound
            highest += math.inf if bound is None else coefficient * bound
        return highest

    def _most_servers(self, servers: Amount) -> int:
        return int(min(self._servers, self.most(servers)))

    def any(self, servers: Amount) -> Amount:
        most = self._most_servers(servers)
        if most <= 1:
            return servers
        servers = pulp.lpSum([servers])
        terms = [(unknown.name, factor) for unknown, factor in servers.items()]
        key = frozenset([*terms, ("", servers.constant)])
        if key not in self._indicators:
            indicator = self._indicators[key] = self.binary()
            self._owner.require(servers <= most * indicator)
            self._owner.require(servers >= indicator)
        return self._indicators[key]

    def rising(
        self, servers: Mapping[Key, Amount], price: Callable[[Key, int], float]
    ) -> Amount:
        depth = math.ceil(self._servers / max(1, len(servers))) + 2
        costs = []
        for key, amount in servers.items():
            most = self._most_servers(amount)
            if most <= 1 or price(key, most - 1) <= price(key, 0) + _TOLERANCE:
                costs.append(price(key, 0) * amount)
                continue
            ladder = Ladder(self._owner, self._named(amount), partial(price, key), most)
            ladder.lay(depth)
            self._owner.ladders.append(ladder)
            costs.append(ladder.cost)
        return self.total(costs)

    def _named(self, servers: Amount) -> Amount:
        """One unknown for a long sum, which would otherwise be in every rung."""
        if len(pulp.lpSum([servers])) <= 1:
            return servers
        unknown = self._owner.variable(0, self._most_servers(servers))
        self._owner.require(unknown == servers)
        return unknown
