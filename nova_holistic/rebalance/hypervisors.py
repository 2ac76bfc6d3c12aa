"""The conductor's check of a live migration's two hypervisors."""

from collections.abc import Sequence

import numpy as np

from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Node


class HypervisorCompatibility:
    """A destination needs the same type of hypervisor, in no older version.

    A type or a version that the cloud file does not give is compatible with all.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        known: dict[str | None, int] = {None: 0}
        types = [known.setdefault(n.hypervisor_type, len(known)) for n in nodes]
        self._types = np.array(types, int)
        # None becomes NaN, which is neither older nor newer than any version.
        self._versions = np.array([n.hypervisor_version for n in nodes], float)

    def destinations(self, source: int) -> Mask:
        is_older: Mask = self._versions < self._versions[source]
        return self._of_same_type(source) & ~is_older

    def sources(self, destination: int) -> Mask:
        is_newer: Mask = self._versions > self._versions[destination]
        return self._of_same_type(destination) & ~is_newer

    def _of_same_type(self, row: int) -> Mask:
        types = self._types
        mask: Mask = (types == types[row]) | (types == 0) | (types[row] == 0)
        return mask
