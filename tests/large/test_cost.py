"""What a request costs, in rows read and calls made. The cloud has 2,000 hosts."""

from collections import Counter

import pytest

from benchmarks.bulk.caller import SMALL
from tests.large.conftest import HOSTS, SCHEDULER

SPREAD = {"holistic:rack": "spread"}


def test_neither_start_up_nor_a_change_of_aggregate_reads_an_instance(cloud):
    query = "SELECT table_name, rows_read FROM information_schema.table_statistics"
    before = Counter(dict(cloud.rows.run(query)))

    cloud.configure({}, afresh=True)
    cloud.caller.announce("az0", to=SCHEDULER)

    read = Counter(dict(cloud.rows.run(query))) - before
    assert read["compute_nodes"] >= HOSTS and read["instances"] == 0


@pytest.mark.parametrize(
    ("options", "most_calls"), [({}, 4), ({"zone": "az1"}, 6), ({"hints": SPREAD}, 4)]
)
def test_one_server_reads_less_than_a_row_for_each_host(cloud, options, most_calls):
    # The first request after a start fills some caches.
    costs = []
    for _ in range(2):
        group = cloud.group("anti-affinity") if "hints" in options else None
        order = cloud.order(group=group, **options)
        with cloud.metered() as cost:
            outcome = cloud.caller.call(SCHEDULER, order)
        cloud.caller.release(order)
        costs.append(cost.rows_read)
        assert [len(each) for each in outcome.selections] == [3]
        assert cost.placement_calls <= most_calls and not cost.whole_queries

    assert min(costs) < HOSTS / 2


def test_a_large_group_costs_a_few_calls_in_all(cloud):
    order = cloud.order(50, group=cloud.group("anti-affinity"), hints=SPREAD)

    with cloud.metered() as cost:
        outcome = cloud.call(order)

    racks = [
        {int(s.service_host[1:]) // 40 for s in each} for each in outcome.selections
    ]
    assert sorted(racks, key=min) == [{rack} for rack in range(50)]
    assert {len(each) for each in outcome.selections} == {3}
    assert cost.placement_calls <= 4 and not cost.whole_queries


def test_a_server_too_large_for_any_host_costs_no_whole_query(cloud):
    with cloud.metered() as cost:
        fault = cloud.refused(1, SMALL._replace(vcpus=1000))

    # Nova's own words where Placement has no candidate.
    assert fault == ""
    assert not cost.whole_queries and cost.placement_calls <= 3


def test_a_rule_that_no_room_could_meet_is_named_without_a_search(cloud):
    hints = {"holistic:zone": "anti-affinity"}

    with cloud.metered() as cost:
        fault = cloud.refused(9, group=cloud.group("anti-affinity"), hints=hints)

    assert fault.startswith("Cannot satisfy holistic:zone=anti-affinity.")
    assert not cost.whole_queries and cost.placement_calls <= 1
    # The index catches up first, for which the server scans nodes and services.
    assert cost.rows_read < 4 * HOSTS


def test_a_full_host_of_an_affinity_group_is_asked_alone(cloud):
    group, half = cloud.group("affinity"), SMALL._replace(vcpus=64)
    first = cloud.order(1, half, group=group)
    cloud.caller.build(first, cloud.call(first))

    with cloud.metered() as cost:
        fault = cloud.refused(1, half, group=group)

    assert fault.startswith("Cannot satisfy the group's affinity policy.")
    assert not cost.whole_queries


def test_a_rebuild_reads_its_own_host_alone(cloud):
    order = cloud.order(hints={"_nova_check_type": "rebuild"})
    order.spec.force_hosts = order.spec.force_nodes = ["h7"]

    with cloud.metered() as cost:
        outcome = cloud.caller.call(SCHEDULER, order)

    assert outcome.hosts == ["h7"]
    assert cost.rows_read < 100 and not cost.placement_calls
