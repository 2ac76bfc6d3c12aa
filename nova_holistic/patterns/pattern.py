"""The parts of a pattern, whether it came from a pattern file or a Heat template."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nova_holistic.files.documents import KeyPath
from nova_holistic.model.errors import InputError
from nova_holistic.model.rules import Mode
from nova_holistic.model.ties import RoleTie
from nova_holistic.patterns.hot.inputs import Rendered

#: In a volume's ``near`` and ``apart``, this names the server that attaches it.
SERVER = "server"
#: In a hold's token, this stands in place of the index for a server that is not held,
#: but is in the same server group as the token's role.
OTHER_MEMBER = "other"
#: The levels that only volumes have.
POOL, BACK_END = "pool", "backend"

MOST_SERVERS = MOST_VOLUMES = 1000
MOST_ROLES = 200
#: The limit on the number of rules, of links and of components.
MOST_ENTRIES = 500

#: The domains that are allowed at each level.
Pin = Mapping[str, Sequence[str]]
#: The token and the zone of each volume's pool, by role, server and volume.
PoolTokens = Mapping[tuple[str, int, str], tuple[str, str | None]]


class NamedResource(NamedTuple):
    """A cloud resource's name or id, and where the file gives it."""

    name: str
    key_path: KeyPath


class VolumeRelation(NamedTuple):
    """A volume's ``near`` or ``apart`` rule at one level."""

    #: ``SERVER``, or another volume of the same server.
    other: str
    level: str
    together: bool


@dataclass(kw_only=True, eq=False)
class Volume:
    name: str
    key_path: KeyPath
    size: int
    type: NamedResource | None = None
    #: Cinder's availability zone.
    zone: str | None = None
    relations: Sequence[VolumeRelation] = ()
    #: The rule at each level among this volume's copies, one for each server.
    rules: Mapping[str, Mode] = field(default_factory=dict)
    pin: Pin = field(default_factory=dict)


class FixedIp(NamedTuple):
    """What a port asks for in ``fixed_ips``: a subnet, an address, or both."""

    subnet: NamedResource | None = None
    address: str | None = None


class QosRule(NamedTuple):
    """A minimum that a QoS policy guarantees, in Neutron's terms."""

    #: "minimum_bandwidth" or "minimum_packet_rate".
    type: str
    #: "egress", "ingress" or, for a packet rate, "any".
    direction: str
    #: In kbps, or in thousands of packets a second.
    minimum: int


@dataclass(kw_only=True, eq=False)
class Port:
    """A port that each of a role's servers has."""

    key_path: KeyPath
    #: A port that exists already. Neutron knows the rest, so nothing else is set.
    existing: NamedResource | None = None
    #: A network that exists already. It may be left out if a subnet is named. With
    #: neither, the template creates the network, and so it is not routed.
    network: NamedResource | None = None
    #: Only those on a network that exists. None lets Neutron choose, and an empty list
    #: asks for no address.
    fixed_ips: Sequence[FixedIp] | None = None
    #: A policy that exists, or else the rules of one that the template creates. On a
    #: network that the template creates, it defaults to that network's policy.
    qos_policy: NamedResource | Sequence[QosRule] | None = None
    vnic_type: str = "normal"
    #: Of a provider network that the template creates.
    physical_network: str | None = None
    #: Whether Nova is given only the network, and creates the port on the host.
    is_created_by_nova: bool = False


class RoleGroup(NamedTuple):
    name: str
    policy: Mode
    max_per_host: int = 1
    #: Whether the group exists already. Its name is then its id, and its policy is a
    #: placeholder until ``groups.adopt`` gives the real one.
    is_outside: bool = False


@dataclass(kw_only=True, eq=False)
class Servers:
    """Servers that have the same hints."""

    name: str
    key_path: KeyPath
    group: RoleGroup | None = None
    hints: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Where the file gives each hint.
    hint_paths: Mapping[str, KeyPath] = field(default_factory=dict)
    #: The hints for those rules of its group that only other servers state.
    inherited: Mapping[str, str] = field(default_factory=dict)

    def hint_path(self, name: str) -> KeyPath:
        return self.hint_paths.get(name, self.key_path)

    @property
    def all_hints(self) -> dict[str, Sequence[str]]:
        return {**self.hints, **{key: [text] for key, text in self.inherited.items()}}


@dataclass(kw_only=True, eq=False)
class Role(Servers):
    """A set of identical servers."""

    flavor: NamedResource
    #: None if it boots from a volume that exists.
    image: NamedResource | None
    #: None means a single server, whose outputs are then not lists.
    count: int | None = None
    #: Each server's index in its resource groups, such as "3", or "1-2" in a nested
    #: one. Without them, its servers are counted from 0.
    indexes: Sequence[str] = ()
    #: Members of a resource group that differ are several roles, but the template can
    #: give them only one token. This names the role whose token that is.
    shares_token_of: str | None = None
    boots_from_volume: bool = False
    key_name: NamedResource | None = None
    ports: Sequence[Port] = ()
    #: What Nova does if there are no ports: "auto" or "none".
    allocate_network: str = "auto"
    security_groups: Sequence[str] = ()
    zone: str | None = None
    #: ``pin`` applies to all its servers. ``pins`` has one for each of the first
    #: servers.
    pin: Pin = field(default_factory=dict)
    pins: Sequence[Pin] = ()
    volumes: Sequence[Volume] = ()

    @property
    def size(self) -> int:
        return self.count or 1

    @property
    def new_ports(self) -> int:
        """How many ports are created for each of its servers."""
        return sum(not port.existing for port in self.ports)

    def server(self, nth: int) -> str:
        name = self.shares_token_of or self.name
        return name if self.count is None else f"{name}-{self.index(nth)}"

    def index(self, nth: int) -> str:
        return self.indexes[nth] if self.indexes else str(nth)

    def hold_token(self, tokens: Mapping[str, str], nth: int) -> str:
        """Return the token of one server's hold, given the token of each role."""
        return f"{tokens[self.shares_token_of or self.name]}.{self.index(nth)}"

    def pin_of(self, nth: int) -> Pin:
        return self.pins[nth] if nth < len(self.pins) else self.pin


@dataclass(kw_only=True, eq=False)
class NotHeld(Servers):
    """Servers of a template that cannot be known in advance, and are left to Nova."""

    #: None if even their number is not known.
    count: int | None
    reason: str
    #: Where the cause is.
    file: str
    line: int | None

    def as_answer(self) -> dict[str, Any]:
        keys = ("name", "count", "reason", "file", "line")
        return {key: getattr(self, key) for key in keys}


def not_held_line(answer: Mapping[str, Any]) -> str:
    """One line for a ``NotHeld``, as ``as_answer`` gives it."""
    name, count, file = answer["name"], answer["count"], answer["file"]
    number = "" if count == 1 else f" ({'any number' if count is None else count})"
    place = f"{file}, line {answer['line']}" if answer["line"] else file
    return f"{name}{number}: {place}: {answer['reason']}"


class Link(NamedTuple):
    """The total traffic between two roles, shared evenly among pairs of servers."""

    one: str
    other: str
    mbps: float


class Output(NamedTuple):
    """A reference to one output of a component."""

    component: str
    name: str


@dataclass(kw_only=True, eq=False)
class Component:
    """A script that runs on every server of one role."""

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
    #: A template's volumes that none of its servers is known to attach.
    unattached_volumes: Sequence[Volume] = ()
    #: The Heat template that it was read from, if any.
    template: Mapping[str, Any] | None = None
    #: Adds to that template the tokens of the roles' holds, and of the volumes' pools.
    rewrite: Callable[[Mapping[str, str], PoolTokens], Rendered] | None = None
    #: Its parameters that placement depends on, with None where the default was used.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    #: The environment's ``parameter_defaults`` that placement depends on.
    parameter_defaults: Mapping[str, Any] = field(default_factory=dict)
    #: These were given a value that the two above lack: it is hidden, or was not read.
    unstored_parameters: Sequence[str] = ()
    not_held: Sequence[NotHeld] = ()
    #: Builds an error that gives the line in the file.
    fault: Callable[[KeyPath, str], InputError]

    def volumes(self) -> Iterator[tuple[Role, Volume]]:
        return ((role, each) for role in self.roles.values() for each in role.volumes)

    def every_volume(self) -> list[Volume]:
        """Return one entry for each volume that will be created."""
        attached = [v for role, v in self.volumes() for _ in range(role.size)]
        return [*attached, *self.unattached_volumes]

    def has_pool_rule(self, role: Role, volume: Volume) -> bool:
        """Whether a rule limits the volume's pool. If not, Cinder chooses it."""
        others = {each.other for v in role.volumes for each in v.relations}
        return bool(
            volume.relations
            or volume.rules
            or volume.pin
            or volume.name in others
            or any(qualified_name(role, volume) in tie.parties for tie in self.ties)
        )


def qualified_name(role: Role, volume: Volume) -> str:
    """Return ``ROLE.VOLUME``, which is how rules name a volume."""
    return f"{role.name}.{volume.name}"
