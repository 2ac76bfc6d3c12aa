"""What the checker is told: plain values, which a test can make up."""

import dataclasses
from collections.abc import Mapping

# A resource class to its amount.
Resources = Mapping[str, int]

BOOT = "boot"
DELETE = "delete"
COLD = "cold migration"
LIVE = "live migration"
EVACUATE = "evacuation"


@dataclasses.dataclass(frozen=True)
class Group:
    """What was asked for: Nova's policy, and the hints that every member carries."""

    policy: str
    hints: Mapping[str, str] = dataclasses.field(default_factory=dict)
    max_server_per_host: int = 1


@dataclasses.dataclass(frozen=True)
class Host:
    # Its domain at each level.
    domains: Mapping[str, str]
    capacity: Resources


@dataclasses.dataclass(frozen=True)
class Server:
    status: str
    # None unless it was built there.
    host: str | None
    size: Resources


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Nova's and Placement's accounts, at a moment when nothing is under way."""

    servers: Mapping[str, Server]
    # By consumer and host.
    allocations: Mapping[tuple[str, str], Resources]
    # The members of each group.
    members: Mapping[str, frozenset[str]]

    def places(self, group: str) -> dict[str, str]:
        """The host of each member that has one."""
        return {
            member: server.host
            for member in self.members.get(group, ())
            if (server := self.servers.get(member)) and server.host
        }


@dataclasses.dataclass(frozen=True)
class Outcome:
    kind: str
    # Empty for a boot that the API refused.
    server: str
    group: str | None
    size: Resources
    # Why it failed, or None if it succeeded.
    failure: str | None = None
    # The destination of a cold migration that was then reverted.
    visited: str | None = None


@dataclasses.dataclass(frozen=True)
class Round:
    """Operations that overlapped. A group that has deletes has nothing else."""

    before: Snapshot
    after: Snapshot
    outcomes: tuple[Outcome, ...] = ()
    # The hosts that were forced down throughout.
    down: frozenset[str] = frozenset()
    killed_worker: bool = False
