"""Hosts that exist only as rows."""

import random
import uuid
from dataclasses import dataclass
from typing import NamedTuple

HOSTS_PER_RACK = 40
ZONES = 4
CELLS = ("cell1", "cell2")


class Amounts(NamedTuple):
    vcpus: int
    memory_mb: int
    disk_gb: int


#: Placement's names for the fields of ``Amounts``.
CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")
USUAL_SIZE = Amounts(128, 512 * 1024, 4000)
_NOTHING = Amounts(0, 0, 0)
_FEW_TRAITS = (
    "OWNER_NOVA",
    "COMPUTE_NODE",
    "COMPUTE_IMAGE_TYPE_RAW",
    "HW_CPU_X86_AVX2",
)


class Inventory(NamedTuple):
    resource_class: str
    total: int
    #: Shared out among the node's live servers.
    used: int
    reserved: int = 0
    ratio: float = 1
    #: What follows the node's name in that of a child provider. Empty for the root.
    child: str = ""

    @property
    def free(self) -> int:
        return int((self.total - self.reserved) * self.ratio) - self.used


class Aggregate(NamedTuple):
    """A host aggregate with one property."""

    name: str
    key: str
    value: str


@dataclass(frozen=True)
class BulkNode:
    """A compute node, with its service and its providers."""

    name: str
    rack: str
    zone: str
    size: Amounts = USUAL_SIZE
    #: As Placement counts it, without what is reserved.
    used: Amounts = _NOTHING
    reserved: Amounts = _NOTHING
    ratios: tuple[float, float, float] = (1, 1, 1)
    #: Those of other classes than ``CLASSES``.
    other_inventories: tuple[Inventory, ...] = ()
    traits: tuple[str, ...] = _FEW_TRAITS
    #: Those other than its rack and its zone.
    other_aggregates: tuple[Aggregate, ...] = ()
    cell: str = CELLS[0]
    is_disabled: bool = False
    # These are as Nova stores them.
    cpu_info: str = '{"arch": "x86_64"}'
    numa_topology: str | None = None
    pci_stats: str | None = None

    @property
    def uuid(self) -> str:
        return name_uuid(self.name)

    @property
    def inventories(self) -> list[Inventory]:
        columns = (CLASSES, self.size, self.used, self.reserved, self.ratios)
        return [*map(Inventory, *columns), *self.other_inventories]

    @property
    def pinned_cpus(self) -> int:
        return sum(i.used for i in self.other_inventories if i.resource_class == "PCPU")

    @property
    def aggregates(self) -> list[Aggregate]:
        return [
            Aggregate(self.rack, "rack", self.rack),
            Aggregate(self.zone, "availability_zone", self.zone),
            *self.other_aggregates,
        ]


def name_uuid(name: str) -> str:
    """The UUID of the node, provider or aggregate that has this name."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def rack_number(host: str) -> int:
    """Return the rack's number for a host that ``uneven`` made."""
    return int(host[1:]) // HOSTS_PER_RACK


def uneven(count: int, least: float = 0.2, most: float = 0.8) -> list[BulkNode]:
    """Make identical hosts that are partly used. Racks go to the zones in turn."""
    nodes = []
    for number in range(count):
        rng, rack = random.Random(number), number // HOSTS_PER_RACK
        share = rng.uniform(least, most)
        # Flavors differ, so resources fill together only roughly.
        shares = (min(1, share * rng.uniform(0.95, 1.05)) for _ in USUAL_SIZE)
        used = Amounts(*(int(n * s) for n, s in zip(USUAL_SIZE, shares, strict=True)))
        nodes.append(BulkNode(f"h{number}", f"r{rack}", f"az{rack % ZONES}", used=used))
    return nodes
