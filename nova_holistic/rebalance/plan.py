"""The planner's options, and the plan that it returns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.snapshot.cloud import Omission, Server


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    #: Levels, each with the name of a domain.
    drain: Sequence[tuple[str, str]] = ()
    consolidate: bool = False
    keep_zone: bool = False
    max_moves: int | None = None
    time_limit: float = 30
    #: The ids of the servers that move only off a drained host.
    cooling_down: Collection[str] = ()
    #: Whether a server is added to ``cooling_down`` once it has made its moves.
    cools_down_after_move: bool = False
    #: By the id of a server, the hosts that it has failed to reach, and why.
    failed_hosts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: The hosts that are to get no server.
    excluded_hosts: Collection[str] = ()


@dataclass(frozen=True, eq=False)
class Move:
    server: Server
    source: str
    destination: str
    #: Two moves that share any of these, such as a rule, must not run at once.
    ties: frozenset[object] = frozenset()
    #: No other move may run at the same time, because a policy connects them.
    is_exclusive: bool = False
    #: The rules that the scheduler will let it break, because of ``relaxed_groups``.
    relaxed: Sequence[str] = ()

    def is_tied_to(self, other: "Move") -> bool:
        """Whether a rule or a policy makes one move's verdict depend on the other."""
        return self.is_exclusive or other.is_exclusive or bool(self.ties & other.ties)


class Unmended(NamedTuple):
    """A problem that is still there after the plan's moves."""

    subject: str
    problem: str
    reason: str


class BoundedCount(NamedTuple):
    reached: int
    #: A lower bound: no plan that mends as much reaches a smaller number.
    bound: int

    @property
    def gap(self) -> float:
        return (self.reached - self.bound) / max(1, self.reached)


@dataclass(frozen=True, kw_only=True)
class MigrationPlan:
    moves: Sequence[Move]
    mended: Sequence[str]
    unmended: Sequence[Unmended]
    #: The number of moves, without those that only consolidate.
    mending: BoundedCount
    consolidates: bool
    hosts_before: int
    hosts: BoundedCount
    missing_readings: str | None
    #: What the scheduler goes by, and this plan could not.
    left_out: Sequence[Omission] = ()
