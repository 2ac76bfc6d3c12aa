"""Models of host, and the long columns that Nova stores for each."""

import functools
import json
from dataclasses import dataclass

from benchmarks.bulk.nodes import Amounts
from benchmarks.bulk.processors import BROADWELL, GENOA, ICELAKE, Processor

#: Each socket is a NUMA cell.
SOCKETS, THREADS = 2, 2
#: The huge pages that a host has, and a server takes, for each dedicated core.
HUGE_MB_PER_CORE = 8192
VGPUS_PER_GPU = 8
PCI_DEVICES_PER_POOL = 16
PCI_ALIAS = {
    "name": "crypto",
    "vendor_id": "8086",
    "product_id": "4941",
    "device_type": "type-VF",
}
_SMALL_KB, _TWO_MB, _ONE_GB = 4, 2**11, 2**20


@dataclass(frozen=True, eq=False)
class Model:
    processor: Processor
    cores_per_socket: int
    memory_gb: int
    disk_gb: int
    ratios: tuple[float, float, float]
    reserved: Amounts
    #: The cores of each socket that are for pinned servers.
    dedicated_cores: int = 0
    #: The size of the pages that come with those cores.
    huge_page_kb: int | None = None
    #: Each socket has a GPU, which is a child provider, and a pool of PCI devices.
    has_devices: bool = False

    @property
    def size(self) -> Amounts:
        shared = SOCKETS * THREADS * (self.cores_per_socket - self.dedicated_cores)
        return Amounts(shared, self.memory_gb * 1024, self.disk_gb)

    @functools.cached_property
    def cpu_info(self) -> str:
        counts = {"cores": self.cores_per_socket, "threads": THREADS}
        return json.dumps(
            {
                "arch": "x86_64",
                "model": self.processor.name,
                "vendor": self.processor.vendor,
                "topology": {"cells": SOCKETS, "sockets": 1, **counts},
                "maxphysaddr": {"mode": "emulate", "bits": 46},
                "features": self.processor.flags,
            }
        )


_RESERVED = Amounts(4, 16384, 100)
STORAGE = Model(BROADWELL, 16, 256, 16_000, (4, 1.5, 1), Amounts(0, 4096, 50))
STANDARD = Model(ICELAKE, 32, 512, 3800, (4, 1, 1), _RESERVED)
DENSE = Model(GENOA, 64, 1024, 3800, (2, 1, 1.5), Amounts(8, 32768, 100))
PINNED_1GB = Model(ICELAKE, 32, 512, 1900, (4, 1, 1), _RESERVED, 24, _ONE_GB)
PINNED_2MB = Model(GENOA, 32, 512, 1900, (4, 1, 1), _RESERVED, 24, _TWO_MB)
ACCELERATED = Model(ICELAKE, 24, 768, 1900, (2, 1, 1), _RESERVED, has_devices=True)


@functools.cache
def numa_topology(model: Model, pinned_cores: tuple[int, ...]) -> str:
    """Return the column for a host with so many cores in use on each socket.

    Nova counts only the servers that ask for NUMA, which here are the pinned ones.
    """
    from nova.objects import network_metadata, numa

    cores, megabytes = model.cores_per_socket, model.size.memory_mb // SOCKETS
    huge_mb = model.dedicated_cores * HUGE_MB_PER_CORE
    cells = []
    for socket, pinned in enumerate(pinned_cores):
        # As Linux numbers them: every core's first thread, and then every second.
        siblings = [
            {core + thread * SOCKETS * cores for thread in range(THREADS)}
            for core in range(socket * cores, (socket + 1) * cores)
        ]
        used_mb = pinned * HUGE_MB_PER_CORE
        pages = {_SMALL_KB: (megabytes - huge_mb, 0), _TWO_MB: (0, 0), _ONE_GB: (0, 0)}
        if model.huge_page_kb:
            pages[model.huge_page_kb] = (huge_mb, used_mb)
        cells.append(
            numa.NUMACell(
                id=socket,
                socket=socket,
                cpuset=set().union(*siblings[model.dedicated_cores :]),
                pcpuset=set().union(*siblings[: model.dedicated_cores]),
                pinned_cpus=set().union(*siblings[:pinned]),
                siblings=siblings,
                cpu_usage=0,
                memory=megabytes,
                memory_usage=used_mb,
                mempages=[
                    numa.NUMAPagesTopology(
                        size_kb=kb,
                        total=total * 1024 // kb,
                        used=used * 1024 // kb,
                        reserved=0,
                    )
                    for kb, (total, used) in pages.items()
                ],
                network_metadata=network_metadata.NetworkMetadata(
                    physnets=set(), tunneled=False
                ),
            )
        )
    return json.dumps(numa.NUMATopology(cells=cells).obj_to_primitive())


@functools.cache
def pci_stats(free: tuple[int, ...]) -> str:
    """Return the column for a host with so many free devices on each socket."""
    from nova.objects import pci_device_pool

    pools = [
        pci_device_pool.PciDevicePool(
            vendor_id=PCI_ALIAS["vendor_id"],
            product_id=PCI_ALIAS["product_id"],
            numa_node=socket,
            tags={"dev_type": PCI_ALIAS["device_type"]},
            count=count,
        )
        for socket, count in enumerate(free)
        if count
    ]
    return json.dumps(
        pci_device_pool.PciDevicePoolList(objects=pools).obj_to_primitive()
    )
