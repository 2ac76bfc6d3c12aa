"""The conductor's check of a live migration's two hypervisors."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Node


class HypervisorCompatibility:
    """A destination needs the same type of hypervisor, in no older version.

    A type or a version that the cloud file does not give is compatible with all.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._types = np.array([node.hypervisor_type or "" for node in nodes], str)
        # None becomes NaN, which is neither older nor newer than any version.
        self._versions = np.array([n.hypervisor_version for n in nodes], float)
        self._at_least = cache(self._find_at_least)

    def destinations(self, source: int) -> Mask:
        """Hosts that are alike share one array, so it must not be changed."""
        node = self._nodes[source]
        return self._at_least(node.hypervisor_type, node.hypervisor_version)

    def of_same_type(self, row: int) -> Mask:
        return self._at_least(self._nodes[row].hypervisor_type, None)

    def sources(self, destination: int) -> Mask:
        is_newer: Mask = self._versions > self._versions[destination]
        return self.of_same_type(destination) & ~is_newer

    def _find_at_least(self, hypervisor_type: str | None, version: int | None) -> Mask:
        mask: Mask = ~(self._versions < (version or 0))
        if hypervisor_type:
            mask &= np.isin(self._types, ["", hypervisor_type])
        return mask
