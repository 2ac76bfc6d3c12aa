"""Hosts, their domains at each level, and their resources."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

HOST = "host"
RACK = "rack"
ZONE = "zone"
ZONE_PROPERTY = "availability_zone"
#: Nova's default for hosts in no zone's aggregate.
DEFAULT_ZONE = "nova"
#: The resource classes whose amounts are in Nova's own record of a compute node.
BASIC = ("VCPU", "MEMORY_MB", "DISK_GB")


@dataclass(frozen=True, order=True)
class Host:
    """A compute node. An Ironic service has many nodes under one name."""

    name: str
    #: The UUID of the node's root resource provider; empty where it is not known.
    node: str = ""
    cell: str = field(default="", compare=False)
    #: The domain at each level where the host has exactly one.
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    #: Every value of each property of the host's aggregates.
    properties: Mapping[str, frozenset[str]] = field(
        default_factory=dict, compare=False, repr=False
    )

    def is_labelled(self, level: str) -> bool:
        return level == HOST or level in self.labels

    def domain(self, level: str) -> str:
        """The host's domain. An unlabelled host is a domain of its own."""
        if level == HOST:
            return self.name
        # A label never holds a comma, which separates values in an aggregate.
        return self.labels.get(level) or f"unlabelled, {self.name}"

    def gap(self, level: str) -> str:
        """Why the host is unlabelled at this level, for the operator."""
        if values := self.properties.get(property_of(level)):
            return f"{len(values)} values of {level} ({', '.join(sorted(values))})"
        return f"no {level}"


def property_of(level: str) -> str:
    """The aggregate property that names a host's domain at this level."""
    return ZONE_PROPERTY if level == ZONE else level


def properties_of(metadata: Iterable[Mapping[str, str]]) -> dict[str, frozenset[str]]:
    """Every value of each property, given the metadata of some aggregates."""
    values: dict[str, set[str]] = defaultdict(set)
    for each in metadata:
        for key, value in each.items():
            # Nova's filters read a comma as separating values, except in a zone's name.
            parts = [value] if key == ZONE_PROPERTY else value.split(",")
            values[key].update(filter(None, map(str.strip, parts)))
    return {key: frozenset(each) for key, each in values.items()}


def labelled(
    name: str,
    properties: Mapping[str, frozenset[str]],
    levels: Iterable[str],
    default_zone: str,
) -> Host:
    """A host with a domain at each level where its aggregates give exactly one."""
    labels = {}
    for level in levels:
        values = properties.get(property_of(level), ())
        if len(values) == 1:
            (labels[level],) = values
        elif level == ZONE and not values:
            labels[level] = default_zone
    return Host(name, labels=labels, properties=properties)


class Resource(NamedTuple):
    provider: str
    resource_class: str


class Inventory(NamedTuple):
    #: What Placement allows: (total - reserved) * allocation_ratio.
    capacity: int
    used: int = 0

    @property
    def free(self) -> int:
        return max(0, self.capacity - self.used)
