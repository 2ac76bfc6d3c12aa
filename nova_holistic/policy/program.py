"""Policies once they are checked: tables by identity, and three sorts of condition."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nova_holistic.model.facts import METERS
from nova_holistic.policy.errors import Place
from nova_holistic.policy.syntax import Expression, Policy, Term

#: Constants, but for quantities in a table's measured columns.
Values = tuple[Any, ...]


class Need(enum.Flag):
    """What is dear to find out."""

    NOTHING = 0
    NAME = enum.auto()
    FLAVOR = enum.auto()
    GROUP = enum.auto()
    RESOURCES = enum.auto()
    #: Of a host, beyond the classes that every compute node reports.
    INVENTORIES = enum.auto()
    MEMORY = enum.auto()
    CPU = enum.auto()

    @property
    def meters(self) -> list[str]:
        return [meter for meter in METERS if Need[meter.upper()] in self]


@dataclass(eq=False, kw_only=True)
class Table:
    name: str
    #: Their names, or for an undeclared table, their numbers.
    columns: Sequence[str]
    #: The columns whose values depend on placement. The others identify a row.
    measured: frozenset[int] = frozenset()
    #: Whether it depends on placement at all.
    moves: bool = False

    @cached_property
    def fixed(self) -> tuple[int, ...]:
        return tuple(n for n in range(len(self.columns)) if n not in self.measured)


@dataclass(frozen=True, eq=False)
class Match:
    table: Table
    #: By column. A variable is here at most once, and alone in a measured column.
    terms: Mapping[int, Term]


@dataclass(frozen=True, eq=False)
class Test:
    """A comparison. With ``=``, it can also give a variable its value."""

    relation: str
    left: Expression
    right: Expression
    is_negated: bool = False


@dataclass(frozen=True, eq=False)
class Tally:
    """An aggregate of a body's solutions or, with no result, that it has none."""

    function: str
    result: str | None
    terms: Sequence[Expression]
    body: "Body"
    #: The variables that come from outside.
    shared: Sequence[str]


Condition = Match | Test | Tally


@dataclass(frozen=True, eq=False)
class Body:
    conditions: Sequence[Condition]
    #: The variables whose values depend on placement.
    measured: frozenset[str]
    place: Place
    #: Ways to evaluate it, by the variables that are known at the start.
    plans: dict[tuple[str, ...], Any] = field(default_factory=dict)

    def matches(self) -> Iterator[Match]:
        """At any depth."""
        for condition in self.conditions:
            if isinstance(condition, Match):
                yield condition
            elif isinstance(condition, Tally):
                yield from condition.body.matches()

    @cached_property
    def matches_alone(self) -> "Body":
        matches = [each for each in self.conditions if isinstance(each, Match)]
        return Body(matches, self.measured, self.place)

    @property
    def moves(self) -> bool:
        return any(match.table.moves for match in self.matches())


@dataclass(frozen=True, eq=False)
class Rule:
    head: Sequence[Term]
    body: Body


@dataclass(eq=False, kw_only=True)
class Derived(Table):
    """A table that policies define."""

    facts: dict[Values, None] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    #: The facts, by some columns and then by their values.
    indexes: dict[tuple[int, ...], Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Verdict:
    """Those ``error`` or ``warning`` rules of a policy whose heads have one shape."""

    policy: Policy
    is_error: bool
    weight: int
    table: Derived
