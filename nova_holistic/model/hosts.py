"""Hosts, where they stand, and what they have to give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

HOST = "host"
ZONE = "zone"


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
