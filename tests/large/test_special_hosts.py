"""Requests that few hosts suit: by NUMA cell, by device or by aggregate.

Placement has room for them on every host, so only the index can spare the search.
"""

import contextlib
from collections import Counter

import pytest

from benchmarks.bulk.caller import SMALL
from tests.large.conftest import HOSTS, SCHEDULER, SETTINGS
from tests.scheduler.hardware import (
    GPU,
    NIC,
    cell,
    numa_host,
    pci_host,
    pci_requests,
    pool,
)

FILTERS = "filter_scheduler.enabled_filters"
PINNED = {"hw:cpu_policy": "dedicated", "hw:mem_page_size": "2MB"}
#: The most hosts that a request may read.
FEW = 50

pytestmark = pytest.mark.settings(
    {
        FILTERS: f"{SETTINGS[FILTERS]},PciPassthroughFilter",
        "scheduler.enable_isolated_aggregate_filtering": "true",
    }
)


def topology(free_cpus, free_memory=(4096, 4096)):
    """A cell for each number of free dedicated CPUs and of free MiB in huge pages."""
    cells = [
        cell(
            nth,
            dedicated=8,
            pinned=range(8 - cpus),
            pages={4: (1024, 0, 0), 2048: (8192, 8192 - memory, 0)},
        )
        for nth, (cpus, memory) in enumerate(zip(free_cpus, free_memory, strict=False))
    ]
    return numa_host(*cells).numa_topology


def store(cloud, column, value, hosts):
    cloud.rows.run(
        f"UPDATE compute_nodes SET {column} = %s, updated_at = UTC_TIMESTAMP() "
        "WHERE host IN %s",
        *(value, hosts),
    )


@pytest.fixture(scope="module", autouse=True)
def suitable(large_cloud):
    """The hosts that have a cell with room, and a GPU in it. They weigh poorly."""
    cloud, run = large_cloud, large_cloud.rows.run
    hosts = cloud.emptiest(HOSTS // 2)[-3:]
    gpu, nic = (
        pci_host(pool(kind, 4) | {"numa_node": 1}).pci_stats for kind in (GPU, NIC)
    )
    # One cell has the CPUs, and the other has the pages.
    statement = "UPDATE compute_nodes SET numa_topology = %s, pci_stats = %s"
    run(statement, topology([4, 1], [0, 4096]), nic)
    run(f"{statement} WHERE host IN %s", topology([0, 2]), gpu, hosts)
    pcpu = "(SELECT id FROM placement.resource_classes WHERE name = 'PCPU')"
    run(
        "INSERT INTO placement.inventories (resource_provider_id, resource_class_id, "
        "total, reserved, min_unit, max_unit, step_size, allocation_ratio) "
        f"SELECT id, {pcpu}, 16, 0, 1, 16, 1, 1 FROM compute_nodes WHERE NOT deleted"
    )
    cloud.forget_settings()
    yield hosts
    run(f"DELETE FROM placement.inventories WHERE resource_class_id = {pcpu}")
    run(statement, None, None)
    cloud.forget_settings()


@contextlib.contextmanager
def rows_read(cloud):
    """By table. ``hosts`` counts the nodes that were read by UUID, for the filters."""
    query = (
        "SELECT table_name, SUM(rows_read) FROM information_schema.table_statistics "
        "GROUP BY table_name UNION ALL "
        "SELECT 'hosts', SUM(rows_read) FROM information_schema.index_statistics "
        "WHERE table_name = 'compute_nodes' AND index_name LIKE '%uuid%'"
    )

    def totals():
        return Counter({name: int(rows or 0) for name, rows in cloud.rows.run(query)})

    read, before = Counter(), totals()
    with cloud.metered() as cost:
        yield read
    read += totals() - before
    assert not cost.whole_queries


def order(cloud, count=1, extra_specs=None, gpus=0):
    made = cloud.order(count, extra_specs=extra_specs)
    if gpus:
        made.spec.pci_requests = pci_requests(([GPU], gpus))
    return made


def call(cloud, order):
    """Without the check of the claims, which reads rows too."""
    cloud.undo.callback(cloud.caller.release, order)
    return cloud.caller.call(SCHEDULER, order)


@pytest.mark.parametrize(
    "needs",
    [{"extra_specs": PINNED}, {"gpus": 3}, {"extra_specs": PINNED, "gpus": 1}],
    ids=["pinned", "devices", "both"],
)
def test_a_request_goes_straight_to_the_hosts_that_fit(cloud, suitable, needs):
    asked = order(cloud, len(suitable), **needs)

    with rows_read(cloud) as read:
        outcome = call(cloud, asked)

    assert sorted(outcome.hosts) == sorted(suitable)
    assert 0 < read["hosts"] <= read["compute_nodes"] < FEW


@pytest.mark.parametrize(
    "needs",
    [{"extra_specs": PINNED | {"hw:mem_page_size": "1GB"}}, {"gpus": 5}],
    ids=["pages", "devices"],
)
def test_a_refusal_needs_no_search(cloud, needs):
    asked = order(cloud, **needs)

    with rows_read(cloud) as read:
        outcome = call(cloud, asked)

    assert outcome.fault and "out of time" not in outcome.fault
    # The index catches up first, for which the server scans the nodes once.
    assert read["hosts"] < FEW and read["compute_nodes"] < 1.5 * HOSTS


def test_devices_in_a_cell_without_room_are_refused_without_a_search(cloud):
    dedicated = {"hw:cpu_policy": "dedicated"}
    asked = cloud.order(1, SMALL._replace(memory_mb=512), extra_specs=dedicated)
    asked.spec.pci_requests = pci_requests(([NIC], 1))

    with rows_read(cloud) as read:
        outcome = call(cloud, asked)

    assert outcome.fault and read["hosts"] < FEW


@pytest.mark.parametrize(
    "changed",
    [topology([6, 1], [4096, 4096]), topology([6])],
    ids=["freed", "reconfigured"],
)
def test_a_cell_that_gains_room_behind_the_indexs_back_is_found(cloud, changed):
    six = SMALL._replace(vcpus=6)
    assert cloud.refused(1, six, extra_specs=PINNED)
    store(cloud, "numa_topology", changed, ["h77"])
    cloud.undo.callback(store, cloud, "numa_topology", topology([0]), ["h77"])

    assert cloud.boot(1, six, extra_specs=PINNED) == ["h77"]


def test_the_prefilters_read_no_aggregates_hosts_and_scan_no_services(cloud):
    cloud.set_property("az1", "filter_tenant_id", "confined")
    for aggregate in ("az2", "r1"):
        cloud.set_property(aggregate, "trait:CUSTOM_LICENSED", "required")
    asked = cloud.order(5, project="confined", zone="az1")

    with rows_read(cloud) as read:
        outcome = call(cloud, asked)

    racks = {int(host[1:]) // 40 for host in outcome.hosts}
    assert racks and racks <= set(range(5, 50, 4))
    assert read["aggregate_hosts"] == 0
    assert read["aggregate_metadata"] < 10 and read["services"] < 2 * FEW


def test_an_aggregate_is_isolated_before_the_scheduler_is_told(cloud):
    only_there = cloud.trait_on("h45")
    cloud.change(
        "INSERT INTO nova_api.aggregate_metadata (aggregate_id, `key`, value) "
        "SELECT id, %s, 'REQUIRED' FROM nova_api.aggregates WHERE name = 'r1'",
        "DELETE FROM nova_api.aggregate_metadata WHERE `key` = %s",
        "trait:HW_CPU_X86_AVX2",
    )

    assert cloud.refused(extra_specs=only_there) is not None
    with_trait = only_there | {"trait:HW_CPU_X86_AVX2": "required"}
    assert cloud.boot(extra_specs=with_trait) == ["h45"]
