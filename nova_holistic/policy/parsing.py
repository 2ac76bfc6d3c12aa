"""Datalog text into statements."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

import lark

from nova_holistic.model.text import quoted
from nova_holistic.policy.errors import Origin, Place
from nova_holistic.policy.syntax import (
    MOST_CHARACTERS,
    Aggregate,
    Atom,
    Clause,
    Comparison,
    Declaration,
    Expression,
    Literal,
    Number,
    Operation,
    Statement,
    Term,
    Variable,
    read_number,
)

MOST_DEPTH = 30
MOST_LITERALS = 50
MOST_COLUMNS = 50

_AGGREGATES = ("count", "sum", "min", "max")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_WORDS = {
    "NAME": "a name",
    "QUALIFIED": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "COMPARATOR": "a comparison",
}
#: Named arguments have the column's name as a variable, for its place.
_Argument = Term | tuple[Variable, Term]


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


def parse(text: str, origin: Origin) -> list[Statement]:
    statements: list[Statement] = []
    parser: Any = _parser().parse_interactive(text)
    depth = 0
    try:
        for token in parser.iter_parse():
            depth += (token in ("(", "{")) - (token in (")", "}"))
            if depth > MOST_DEPTH:
                raise _too_deep(Place(origin, token.start_pos or 0))
        statements = _Builder(origin).transform(parser.feed_eof())
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        offset = len(text.rstrip()) if at_end else error.pos_in_stream or 0
        cause = _complaint(text[offset:].strip(), parser.accepts())
        raise Place(origin, offset).fault(f"syntax error: {cause}") from None
    return statements


def _too_deep(place: Place) -> Exception:
    return place.fault(f"the expression is nested more than {MOST_DEPTH} deep")


def _complaint(rest: str, acceptable: set[str]) -> str:
    if rest.startswith(("\u201c", "\u201d", "\u2018", "\u2019")):
        return "use straight quotes, not curly ones"
    if rest.startswith("/*"):
        return "the comment never ends"
    if rest.startswith(('"', "'")) and rest[0] not in rest[1:].partition("\n")[0]:
        return "the string does not end on its line"
    words = {
        _WORDS.get(name) or repr(_parser().get_terminal(name).pattern.value)
        for name in acceptable - {"$END"}
    }
    found = re.match(r"\w+|:-|\S", rest)
    expected = " or ".join(sorted(words - {"'NOT'", "'!'"}))
    return f"expected {expected}, not {quoted(found[0]) if found else 'the end'}"


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, list[Statement]]):
    """Each method is the grammar's rule of the same name."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(visit_tokens=False)
        self._origin = origin
        #: Constants keep no place, so what is made of them takes the latest.
        self._latest = Place(origin, 0)

    def _at(self, token: lark.Token) -> Place:
        self._latest = Place(self._origin, token.start_pos or 0)
        return self._latest

    def start(self, *groups: Sequence[Statement]) -> list[Statement]:
        return [statement for group in groups for statement in group]

    def declaration(self, table: lark.Token, *columns: str) -> list[Statement]:
        return [Declaration(str(table), [*map(str, columns)], self._at(table))]

    def clause(
        self, heads: Sequence[Atom], body: Sequence[Literal] | None
    ) -> list[Statement]:
        if not body and heads[1:]:
            raise heads[1].place.fault("facts take no comma between them; missing :-?")
        return [Clause(head, body or ()) for head in heads]

    def heads(self, *items: Any) -> Sequence[Any]:
        if len(items) > MOST_LITERALS:
            raise self._latest.fault(f"a rule has at most {MOST_LITERALS} parts")
        return items

    body = terms = heads

    def arguments(self, *arguments: _Argument) -> Sequence[_Argument]:
        return arguments

    def atom(self, table: lark.Token, arguments: Sequence[_Argument] | None) -> Atom:
        place, arguments = self._at(table), arguments or ()
        if len(arguments) > MOST_COLUMNS:
            raise place.fault(f"a table has at most {MOST_COLUMNS} columns")
        named = [each for each in arguments if isinstance(each, tuple)]
        leading = arguments[: len(arguments) - len(named)]
        positional = [each for each in leading if not isinstance(each, tuple)]
        if len(positional) < len(leading):
            raise named[0][0].place.fault("named columns must come after the others")
        return Atom(str(table), positional, named, place)

    def weighted(
        self, name: lark.Token, weight: lark.Token, arguments: Sequence[_Argument]
    ) -> Atom:
        atom = self.atom(name, arguments)
        return dataclasses.replace(atom, weight=self.number(weight))

    def modal(self, name: lark.Token, atom: Atom) -> Atom:
        return dataclasses.replace(atom, modal=str(name), place=self._at(name))

    def named(self, column: lark.Token, value: Term) -> _Argument:
        return Variable(str(column), self._at(column)), value

    def negation(self, literal: Literal) -> Literal:
        return dataclasses.replace(literal, is_negated=True)

    def comparison(
        self, left: Expression, operator: lark.Token, right: Expression
    ) -> Comparison:
        spelling = "=" if operator == "==" else str(operator)
        return Comparison(spelling, left, right, self._at(operator))

    def aggregate(
        self, function: lark.Token, terms: Sequence[Expression], body: Sequence[Literal]
    ) -> Aggregate:
        place = self._at(function)
        if function not in _AGGREGATES:
            choices = ", ".join(_AGGREGATES)
            raise place.fault(f"no aggregate {quoted(function)}; there are {choices}")
        if function != "count" and terms[1:]:
            raise place.fault(f"{function} takes one value before the colon")
        return Aggregate(str(function), terms, body, place)

    def _operation(self, function: str, *operands: Expression) -> Operation:
        depth = 1 + max(o.depth if isinstance(o, Operation) else 0 for o in operands)
        places = [each.place for each in operands if hasattr(each, "place")]
        place = places[0] if places else self._latest
        if depth > MOST_DEPTH:
            raise _too_deep(place)
        return Operation(function, operands, place, depth)

    def plus(self, *operands: Expression) -> Operation:
        return self._operation("plus", *operands)

    def minus(self, *operands: Expression) -> Operation:
        return self._operation("minus", *operands)

    def mul(self, *operands: Expression) -> Operation:
        return self._operation("mul", *operands)

    def div(self, *operands: Expression) -> Operation:
        return self._operation("div", *operands)

    def opposite(self, operand: Expression) -> Operation:
        return self._operation("minus", 0, operand)

    def negative(self, token: lark.Token) -> Number:
        return -self.number(token)

    def variable(self, token: lark.Token) -> Term:
        # As a variable, ``encrypted=False`` would quietly match every row.
        is_flag = token in ("True", "False")
        return str(token) if is_flag else Variable(str(token), self._at(token))

    def number(self, token: lark.Token) -> Number:
        place = self._at(token)
        if (number := read_number(token)) is None:
            raise place.fault(
                "a number has at most 18 digits on either side of a point"
            )
        return number

    def string(self, token: lark.Token) -> str:
        if len(token) > MOST_CHARACTERS + 2:
            cause = f"a string has at most {MOST_CHARACTERS} characters"
            raise self._at(token).fault(cause)
        return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), token[1:-1])
