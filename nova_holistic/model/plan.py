"""What the solver answers."""

import enum
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from nova_holistic.model.problem import Binding, Option, Request
from nova_holistic.model.rules import Rule


@dataclass(frozen=True)
class Cause:
    """A rule as a tenant may be told of it: no names or counts of hardware."""

    rule: str
    advice: str = ""
    #: The tenant's rule behind it, if that is one which an operator may relax.
    origin: Rule | Binding | None = field(default=None, kw_only=True)


class Verdict(enum.Enum):
    NO_ROOM = "no room"
    #: Placement offers no host at all, which Nova words differently.
    NO_CANDIDATES = "no candidates"
    RULE = "rule"
    OUT_OF_TIME = "out of time"
    SOLVER_FAILED = "solver failed"


@dataclass(frozen=True)
class Refusal:
    verdict: Verdict
    #: A minimal set of rules under which the request does not fit.
    causes: tuple[Cause, ...] = ()
    pinned_to_zone: bool = False


@dataclass(frozen=True)
class Assignment:
    option: Option
    alternates: tuple[Option, ...] = ()

    @property
    def in_order(self) -> tuple[Option, ...]:
        """As Nova's conductor tries them."""
        return (self.option, *self.alternates)


class Method(enum.StrEnum):
    ENUMERATION = "enumeration"
    MILP = "MILP"
    #: The solver's best plan when time ran out.
    INCUMBENT = "MILP, cut short"
    GREEDY = "greedy fallback"


@dataclass(frozen=True)
class Plan:
    """Every request in hand is in exactly one of ``placed`` and ``refused``."""

    placed: Mapping[Request, tuple[Assignment, ...]]
    refused: Mapping[Request, Refusal]
    method: Method
    #: Those of ``Layout.chosen`` that were made.
    choices: frozenset[Hashable] = frozenset()

    @property
    def options(self) -> list[Option]:
        """One for each server that is placed."""
        return [each.option for placed in self.placed.values() for each in placed]

    def with_alternates(self, most: Mapping[Request, int]) -> Self:
        """With no more than so many for each server of each request."""
        placed = {
            request: tuple(
                Assignment(each.option, each.alternates[: most[request]])
                for each in assignments
            )
            for request, assignments in self.placed.items()
        }
        return replace(self, placed=placed)
