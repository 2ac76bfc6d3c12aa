"""Ordering a body's conditions so that each reads few rows."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeGuard

from nova_holistic.policy.builtins import FUNCTIONS, Value
from nova_holistic.policy.program import (
    Aggregation,
    Body,
    Condition,
    DerivedTable,
    Match,
    PolicyTable,
    Predicate,
    Values,
)
from nova_holistic.policy.syntax import Expression, FunctionCall, Variable, variables
from nova_holistic.policy.tables import CloudTable

#: Reads from a solution, which is a tuple that grows with each step.
Reader = Callable[[Values], Any]


class Join(NamedTuple):
    table: PolicyTable
    columns: tuple[int, ...]
    key: Reader
    #: From a row, the values of the new variables.
    new_values: Reader


class Filter(NamedTuple):
    test: Predicate
    left: Reader
    right: Reader
    is_measured: bool


class Assign(NamedTuple):
    value: Reader


class Fold(NamedTuple):
    aggregation: Aggregation
    shared: Reader


Step = Join | Filter | Assign | Fold


class QueryPlan(NamedTuple):
    steps: Sequence[Step]
    #: Each variable's index in a solution. Index 0 holds the solution's start values.
    slots: dict[str, int]
    #: About how many rows the plan reads for each start.
    size: float


def picker(positions: Sequence[int]) -> Reader:
    """Like ``itemgetter``, but it always gives a tuple."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(
        slice(positions[0], positions[0] + 1) if positions else slice(0)
    )


def reader(expression: Expression, slots: dict[str, int]) -> Reader:
    """A function that evaluates the expression, or gives None if it is undefined."""
    if isinstance(expression, Variable):
        return operator.itemgetter(slots[expression.name])
    if not isinstance(expression, FunctionCall):
        return lambda _: expression
    function = FUNCTIONS[expression.function][1]
    operands = [reader(each, slots) for each in expression.operands]

    def apply(values: Values) -> Value | None:
        found = [operand(values) for operand in operands]
        return None if any(each is None for each in found) else function(*found)

    return apply


def tuple_reader(expressions: Sequence[Expression], slots: dict[str, int]) -> Reader:
    names = [each.name for each in expressions if isinstance(each, Variable)]
    if len(names) == len(expressions):
        return picker([slots[name] for name in names])
    readers = [reader(each, slots) for each in expressions]
    return lambda values: tuple([read(values) for read in readers])


def names_in(expression: Expression) -> set[str]:
    return {variable.name for variable in variables(expression)}


def is_written(term: Expression) -> TypeGuard[Variable]:
    """Whether the term is a variable that the policy's author wrote.

    The compiler's own are numbered, and only a Match or an Aggregation may set them.
    """
    return isinstance(term, Variable) and not term.name[0].isdigit()


def assignment(
    test: Predicate, known: Collection[str], measured: Collection[str]
) -> tuple[str, Expression] | None:
    """The variable that the test can give a value, and that value."""
    if test.relation == "=" and not test.is_negated:
        for target, value in ((test.left, test.right), (test.right, test.left)):
            if is_written(target) and target.name not in known:
                needed = names_in(value)
                is_usable = target.name in measured or needed.isdisjoint(measured)
                if is_usable and all(name in known for name in needed):
                    return target.name, value
    return None


def plan(body: Body, given: tuple[str, ...]) -> QueryPlan:
    if given not in body.plans:
        body.plans[given] = _plan(body, given)
    found: QueryPlan = body.plans[given]
    return found


def _plan(body: Body, given: Sequence[str]) -> QueryPlan:
    slots = {name: nth for nth, name in enumerate(given, 1)}
    steps: list[Step] = []
    left, size = list(body.conditions), 1.0
    while left:
        costs = [_cost(each, slots, body.measured) for each in left]
        step = _step(left.pop(costs.index(min(costs))), slots, body.measured)
        steps.append(step)
        if isinstance(step, Join):
            size *= max(1, min(costs))
    return QueryPlan(steps, slots, size)


def known_columns(match: Match, known: Collection[str]) -> tuple[int, ...]:
    return tuple(
        column
        for column, term in sorted(match.terms.items())
        if not isinstance(term, Variable) or term.name in known
    )


def _cost(
    condition: Condition, known: Collection[str], measured: Collection[str]
) -> float:
    if isinstance(condition, Match):
        return size(condition.table, known_columns(condition, known))
    if isinstance(condition, Aggregation):
        if all(name in known for name in condition.shared):
            return plan(condition.body, tuple(condition.shared)).size + 1
    elif assignment(condition, known, measured) or all(
        name in known for name in names_in(condition.left) | names_in(condition.right)
    ):
        return 0
    return float("inf")


def size(table: PolicyTable, known: tuple[int, ...]) -> float:
    if isinstance(table, CloudTable):
        return table.size(known)
    assert isinstance(table, DerivedTable)
    # Facts are in memory, so they are joined before a cloud table of the same size.
    rows = min(0.5, len(table.facts)) if known else len(table.facts) / 2
    for rule in table.rules:
        rows += plan(rule.body, given_by(rule.head, known)).size
    return min(rows, 1e100)


def given_by(head: Sequence[Expression], columns: Sequence[int]) -> tuple[str, ...]:
    terms = (head[column] for column in columns)
    return tuple(dict.fromkeys(t.name for t in terms if isinstance(t, Variable)))


def _step(
    condition: Condition, slots: dict[str, int], measured: frozenset[str]
) -> Step:
    def learn(name: str) -> None:
        slots[name] = len(slots) + 1

    if isinstance(condition, Match):
        columns = known_columns(condition, slots)
        key = tuple_reader([condition.terms[column] for column in columns], slots)
        new_values = [column for column in condition.terms if column not in columns]
        for name in given_by(
            [condition.terms[c] for c in new_values], range(len(new_values))
        ):
            learn(name)
        return Join(condition.table, columns, key, picker(new_values))
    if isinstance(condition, Aggregation):
        if condition.result:
            learn(condition.result)
        return Fold(condition, picker([slots[name] for name in condition.shared]))
    if assigned := assignment(condition, slots, measured):
        learn(assigned[0])
        return Assign(reader(assigned[1], slots))
    left, right = condition.left, condition.right
    is_measured = not measured.isdisjoint(names_in(left) | names_in(right))
    return Filter(condition, reader(left, slots), reader(right, slots), is_measured)
