"""Parsing Datalog text into statements."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

import lark

from nova_holistic.model.text import quoted
from nova_holistic.policy.errors import DatalogText, Position
from nova_holistic.policy.syntax import (
    MAX_CHARACTERS,
    AggregateCall,
    Atom,
    Clause,
    Comparison,
    Declaration,
    Expression,
    FunctionCall,
    Literal,
    Number,
    Statement,
    Term,
    Variable,
    read_number,
)

MAX_DEPTH = 30
MAX_LITERALS = 50
MAX_COLUMNS = 50

_AGGREGATES = ("count", "sum", "min", "max")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_WORDS = {
    "NAME": "a name",
    "QUALIFIED": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "COMPARATOR": "a comparison",
}
#: A named argument holds the column's name as a Variable, which has a position.
_Argument = Term | tuple[Variable, Term]


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


def parse(text: str, origin: DatalogText) -> list[Statement]:
    parser: Any = _parser().parse_interactive(text)
    depth = 0
    try:
        for token in parser.iter_parse():
            depth += (token in ("(", "{")) - (token in (")", "}"))
            if depth > MAX_DEPTH:
                raise _too_deep(Position(origin, token.start_pos or 0))
        return _Builder(origin).transform(parser.feed_eof())
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        offset = len(text.rstrip()) if at_end else error.pos_in_stream or 0
        cause = _syntax_error(text[offset:].strip(), parser.accepts())
        raise Position(origin, offset).fault(f"syntax error: {cause}") from None


def _too_deep(position: Position) -> Exception:
    return position.fault(f"the expression is nested more than {MAX_DEPTH} deep")


def _syntax_error(rest: str, acceptable: set[str]) -> str:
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

    def __init__(self, origin: DatalogText) -> None:
        super().__init__(visit_tokens=False)
        self._origin = origin
        #: Constants have no position, so an expression of constants takes the last one.
        self._last_position = Position(origin, 0)

    def _at(self, token: lark.Token) -> Position:
        self._last_position = Position(self._origin, token.start_pos or 0)
        return self._last_position

    def start(self, *groups: Sequence[Statement]) -> list[Statement]:
        return [statement for group in groups for statement in group]

    def declaration(self, table: lark.Token, *columns: str) -> list[Statement]:
        return [Declaration(str(table), [*map(str, columns)], self._at(table))]

    def clause(
        self, heads: Sequence[Atom], body: Sequence[Literal] | None
    ) -> list[Statement]:
        if not body and heads[1:]:
            raise heads[1].position.fault(
                "facts take no comma between them; missing :-?"
            )
        return [Clause(head, body or ()) for head in heads]

    def heads(self, *items: Any) -> Sequence[Any]:
        if len(items) > MAX_LITERALS:
            raise self._last_position.fault(f"a rule has at most {MAX_LITERALS} parts")
        return items

    body = terms = heads

    def arguments(self, *arguments: _Argument) -> Sequence[_Argument]:
        return arguments

    def atom(self, table: lark.Token, arguments: Sequence[_Argument] | None) -> Atom:
        position, arguments = self._at(table), arguments or ()
        if len(arguments) > MAX_COLUMNS:
            raise position.fault(f"a table has at most {MAX_COLUMNS} columns")
        named = [each for each in arguments if isinstance(each, tuple)]
        leading = arguments[: len(arguments) - len(named)]
        positional = [each for each in leading if not isinstance(each, tuple)]
        if len(positional) < len(leading):
            raise named[0][0].position.fault("named columns must come after the others")
        return Atom(str(table), positional, named, position)

    def weighted(
        self, name: lark.Token, weight: lark.Token, arguments: Sequence[_Argument]
    ) -> Atom:
        atom = self.atom(name, arguments)
        return dataclasses.replace(atom, weight=self.number(weight))

    def modal(self, name: lark.Token, atom: Atom) -> Atom:
        return dataclasses.replace(atom, modal=str(name), position=self._at(name))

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
    ) -> AggregateCall:
        position = self._at(function)
        if function not in _AGGREGATES:
            choices = ", ".join(_AGGREGATES)
            raise position.fault(
                f"no aggregate {quoted(function)}; there are {choices}"
            )
        if function != "count" and terms[1:]:
            raise position.fault(f"{function} takes one value before the colon")
        return AggregateCall(str(function), terms, body, position)

    def _operation(self, function: str, *operands: Expression) -> FunctionCall:
        depth = 1 + max(o.depth if isinstance(o, FunctionCall) else 0 for o in operands)
        positions = [each.position for each in operands if hasattr(each, "position")]
        position = positions[0] if positions else self._last_position
        if depth > MAX_DEPTH:
            raise _too_deep(position)
        return FunctionCall(function, operands, position, depth)

    def plus(self, *operands: Expression) -> FunctionCall:
        return self._operation("plus", *operands)

    def minus(self, *operands: Expression) -> FunctionCall:
        return self._operation("minus", *operands)

    def mul(self, *operands: Expression) -> FunctionCall:
        return self._operation("mul", *operands)

    def div(self, *operands: Expression) -> FunctionCall:
        return self._operation("div", *operands)

    def opposite(self, operand: Expression) -> FunctionCall:
        return self._operation("minus", 0, operand)

    def negative(self, token: lark.Token) -> Number:
        return -self.number(token)

    def variable(self, token: lark.Token) -> Term:
        # As a variable, ``encrypted=False`` would quietly match every row.
        is_flag = token in ("True", "False")
        return str(token) if is_flag else Variable(str(token), self._at(token))

    def number(self, token: lark.Token) -> Number:
        position = self._at(token)
        if (number := read_number(token)) is None:
            raise position.fault(
                "a number has at most 18 digits on either side of a point"
            )
        return number

    def string(self, token: lark.Token) -> str:
        if len(token) > MAX_CHARACTERS + 2:
            cause = f"a string has at most {MAX_CHARACTERS} characters"
            raise self._at(token).fault(cause)
        return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), token[1:-1])
