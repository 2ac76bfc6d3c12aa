"""The planner's options, and the plan that it returns."""

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.capacity.obstacles import Obstacle
from nova_holistic.model.progress import Progress, silent
from nova_holistic.rebalance.choices import Balance, Cold
from nova_holistic.snapshot.cloud import Omission, Server


class Method(enum.Enum):
    """Nova's two ways to migrate a server."""

    LIVE = enum.auto()
    COLD = enum.auto()


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    #: Levels, each with the name of a domain.
    drain: Sequence[tuple[str, str]] = ()
    #: Whether to repair rules, policies, uplinks and overbooked hosts.
    mend: bool = True
    restore_wishes: bool = False
    # At most one of the next four is set, since each would undo the others' work.
    consolidate: bool = False
    balance: Balance | None = None
    #: The name of a flavor, and how many more servers of it are to fit.
    make_room: tuple[str, int] | None = None
    #: The level at which every domain is to survive.
    survive: str | None = None
    #: Hosts whose fill differs by no more than this share count as even.
    balance_gap: float | None = None
    cold: Cold = Cold.NEVER
    keep_zone: bool = False
    #: If False, a drain uses neither ``relaxed_groups`` nor the scheduler's leave to
    #: split a group while its whole domain is emptied.
    may_break_rules: bool = True
    max_moves: int | None = None
    time_limit: float = 30
    #: The ids of the servers that move only off a drained host.
    cooling_down: Collection[str] = ()
    #: Whether a server is added to ``cooling_down`` once it has made its moves.
    cools_down_after_move: bool = False
    #: By a server's id and a method that is no use for it, the words after "it is".
    refusals: Mapping[tuple[str, Method], str] = field(default_factory=dict)
    #: By the id of a server, the hosts that it has failed to reach, and why.
    failed_hosts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: The hosts that are to get no server.
    excluded_hosts: Collection[str] = ()
    #: The hosts that are to get a server only if no other will do.
    avoided_hosts: Collection[str] = ()
    progress: Progress = silent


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
    method: Method = Method.LIVE

    def is_tied_to(self, other: "Move") -> bool:
        """Whether a rule or a policy makes one move's verdict depend on the other."""
        return self.is_exclusive or other.is_exclusive or bool(self.ties & other.ties)


class Unmended(NamedTuple):
    """A problem that is still there after the plan's moves."""

    subject: str
    problem: str
    reason: str
    remedy: str = ""


class StuckServer(NamedTuple):
    """A server that stays on a host that was to be emptied."""

    server: Server
    host: str
    obstacle: Obstacle


class GoalResult(NamedTuple):
    """What the search for one of the plan's goals has come to."""

    mended: Sequence[str] = ()
    unmended: Sequence[Unmended] = ()
    #: No plan that starts where this search did achieves as much in fewer moves.
    least_moves: int = 0


class BoundedCount(NamedTuple):
    reached: int
    #: A lower bound: no plan that mends as much reaches a smaller number.
    bound: int

    @property
    def gap(self) -> float:
        return (self.reached - self.bound) / max(1, self.reached)


class Evenness(NamedTuple):
    """The standard deviation of the hosts' fill, as a share."""

    by: Balance
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class MigrationPlan:
    moves: Sequence[Move]
    mended: Sequence[str]
    unmended: Sequence[Unmended]
    stuck: Sequence[StuckServer]
    #: The number of problems that were left alone, for lack of ``mend``.
    other_problems: int
    #: The number of moves, without those that only consolidate or balance.
    mending: BoundedCount
    consolidates: bool
    hosts_before: int
    hosts: BoundedCount
    evenness: Evenness | None
    missing_readings: str | None
    #: What the scheduler goes by, and this plan could not.
    left_out: Sequence[Omission] = ()
