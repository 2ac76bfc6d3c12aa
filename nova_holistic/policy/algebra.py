"""Numbers and truths that depend on where servers go.

A quantity is a number, or a linear sum of factors. A factor is a whole number within
known bounds: an unknown, or a function of other quantities that ``linearising`` can
state as rows. A truth is a quantity that is 0 or 1. Whatever the bounds decide is
simplified at once, so every function returns a plain number if it is given only those.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from nova_holistic.policy.syntax import Number, exact


class Factor:
    low: int = 0
    high: int = 1


class Unknown(Factor):
    def __init__(self, name: str, low: int, high: int, handle: Any = None) -> None:
        self.name, self.low, self.high = name, low, high
        #: The matching unknown in the solver's model.
        self.handle = handle


class _Function(Factor):
    """A factor that is a function of others. Equal ones are linearised only once."""

    def __init__(self, *operands: Hashable) -> None:
        self._key = (type(self), *operands)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and self._key == other._key


class Every(_Function):
    def __init__(self, truths: Sequence["Linear"]) -> None:
        super().__init__(frozenset(truths))
        self.truths = truths


class AtLeast(_Function):
    def __init__(self, value: "Linear", bound: int) -> None:
        super().__init__(value, bound)
        self.value, self.bound = value, bound


class Gated(_Function):
    """The value where the truth holds, and else 0."""

    def __init__(self, truth: "Linear", value: "Linear") -> None:
        super().__init__(truth, value)
        self.truth, self.value = truth, value
        self.low, self.high = min(0, int(value.low)), max(0, int(value.high))


class Greatest(_Function):
    def __init__(self, values: Sequence["Quantity"]) -> None:
        super().__init__(frozenset(values))
        self.values = values
        self.low, self.high = int(max(map(low, values))), int(max(map(high, values)))


class Quotient(_Function):
    """value / divisor, rounded down."""

    def __init__(self, value: "Linear", divisor: int) -> None:
        super().__init__(value, divisor)
        self.value, self.divisor = value, divisor
        self.low, self.high = value.low // divisor, value.high // divisor


class Bounded(_Function):
    """A sum that other rows keep within tighter bounds than its terms suggest."""

    def __init__(self, value: "Linear", low: int, high: int) -> None:
        super().__init__(value, low, high)
        self.value, self.low, self.high = value, low, high


class Linear:
    __slots__ = ("_hash", "constant", "high", "low", "terms")

    def __init__(self, terms: Mapping[Factor, Number], constant: Number = 0) -> None:
        self.terms, self.constant = terms, constant
        least = most = constant
        for factor, weight in terms.items():
            least += weight * (factor.low if weight > 0 else factor.high)
            most += weight * (factor.high if weight > 0 else factor.low)
        self.low: Number = least
        self.high: Number = most
        self._hash: int | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Linear)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __add__(self, other: "Quantity") -> "Quantity":
        return total((self, other))

    __radd__ = __add__

    def __sub__(self, other: "Quantity") -> "Quantity":
        return total((self, -other))

    def __rsub__(self, other: Number) -> "Linear":
        return Linear({f: -w for f, w in self.terms.items()}, other - self.constant)

    def __neg__(self) -> "Linear":
        return self.__rsub__(0)

    def __mul__(self, number: Number) -> "Quantity":
        return self.scaled(number) if number else 0

    __rmul__ = __mul__

    def scaled(self, number: Number) -> "Linear":
        """Multiply by a number, which must not be 0."""
        terms = {f: exact(weight * number) for f, weight in self.terms.items()}
        return Linear(terms, exact(self.constant * number))


Quantity = Number | Linear
Truth = Quantity


def of(factor: Factor) -> Linear:
    return Linear({factor: 1})


def unknown(name: str, high: int = 1, handle: Any = None) -> Quantity:
    """A whole number from 0 to ``high``."""
    return of(Unknown(name, 0, high, handle)) if high else 0


def low(value: Quantity) -> Number:
    return value.low if isinstance(value, Linear) else value


def high(value: Quantity) -> Number:
    return value.high if isinstance(value, Linear) else value


def total(values: Iterable[Quantity]) -> Quantity:
    terms: dict[Factor, Number] = {}
    constant: Number = 0
    for value in values:
        if isinstance(value, Linear):
            constant += value.constant
            for factor, weight in value.terms.items():
                terms[factor] = terms.get(factor, 0) + weight
        else:
            constant += value
    if terms and (terms := {f: weight for f, weight in terms.items() if weight}):
        return Linear(terms, exact(constant))
    return exact(constant)


def one_of(truths: Iterable[Truth]) -> Truth:
    """Whether any holds, given that no two can."""
    value = total(truths)
    if isinstance(value, Linear) and len(value.terms) > 1:
        return of(Bounded(value, 0, 1))
    return value


def polarity(truth: Linear) -> tuple[Factor, bool]:
    """A truth's factor, and whether the truth is that factor or 1 minus it."""
    ((factor, weight),) = truth.terms.items()
    return factor, weight > 0


def all_of(truths: Iterable[Truth]) -> Truth:
    # Among limits on one value in one direction, only the tightest is kept.
    kept: dict[tuple[Hashable, bool], tuple[int, Linear]] = {}
    for truth in truths:
        if not isinstance(truth, Linear):
            if not truth:
                return 0
            continue
        whole, holds = polarity(truth)
        for part in whole.truths if holds and isinstance(whole, Every) else (truth,):
            factor, sign = polarity(part)
            subject: Hashable = factor
            tightness = 1 if sign else -1
            if isinstance(factor, AtLeast):
                subject, tightness = factor.value, tightness * factor.bound
            opposed = kept.get((subject, not sign))
            if opposed and tightness + opposed[0] >= 0:
                return 0
            if (subject, sign) not in kept or tightness > kept[subject, sign][0]:
                kept[subject, sign] = tightness, part
    parts = [part for _, part in kept.values()]
    return of(Every(parts)) if parts[1:] else parts[0] if parts else 1


def both(first: Truth, second: Truth) -> Truth:
    if not isinstance(first, Linear):
        return second if first else 0
    return all_of((first, second))


def any_of(truths: Sequence[Truth]) -> Truth:
    return truths[0] if len(truths) == 1 else 1 - all_of(1 - each for each in truths)


def _denominator(values: Iterable[Quantity]) -> int:
    """The smallest multiplier that makes every coefficient whole."""
    return math.lcm(
        *(
            number.denominator
            for v in values
            for number in (
                (v.constant, *v.terms.values()) if isinstance(v, Linear) else (v,)
            )
        )
    )


def at_least(left: Quantity, right: Quantity) -> Truth:
    gap = left - right
    if not isinstance(gap, Linear) or gap.low >= 0 or gap.high < 0:
        return int(low(gap) >= 0)
    # With whole weights, "less than" is "at most one less", and needs no tolerance.
    gap = gap.scaled(_denominator([gap]))
    step = math.gcd(*map(int, gap.terms.values()))
    value = Linear({factor: weight // step for factor, weight in gap.terms.items()})
    bound = -(gap.constant // step)
    first, weight = next(iter(value.terms.items()))
    if len(value.terms) == 1 and (first.low, first.high) == (0, 1):
        return value if weight > 0 else 1 + value
    if weight > 0:
        return of(AtLeast(value, bound))
    return 1 - of(AtLeast(-value, 1 - bound))


def above(left: Quantity, right: Quantity) -> Truth:
    return 1 - at_least(right, left)


def equal(left: Quantity | str, right: Quantity | str) -> Truth:
    if isinstance(left, str) or isinstance(right, str):
        return int(left == right)
    return both(at_least(left, right), at_least(right, left))


def gated(truth: Truth, value: Quantity) -> Quantity:
    if not isinstance(truth, Linear):
        return value if truth else 0
    if not isinstance(value, Linear):
        return truth * value
    scale = _denominator([value])
    return of(Gated(truth, value.scaled(scale))).scaled(Fraction(1, scale))


def greatest(values: Sequence[Quantity]) -> Quantity:
    base = max(values, key=low)
    candidates = [each for each in values if high(each) > low(base)]
    if len(candidates := list(dict.fromkeys([base, *candidates]))) == 1:
        return base
    scale = _denominator(candidates)
    return of(Greatest([each * scale for each in candidates])).scaled(
        Fraction(1, scale)
    )


def truncated(value: Quantity) -> Quantity:
    """The value rounded towards 0."""

    def floor(part: Quantity) -> Quantity:
        if not isinstance(part, Linear):
            return math.floor(part)
        scale = _denominator([part])
        return of(Quotient(part.scaled(scale), scale)) if scale > 1 else part

    return floor(greatest([value, 0])) - floor(greatest([-value, 0]))
