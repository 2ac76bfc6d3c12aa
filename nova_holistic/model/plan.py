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
    #: The tenant's rule or binding behind this cause, if an operator may relax it.
    origin: Rule | Binding | None = field(default=None, kw_only=True)


class Verdict(enum.Enum):
    """Why a request was refused."""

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
        """The host and its alternates, in the order that Nova's conductor tries."""
        return (self.option, *self.alternates)


class Method(enum.StrEnum):
    """How a plan was found."""

    ENUMERATION = "enumeration"
    MILP = "MILP"
    #: The solver's best plan when time ran out.
    INCUMBENT = "MILP, cut short"
    GREEDY = "greedy fallback"


@dataclass(frozen=True)
class Plan:
    """Each of ``Problem.requested`` is in either ``placed`` or ``refused``."""

    placed: Mapping[Request, tuple[Assignment, ...]]
    refused: Mapping[Request, Refusal]
    method: Method
    #: The choices for which ``Layout.chosen`` is 1.
    choices: frozenset[Hashable] = frozenset()

    @property
    def options(self) -> list[Option]:
        """The option of each server that is placed."""
        return [each.option for placed in self.placed.values() for each in placed]

    def with_alternates(self, most: Mapping[Request, int]) -> Self:
        """A copy in which each server has at most ``most[request]`` alternates."""
        placed = {
            request: tuple(
                Assignment(each.option, each.alternates[: most[request]])
                for each in assignments
            )
            for request, assignments in self.placed.items()
        }
        return replace(self, placed=placed)
