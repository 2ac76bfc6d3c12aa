"""A cloud in which not every server may use every host."""

import json
import shutil
from pathlib import Path

import pytest

_POLICY = Path(__file__).with_name("one-per-host.dl")
_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAffinityFilter,ServerGroupAntiAffinityFilter,SameHostFilter,"
    "DifferentHostFilter,AggregateInstanceExtraSpecsFilter,"
    "AggregateMultiTenancyIsolation,AggregateNumInstancesFilter,NUMATopologyFilter,"
    "PciPassthroughFilter"
)
#: Nova's own filters, a policy, and options that differ from their defaults.
RESTRICTED = {
    "filter_scheduler.enabled_filters": _FILTERS,
    "scheduler.enable_isolated_aggregate_filtering": "true",
    "pci.alias": '{"name": "nic", "vendor_id": "8086", "product_id": "1520"}',
    # Each host's RPC pool gains a thread with each message. In a long test, a thousand
    # threads in the sandbox's one process would leave no time for work.
    "DEFAULT.executor_thread_pool_size": "2",
    "cinder.cross_az_attach": "false",
    "holistic.policy_dir": f"projects-apart,{_POLICY}",
    "holistic.max_racks_per_project": "3",
    "holistic.relax_rules_on_evacuate": "true",
}
#: The same with the index on, and with a filter that is not Nova's.
INDEXED = RESTRICTED | {
    "filter_scheduler.available_filters": "site_filters.all_filters",
    "filter_scheduler.enabled_filters": f"{_FILTERS},HostSuffixFilter,IoOpsFilter",
    "filter_scheduler.max_io_ops_per_host": "30",
    "holistic.shortlist_threshold": "1",
}


@pytest.fixture(scope="session", autouse=True)
def site_filters(third_party):
    shutil.copy(Path(__file__).with_name("site_filters.py"), third_party)


def give_trait(cloud, trait, *hosts):
    """Until the test ends."""
    placement = cloud.admin.placement
    placement.put(f"/traits/{trait}")

    def change(provider, how):
        path = f"/resource_providers/{provider}/traits"
        body = placement.get(path).json()
        placement.put(path, json=body | {"traits": list(how(set(body["traits"])))})

    for each in cloud.providers():
        if each["name"] in hosts:
            change(each["uuid"], lambda traits: traits | {trait})
            cloud.undo.callback(change, each["uuid"], lambda traits: traits - {trait})


def image_with(cloud, properties):
    """Returns the id of a new public image, which lasts until the test ends."""
    glance = cloud.admin.image
    body = {"disk_format": "raw", "container_format": "bare", "visibility": "public"}
    image = glance.post("/v2/images", json=body | properties).json()["id"]
    cloud.undo.callback(glance.delete, f"/v2/images/{image}")
    headers = {"Content-Type": "application/octet-stream"}
    glance.put(f"/v2/images/{image}/file", data=bytes(1024), headers=headers)
    return image


def flavor_with(cloud, extra_specs, vcpus=1):
    """Returns the id of a new flavor, which lasts until the test ends."""
    flavor = cloud.admin.create_flavor(vcpus, vcpus * 1024, 1, extra_specs)
    cloud.undo.callback(cloud.admin.compute.delete, f"/flavors/{flavor}")
    return flavor


def _primitive(name, version, **data):
    return {
        "nova_object.name": name,
        "nova_object.namespace": "nova",
        "nova_object.version": version,
        "nova_object.data": data,
    }


def give_numa_node(cloud, host, memory_mb):
    """Nova's fake hypervisor has no NUMA topology, so only the scheduler sees this."""
    pages = _primitive(
        "NUMAPagesTopology", "1.1", size_kb=4, total=memory_mb * 256, used=0, reserved=0
    )
    cell = _primitive(
        "NUMACell",
        "1.5",
        id=0,
        memory=memory_mb,
        cpu_usage=0,
        memory_usage=0,
        cpuset=list(range(16)),
        pcpuset=[],
        pinned_cpus=[],
        socket=0,
        siblings=[[cpu] for cpu in range(16)],
        mempages=[pages],
    )
    topology = json.dumps(_primitive("NUMATopology", "1.2", cells=[cell]))
    update = "UPDATE compute_nodes SET numa_topology = :topology WHERE host = :host"
    cloud._sql("nova_cell1", update, topology=topology, host=host)
    cloud.undo.callback(cloud._sql, "nova_cell1", update, topology=None, host=host)


def ask_for_numa_node(cloud, server):
    """Changes only the stored RequestSpec, for the same reason."""
    cell = _primitive(
        "InstanceNUMACell",
        "1.6",
        id=0,
        cpuset=[0],
        pcpuset=[],
        memory=server["flavor"]["ram"],
        pagesize=None,
        cpu_policy=None,
        cpu_thread_policy=None,
        cpu_pinning_raw=None,
        cpuset_reserved=None,
    )
    topology = _primitive(
        "InstanceNUMATopology", "1.3", cells=[cell], emulator_threads_policy=None
    )
    cloud._sql(
        "nova_api",
        "UPDATE request_specs SET spec = replace(spec, :none, :one)"
        " WHERE instance_uuid = :server",
        none='"numa_topology": null, "pci_requests"',
        one=f'"numa_topology": {json.dumps(topology)}, "pci_requests"',
        server=server["id"],
    )
