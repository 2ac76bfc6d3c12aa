"""What the rebalancer is asked, and what it answers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.snapshot.cloud import Server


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
    #: Whether a server joins them once it has made its moves.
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
    #: It must not overlap with another move that has any of these.
    ties: frozenset[object] = frozenset()
    #: It must not overlap with any other.
    is_exclusive: bool = False


class Unmended(NamedTuple):
    subject: str
    problem: str
    reason: str


class Figure(NamedTuple):
    reached: int
    #: No plan that mends as much can do with fewer.
    bound: int

    @property
    def gap(self) -> float:
        return (self.reached - self.bound) / max(1, self.reached)


@dataclass(frozen=True, kw_only=True)
class MigrationPlan:
    moves: Sequence[Move]
    mended: Sequence[str]
    unmended: Sequence[Unmended]
    #: The moves that mend, without those that only consolidate.
    mending: Figure
    consolidates: bool
    hosts_before: int
    hosts: Figure
    missing_readings: str | None
