"""Real requests on the fast path, and the cases that fall back."""

import dataclasses
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import Amounts, name_uuid
from tests.large.conftest import HOSTS, SCHEDULER


def rack(host):
    return int(host[1:]) // 40


def test_a_zone_holds_for_hosts_and_alternates(fast):
    outcome = fast.call(fast.order(3, zone="az2"))

    assert {s.availability_zone for each in outcome.selections for s in each} == {"az2"}


def test_the_one_host_with_a_trait_is_found(fast):
    assert fast.boot(extra_specs=fast.trait_on("h1234")) == ["h1234"]


def test_a_forbidden_trait_holds_for_hosts_and_alternates(fast):
    tainted = fast.emptiest(200)
    (trait,) = fast.trait_on(*tainted)

    (selections,) = fast.call(fast.order(extra_specs={trait: "forbidden"})).selections

    assert len(selections) == 3
    assert not {each.service_host for each in selections} & set(tainted)


def test_a_tenant_stays_in_its_aggregate(fast):
    fast.set_property("r17", "filter_tenant_id", "isolated")

    assert set(map(rack, fast.boot(3, project="isolated"))) == {17}


def test_the_one_aggregate_that_a_filter_accepts_is_found_without_a_search(fast):
    wanted = {"aggregate_instance_extra_specs:rack": "r31"}

    with fast.metered() as cost:
        hosts = fast.boot(extra_specs=wanted)

    assert list(map(rack, hosts)) == [31]
    assert cost.rows_read < 1.5 * HOSTS


def test_same_host_goes_straight_to_its_target(fast):
    target = fast.order(extra_specs=fast.trait_on("h77"))
    fast.caller.build(target, fast.call(target))

    assert fast.boot(hints={"same_host": target.servers}) == ["h77"]


def test_a_requested_host_is_taken(fast):
    order = fast.order()
    order.spec.requested_destination = fast.caller.objects.Destination(
        host="h5", node="h5"
    )

    assert fast.call(order).hosts == ["h5"]


@pytest.mark.each_release
def test_a_device_on_one_hosts_child_provider_is_found(fast):
    child = fast.until_the_end(
        fast.caller.add_provider({"VGPU": 2}, name_uuid("h1500"))
    )
    wanted = {"resources1:VGPU": "1"}

    ((selection,),) = fast.call(fast.order(extra_specs=wanted)).selections

    assert selection.service_host == "h1500"
    assert json.loads(selection.allocation_request)["mappings"]["1"] == [child]


@pytest.mark.each_release
def test_a_group_is_divided_between_zones_and_then_racks(fast):
    hints = {"holistic:zone": "spread", "holistic:rack": "anti-affinity"}

    racks = list(
        map(rack, fast.boot(12, group=fast.group("anti-affinity"), hints=hints))
    )

    assert len(set(racks)) == 12
    assert set(Counter(each % 4 for each in racks).values()) == {3}


@pytest.mark.each_release
def test_a_mover_keeps_out_of_the_other_members_racks(fast):
    hints = {"holistic:rack": "anti-affinity"}
    order = fast.order(49, group=fast.group("anti-affinity"), hints=hints)
    booted = fast.call(order)
    fast.caller.build(order, booted)
    source, *others = booted.hosts
    # As a migration does, which hands the allocation to another consumer.
    move = dataclasses.replace(order, servers=order.servers[:1])
    fast.caller.release(move)
    fast.change(
        "INSERT INTO migrations SET uuid = UUID(), instance_uuid = %s, deleted = 0, "
        "migration_type = 'resize', status = 'pre-migrating', "
        "created_at = UTC_TIMESTAMP()",
        "DELETE FROM migrations WHERE instance_uuid = %s",
        *move.servers,
    )
    move.spec.ignore_hosts = [source]

    (selections,) = fast.call(move).selections

    offered = {each.service_host for each in selections}
    assert len(offered) == 3 and source not in offered
    assert set(map(rack, offered)).isdisjoint(map(rack, others))


# The index still counts earlier tests' claims, which can leave one host far ahead.
@pytest.mark.settings({}, afresh=True)
def test_like_requests_are_spread_over_near_equal_hosts(fast):
    # So small that a claim does not make its host any worse.
    speck, specs = Amounts(1, 1, 0), {"resources:VCPU": "0"}

    # The best host wins about seven times in ten.
    boots = (fast.boot(1, speck, extra_specs=specs) for _ in range(60))
    first = next(boots)

    assert any(hosts != first for hosts in boots)


def test_a_host_that_only_a_filter_can_tell_is_searched_for(cloud):
    host = cloud.emptiest(300)[-1]
    statement = (
        "UPDATE compute_nodes SET supported_instances = "
        "REPLACE(supported_instances, '{}', '{}') WHERE host = %s"
    )
    names = ("x86_64", "aarch64")
    cloud.change(statement.format(*names), statement.format(*names[::-1]), host)
    order = cloud.order()
    order.spec.image.properties.hw_architecture = "aarch64"

    assert cloud.call(order).hosts == [host]


@pytest.mark.each_release
def test_racing_requests_fill_a_rack_exactly(cloud):
    """Each host of the rack has room for one, so racers that meet must give way."""
    big = SMALL._replace(vcpus=65)
    query = "SELECT COUNT(*) FROM compute_nodes WHERE host IN %s AND vcpus_used <= 63"
    ((room,),) = cloud.rows.run(query, [f"h{n}" for n in range(120, 160)])
    orders = [
        cloud.order(1, big, hints={"holistic:rack:in": "r3"}) for _ in range(room)
    ]
    for order in orders:
        cloud.undo.callback(cloud.caller.release, order)

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda o: cloud.caller.call(SCHEDULER, o), orders))

    assert len({host for outcome in outcomes for host in outcome.hosts}) == room > 10


@pytest.mark.long
@pytest.mark.settings(
    {
        "filter_scheduler.weight_classes": "nova.scheduler.weights.all_weighers,"
        "obstacles.LastRackWeigher"
    }
)
def test_a_weigher_that_the_index_cannot_foresee_keeps_its_effect(cloud):
    assert list(map(rack, cloud.boot())) == [49]
