"""The checker's input. These are plain values, so a test can write them by hand."""

import dataclasses
from collections.abc import Mapping

# A resource class to its amount.
Resources = Mapping[str, int]
# A consumer in Placement, and a host on which it has an allocation.
Claim = tuple[str, str]

BOOT = "boot"
DELETE = "delete"
COLD = "cold migration"
RESIZE = "resize"
LIVE = "live migration"
EVACUATE = "evacuation"
SET_RULES = "rules set"
UNSET_RULES = "rules unset"

RULE_CHANGES = (SET_RULES, UNSET_RULES)


@dataclasses.dataclass(frozen=True)
class GroupRequest:
    """A group as it was requested: Nova's policy, and every member's hints."""

    policy: str
    hints: Mapping[str, str] = dataclasses.field(default_factory=dict)
    max_server_per_host: int = 1
    # The rules that are stored for it in some rounds.
    stored: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class RelationHint:
    """A server's ``same_as`` or ``different_from`` hint."""

    level: str
    is_same: bool
    target: str = ""

    @property
    def hint(self) -> str:
        key = "same_as" if self.is_same else "different_from"
        return f"holistic:{self.level}:{key}"


@dataclasses.dataclass(frozen=True)
class ObservedHost:
    # Its domain at each level.
    domains: Mapping[str, str]
    capacity: Resources
    hypervisor_version: int = 0


@dataclasses.dataclass(frozen=True)
class ObservedServer:
    status: str
    # None unless it was built there.
    host: str | None
    size: Resources


@dataclasses.dataclass(frozen=True)
class Observation:
    """What Nova and Placement report at a moment when no operation is running."""

    servers: Mapping[str, ObservedServer]
    allocations: Mapping[Claim, Resources]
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
class OperationResult:
    kind: str
    # Empty for a boot that the API refused, and for a change of rules.
    server: str
    group: str | None
    size: Resources
    # Why it failed, or None if it succeeded.
    failure: str | None = None
    # The destination of a resize or a cold migration that was then reverted.
    visited: str | None = None
    # The first host, if the build or the resize was made to fail there.
    tried: str | None = None
    relation: RelationHint | None = None
    # For a move, each ``different_from`` that names the server, as if it named them.
    named_by: tuple[RelationHint, ...] = ()
    # The partition that a boot names.
    partition: str | None = None
    # All the servers of a multi-create, which are placed together or not at all.
    siblings: tuple[str, ...] = ()
    # The rules of which the answer to SET_RULES said that they hold.
    holding: frozenset[str] = frozenset()
    # In seconds, on any one clock.
    began: float = 0
    ended: float = 0

    @property
    def relations(self) -> tuple[RelationHint, ...]:
        return (*filter(None, [self.relation]), *self.named_by)


@dataclasses.dataclass(frozen=True)
class SoakRound:
    """Operations that overlapped. A group that has deletes has nothing else."""

    before: Observation
    after: Observation
    outcomes: tuple[OperationResult, ...] = ()
    # The hosts that were forced down throughout.
    down: frozenset[str] = frozenset()
    # The stray claims that were known before the round's end. Some may be gone by then.
    leaks: Mapping[Claim, Resources] = dataclasses.field(default_factory=dict)
    # The groups whose stored rules were in force at its start.
    stored: frozenset[str] = frozenset()
    # By server, the partitions that were named or shown in earlier rounds.
    partitions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Those that the API shows at its end. None under Nova's own scheduler.
    shown: Mapping[str, str] | None = None
