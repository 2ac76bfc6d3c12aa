"""Hosts that exist only as rows."""

import random
import uuid
from dataclasses import dataclass
from typing import NamedTuple

HOSTS_PER_RACK = 40
ZONES = 4


class Amounts(NamedTuple):
    vcpus: int
    memory_mb: int
    disk_gb: int


#: Placement's names for the fields of ``Amounts``.
CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")
USUAL_SIZE = Amounts(128, 512 * 1024, 4000)


@dataclass(frozen=True)
class BulkNode:
    """A compute node whose allocation ratios are 1, with nothing reserved."""

    name: str
    rack: str
    zone: str
    size: Amounts = USUAL_SIZE
    #: Shared out among its live servers.
    used: Amounts = Amounts(0, 0, 0)  # noqa: RUF009  # A tuple.
    #: As Nova stores it.
    numa_topology: str | None = None

    @property
    def uuid(self) -> str:
        return name_uuid(self.name)


def name_uuid(name: str) -> str:
    """The UUID of the node, rack or zone that has this name."""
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
