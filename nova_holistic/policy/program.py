"""Compiled policies: tables, rules, and the three types of condition in a body."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nova_holistic.model.facts import METERS
from nova_holistic.policy.errors import Position
from nova_holistic.policy.syntax import Expression, Policy, Term

#: A row. Measured columns may hold quantities; the others hold constants.
Values = tuple[Any, ...]


class Need(enum.Flag):
    """Facts that are costly to read, and so are read only if a policy uses them."""

    NOTHING = 0
    NAME = enum.auto()
    FLAVOR = enum.auto()
    GROUP = enum.auto()
    RESOURCES = enum.auto()
    #: A host's inventories, beyond the classes that every compute node reports.
    INVENTORIES = enum.auto()
    MEMORY = enum.auto()
    CPU = enum.auto()

    @property
    def meters(self) -> list[str]:
        return [meter for meter in METERS if Need[meter.upper()] in self]


@dataclass(eq=False, kw_only=True)
class PolicyTable:
    name: str
    #: The columns' names or, for an undeclared table, their numbers.
    columns: Sequence[str]
    #: The columns whose values depend on placement. The others identify a row.
    measured: frozenset[int] = frozenset()
    depends_on_placement: bool = False

    @cached_property
    def fixed(self) -> tuple[int, ...]:
        return tuple(n for n in range(len(self.columns)) if n not in self.measured)


@dataclass(frozen=True, eq=False)
class Match:
    table: PolicyTable
    #: By column. No variable appears twice, and a measured column has a new variable.
    terms: Mapping[int, Term]


@dataclass(frozen=True, eq=False)
class Predicate:
    """A comparison. With ``=``, it can also give a variable its value."""

    relation: str
    left: Expression
    right: Expression
    is_negated: bool = False


@dataclass(frozen=True, eq=False)
class Aggregation:
    """An aggregate over a body's solutions or, with no result, a negation."""

    function: str
    result: str | None
    terms: Sequence[Expression]
    body: "Body"
    #: The variables that come from outside.
    shared: Sequence[str]


Condition = Match | Predicate | Aggregation


@dataclass(frozen=True, eq=False)
class Body:
    conditions: Sequence[Condition]
    #: The variables whose values depend on placement.
    measured: frozenset[str]
    position: Position
    #: Cached query plans, by the variables that are known at the start.
    plans: dict[tuple[str, ...], Any] = field(default_factory=dict)

    def matches(self) -> Iterator[Match]:
        """Every Match, including those within aggregations."""
        for condition in self.conditions:
            if isinstance(condition, Match):
                yield condition
            elif isinstance(condition, Aggregation):
                yield from condition.body.matches()

    @cached_property
    def matches_alone(self) -> "Body":
        matches = [each for each in self.conditions if isinstance(each, Match)]
        return Body(matches, self.measured, self.position)

    @property
    def depends_on_placement(self) -> bool:
        return any(match.table.depends_on_placement for match in self.matches())


@dataclass(frozen=True, eq=False)
class CompiledRule:
    head: Sequence[Term]
    body: Body


@dataclass(eq=False, kw_only=True)
class DerivedTable(PolicyTable):
    """A table that policies define."""

    facts: dict[Values, None] = field(default_factory=dict)
    rules: list[CompiledRule] = field(default_factory=list)
    #: The facts, by some columns and then by their values.
    indexes: dict[tuple[int, ...], Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class OutputTable:
    """A policy's ``error`` or ``warning`` rules with like columns and weight."""

    policy: Policy
    is_error: bool
    weight: int
    table: DerivedTable
