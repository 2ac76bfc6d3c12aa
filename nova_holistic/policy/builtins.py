"""Comparisons and arithmetic. As in Congress, an operand of the wrong type fails."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Quantity, Truth
from nova_holistic.policy.syntax import MAX_CHARACTERS, exact, is_in_range, read_number

Value = Quantity | str

PREFIX = "builtin:"
#: Congress's names for the comparisons.
COMPARISONS = {"lt": "<", "lteq": "<=", "equal": "=", "gt": ">", "gteq": ">="}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}

_PLAIN: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


def compare(relation: str, left: Value | None, right: Value | None) -> Truth:
    if left is None or right is None:
        return 0
    if isinstance(left, str) != isinstance(right, str):
        return int(relation == "!=")
    if not isinstance(left, Linear) and not isinstance(right, Linear):
        return int(_PLAIN[relation](left, right))
    assert not isinstance(left, str) and not isinstance(right, str)
    if relation in ("<", ">", "!="):
        return 1 - compare(OPPOSITES[relation], left, right)
    if relation == "=":
        return algebra.equal(left, right)
    return algebra.at_least(*((left, right) if relation == ">=" else (right, left)))


def excess(relation: str, left: Value | None, right: Value | None) -> Quantity:
    """By how much an inequality holds, in the cases where it does."""
    if (
        relation[0] in "<>"
        and isinstance(left, Quantity)
        and isinstance(right, Quantity)
    ):
        return left - right if relation[0] == ">" else right - left
    return 0


def _numeric(function: Callable[..., Any]) -> Callable[..., Value | None]:
    def apply(*operands: Value) -> Value | None:
        if str in map(type, operands):
            return None
        result: Quantity | None = function(*operands)
        if result is None or isinstance(result, Linear):
            return result
        if not is_in_range(result):
            raise OverflowError("a number has grown past 18 digits")
        return exact(result)

    return apply


def _float(value: Value) -> Value | None:
    return read_number(value) if isinstance(value, str) else value


def _int(value: Value) -> Value | None:
    number = _float(value)
    return algebra.truncated(number) if isinstance(number, Quantity) else None


def _concat(left: Value, right: Value) -> Value | None:
    if not isinstance(left, str) or not isinstance(right, str):
        return None
    if len(left) + len(right) > MAX_CHARACTERS:
        raise OverflowError(f"a string has grown past {MAX_CHARACTERS} characters")
    return left + right


#: Each function and its number of operands. In prefix form, the result is a column too.
FUNCTIONS: dict[str, tuple[int, Callable[..., Value | None]]] = {
    "plus": (2, _numeric(operator.add)),
    "minus": (2, _numeric(operator.sub)),
    "mul": (2, _numeric(operator.mul)),
    "div": (2, _numeric(lambda a, b: a * Fraction(1, b) if b else None)),
    "max": (2, _numeric(lambda a, b: algebra.greatest([a, b]))),
    "min": (2, _numeric(lambda a, b: -algebra.greatest([-a, -b]))),
    "float": (1, _float),
    "int": (1, _int),
    "concat": (2, _concat),
    "len": (1, lambda text: len(text) if isinstance(text, str) else None),
}
