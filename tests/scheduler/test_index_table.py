from types import SimpleNamespace

import pytest

from nova_holistic.model.hosts import Inventory
from nova_holistic.scheduler.index.table import Column, NodeTable

ONE_VCPU = {"VCPU": 1}


def node(**changes):
    fields = {"uuid": "n", "host": "h", "deleted": 0, "hypervisor_version": 1}
    fields |= {"stats": "{}", "pci_stats": None, "disk_available_least": None}
    fields |= {"numa_topology": None}
    fields |= {"vcpus": 8, "memory_mb": 8192, "local_gb": 80}
    fields |= {"vcpus_used": 2, "free_ram_mb": 8192, "free_disk_gb": 80}
    fields |= {f"{each}_allocation_ratio": 2.0 for each in ("cpu", "ram", "disk")}
    return SimpleNamespace(**fields | changes)


@pytest.fixture
def table():
    table = NodeTable().extended([node()])
    table.write(0, [node()])
    return table


def test_a_ratio_adds_room_but_no_server_outgrows_the_host(table):
    assert table.room({"VCPU": 7}).tolist() == [2]
    assert table.room({"VCPU": 9}).tolist() == [0]


def test_a_claim_counts_until_the_row_changes(table):
    table.take(0, {"VCPU": 4})
    table.write(0, [node()])
    assert table.room(ONE_VCPU).tolist() == [10]

    table.write(0, [node(vcpus_used=6)])
    assert table.room(ONE_VCPU).tolist() == [10]


def test_placements_figures_outweigh_the_row(table):
    table.correct(0, {"VCPU": Inventory(capacity=64, used=4)})

    assert table.room(ONE_VCPU).tolist() == [60]


def test_a_deleted_twin_in_another_cell_hides_no_node(table):
    table.write(1, [node(deleted=1)])
    assert table.columns[Column.IS_LIVE].tolist() == [1]

    table.write(0, [node(deleted=1)])
    assert table.columns[Column.IS_LIVE].tolist() == [0]


def test_a_node_that_changes_host_keeps_its_row(table):
    moved = table.extended([node(host="other")])

    assert moved.hosts.hosts_in(["other"]).tolist() == [True]
    assert table.hosts.hosts_in(["other"]).tolist() == [False]
