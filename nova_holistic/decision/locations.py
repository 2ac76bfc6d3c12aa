"""Where a server is, and where it may still end up.

When a build or a resize fails, Nova's conductor claims the next alternate without
asking the scheduler. Until it can no longer fail, a server must therefore count on all
its alternates. If they are not known, any host is possible, and a decision that depends
on that server has to wait.
"""

import enum
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from nova_holistic.model.groups import Member
from nova_holistic.model.hosts import Host


class ServerState(enum.Enum):
    PLACED = enum.auto()
    #: Its boot has not been through the scheduler.
    WAITING = enum.auto()
    #: Shelved, or between a failed build and its alternate.
    HOSTLESS = enum.auto()
    #: Deleted, never created, or a failed boot.
    GONE = enum.auto()
    #: Its cell does not answer, or its allocations make no sense.
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class ServerLocation:
    state: ServerState
    project: str | None = None
    host: str | None = None
    #: The other end of an unconfirmed move.
    destination: str | None = None
    #: The host that it is being evacuated from, where it no longer counts.
    evacuated_from: str | None = None
    #: Only its claim shows where it is going, and a claim may be undone.
    is_tentative: bool = False
    #: It has been scheduled, and its build has not ended.
    is_building: bool = False
    #: The UUID of its resize or cold migration, until a destination has accepted it.
    resize: str | None = None
    #: Where Nova may still send it; None if that could be anywhere. It is empty
    #: until ``CloudState.with_alternates`` fills it in.
    alternates: tuple[str, ...] | None = ()
    #: It is None until ``GroupState`` fills it in.
    partition: str | None = None

    @property
    def may_be_rescheduled(self) -> bool:
        return self.is_building or self.resize is not None


Locations = Mapping[str, ServerLocation]
HostByName = Callable[[str], Host]


class MustWait(Exception):
    """A rule cannot be checked until one of these servers can no longer move."""

    def __init__(self, servers: Collection[str]) -> None:
        self.servers = servers


def as_members(
    servers: Iterable[ServerLocation], host: HostByName, *, allow_for_undo: bool = False
) -> tuple[Member, ...]:
    """The servers that have a host, as the solver counts them.

    Only verification allows for claims that may be undone. There the doubt costs a
    retry, while in solving it would cost a refusal.
    """
    members = []
    for server in servers:
        may_be_undone = allow_for_undo and server.is_tentative
        other = server.destination or (may_be_undone and server.evacuated_from)
        # Between a failed build and its next claim, it has alternates and no host.
        if names := list(filter(None, (server.host, *(server.alternates or ())))):
            first, *alternates = map(host, names)
            members.append(
                Member(
                    first,
                    host(other) if other else None,
                    may_vanish=may_be_undone and not other,
                    alternates=tuple(alternates),
                    partition=server.partition,
                )
            )
    return tuple(members)


def may_go_anywhere(servers: Locations) -> set[str]:
    """The servers that a reschedule could send to any host."""
    return {uuid for uuid, server in servers.items() if server.alternates is None}


def may_leave_domain(
    servers: Locations, levels: Collection[str], host: HostByName
) -> set[str]:
    """The servers that a reschedule could send to another domain, at these levels."""

    def may_leave(server: ServerLocation) -> bool:
        if not server.alternates:
            return server.alternates is None
        names = filter(None, (server.destination or server.host, *server.alternates))
        hosts = list(map(host, names))
        return any(len({h.domain(level) for h in hosts}) > 1 for level in levels)

    return {uuid for uuid, server in servers.items() if may_leave(server)}
