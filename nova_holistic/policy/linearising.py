"""Quantities as rows of a MILP. Every big M comes from the bounds of the data."""

import itertools
from collections.abc import Iterable
from typing import Protocol

from nova_holistic.model.layout import Amount
from nova_holistic.model.plugins import Row
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import (
    AtLeast,
    Bounded,
    Every,
    Factor,
    Gated,
    Greatest,
    Linear,
    Quantity,
    Quotient,
    Truth,
    Unknown,
    polarity,
    total,
)


class Lineariser:
    """Makes rows that force each factor to equal its definition, whatever the aim."""

    def __init__(self) -> None:
        #: Sums of unknowns, none of which may be above 0.
        self.rows: list[Quantity] = []
        self._stated: dict[Factor, Quantity] = {}
        self._serials = itertools.count(1)

    def state(self, value: Quantity) -> Quantity:
        """The value as a sum of unknowns. Adds the rows that define its factors."""
        if not isinstance(value, Linear):
            return value
        parts: list[Quantity] = [value.constant]
        for factor, weight in value.terms.items():
            if factor not in self._stated:
                self._stated[factor] = self._define(factor)
            parts.append(self._stated[factor] * weight)
        return total(parts)

    def forbid(self, truth: Truth) -> None:
        """Require a truth to be 0, with no new unknown where one row can say so."""
        if not isinstance(truth, Linear):
            self._at_most(truth, 0)
            return
        factor, holds = polarity(truth)
        if isinstance(factor, Every) and not holds:
            for part in factor.truths:
                self.forbid(1 - part)
            return
        parts = list(factor.truths if isinstance(factor, Every) else [truth])
        parts.sort(key=lambda part: isinstance(polarity(part)[0], AtLeast))
        last, holds = polarity(parts[-1])
        if isinstance(last, AtLeast):
            self._compare(last, not holds, unless=total(1 - p for p in parts[:-1]))
        else:
            self._at_most(total(parts), len(parts) - 1)

    def _at_most(self, left: Quantity, right: Quantity) -> None:
        row = self.state(left - right)
        if algebra.high(row) > 0:
            self.rows.append(row)

    def _compare(self, test: AtLeast, holds: bool, unless: Quantity) -> None:
        value, bound = test.value, test.bound
        if holds:
            self._at_most(bound - value, unless * (bound - value.low))
        else:
            self._at_most(value - (bound - 1), unless * (value.high - bound + 1))

    def _new(self, low: int = 0, high: int = 1) -> Linear:
        letter = "b" if (low, high) == (0, 1) else "n"
        return algebra.of(Unknown(f"{letter}{next(self._serials)}", low, high))

    def _define(self, factor: Factor) -> Quantity:
        if isinstance(factor, Unknown):
            return algebra.of(factor)
        if isinstance(factor, Bounded):
            return self.state(factor.value)
        new = self._new(factor.low, factor.high)
        if isinstance(factor, Every):
            for part in factor.truths:
                self._at_most(new, part)
            self._at_most(total(factor.truths), new + (len(factor.truths) - 1))
        elif isinstance(factor, AtLeast):
            self._compare(factor, True, unless=1 - new)
            self._compare(factor, False, unless=new)
        elif isinstance(factor, Gated):
            truth, value = factor.truth, factor.value
            self._at_most(new, truth * value.high)
            self._at_most(truth * value.low, new)
            self._at_most(new, value - (1 - truth) * value.low)
            self._at_most(value - (1 - truth) * value.high, new)
        elif isinstance(factor, Greatest):
            picks = [self._new() for _ in factor.values]
            for operand, picked in zip(factor.values, picks, strict=True):
                self._at_most(operand, new)
                slack = factor.high - algebra.low(operand)
                self._at_most(new, operand + (1 - picked) * slack)
            self._at_most(1, total(picks))
        else:
            assert isinstance(factor, Quotient)
            self._at_most(new * factor.divisor, factor.value)
            self._at_most(factor.value, new * factor.divisor + (factor.divisor - 1))
        return new


class Milp(Protocol):
    def number(self, low: int, high: int) -> Amount: ...

    def total(self, amounts: Iterable[Amount]) -> Amount: ...

    def require(self, row: Row) -> None: ...


class ModelWriter:
    """Writes quantities into a solver's model, through the unknowns' handles."""

    def __init__(self, milp: Milp) -> None:
        self._milp = milp
        self._lineariser = Lineariser()

    def amount(self, value: Quantity) -> Amount:
        stated = self._lineariser.state(value)
        self._flush()
        return self._convert(stated)

    def forbid(self, truth: Truth) -> None:
        self._lineariser.forbid(truth)
        self._flush()

    def _flush(self) -> None:
        for row in self._lineariser.rows:
            self._milp.require(self._convert(row) <= 0)
        self._lineariser.rows.clear()

    def _convert(self, value: Quantity) -> Amount:
        if not isinstance(value, Linear):
            return float(value)
        amounts = [float(value.constant)]
        for each, weight in value.terms.items():
            assert isinstance(each, Unknown)
            if each.handle is None:
                each.handle = self._milp.number(each.low, each.high)
            amounts.append(float(weight) * each.handle)
        return self._milp.total(amounts)
