"""The lazy HostState, beside Nova's own."""

import copy
from unittest import mock

import pytest
from nova import objects
from nova.scheduler import host_manager
from nova.virt import hardware

from nova_holistic.scheduler.host_state import LazyHostState
from tests.scheduler.filtering import request
from tests.scheduler.hardware import GPU, cell, numa_host

PINNED = objects.Flavor(
    vcpus=2, memory_mb=512, extra_specs={"hw:cpu_policy": "dedicated"}
)


def loaded(state_class, pools=()):
    node = mock.MagicMock(
        numa_topology=numa_host(cell(0), cell(1)).numa_topology,
        pci_device_pools=objects.pci_device_pool.from_pci_stats(list(pools)),
        updated_at=None,
        metrics=None,
        stats={},
        **dict.fromkeys(("free_disk_gb", "disk_available_least", "free_ram_mb"), 4096),
        vcpus_used=0,
    )
    node.__contains__.return_value = True
    state = state_class("host", "node", None)
    state.update(node)
    assert node.numa_topology
    return state


def pinned_cpus(state):
    return [each.pinned_cpus for each in state.numa_topology.cells]


@pytest.fixture
def parse():
    real = objects.NUMATopology.obj_from_db_obj
    with mock.patch.object(objects.NUMATopology, "obj_from_db_obj", wraps=real) as spy:
        yield spy


def test_a_plain_server_needs_no_topology_and_copies_share_one(parse):
    state = loaded(LazyHostState)
    state.consume_from_request(request())
    assert (state.vcpus_used, parse.call_count) == (1, 0)

    assert pinned_cpus(copy.copy(state)) == pinned_cpus(state) == [set(), set()]
    assert parse.call_count == 1


def test_a_pinned_server_takes_the_same_cpus_and_only_from_its_copy():
    lazy = loaded(LazyHostState)
    states = [copy.copy(lazy), loaded(host_manager.HostState)]
    image = objects.ImageMeta(properties=objects.ImageMetaProps())
    for state in states:
        topology = hardware.numa_get_constraints(PINNED, image)
        state.consume_from_request(request(PINNED, topology))

    assert pinned_cpus(states[0]) == pinned_cpus(states[1]) != pinned_cpus(lazy)


def test_pci_devices_know_the_hosts_sockets():
    state = loaded(LazyHostState, [GPU | {"count": 1, "numa_node": 0}])

    assert len(state.pci_stats.numa_topology.cells) == 2
