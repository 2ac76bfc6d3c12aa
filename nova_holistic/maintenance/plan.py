"""Which hosts are to be maintained, and the waves in which they are emptied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.rebalance.plan import Move, StuckServer
from nova_holistic.snapshot.cloud import Omission


@dataclass(frozen=True, kw_only=True)
class Scope:
    #: Levels, each with the name of a domain. If there are none, it is every host.
    only: Sequence[tuple[str, str]] = ()
    max_hosts: int | None = None
    #: The hosts that need no wave, because they have had theirs.
    finished: Collection[str] = ()
    #: The hosts of a wave that was interrupted, which ``maintain`` has disabled.
    #: They count as enabled, and those that are not finished come first.
    resumed: Collection[str] = ()
    #: The hosts that are not tried again, each with the reason.
    given_up: Mapping[str, str] = field(default_factory=dict)


class Wave(NamedTuple):
    hosts: Sequence[str]
    moves: Sequence[Move]


class PassedOver(NamedTuple):
    """A host that is in no wave."""

    host: str
    reason: str
    servers: Sequence[StuckServer] = ()


@dataclass(frozen=True, kw_only=True)
class MaintenancePlan:
    waves: Sequence[Wave]
    #: No plan for the same hosts has fewer waves.
    least_waves: int
    #: The hosts that cannot be emptied.
    blocked: Sequence[PassedOver]
    #: The hosts that are not ours to touch.
    skipped: Sequence[PassedOver]
    #: All the hosts of the scope, whatever becomes of them.
    hosts: Sequence[str]
    left_out: Sequence[Omission]

    def obstacles(self) -> Iterator[tuple[str, str, str]]:
        """For the blocked hosts: the host, what holds it, and what would free it."""
        for host, reason, servers in self.blocked:
            if not servers:
                yield host, reason, ""
            yield from ((host, *each.obstacle[:2]) for each in servers)
