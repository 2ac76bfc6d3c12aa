"""A pattern, whichever form it was written in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nova_holistic.files.documents import Trail
from nova_holistic.model.errors import InputError
from nova_holistic.model.rules import Mode
from nova_holistic.model.ties import RoleTie

#: In a volume's ``near`` and ``apart``, the one that it is attached to.
SERVER = "server"
#: The levels that only volumes have.
POOL, BACK_END = "pool", "backend"

MOST_SERVERS = MOST_VOLUMES = 1000
MOST_ROLES = 200
#: The limit on the number of rules, of links and of components.
MOST_ENTRIES = 500

#: For each level, the domains that will do.
Pin = Mapping[str, Sequence[str]]


class Named(NamedTuple):
    """Something of the cloud's, and where the file names it."""

    name: str
    trail: Trail


class Relation(NamedTuple):
    #: ``SERVER``, or another volume of the same server.
    other: str
    level: str
    together: bool


@dataclass(kw_only=True, eq=False)
class Volume:
    name: str
    trail: Trail
    size: int
    type: Named | None = None
    #: Cinder's availability zone.
    zone: str | None = None
    relations: Sequence[Relation] = ()
    #: Among its copies on the role's servers.
    rules: Mapping[str, Mode] = field(default_factory=dict)
    pin: Pin = field(default_factory=dict)


class ServerGroup(NamedTuple):
    name: str
    policy: Mode
    max_per_host: int = 1


@dataclass(kw_only=True, eq=False)
class Role:
    name: str
    trail: Trail
    flavor: Named
    #: None if it boots from a volume that exists.
    image: Named | None
    #: None for one server, whose outputs are then no lists.
    count: int | None = None
    #: In a resource group, what stands for a member's number.
    index: str = ""
    boots_from_volume: bool = False
    key_name: Named | None = None
    networks: Sequence[Named] = ()
    #: Those of them on which it asks for a subnet or an address.
    addressed: Sequence[Named] = ()
    #: What Nova is to do if there are none: "auto" or "none".
    allocate_network: str = "auto"
    security_groups: Sequence[str] = ()
    zone: str | None = None
    group: ServerGroup | None = None
    hints: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: For all its servers, and for each of the first few.
    pin: Pin = field(default_factory=dict)
    pins: Sequence[Pin] = ()
    volumes: Sequence[Volume] = ()

    @property
    def size(self) -> int:
        return self.count or 1

    def server(self, nth: int) -> str:
        return self.name if self.count is None else f"{self.name}-{nth}"


class Link(NamedTuple):
    """Traffic in all, shared evenly among the pairs of their servers."""

    one: str
    other: str
    mbps: float


class Output(NamedTuple):
    component: str
    name: str


@dataclass(kw_only=True, eq=False)
class Component:
    name: str
    server: str
    run: str
    #: Each is another component's output, or else plain text.
    inputs: Mapping[str, Output | str] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    after: Sequence[str] = ()
    #: About how long it takes, for the critical path.
    seconds: float = 1


@dataclass(kw_only=True, eq=False)
class Pattern:
    name: str
    roles: Mapping[str, Role]
    ties: Sequence[RoleTie] = ()
    links: Sequence[Link] = ()
    components: Mapping[str, Component] = field(default_factory=dict)
    #: Those of a template that no server of it is known to attach.
    loose_volumes: Sequence[Volume] = ()
    #: The template that it was read from, if it was.
    template: Mapping[str, Any] | None = None
    #: Its parameters that placement depends on, with None where the default was used.
    parameters: Mapping[str, str | None] = field(default_factory=dict)
    #: Makes a complaint that gives the line.
    fault: Callable[[Trail, str], InputError]

    def volumes(self) -> Iterator[tuple[Role, Volume]]:
        return ((role, each) for role in self.roles.values() for each in role.volumes)

    def every_volume(self) -> list[Volume]:
        """One for each that is to be made."""
        attached = [v for role, v in self.volumes() for _ in range(role.size)]
        return [*attached, *self.loose_volumes]

    def is_steered(self, role: Role, volume: Volume) -> bool:
        """Whether a rule bears on its pool. Any other is left to Cinder."""
        others = {each.other for v in role.volumes for each in v.relations}
        return bool(
            volume.relations
            or volume.rules
            or volume.pin
            or volume.name in others
            or any(party(role, volume) in tie.parties for tie in self.ties)
        )


def party(role: Role, volume: Volume) -> str:
    return f"{role.name}.{volume.name}"
