"""A problem as a MILP in PuLP."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pulp

from nova_holistic.model.layout import Amount, Key, Placement, Slot
from nova_holistic.model.plugins import Constraint, Model, Row
from nova_holistic.model.problem import Problem, Request, RequestRole
from nova_holistic.solver.convex_cost import (
    TOLERANCE,
    ConvexCost,
    cheapest_split,
    solved,
)
from nova_holistic.solver.program import Program
from nova_holistic.solver.splitting import by_whole, likeness


class _Rising(NamedTuple):
    view: "_View"
    servers: Mapping[Any, Amount]
    price: Callable[[Any, int], float]


class Formulation(Program):
    """The unknowns and the rows; the objective is up to the caller.

    y[r] says whether request r is placed, and x[k, o] counts the servers of kind k
    that take option o. Members yet to come have counts of their own.
    """

    def __init__(self, problem: Problem, constraints: Iterable[Constraint]) -> None:
        super().__init__()
        self.problem = problem
        self.convex_costs: list[ConvexCost] = []
        #: Whether ``optimistic_aim`` has added rows that may make the model infeasible.
        self.has_unproved_bounds = False
        #: The most that a sum of unknowns can be, by their names.
        self.caps: dict[frozenset[str], int] = {}
        #: Within ``optimistic_aim``: the rising prices so far, by their placeholders.
        self.deferred: dict[Any, _Rising] | None = None
        self.admitted: dict[Request, Amount] = {}
        for pieces in by_whole(problem.requests):
            self.admitted |= dict.fromkeys(pieces, self.variable(0, 1))
        self.choices: dict[Hashable, Amount] = {}
        self._break_symmetry()

        coming = [r for r in problem.requests if r.role is not RequestRole.REQUESTED]
        self._now = self._slots(problem.requested)
        self._later = self._slots(coming)
        self.model = _View(self, problem.requested, self._now)
        if coming:
            self.model.eventual = _View(self, problem.requests, self._now + self._later)
        for constraint in constraints:
            for view in self.model.views:
                for row in constraint.rows(view):
                    self.impose(row)

    def impose(self, row: Row) -> None:
        """Require the row, and tighten the upper bounds that it implies.

        Tight bounds shrink the model: a host that can take one server needs no
        ConvexCost.
        """
        self.require(row)
        if not isinstance(row, pulp.LpConstraint) or row.sense != pulp.LpConstraintLE:
            return
        terms = list(row.items())
        if row.constant > 0 or not all(
            factor > 0 and x.lowBound == 0 and x.cat == pulp.LpInteger
            for x, factor in terms
        ):
            return
        for unknown, factor in terms:
            most = math.floor(-row.constant / factor + TOLERANCE)
            unknown.upBound = min(unknown.upBound, most)
        if len(terms) > 1 and (names := _addends(row)):
            most = math.floor(-row.constant + TOLERANCE)
            self.caps[names] = min(most, self.caps.get(names, most))

    def optimistic_aim(self, aims: Iterator[Amount]) -> Amount | None:
        """The next aim, assuming that every request is placed.

        If the aim is just a sum of rising prices, its lower bound needs no solver. This
        adds rows that allow only that value, and returns it. If the model is still
        feasible, the result is exact, and saves a solve and the convex costs.
        """
        deferred = self.deferred = {}
        aim = next(aims, None)
        self.deferred = None
        for placeholder, (view, servers, price) in deferred.items():
            least = (
                view.restrict_to_cheapest(servers, price)
                if placeholder is aim
                else None
            )
            if least is None:
                self.require(placeholder == view.rising(servers, price))
            else:
                placeholder.lowBound = placeholder.upBound = aim = least
                self.has_unproved_bounds = True
        return aim

    def placement(self) -> Placement:
        """The solver's last answer."""
        placed = {r for r, unknown in self.admitted.items() if solved(unknown)}
        now, later = (
            [s._replace(servers=n) for s in slots if (n := solved(s.servers))]
            for slots in (self._now, self._later)
        )
        choices = frozenset(key for key, x in self.choices.items() if solved(x))
        return Placement(self.problem, now, placed, later=later, choices=choices)

    def extend_convex_costs(self) -> bool:
        """Add lines if the last solution was underpriced, and return whether it was."""
        if not any(convex.is_underpriced() for convex in self.convex_costs):
            return False
        # Extend all of them, or the next solution would only move to another short one.
        for convex in self.convex_costs:
            convex.extend()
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
        """Among identical requests, place the older first."""
        older: dict[object, Any] = {}
        for pieces in by_whole(self.problem.requests):
            key, unknown = (likeness(pieces), pieces[0].role), self.admitted[pieces[0]]
            if key in older:
                self.require(unknown <= older[key])
            older[key] = unknown


def _addends(expression: Any) -> frozenset[str] | None:
    """The names of an expression's unknowns, if every coefficient is 1."""
    terms = list(expression.items())
    if all(factor == 1 for _, factor in terms):
        return frozenset(unknown.name for unknown, _ in terms)
    return None


class _View(Model):
    """The Model that plugins see: some of a formulation's requests and slots."""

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

    def chosen(self, choice: Hashable) -> Amount:
        if choice not in self._owner.choices:
            self._owner.choices[choice] = self.binary()
        return self._owner.choices[choice]

    def total(self, amounts: Iterable[Amount]) -> Amount:
        return pulp.lpSum(amounts)

    def binary(self) -> Amount:
        return self._owner.variable(0, 1)

    def number(self, low: int, high: int) -> Amount:
        return self._owner.variable(low, high)

    def require(self, row: Row) -> None:
        self._owner.impose(row)

    def most(self, amount: Amount) -> float:
        is_sum = isinstance(amount, pulp.LpAffineExpression)
        expression = amount if is_sum else pulp.lpSum([amount])
        highest: float = expression.constant
        for unknown, coefficient in expression.items():
            bound = unknown.upBound if coefficient > 0 else unknown.lowBound
            highest += math.inf if bound is None else coefficient * bound
        if self._owner.caps and (names := _addends(expression)) in self._owner.caps:
            return min(highest, float(self._owner.caps[names] + expression.constant))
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
        if self._owner.deferred is not None:
            placeholder = self._owner.variable(None, None, whole=False)
            self._owner.deferred[placeholder] = _Rising(self, servers, price)
            return placeholder
        depth = math.ceil(self._servers / max(1, len(servers))) + 2
        costs = []
        for key, amount in servers.items():
            most = self._most_servers(amount)
            if most <= 1 or price(key, most - 1) <= price(key, 0) + TOLERANCE:
                costs.append(price(key, 0) * amount)
                continue
            cost = self._owner.variable(None, None, whole=False)
            convex = ConvexCost(
                cost,
                self._named(amount),
                partial(price, key),
                most,
                self._owner.require,
            )
            convex.add_lines(depth)
            self._owner.convex_costs.append(convex)
            costs.append(convex.cost)
        return self.total(costs)

    def restrict_to_cheapest(
        self, servers: Mapping[Key, Amount], price: Callable[[Key, int], float]
    ) -> float | None:
        """Allow only the cheapest splits, and return their cost; None if unknown."""
        total = self.total(servers.values())
        names = _addends(total) or ()
        kinds = {slot.kind for slot in self.slots if slot.servers.name in names}
        if total.constant or len(names) != len(self.slots_of(kinds)):
            return None
        room = {key: self._most_servers(amount) for key, amount in servers.items()}
        count = sum(r.count for r in self.requests if r.kind in kinds)
        if not (split := cheapest_split(count, room, price)):
            return None
        for key, allowed in split.counts.items():
            if allowed[-1] < room[key]:
                self._owner.impose(servers[key] <= allowed[-1])
            if allowed[0]:
                self._owner.require(servers[key] >= allowed[0])
        return split.cost

    def _named(self, servers: Amount) -> Amount:
        """One unknown for a long sum, which would otherwise be in every line."""
        if len(pulp.lpSum([servers])) <= 1:
            return servers
        unknown = self._owner.variable(0, self._most_servers(servers))
        self._owner.require(unknown == servers)
        return unknown
