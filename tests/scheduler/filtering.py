"""Nova's real filters and HostState, as the judge of the index's tables."""

from nova import objects
from nova.pci import stats
from nova.scheduler import host_manager
from oslo_utils import uuidutils


def filled(table_class, rows):
    table = table_class().extended(len(rows))
    table.write(range(len(rows)), rows)
    return table


def request(flavor=None, numa_topology=None, pci_requests=None):
    flavor = flavor or objects.Flavor(vcpus=1, memory_mb=512, extra_specs={})
    flavor.root_gb = flavor.ephemeral_gb = 0
    return objects.RequestSpec(
        instance_uuid=uuidutils.generate_uuid(),
        flavor=flavor,
        image=objects.ImageMeta(properties=objects.ImageMetaProps()),
        numa_topology=numa_topology,
        pci_requests=pci_requests,
        requested_resources=[],
    )


def host_state(node):
    state = host_manager.HostState("host", "node", None)
    text = node.numa_topology
    state.numa_topology = text and objects.NUMATopology.obj_from_db_obj(text)
    state.pci_stats = stats.PciDeviceStats(
        state.numa_topology, objects.pci_device_pool.from_pci_stats(node.pci_stats)
    )
    state.cpu_allocation_ratio = node.cpu_allocation_ratio
    state.ram_allocation_ratio = node.ram_allocation_ratio
    return state


def fit_in_turn(host_filter, node, spec, most):
    """How many servers Nova puts on the node, one after another."""
    state = host_state(node)
    for count in range(most):
        state.allocation_candidates = [{"mappings": {}}]
        if not host_filter.host_passes(state, spec):
            return count
        state.updated = None
        state.consume_from_request(spec.obj_clone())
        # Nova only logs that it could not consume. The compute would fail likewise.
        if not state.updated:
            return count + 1
    return most
