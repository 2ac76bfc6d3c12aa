"""The syntax tree of a policy."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from nova_holistic.model.facts import ServerProfile
from nova_holistic.policy.errors import Position

#: Exact, so that the solver's model and plain evaluation cannot round differently.
Number = int | Fraction
Constant = str | Number

ANYTHING = "_"
ERROR, WARNING = "error", "warning"
MAX_CHARACTERS = 4096

_LARGEST = 10**18


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    position: Position = field(compare=False)


Term = Variable | Constant


@dataclass(frozen=True, slots=True)
class FunctionCall:
    function: str
    operands: Sequence["Expression"]
    position: Position
    depth: int = 1


@dataclass(frozen=True, slots=True)
class AggregateCall:
    function: str
    terms: Sequence["Expression"]
    body: Sequence["Literal"]
    position: Position


Expression = Term | FunctionCall | AggregateCall


@dataclass(frozen=True, slots=True)
class Atom:
    table: str
    positional: Sequence[Term]
    named: Sequence[tuple[Variable, Term]]
    position: Position
    is_negated: bool = False
    #: As in ``warning[5](host)``.
    weight: Number | None = None
    #: As in ``execute[...]``.
    modal: str | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    operator: str
    left: Expression
    right: Expression
    position: Position
    is_negated: bool = False


Literal = Atom | Comparison


class Clause(NamedTuple):
    """A rule, or with no body, a fact."""

    head: Atom
    body: Sequence[Literal]


class Declaration(NamedTuple):
    table: str
    columns: Sequence[str]
    position: Position


Statement = Clause | Declaration


class PolicyScope(NamedTuple):
    """Whose servers a policy applies to. An empty set means anyone's."""

    projects: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()

    def covers(self, server: ServerProfile) -> bool:
        return (not self.projects or server.project in self.projects) and (
            not self.users or server.user in self.users
        )


EVERYONE = PolicyScope()


@dataclass(frozen=True, eq=False)
class Policy:
    name: str
    file: str
    statements: Sequence[Statement]
    scope: PolicyScope


def variables(expression: Expression) -> Iterator[Variable]:
    """The variables of an expression, except those within aggregates."""
    if isinstance(expression, Variable):
        yield expression
    elif isinstance(expression, FunctionCall):
        for operand in expression.operands:
            yield from variables(operand)


def parts(wholes: Iterable[Literal | Expression]) -> Iterator[Literal | Expression]:
    """These literals and expressions, and everything within them."""
    for whole in wholes:
        yield whole
        if isinstance(whole, Atom):
            yield from (*whole.positional, *(term for _, term in whole.named))
        elif isinstance(whole, Comparison):
            yield from parts((whole.left, whole.right))
        elif isinstance(whole, FunctionCall):
            yield from parts(whole.operands)
        elif isinstance(whole, AggregateCall):
            yield from parts((*whole.terms, *whole.body))


def exact(number: Number) -> Number:
    """Whole numbers as ``int``, which is far quicker."""
    return number.numerator if number.denominator == 1 else number


def read_number(text: str) -> Number | None:
    """The number that the text spells; None if there is none, or it is too large."""
    pattern = r"[-+]?([0-9]{1,19}(\.[0-9]{1,19})?|\.[0-9]{1,19})([eE][-+]?[0-9]{1,2})?"
    if not re.fullmatch(pattern, text := text.strip()):
        return None
    number = exact(Fraction(text))
    return number if is_in_range(number) else None


def is_in_range(number: Number) -> bool:
    return -_LARGEST <= number <= _LARGEST and number.denominator <= _LARGEST
