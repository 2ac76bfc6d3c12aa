"""NUMA cells and PCI pools, as Nova stores them, and requests for devices."""

import json
from types import SimpleNamespace

from nova import objects
from oslo_utils import uuidutils

objects.register_all()

GIB = 1024
GPU = {"vendor_id": "10de", "product_id": "20b0", "dev_type": "type-PCI"}
NIC = {"vendor_id": "8086", "product_id": "1520", "physical_network": "a"}


def row(numa_topology=None, pci_stats=None, cpu_ratio=2.0, ram_ratio=1.0):
    """The columns of ``compute_nodes`` that the tables read."""
    return SimpleNamespace(
        numa_topology=numa_topology,
        pci_stats=pci_stats,
        cpu_allocation_ratio=cpu_ratio,
        ram_allocation_ratio=ram_ratio,
    )


def cell(nth=0, shared=4, dedicated=4, threads=2, pinned=(), pages=None, **changes):
    """``pages`` has the total, used and reserved MiB of each page size."""
    cpus = range(100 * nth, 100 * nth + shared + dedicated)
    pages = pages or {4: (4 * GIB, 0, 0)}
    fields = {
        "id": nth,
        "socket": 0,
        "cpuset": set(cpus[dedicated:]),
        "pcpuset": set(cpus[:dedicated]),
        "pinned_cpus": {cpus[each] for each in pinned},
        "siblings": [set(cpus[n : n + threads]) for n in range(0, len(cpus), threads)],
        "cpu_usage": 0,
        "memory": sum(total for total, _, _ in pages.values()),
        "memory_usage": sum(used for _, used, _ in pages.values()),
        "mempages": [
            objects.NUMAPagesTopology(
                size_kb=size,
                total=total * 1024 // size,
                used=used * 1024 // size,
                reserved=reserved * 1024 // size,
            )
            for size, (total, used, reserved) in pages.items()
        ],
    }
    return objects.NUMACell(**fields | changes)


def numa_host(*cells, **ratios):
    topology = objects.NUMATopology(cells=list(cells))
    return row(json.dumps(topology.obj_to_primitive()), **ratios)


def pci_host(*pools):
    made = objects.pci_device_pool.from_pci_stats(list(pools))
    return row(pci_stats=json.dumps(made.obj_to_primitive()))


def pool(kind, count):
    provider = uuidutils.generate_uuid()
    return kind | {"count": count, "rp_uuid": provider, "address": provider[:8]}


def pci_requests(*needs):
    """Each need is a list of specs and a count."""
    requests = [
        objects.InstancePCIRequest(
            spec=specs, count=count, alias_name="alias", request_id=f"{n:032}"
        )
        for n, (specs, count) in enumerate(needs)
    ]
    return objects.InstancePCIRequests(requests=requests)
