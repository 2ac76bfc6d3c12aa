"""Checking one rule, and putting it in the form that is evaluated."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import networkx

from nova_holistic.model.text import quoted
from nova_holistic.model.typos import nearest
from nova_holistic.policy import builtins, planning
from nova_holistic.policy.errors import Position
from nova_holistic.policy.program import (
    Aggregation,
    Body,
    CompiledRule,
    Condition,
    Match,
    PolicyTable,
    Predicate,
)
from nova_holistic.policy.syntax import (
    ANYTHING,
    AggregateCall,
    Atom,
    Clause,
    Comparison,
    Expression,
    FunctionCall,
    Literal,
    Term,
    Variable,
    variables,
)

#: The table that an atom reads, or None if it is a builtin.
Resolver = Callable[[Atom], PolicyTable | None]

_MAX_UNRELATED = 2
_LARGE = 10_000


def compile_rule(
    clause: Clause, head: Sequence[Term], resolve: Resolver
) -> CompiledRule:
    wanted = [term for term in head if isinstance(term, Variable)]
    compiler = _BodyCompiler(resolve, itertools.count(), clause.head.position)
    body = compiler.body(clause.body, wanted)
    _refuse_cross_joins(body)
    return CompiledRule(head, body)


def arguments(atom: Atom, columns: Sequence[str]) -> dict[int, Term]:
    """An atom's terms by column. If any column is named, others may be left out."""
    count, given = len(columns), len(atom.positional)
    if given > count or (given < count and not atom.named):
        names = f" ({', '.join(columns)})" if count and columns[0] != "1" else ""
        noun = "column" if count == 1 else "columns"
        raise atom.position.fault(
            f"wrong arity: {atom.table} has {count} {noun}{names}, not {given}"
        )
    terms = dict(enumerate(atom.positional))
    for column, term in atom.named:
        if not columns or columns[0] == "1":
            cause = (
                f"the columns of {atom.table} have no names; declare them with @table"
            )
            raise column.position.fault(cause)
        if column.name not in columns:
            raise column.position.fault(
                f"{atom.table} has no column {quoted(column.name)}; "
                f"did you mean {nearest(column.name, columns)}?"
            )
        if columns.index(column.name) in terms:
            raise column.position.fault(f"the column {column.name} is given twice")
        terms[columns.index(column.name)] = term
    return terms


def _is_blank(term: Expression) -> bool:
    return isinstance(term, Variable) and term.name == ANYTHING


def _mentioned(literal: Literal) -> Iterator[Variable]:
    """The variables of a literal, except those within its aggregates."""
    if isinstance(literal, Atom):
        parts: Iterable[Expression] = (
            *literal.positional,
            *dict(literal.named).values(),
        )
    else:
        parts = (literal.left, literal.right)
    return (each for part in parts for each in variables(part) if not _is_blank(each))


def _as_comparison(atom: Atom) -> Comparison:
    name = atom.table.removeprefix(builtins.PREFIX)
    is_test = name in builtins.COMPARISONS
    count = 2 if is_test else builtins.FUNCTIONS[name][0] + 1
    *operands, last = arguments(atom, [str(n + 1) for n in range(count)]).values()
    left = operands[0] if is_test else FunctionCall(name, operands, atom.position)
    relation = builtins.COMPARISONS.get(name, "=")
    return Comparison(relation, left, last, atom.position, atom.is_negated)


@dataclasses.dataclass
class _Pending:
    """An aggregate or a negation, compiled once its outer variables have values."""

    function: str
    result: str | None
    terms: Sequence[Expression]
    literals: Sequence[Literal]
    shared: dict[str, Variable]


class _BodyCompiler:
    """Compiles one body: a rule's, an aggregate's, or that of a negated atom."""

    def __init__(
        self,
        resolve: Resolver,
        serials: Iterator[int],
        position: Position,
        known: Collection[str] = (),
        measured: Collection[str] = (),
        is_inner: bool = False,
    ) -> None:
        self._resolve, self._serials, self._at = resolve, serials, position
        self._known, self._measured = set(known), set(measured)
        self._is_inner = is_inner
        self._visible: set[str] = set()
        self._conditions: list[Condition] = []
        self._pending: list[_Pending] = []

    def body(self, literals: Sequence[Literal], terms: Sequence[Expression]) -> Body:
        wanted = [each for term in terms for each in variables(term)]
        mentioned = [each for literal in literals for each in _mentioned(literal)]
        self._visible = self._known | {each.name for each in (*wanted, *mentioned)}
        for literal in literals:
            self._add(literal)
        self._infer()

        tests = [each for each in self._conditions if isinstance(each, Predicate)]
        sides = [side for test in tests for side in (test.left, test.right)]
        waiting = [v for each in self._pending for v in each.shared.values()]
        compared = [each for side in sides for each in variables(side)]
        for variable in (*waiting, *compared, *wanted):
            if variable.name not in self._known and planning.is_written(variable):
                raise variable.position.fault(
                    f"unsafe variable {quoted(variable.name)}: it must be in a table "
                    "of the body that is neither negated nor inside an aggregate, or "
                    "be set with ="
                )
        for expression in (*sides, *terms):
            self._check_linear(expression)
        return Body(self._conditions, frozenset(self._measured), self._at)

    def _fresh(self, position: Position) -> Variable:
        return Variable(str(next(self._serials)), position)

    def _add(self, literal: Literal) -> None:
        if isinstance(literal, Atom):
            if not (table := self._resolve(literal)):
                self._add(_as_comparison(literal))
            elif literal.is_negated:
                shared = {each.name: each for each in _mentioned(literal)}
                atom = dataclasses.replace(literal, is_negated=False)
                self._pending.append(_Pending("not", None, (), [atom], shared))
            else:
                self._match(literal, table)
            return
        left = self._extract_aggregates(literal.left)
        right = self._extract_aggregates(literal.right)
        self._conditions.append(
            Predicate(literal.operator, left, right, literal.is_negated)
        )

    def _match(self, atom: Atom, table: PolicyTable) -> None:
        terms: dict[int, Term] = {}
        for column, term in arguments(atom, table.columns).items():
            if _is_blank(term):
                continue
            is_key = column not in table.measured and not (
                isinstance(term, Variable)
                and (term in terms.values() or term.name in self._measured)
            )
            terms[column] = held = term if is_key else self._fresh(atom.position)
            if not is_key:
                self._conditions.append(Predicate("=", term, held))
            if isinstance(held, Variable):
                self._mark_known(held.name, column in table.measured)
        self._conditions.append(Match(table, terms))

    def _extract_aggregates(self, expression: Expression) -> Expression:
        """The expression with a new variable in place of each aggregate."""
        if isinstance(expression, FunctionCall):
            operands = [self._extract_aggregates(each) for each in expression.operands]
            return dataclasses.replace(expression, operands=operands)
        if not isinstance(expression, AggregateCall):
            return expression
        if self._is_inner:
            cause = "aggregates do not nest; put the inner one in a table of its own"
            raise expression.position.fault(cause)
        # This compiler only refuses an aggregate among the terms.
        inner = _BodyCompiler(self._resolve, self._serials, self._at, is_inner=True)
        terms = map(inner._extract_aggregates, expression.terms)
        inside = [each for term in terms for each in variables(term)]
        inside += [each for literal in expression.body for each in _mentioned(literal)]
        shared = {each.name: each for each in inside if each.name in self._visible}
        result = self._fresh(expression.position)
        self._pending.append(
            _Pending(
                expression.function,
                result.name,
                expression.terms,
                expression.body,
                shared,
            )
        )
        return result

    def _mark_known(self, name: str, is_measured: bool) -> None:
        self._known.add(name)
        if is_measured:
            self._measured.add(name)

    def _infer(self) -> None:
        """Find the variables that get values, with few depending on placement."""
        tests = [each for each in self._conditions if isinstance(each, Predicate)]
        while True:
            ready = [p for p in self._pending if p.shared.keys() <= self._known]
            assignable = [
                (not self._measured.isdisjoint(planning.names_in(found[1])), found[0])
                for test in tests
                if (found := planning.assignment(test, self._known, ()))
            ]
            if ready:
                self._pending.remove(ready[0])
                self._compile_pending(ready[0])
            elif assignable:
                is_measured, name = min(assignable)
                self._mark_known(name, is_measured)
            else:
                return

    def _compile_pending(self, pending: _Pending) -> None:
        shared = list(pending.shared)
        measured = self._measured.intersection(shared)
        compiler = _BodyCompiler(
            self._resolve, self._serials, self._at, shared, measured, True
        )
        body = compiler.body(pending.literals, pending.terms)
        self._conditions.append(
            Aggregation(pending.function, pending.result, pending.terms, body, shared)
        )
        if pending.result:
            self._mark_known(
                pending.result, body.depends_on_placement or bool(measured)
            )

    def _check_linear(self, expression: Expression) -> None:
        if not isinstance(expression, FunctionCall):
            return
        measured = [
            not self._measured.isdisjoint(planning.names_in(operand))
            for operand in expression.operands
        ]
        if expression.function == "mul" and all(measured):
            raise expression.position.fault(
                "not linear: both sides of this product depend on where servers are"
            )
        if expression.function == "div" and measured[1]:
            raise expression.position.fault(
                "not linear: the divisor depends on where servers are; "
                "multiply the other side of the comparison by it instead"
            )
        for operand in expression.operands:
            self._check_linear(operand)


def _refuse_cross_joins(body: Body) -> None:
    """Refuse a cross product of large cloud tables when the policy is loaded."""
    graph: networkx.Graph[object] = networkx.Graph()
    for condition in body.conditions:
        names: Iterable[str] = ()
        if isinstance(condition, Match):
            names = [n for t in condition.terms.values() for n in planning.names_in(t)]
        elif isinstance(condition, Predicate) and condition.relation == "=":
            names = planning.names_in(condition.left) | planning.names_in(
                condition.right
            )
        graph.add_node(condition)
        graph.add_edges_from((condition, name) for name in names)
    unrelated = []
    for part in networkx.connected_components(graph):
        matches = [c for c in body.conditions if c in part and isinstance(c, Match)]
        sizes = (planning.size(m.table, planning.known_columns(m, ())) for m in matches)
        if min(sizes, default=0) >= _LARGE:
            unrelated.append(matches[0].table.name)
    if len(unrelated) > _MAX_UNRELATED:
        raise body.position.fault(
            f"runaway join: {', '.join(unrelated)} share no variable, so every row of "
            "each would meet every row of the others"
        )
