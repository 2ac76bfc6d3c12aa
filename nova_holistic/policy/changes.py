"""The rows that proposed servers can change. A decision evaluates only those."""

from collections.abc import Iterator, Sequence

from nova_holistic.policy import planning
from nova_holistic.policy.evaluation import TableEvaluator, bind
from nova_holistic.policy.program import (
    Aggregation,
    Body,
    DerivedTable,
    Match,
    PolicyTable,
    Values,
)
from nova_holistic.policy.syntax import Expression, Variable
from nova_holistic.policy.tables import CloudTable

#: Some variables, and values of them.
_Seeds = tuple[tuple[str, ...], list[Values]]


class Changes:
    """A row changes only if one of its proofs, old or new, uses a changed row."""

    def __init__(self, before: TableEvaluator, after: TableEvaluator) -> None:
        self._evaluators = (before, after)
        self._keys: dict[PolicyTable, list[Values]] = {}

    def keys(self, table: PolicyTable) -> list[Values]:
        """The fixed columns of every row that may change, and maybe of others."""
        if table not in self._keys:
            self._keys[table] = list(dict.fromkeys(self._find(table)))
        return self._keys[table]

    def _find(self, table: PolicyTable) -> Iterator[Values]:
        if isinstance(table, CloudTable):
            view = self._evaluators[1].view
            assert view
            yield from map(planning.picker(table.fixed), view.changes(table))
            return
        assert isinstance(table, DerivedTable)
        for rule in table.rules:
            terms = [rule.head[column] for column in table.fixed]
            for seeds in self._seeds(rule.body):
                yield from self._solve(rule.body, seeds, terms)

    def _solve(
        self, body: Body, seeds: _Seeds, terms: Sequence[Expression]
    ) -> Iterator[Values]:
        given, starts = seeds
        names = [term.name for term in terms if isinstance(term, Variable)]
        if set(names) <= set(given):
            # The caller looks these rows up anyway.
            read = planning.tuple_reader(terms, {n: at for at, n in enumerate(given)})
            yield from map(read, starts)
        elif starts:
            for evaluator in self._evaluators:
                for found in evaluator.solve(body, given, starts, terms):
                    yield found.values

    def _seeds(self, body: Body) -> Iterator[_Seeds]:
        for condition in body.conditions:
            if isinstance(condition, Match) and condition.table.depends_on_placement:
                fixed = condition.table.fixed
                used = [
                    n for n, column in enumerate(fixed) if column in condition.terms
                ]
                keys = map(planning.picker(used), self.keys(condition.table))
                yield bind([condition.terms[fixed[n]] for n in used], keys)
            elif isinstance(condition, Aggregation):
                yield from self._seeds_within(condition)

    def _seeds_within(self, aggregation: Aggregation) -> Iterator[_Seeds]:
        """Seeds from inside an aggregate.

        The outer variables have no values here, so only the body's matches are
        followed.
        """
        loose = aggregation.body.matches_alone
        matched = {
            term.name: term
            for match in loose.matches()
            for term in match.terms.values()
            if isinstance(term, Variable) and term.name in aggregation.shared
        }
        for seeds in self._seeds(aggregation.body):
            found = self._solve(loose, seeds, [*matched.values()])
            yield tuple(matched), list(dict.fromkeys(found))
