"""Nova's HostState, without the cost of a NUMA topology that nothing looks at."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from nova import objects
from nova.scheduler import host_manager


class LazyHostState(host_manager.HostState):
    """Parses the topology when it is first read, and once for all its copies.

    To parse it takes most of the time that Nova needs to load a host.
    """

    _topology: Callable[[], Any]

    @property
    def numa_topology(self) -> Any:
        return self._topology()

    @numa_topology.setter
    def numa_topology(self, topology: Any) -> None:
        self._topology = lambda: topology

    def update(self, compute: Any = None, *args: Any, **kwargs: Any) -> None:
        # Nova hands the topology to the host's PCI devices, which then keep it.
        if compute is None or not compute.numa_topology or compute.pci_device_pools:
            super().update(compute, *args, **kwargs)
            return
        stored = compute.numa_topology
        # A shallow copy of one of Nova's objects has fields of its own.
        compute = copy.copy(compute)
        compute.numa_topology = None
        super().update(compute, *args, **kwargs)
        self._topology = cache(partial(objects.NUMATopology.obj_from_db_obj, stored))

    def consume_from_request(self, spec_obj: Any) -> None:
        if spec_obj.numa_topology:
            super().consume_from_request(spec_obj)
            return
        # Nova would read the topology, only to find that the server does not use it.
        topology, self.numa_topology = self._topology, None
        try:
            super().consume_from_request(spec_obj)
        finally:
            self._topology = topology
