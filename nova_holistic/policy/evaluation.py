"""Evaluating tables from the top down, for many keys at a time.

The same evaluator checks a cloud and builds a MILP. If the proposed servers are plain
numbers, every truth is 0 or 1, and this is ordinary Datalog. If they are unknowns, each
row that could hold comes with the condition (its ``truth``) under which it does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.policy import algebra, builtins, planning
from nova_holistic.policy.algebra import Linear, Quantity, Truth
from nova_holistic.policy.cloud_view import CloudView
from nova_holistic.policy.planning import Assign, Filter, Fold, Join, picker
from nova_holistic.policy.program import Body, DerivedTable, PolicyTable, Values
from nova_holistic.policy.syntax import Expression, Term, Variable
from nova_holistic.policy.tables import CloudTable

#: A join may make this many rows, and some more for each row of the cloud it reads.
MAX_STEPS = 500_000
STEPS_PER_ROW = 20


class ResultRow(NamedTuple):
    """A row of a table, or a solution of a body."""

    values: Values
    truth: Truth = 1
    #: The row's severity minus one, where it holds. Always 0 unless ``with_severity``.
    excess: Quantity = 0


Lookup = Mapping[Values, Sequence[ResultRow]]


class TableEvaluator:
    def __init__(
        self,
        view: CloudView | None,
        with_severity: bool = False,
        fixed: "TableEvaluator | None" = None,
    ) -> None:
        """``fixed`` answers for the tables that do not depend on placement."""
        self.view = view
        self._with_severity = with_severity
        self._fixed = fixed
        self._known: dict[
            tuple[PolicyTable, tuple[int, ...]], dict[Values, list[ResultRow]]
        ] = {}
        self._fully_read: set[tuple[PolicyTable, tuple[int, ...]]] = set()
        self._steps = 0
        self.rows_read = 0
        self.max_steps = MAX_STEPS

    def rows(self, table: PolicyTable) -> Sequence[ResultRow]:
        return self.lookup(table, (), [()]).get((), ())

    def lookup(
        self, table: PolicyTable, columns: tuple[int, ...], keys: Iterable[Values]
    ) -> Lookup:
        """The rows by their values in some fixed columns. Other keys may appear too."""
        if isinstance(table, DerivedTable) and not table.rules:
            return _facts(table, columns)
        if self._fixed and not table.depends_on_placement:
            return self._fixed.lookup(table, columns, keys)
        known = self._known.setdefault((table, columns), {})
        if (table, columns) in self._fully_read:
            return known
        missing: dict[Values, list[ResultRow]] = {k: [] for k in keys if k not in known}
        if missing:
            is_scan = isinstance(table, CloudTable) and table.is_scan(columns)
            key_of = picker(columns)
            for found in self._find(table, columns, list(missing)):
                key = key_of(found.values)
                if is_scan or key in missing:
                    missing.setdefault(key, []).append(found)
            known.update(missing)
            if is_scan:
                self._fully_read.add((table, columns))
        return known

    def _find(
        self, table: PolicyTable, columns: tuple[int, ...], keys: Collection[Values]
    ) -> Iterable[ResultRow]:
        if isinstance(table, CloudTable):
            assert self.view
            rows = list(self.view.rows(table, columns, keys))
            self.rows_read += len(rows)
            truths = defaultdict(list)
            for row, truth in rows:
                if truth:
                    truths[row].append(truth)
            return [
                ResultRow(row, algebra.any_of(each)) for row, each in truths.items()
            ]

        assert isinstance(table, DerivedTable)
        facts = _facts(table, columns)
        proofs = [found for key in keys for found in facts.get(key, ())]
        for rule in table.rules:
            given, starts = bind([rule.head[column] for column in columns], keys)
            proofs += self.solve(rule.body, given, starts, rule.head)
        return self.distinct(
            proofs, table.fixed, self._with_severity and table.depends_on_placement
        )

    def solve(
        self,
        body: Body,
        given: tuple[str, ...],
        starts: Iterable[Values],
        terms: Sequence[Expression],
    ) -> list[ResultRow]:
        """The terms' values in each solution that extends one of the ``starts``.

        Each start has a value for each of the ``given`` variables.
        """
        return [found for _, found in self._solve(body, given, starts, terms)]

    def _solve(
        self,
        body: Body,
        given: tuple[str, ...],
        starts: Iterable[Values],
        terms: Sequence[Expression],
    ) -> list[tuple[Values, ResultRow]]:
        plan = planning.plan(body, given)
        solutions = [ResultRow((start, *start)) for start in starts]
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
                    solutions = list(self._aggregate(step, solutions))
            read = planning.tuple_reader(terms, plan.slots)
            return [(v[0], ResultRow(read(v), truth, e)) for v, truth, e in solutions]
        except OverflowError as error:
            raise body.position.fault(str(error)) from None

    def _spend(self, steps: int) -> None:
        self._steps += steps
        read = self.rows_read + (self._fixed.rows_read if self._fixed else 0)
        if self._steps > (most := self.max_steps + STEPS_PER_ROW * read):
            self._steps = 0
            raise OverflowError(
                f"runaway join: this rule takes evaluation past {most:,} rows; "
                "tie its tables together with shared variables"
            )

    def reset_steps(self) -> None:
        """Start a new allowance of steps."""
        self._steps = 0
        if self._fixed:
            self._fixed.reset_steps()

    def _join(self, step: Join, solutions: Sequence[ResultRow]) -> list[ResultRow]:
        keys = [step.key(each.values) for each in solutions]
        rows = self.lookup(step.table, step.columns, keys)
        matches = [rows.get(key, ()) for key in keys]
        # Count first, so that a runaway join takes neither time nor memory.
        self._spend(sum(map(len, matches)))
        new_values, both, joined = step.new_values, algebra.both, []
        for (values, truth, excess), each in zip(solutions, matches, strict=True):
            for row, holds, more in each:
                if together := both(truth, holds):
                    joined.append(
                        ResultRow(values + new_values(row), together, excess + more)
                    )
        return joined

    def _filter(
        self, step: Filter, solutions: Iterable[ResultRow]
    ) -> Iterator[ResultRow]:
        relation, is_negated = step.test.relation, step.test.is_negated
        meant = builtins.OPPOSITES[relation] if is_negated else relation
        for values, truth, excess in solutions:
            left, right = step.left(values), step.right(values)
            holds = builtins.compare(relation, left, right)
            if together := algebra.both(truth, 1 - holds if is_negated else holds):
                has_excess = self._with_severity and step.is_measured
                more = builtins.excess(meant, left, right) if has_excess else 0
                yield ResultRow(values, together, excess + more)

    def _aggregate(
        self, step: Fold, solutions: Sequence[ResultRow]
    ) -> Iterator[ResultRow]:
        aggregation = step.aggregation
        keys = [step.shared(each.values) for each in solutions]
        groups: dict[Values, list[ResultRow]] = {key: [] for key in keys}
        shared = tuple(aggregation.shared)
        for key, found in self._solve(
            aggregation.body, shared, groups, aggregation.terms
        ):
            if not any(value is None for value in found.values):
                groups[key].append(found)
        results = {
            key: self._fold(aggregation.function, x) for key, x in groups.items()
        }
        for (values, truth, excess), key in zip(solutions, keys, strict=True):
            result, exists = results[key]
            if together := algebra.both(truth, exists):
                yield ResultRow(values + result, together, excess)

    def _fold(self, function: str, found: Sequence[ResultRow]) -> tuple[Values, Truth]:
        """The aggregate's result, and the condition under which it has one."""
        if function == "not":
            return (), 1 - algebra.any_of([each.truth for each in found])
        if function == "count":
            columns = range(len(found[0].values) if found else 0)
            fixed = [
                column
                for column in columns
                if not any(isinstance(each.values[column], Linear) for each in found)
            ]
            rows = self.distinct(found, fixed, with_severity=False)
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
        self, proofs: Iterable[ResultRow], fixed: Sequence[int], with_severity: bool
    ) -> list[ResultRow]:
        """Merge equal rows, so that no two rows that hold are equal."""
        alike = defaultdict(list)
        for proof in proofs:
            alike[proof.values].append(proof)
        rows = [merge(each, with_severity) for each in alike.values()]
        if not rows or len(fixed) == len(rows[0].values):
            return rows
        by_key, key_of = defaultdict(list), picker(fixed)
        for row in rows:
            by_key[key_of(row.values)].append(row)
        return [
            row
            for each in by_key.values()
            for row in self._without_duplicates(each, with_severity)
        ]

    def _without_duplicates(
        self, rows: Sequence[ResultRow], with_severity: bool
    ) -> Iterator[ResultRow]:
        """Rows with unknowns may turn out equal. Only the first of them then holds."""
        if not any(isinstance(value, Linear) for row in rows for value in row.values):
            yield from rows
            return
        self._spend(len(rows) ** 2)

        def is_same(row: ResultRow, other: ResultRow) -> Truth:
            same = map(algebra.equal, row.values, other.values)
            return algebra.all_of([other.truth, *same])

        for nth, row in enumerate(rows):
            is_duplicate = algebra.any_of([is_same(row, other) for other in rows[:nth]])
            if truth := algebra.both(row.truth, 1 - is_duplicate):
                later = rows[nth + 1 :] if with_severity else ()
                more = (algebra.gated(is_same(row, x), 1 + x.excess) for x in later)
                yield ResultRow(row.values, truth, algebra.total([row.excess, *more]))


def merge(proofs: Sequence[ResultRow], with_severity: bool) -> ResultRow:
    """Merge the proofs of one row. Each proof adds to the row's severity."""
    if len(proofs) == 1:
        return proofs[0]
    truth = algebra.any_of([each.truth for each in proofs])
    excess = algebra.total(map(severity, proofs)) - 1 if with_severity else 0
    return ResultRow(proofs[0].values, truth, excess)


def severity(found: ResultRow) -> Quantity:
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


def _assign(step: Assign, solutions: Iterable[ResultRow]) -> Iterator[ResultRow]:
    for values, truth, excess in solutions:
        if (value := step.value(values)) is not None:
            yield ResultRow((*values, value), truth, excess)


def _facts(table: DerivedTable, columns: tuple[int, ...]) -> Lookup:
    if columns not in table.indexes:
        index: dict[Values, list[ResultRow]] = {}
        key_of = picker(columns)
        for row in table.facts:
            index.setdefault(key_of(row), []).append(ResultRow(row))
        table.indexes[columns] = index
    found: Lookup = table.indexes[columns]
    return found
