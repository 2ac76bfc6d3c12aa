"""What a policy can read of a cloud. Nothing is read until a rule needs it."""

import abc
import enum
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.model.hosts import Host

#: In MB.
MEMORY = "memory"
#: In busy vCPUs.
CPU = "cpu"
#: For each meter, the resource classes whose allocation replaces a missing reading.
METERS = {MEMORY: ("MEMORY_MB",), CPU: ("VCPU", "PCPU")}

_IDLE = ("SHUTOFF", "SUSPENDED", "SHELVED")
_TRANSIENT = (
    *("BUILD", "REBUILD", "MIGRATING", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE"),
    *("REBOOT", "HARD_REBOOT", "PASSWORD"),
)


class Unreadable(Exception):
    """A cell, or another part of the cloud's records, cannot be read now."""


def stable_status(status: str | None) -> str:
    """A server's status, with transient ones such as BUILD counted as ACTIVE.

    Otherwise a rule about active servers would miss those that are about to be active.
    """
    return "ACTIVE" if not status or status.upper() in _TRANSIENT else status.upper()


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ServerProfile:
    """What policies see of a server, apart from its host."""

    #: Empty for new servers that no policy can tell apart.
    id: str = ""
    name: str = ""
    status: str = "ACTIVE"
    project: str = ""
    user: str = ""
    image: str = ""
    #: The flavor's name, since Nova's API does not show the id of a server's flavor.
    flavor: str = ""
    group: str = ""
    resources: Mapping[str, int] = field(default_factory=dict)
    #: By meter, the readings that are fresh.
    usage: Mapping[str, float] = field(default_factory=dict)

    def reading(self, meter: str) -> float | None:
        """None if unknown. A server that is not running is known to use nothing."""
        return self.usage.get(meter, 0 if self.status in _IDLE else None)


class Presence(enum.Enum):
    """How certain it is that a server will stay on a host."""

    SETTLED = enum.auto()
    #: The source of a move that is under way.
    LEAVING = enum.auto()
    #: The destination of such a move, or a claim that may yet be undone.
    ARRIVING = enum.auto()


class PlacedServer(NamedTuple):
    server: ServerProfile
    host: str
    presence: Presence = Presence.SETTLED


class Key(enum.StrEnum):
    """What servers can be looked up by, the most selective first."""

    ID = "id"
    HOST = "host"
    GROUP = "group"
    USER = "user"
    PROJECT = "project"
    IMAGE = "image"

    def of(self, server: ServerProfile, host: str) -> str:
        return host if self is Key.HOST else getattr(server, self)


class FlavorFacts(NamedTuple):
    name: str
    vcpus: int
    ram: int
    disk: int
    extra_specs: Mapping[str, str]


class GroupFacts(NamedTuple):
    id: str
    name: str
    policy: str
    project: str


class Facts(abc.ABC):
    """The cloud before a decision. Asking twice must give the same answer."""

    @abc.abstractmethod
    def servers_by(self, key: Key, values: Collection[str]) -> Iterable[PlacedServer]:
        """The servers with any of these values. A moving server is on both hosts."""

    def servers_of(
        self, project: str, hosts: Collection[str]
    ) -> Iterable[PlacedServer]:
        """The servers of one project on these hosts."""
        found = self.servers_by(Key.HOST, hosts)
        return [each for each in found if each.server.project == project]

    @abc.abstractmethod
    def all_servers(self) -> Iterable[PlacedServer]: ...

    @abc.abstractmethod
    def host_names(self) -> Iterable[str]: ...

    @abc.abstractmethod
    def host(self, name: str) -> Host | None:
        """None if no compute host has that name."""

    @abc.abstractmethod
    def hosts_in(self, level: str, domain: str) -> Iterable[str]:
        """The hosts of a domain, at a level other than ``host``."""

    @abc.abstractmethod
    def aggregates(self, host: str) -> Iterable[str]:
        """The names of the host's aggregates."""

    @abc.abstractmethod
    def totals(self, host: str) -> Mapping[str, int]:
        """The host's inventory by resource class, before reservations and ratios."""

    @abc.abstractmethod
    def flavors(self) -> Sequence[FlavorFacts]: ...

    @abc.abstractmethod
    def groups(self, group: str | None) -> Sequence[GroupFacts]:
        """The server group with that id or, given None, all of them."""
