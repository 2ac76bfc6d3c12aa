"""The entries of a cloud file. Each field is the key of the same name."""

import copy
import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from nova_holistic.model.rules import Mode
from nova_holistic.snapshot.network_entries import NetworkEntry, Port

Amounts = Mapping[str, int]
RawHints = Mapping[str, Sequence[str]]

VERSION = 1
#: The values that ``snapshot`` writes for a server's ``immovable``.
OPTED_OUT, LOCKED, BUSY = "opted out", "locked", "busy"


def is_uuid(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", name))


@dataclass(slots=True, eq=False)
class Provider:
    """One resource provider in a node's tree, such as its root or a GPU."""

    name: str
    #: What Placement allows: (total - reserved) * allocation_ratio.
    capacity: Amounts = field(default_factory=dict)
    used: Amounts = field(default_factory=dict)
    traits: Sequence[str] = ()


@dataclass(slots=True, eq=False)
class Node:
    """A compute node: one entry of the file's ``hosts``."""

    name: str
    #: Tells apart the nodes of one host, as Ironic has them.
    node: str | None = None
    topology: Mapping[str, str] = field(default_factory=dict)
    resources: Amounts = field(default_factory=dict)
    reserved: Amounts = field(default_factory=dict)
    allocation_ratios: Mapping[str, float] = field(default_factory=dict)
    enabled: bool = True
    up: bool = True
    cell: str = ""
    #: A disabled cell takes no new servers, but its own may move within it.
    cell_disabled: bool = False
    traits: Sequence[str] = ()
    #: The names of the aggregates that the host is in.
    aggregates: Sequence[str] = ()
    #: The metadata of those aggregates, with every value of each key.
    properties: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: False if Nova has servers there, and yet does not list it as a hypervisor.
    mapped: bool = True
    hypervisor_type: str | None = None
    hypervisor_version: int | None = None
    #: The whole tree, if the root has children. ``resources`` and ``traits`` are
    #: those of all its providers together.
    providers: Sequence[Provider] = ()
    #: Whether its servers may take disk from a sharing provider.
    shares_disk: bool = False
    #: The most servers that it may have, under Nova's NumInstancesFilter.
    max_instances: int | None = None
    #: The most servers that one boot may put on it, under Nova's IoOpsFilter.
    max_io_ops: int | None = None
    #: Nodes for which all of the scheduler's answers are the same share a class.
    host_class: str | None = None
    #: Shows whether the entry was edited after the scheduler answered.
    checksum: str | None = None

    @property
    def is_bare_metal(self) -> bool:
        return bool(self.node) or self.hypervisor_type == "ironic"

    @property
    def may_share_disk(self) -> bool:
        """An old snapshot does not say, but a hypervisor with no disk needs a pool."""
        has_no_disk = "MEMORY_MB" in self.resources and "DISK_GB" not in self.resources
        return self.shares_disk or bool(self.hypervisor_type and has_no_disk)

    def physical(self, resource_class: str) -> int:
        """The hardware that is not reserved, before the allocation ratio."""
        total = self.resources.get(resource_class, 0)
        return max(0, total - self.reserved.get(resource_class, 0))

    def capacity(self, resource_class: str) -> int:
        ratio = self.allocation_ratios.get(resource_class, 1.0)
        return int(self.physical(resource_class) * ratio)

    def fill(self, used: Amounts) -> float:
        """The fraction that is in use, of the resource class that is fullest."""
        shares = (
            amount / (self.capacity(c) or amount)
            for c, amount in used.items()
            if amount
        )
        return max(shares, default=0.0)


@dataclass(slots=True, eq=False)
class ServerGroup:
    name: str
    policy: str
    id: str | None = None
    project: str = ""
    max_server_per_host: int = 1
    hints: RawHints = field(default_factory=dict)
    #: Its stored rules, as ``model.stored_rules`` keeps them.
    rules: Mapping[str, str] = field(default_factory=dict)
    #: For each stored key that the scheduler skips, why it is no longer valid.
    skipped_rules: Sequence[str] = ()


@dataclass(slots=True, eq=False)
class Server:
    name: str
    id: str | None = None
    host: str | None = None
    node: str | None = None
    #: A group's id, or its name if it has none.
    group: str | None = None
    #: The partition that is on record for it. This wins over a hint.
    partition: str | None = None
    project: str = ""
    user: str | None = None
    status: str | None = None
    flavor: str | None = None
    image: str | None = None
    #: The availability zone that it is pinned to.
    zone: str | None = None
    resources: Amounts = field(default_factory=dict)
    hints: RawHints = field(default_factory=dict)
    extra_specs: Mapping[str, str] = field(default_factory=dict)
    #: One for each of its ports on the file's networks.
    networks: tuple[Port, ...] = ()
    usage: Mapping[str, float] = field(default_factory=dict)
    #: Why the rebalancer must leave it where it is, such as "locked".
    immovable: str | None = None
    #: Why Nova's API refuses to evacuate it, such as "it has a share".
    not_evacuable: str | None = None
    #: The name of the scheduler's answer on which hosts it may use.
    eligibility: str | None = None
    #: Shows whether the entry was edited after the scheduler answered.
    checksum: str | None = None

    @property
    def is_recorded(self) -> bool:
        """Whether the entry looks as ``snapshot`` writes it, and not hand-written."""
        return bool(self.id and self.status and self.resources)

    @property
    def is_request(self) -> bool:
        """Whether the server is waiting for a host. A shelved server is not."""
        return not self.host and not (self.status or "").upper().startswith("SHELVED")


@dataclass(slots=True, eq=False)
class Allocation:
    """Room that is taken, though not by a server that is there."""

    consumer: str
    #: None for a leak on a pool of disk that hosts share.
    host: str | None = None
    node: str | None = None
    resources: Amounts = field(default_factory=dict)
    #: True if nothing will free it. False if a move or a pattern holds it.
    leaked: bool = False
    #: Why it is not certain that it has leaked.
    doubt: str | None = None
    #: The UUIDs of the providers on which it has leaked.
    providers: Sequence[str] = ()
    #: The name of the sharing provider, for a leak that has no host.
    pool: str | None = None


@dataclass(slots=True, eq=False)
class Flavor:
    name: str
    vcpus: int = 0
    ram: int = 0
    disk: int = 0
    extra_specs: Mapping[str, str] = field(default_factory=dict)
    ephemeral: int = 0
    #: In MiB, as ``ram`` is. The two disks are in GiB.
    swap: int = 0
    #: As for a server. The answer is for a boot with no image, project or zone.
    eligibility: str | None = None
    checksum: str | None = None


@dataclass(slots=True, eq=False)
class RoleRule:
    """A pattern's rule: its roles are in one domain, or no domain has two of them."""

    name: str
    level: str
    rule: str
    #: The servers of each role, by id, or else by name.
    roles: Sequence[Sequence[str]]
    pattern: str = ""
    #: The domains of the rule's volumes. They count as a role that cannot move.
    domains: Sequence[str] = ()

    @property
    def together(self) -> bool:
        return self.rule == Mode.AFFINITY


@dataclass(slots=True, eq=False)
class TrafficLink:
    """A pattern's traffic between two roles, or within one that is given twice."""

    #: The servers of each role, by id, or else by name.
    roles: Sequence[Sequence[str]]
    #: The total over all pairs of servers.
    mbps: float
    pattern: str = ""
    #: For an entry of ``roles`` that has not booted yet, the host that is held for it.
    held: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Eligibility:
    """The scheduler's answer on which hosts some servers or flavors may use.

    It covers Nova's prefilters and filters, and Placement's traits and aggregates.
    It does not cover room, rules, cells, segments, or whether a host is up and enabled.
    """

    name: str
    #: The host classes that pass. If there are none, all but ``excluded`` pass.
    only: Sequence[str] = ()
    excluded: Sequence[str] = ()
    #: NUMA and PCI fit depend on the host's other servers, so they were not judged.
    needs_dry_run: bool = False


@dataclass(slots=True, eq=False)
class PolicyFile:
    file: str
    text: str


class Topic(enum.StrEnum):
    """What an Omission is about."""

    SETTINGS = "settings"
    POLICIES = "policies"
    STORED_RULES = "stored-rules"
    PLUGIN = "plugin"
    USAGE = "usage"
    HOSTS = "hosts"
    SIZE = "size"
    NETWORKS = "networks"
    #: These three matter only to a tool that places servers.
    FILTERS = "filters"
    EXTRA_SPEC = "extra-spec"
    NUMA_PCI = "numa-pci"


@dataclass(frozen=True, slots=True)
class Omission:
    """Something that the scheduler goes by, and that a tool could not take in."""

    #: A Topic. A file that a later release wrote may have others.
    what: str
    #: A whole sentence.
    message: str


@dataclass(eq=False)
class Cloud:
    """A whole cloud file."""

    version: int = VERSION
    #: ``[holistic] topology_levels``.
    levels: Sequence[str] = ()
    default_rules: Sequence[str] = ()
    #: The other ``[holistic]`` options, and Nova's ``cross_az_attach`` and
    #: ``enabled_filters``. The values have the types that oslo.config gives them.
    scheduler: Mapping[str, Any] = field(default_factory=dict)
    policies: Sequence[PolicyFile] = ()
    left_out: Sequence[Omission] = ()
    hosts: Sequence[Node] = ()
    networks: Sequence[NetworkEntry] = ()
    flavors: Sequence[Flavor] = ()
    groups: Sequence[ServerGroup] = ()
    #: Oldest first.
    servers: Sequence[Server] = ()
    allocations: Sequence[Allocation] = ()
    ties: Sequence[RoleRule] = ()
    links: Sequence[TrafficLink] = ()
    eligibility: Sequence[Eligibility] = ()

    def copy(self) -> Self:
        """A copy whose servers can be moved, and whose hosts can be disabled."""
        servers = list(map(copy.copy, self.servers))
        return replace(self, servers=servers, hosts=list(map(copy.copy, self.hosts)))

    def leave_out(self, topic: Topic, message: str) -> None:
        """Record that something could not be learnt."""
        self.left_out = [*dict.fromkeys([*self.left_out, Omission(topic, message)])]

    def has_filter(self, name: str) -> bool:
        """Whether one of Nova's filters is enabled. If the file is silent, it is."""
        return name in self.scheduler.get("enabled_filters", (name,))
