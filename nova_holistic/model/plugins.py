"""What constraint and cost plugins implement."""

import abc
import enum
from collections.abc import Iterable
from typing import Any

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Problem
from nova_holistic.model.settings import DEFAULTS, Settings

#: A comparison of amounts with ``<=``, ``>=`` or ``==``.
Row = Any


class Model(Layout):
    """A layout whose amounts are the unknowns of a MILP."""

    @abc.abstractmethod
    def binary(self) -> Amount:
        """A new unknown that is 0 or 1."""

    @abc.abstractmethod
    def number(self, low: int, high: int) -> Amount:
        """A new unknown that is a whole number."""

    @abc.abstractmethod
    def require(self, row: Row) -> None:
        """Add a row. A cost may use this only to define unknowns of its own."""

    @abc.abstractmethod
    def most(self, amount: Amount) -> float:
        """A number that the amount cannot exceed, for use as a big M."""


class AlternateScope(enum.Enum):
    """How much of a plan ``violations`` must see to check one alternate."""

    #: ``allows_alternate`` is check enough.
    NOTHING = enum.auto()
    #: The servers that share a host or a provider with the alternate.
    NEIGHBOURS = enum.auto()
    PLAN = enum.auto()


class Plugin:
    """One instance serves all threads, so a plugin keeps no state between calls."""

    def __init__(self, settings: Settings = DEFAULTS) -> None:
        self.settings = settings


class ConstraintFamily(Plugin, abc.ABC):
    """A plugin that yields several constraints, so a refusal can name just one."""

    @abc.abstractmethod
    def parts(self, problem: Problem) -> Iterable["Constraint"]:
        """The constraints that apply to this problem."""


class Constraint(ConstraintFamily):
    """A hard rule, stated twice.

    ``rows`` states the rule for the solver. ``violations`` checks every plan before
    it is claimed, and is all that is used for a single server, which needs no solver.
    The two must agree, and both must allow a decision that adds nothing.
    """

    #: What a refused tenant is told. With None, the refusal is plain lack of room.
    cause: Cause | None = Cause("a placement rule of this cloud", "Ask its operator.")

    @abc.abstractmethod
    def rows(self, model: Model) -> Iterable[Row]:
        """Linear rows that hold exactly when the rule does."""

    @abc.abstractmethod
    def violations(self, placement: Placement) -> Iterable[str]:
        """How the placement breaks the rule, in words for the operator's log."""

    def parts(self, problem: Problem) -> Iterable["Constraint"]:
        return [self]

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """Whether a failed build may go on to ``alternate``, whatever others do.

        The scheduler itself checks that this one swap breaks no rule.
        """
        return True

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.PLAN


class Cost(Plugin):
    """Something to minimise among the placements that break no rule."""

    def cost(self, layout: Layout) -> Amount:
        """Added to the other costs. About 1 per server matches one Nova weigher."""
        return 0

    def aims(self, layout: Layout) -> Iterable[Amount]:
        """Whole numbers, each minimised before the next and before any cost.

        How many there are may depend on the problem, but not on the layout.
        """
        return ()

    def named_aims(self, layout: Layout) -> Iterable[tuple[str, Amount]]:
        """``aims``, each with its name for the operator's log."""
        return ((type(self).__name__, aim) for aim in self.aims(layout))
