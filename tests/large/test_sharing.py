"""Sharing providers, each made behind the index's back. None costs a whole query."""

import json

import pytest

from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import name_uuid, rack_number
from tests.large.conftest import SCHEDULER

# More disk than any host has.
BIG = SMALL._replace(disk_gb=9000)


@pytest.fixture
def pool(fast):
    return fast.until_the_end(fast.caller.share_storage("r9", 30_000))


def claim(selection):
    return json.loads(selection.allocation_request)


def set_aggregates(cloud, provider, *names):
    path = f"/resource_providers/{provider}/aggregates"
    body = cloud.placement.get(path).json() | {
        "aggregates": list(map(name_uuid, names))
    }
    cloud.placement.put(path, json=body)


def test_a_pool_serves_its_rack_until_it_is_full(fast, pool):
    for _ in range(3):
        (selections,) = fast.call(fast.order(1, BIG)).selections

        assert {rack_number(each.service_host) for each in selections} == {9}
        for each in selections:
            assert claim(each)["allocations"][pool] == {"resources": {"DISK_GB": 9000}}
    assert fast.refused(1, BIG) is not None


def test_servers_of_one_request_do_not_overfill_a_pool(fast, pool):
    assert fast.refused(4, BIG) is not None
    assert len(fast.boot(3, BIG)) == 3


def test_a_known_pool_costs_a_few_calls(fast, pool):
    fast.boot(1, BIG)

    with fast.metered() as elsewhere:
        fast.boot(hints={"holistic:rack:in": "r8"})
    with fast.metered() as with_pool:
        fast.boot(1, BIG)

    assert elsewhere.placement_calls <= 4 < with_pool.placement_calls <= 20


def test_a_pool_that_moves_is_followed(fast, pool):
    assert list(map(rack_number, fast.boot(1, BIG))) == [9]

    set_aggregates(fast, pool, "r11")

    assert list(map(rack_number, fast.boot(1, BIG))) == [11]


def test_a_move_that_leaves_the_pools_generation_as_it_was_is_followed(fast, pool):
    # So that the index has the pool at its present generation.
    assert fast.refused(4, BIG) is not None

    path = f"/resource_providers/{pool}/aggregates"
    fast.placement.put(path, json=[name_uuid("r11")], microversion="1.18")

    assert list(map(rack_number, fast.boot(1, BIG))) == [11]


def test_a_pool_must_itself_be_in_the_zone_that_is_asked_for(fast, pool):
    parameters = {"resources": "VCPU:2,DISK_GB:9000", "member_of": name_uuid("az1")}
    offered = fast.placement.get("/allocation_candidates", params=parameters).json()

    assert not offered["allocation_requests"]
    assert fast.refused(1, BIG, zone="az1") is not None

    set_aggregates(fast, pool, "az1")
    assert fast.boot(1, BIG, zone="az1")


def test_a_pool_that_stops_sharing_is_not_used(fast, pool):
    fast.boot(1, BIG)

    fast.caller.set_trait(pool, "MISC_SHARES_VIA_AGGREGATE", False)

    assert fast.refused(1, BIG) is not None


def test_an_aggregate_that_only_placement_has_links_a_host_through_its_child(
    fast, pool
):
    child = fast.until_the_end(fast.caller.add_provider({}, name_uuid("h1700")))
    for provider in (pool, child):
        set_aggregates(fast, provider, "storage network")

    assert fast.boot(1, BIG) == ["h1700"]


@pytest.mark.parametrize(
    ("amounts", "specs"),
    [
        (SMALL, {"trait:STORAGE_DISK_SSD": "required"}),
        (BIG, {"trait:STORAGE_DISK_SSD": "forbidden"}),
        (
            SMALL._replace(disk_gb=0),
            {"resources1:DISK_GB": "50", "trait1:STORAGE_DISK_SSD": "required"},
        ),
        (
            SMALL._replace(disk_gb=0),
            {
                "resources1:DISK_GB": "9000",
                "resources2:DISK_GB": "50",
            },
        ),
    ],
    ids=["required", "forbidden", "named group", "two groups"],
)
def test_each_claim_is_one_that_placement_would_offer(fast, pool, amounts, specs):
    fast.caller.set_trait(pool, "STORAGE_DISK_SSD")
    fast.until_the_end(fast.caller.share_storage("r12", 30_000))
    parameters = {"resources": "VCPU:2,MEMORY_MB:4096", "group_policy": "none"}
    parameters["resources"] += f",DISK_GB:{amounts.disk_gb}" * bool(amounts.disk_gb)
    for key, value in specs.items():
        group, _, name = key.partition(":")
        if group.startswith("trait"):
            name = name if value == "required" else f"!{name}"
            parameters[group.replace("trait", "required")] = name
        else:
            parameters[group] = f"{name}:{value}"
    offered = fast.placement.get("/allocation_candidates", params=parameters).json()

    def essentials(request):
        mappings = {suffix: set(its) for suffix, its in request["mappings"].items()}
        return request["allocations"], mappings

    # The second request finds the pools in the index.
    for _ in range(2):
        order = fast.order(1, amounts, extra_specs=specs)
        outcome = fast.caller.call(SCHEDULER, order)
        fast.caller.release(order)

        assert outcome.fault is None
        (selections,) = outcome.selections
        expected = list(map(essentials, offered["allocation_requests"]))
        assert all(essentials(claim(each)) in expected for each in selections)
