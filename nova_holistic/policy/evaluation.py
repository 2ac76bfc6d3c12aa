"""Evaluating tables from the top down, for many keys at a time.

One evaluator serves both purposes. In a world of numbers every truth is 0 or 1, and
this is plain Datalog. Where arrivals are unknowns, each row that could hold comes
with the truth under which it does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.policy import algebra, builtins, planning
from nova_holistic.policy.algebra import Linear, Quantity, Truth
from nova_holistic.policy.planning import Assign, Filter, Gather, Join, picker
from nova_holistic.policy.program import Body, Derived, Table, Values
from nova_holistic.policy.syntax import Expression, Term, Variable
from nova_holistic.policy.tables import CloudTable
from nova_holistic.policy.world import World

#: A join may make this many rows, and some more for each row of the cloud it reads.
MOST_STEPS = 500_000
STEPS_PER_ROW = 20


class Found(NamedTuple):
    """A row of a table, or a solution of a body."""

    values: Values
    truth: Truth = 1
    #: Where it holds: its severity, less one. Always 0 unless grading.
    excess: Quantity = 0


Lookup = Mapping[Values, Sequence[Found]]


class Evaluator:
    def __init__(
        self,
        world: World | None,
        grading: bool = False,
        fixed: "Evaluator | None" = None,
    ) -> None:
        """``fixed`` answers for the tables that do not depend on placement."""
        self.world = world
        self._grading = grading
        self._fixed = fixed
        self._known: dict[tuple[Table, tuple[int, ...]], dict[Values, list[Found]]] = {}
        self._whole: set[tuple[Table, tuple[int, ...]]] = set()
        self._steps = 0
        self.rows_read = 0
        self.most_steps = MOST_STEPS

    def rows(self, table: Table) -> Sequence[Found]:
        return self.lookup(table, (), [()]).get((), ())

    def lookup(
        self, table: Table, columns: tuple[int, ...], keys: Iterable[Values]
    ) -> Lookup:
        """By their values in some fixed columns, at least the rows with these keys."""
        if isinstance(table, Derived) and not table.rules:
            return _facts(table, columns)
        if self._fixed and not table.moves:
            return self._fixed.lookup(table, columns, keys)
        known = self._known.setdefault((table, columns), {})
        if (table, columns) in self._whole:
            return known
        missing: dict[Values, list[Found]] = {k: [] for k in keys if k not in known}
        if missing:
            is_whole = isinstance(table, CloudTable) and table.is_scan(columns)
            key_of = picker(columns)
            for found in self._find(table, columns, list(missing)):
                key = key_of(found.values)
                if is_whole or key in missing:
                    missing.setdefault(key, []).append(found)
            known.update(missing)
            if is_whole:
                self._whole.add((table, columns))
        return known

    def _find(
        self, table: Table, columns: tuple[int, ...], keys: Collection[Values]
    ) -> Iterable[Found]:
        if isinstance(table, CloudTable):
            assert self.world
            rows = list(self.world.rows(table, columns, keys))
            self.rows_read += len(rows)
            truths = defaultdict(list)
            for row, truth in rows:
                if truth:
                    truths[row].append(truth)
            return [Found(row, algebra.any_of(each)) for row, each in truths.items()]

        assert isinstance(table, Derived)
        facts = _facts(table, columns)
        proofs = [found for key in keys for found in facts.get(key, ())]
        for rule in table.rules:
            given, starts = bind([rule.head[column] for column in columns], keys)
            proofs += self.solve(rule.body, given, starts, rule.head)
        return self.distinct(proofs, table.fixed, self._grading and table.moves)

    def solve(
        self,
        body: Body,
        given: tuple[str, ...],
        starts: Iterable[Values],
        terms: Sequence[Expression],
    ) -> list[Found]:
        """The terms of each solution that extends some values of ``given``."""
        return [found for _, found in self._solve(body, given, starts, terms)]

    def _solve(
        self,
        body: Body,
        given: tuple[str, ...],
        starts: Iterable[Values],
        terms: Sequence[Expression],
    ) -> list[tuple[Values, Found]]:
        plan = planning.plan(body, given)
        solutions = [Found((start, *start)) for start in starts]
        try:
            for step in plan.steps:
                if not solutions:
                    return []
                if isinstance(step, Join):
                    solutions = self._join(step, solutions)
                elif isinstance(step, Filter):
                    solutions = list(self._filter(step, solutions))
                elif isinstance(step, Assign):
                    solutions = list(_assign(step, solutions))
                else:
                    solutions = list(self._gather(step, solutions))
            read = planning.tuple_reader(terms, plan.slots)
            return [(v[0], Found(read(v), truth, e)) for v, truth, e in solutions]
        except OverflowError as error:
            raise body.place.fault(str(error)) from None

    def _spend(self, steps: int) -> None:
        self._steps += steps
        read = self.rows_read + (self._fixed.rows_read if self._fixed else 0)
        if self._steps > (most := self.most_steps + STEPS_PER_ROW * read):
            self._steps = 0
            raise OverflowError(
                f"runaway join: this rule takes evaluation past {most:,} rows; "
                "tie its tables together with shared variables"
            )

    def begin(self) -> None:
        """Start a new allowance of steps."""
        self._steps = 0
        if self._fixed:
            self._fixed.begin()

    def _join(self, step: Join, solutions: Sequence[Found]) -> list[Found]:
        keys = [step.key(each.values) for each in solutions]
        rows = self.lookup(step.table, step.columns, keys)
        matches = [rows.get(key, ()) for key in keys]
        # Before any row is made, so that a runaway takes neither time nor memory.
        self._spend(sum(map(len, matches)))
        news, both, joined = step.news, algebra.both, []
        for (values, truth, excess), each in zip(solutions, matches, strict=True):
            for row, holds, more in each:
                if together := both(truth, holds):
                    joined.append(Found(values + news(row), together, excess + more))
        return joined

    def _filter(self, step: Filter, solutions: Iterable[Found]) -> Iterator[Found]:
        relation, is_negated = step.test.relation, step.test.is_negated
        meant = builtins.OPPOSITES[relation] if is_negated else relation
        for values, truth, excess in solutions:
            left, right = step.left(values), step.right(values)
            holds = builtins.compare(relation, left, right)
            if together := algebra.both(truth, 1 - holds if is_negated else holds):
                graded = self._grading and step.is_measured
                more = builtins.excess(meant, left, right) if graded else 0
                yield Found(values, together, excess + more)

    def _gather(self, step: Gather, solutions: Sequence[Found]) -> Iterator[Found]:
        tally = step.tally
        keys = [step.shared(each.values) for each in solutions]
        groups: dict[Values, list[Found]] = {key: [] for key in keys}
        shared = tuple(tally.shared)
        for key, found in self._solve(tally.body, shared, groups, tally.terms):
            if not any(value is None for value in found.values):
                groups[key].append(found)
        results = {key: self._fold(tally.function, x) for key, x in groups.items()}
        for (values, truth, excess), key in zip(solutions, keys, strict=True):
            result, exists = results[key]
            if together := algebra.both(truth, exists):
                yield Found(values + result, together, excess)

    def _fold(self, function: str, found: Sequence[Found]) -> tuple[Values, Truth]:
        """The result, and whether there is one."""
        if function == "not":
            return (), 1 - algebra.any_of([each.truth for each in found])
        if function == "count":
            columns = range(len(found[0].values) if found else 0)
            fixed = [
                column
                for column in columns
                if not any(isinstance(each.values[column], Linear) for each in found)
            ]
            rows = self.distinct(found, fixed, grading=False)
            return (algebra.total(each.truth for each in rows),), 1
        numbers = [(v[0], truth) for v, truth, _ in found if not isinstance(v[0], str)]
        if function == "sum":
            return (algebra.total(algebra.gated(t, v) for v, t in numbers),), 1
        if not numbers:
            return (), 0
        sign = 1 if function == "max" else -1
        floor = min(algebra.low(sign * value) for value, _ in numbers)
        rises = [algebra.gated(truth, sign * value - floor) for value, truth in numbers]
        exists = algebra.any_of([truth for _, truth in numbers])
        return (sign * (algebra.greatest(rises) + floor),), exists

    def distinct(
        self, proofs: Iterable[Found], fixed: Sequence[int], grading: bool
    ) -> list[Found]:
        """Rows of which no two both hold and are equal."""
        alike = defaultdict(list)
        for proof in proofs:
            alike[proof.values].append(proof)
        rows = [merge(each, grading) for each in alike.values()]
        if not rows or len(fixed) == len(rows[0].values):
            return rows
        rivals, key_of = defaultdict(list), picker(fixed)
        for row in rows:
            rivals[key_of(row.values)].append(row)
        return [row for each in rivals.values() for row in self._firsts(each, grading)]

    def _firsts(self, rows: Sequence[Found], grading: bool) -> Iterator[Found]:
        """Where quantities turn out equal, the first row stands for them all."""
        if not any(isinstance(value, Linear) for row in rows for value in row.values):
            yield from rows
            return
        self._spend(len(rows) ** 2)

        def twin(row: Found, other: Found) -> Truth:
            same = map(algebra.equal, row.values, other.values)
            return algebra.all_of([other.truth, *same])

        for nth, row in enumerate(rows):
            is_late = algebra.any_of([twin(row, other) for other in rows[:nth]])
            if truth := algebra.both(row.truth, 1 - is_late):
                later = rows[nth + 1 :] if grading else ()
                more = (algebra.gated(twin(row, x), 1 + x.excess) for x in later)
                yield Found(row.values, truth, algebra.total([row.excess, *more]))


def merge(proofs: Sequence[Found], grading: bool) -> Found:
    """One row from its proofs. Each of them adds to its severity."""
    if len(proofs) == 1:
        return proofs[0]
    truth = algebra.any_of([each.truth for each in proofs])
    excess = algebra.total(map(severity, proofs)) - 1 if grading else 0
    return Found(proofs[0].values, truth, excess)


def severity(found: Found) -> Quantity:
    return algebra.gated(found.truth, 1 + found.excess)


def bind(
    terms: Sequence[Term], keys: Iterable[Values]
) -> tuple[tuple[str, ...], list[Values]]:
    """The variables among the terms, and their values for each key that fits."""
    first: dict[str, int] = {}
    for nth, term in enumerate(terms):
        if isinstance(term, Variable):
            first.setdefault(term.name, nth)
    if len(first) < len(terms):
        expected = planning.tuple_reader(terms, first)
        keys = [key for key in keys if expected(key) == key]
    return tuple(first), list(dict.fromkeys(map(picker([*first.values()]), keys)))


def _assign(step: Assign, solutions: Iterable[Found]) -> Iterator[Found]:
    for values, truth, excess in solutions:
        if (value := step.value(values)) is not None:
            yield Found((*values, value), truth, excess)


def _facts(table: Derived, columns: tuple[int, ...]) -> Lookup:
    if columns not in table.indexes:
        index: dict[Values, list[Found]] = {}
        key_of = picker(columns)
        for row in table.facts:
            index.setdefault(key_of(row), []).append(Found(row))
        table.indexes[columns] = index
    found: Lookup = table.indexes[columns]
    return found
