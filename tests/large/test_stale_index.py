"""The index is never refreshed here, so every change is behind its back."""

import time

import pytest

from benchmarks.bulk import nodes
from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import Amounts, name_uuid
from tests.large.conftest import HOSTS, ON_HOSTS, SCHEDULER


def offered(cloud, *args, **options):
    """The hosts of an answer, alternates too."""
    selections = cloud.call(cloud.order(*args, **options)).selections
    assert selections
    return {each.service_host for server in selections for each in server}


def add_host(cloud, name, vcpus):
    size = Amounts(vcpus, 2**20, 1000)
    cloud.rows.add([nodes.BulkNode(name, "r0", "az0", size)], live=0)
    retire = "UPDATE compute_nodes SET deleted = id WHERE host = %s"
    cloud.undo.callback(cloud.rows.run, retire, name)
    return SMALL._replace(vcpus=vcpus)


@pytest.mark.each_release
def test_a_new_host_is_found(cloud):
    only_there = add_host(cloud, "new", vcpus=200)

    with cloud.metered() as cost:
        assert cloud.boot(1, only_there) == ["new"]

    assert not cost.whole_queries


@pytest.mark.parametrize("column", ["disabled", "forced_down"])
def test_hosts_that_are_taken_out_of_service_are_passed_over(cloud, column):
    best = cloud.emptiest(100)
    statement = f"UPDATE services SET {column} = {{}} WHERE host IN %s"
    cloud.change(statement.format(1), statement.format(0), best)

    assert offered(cloud).isdisjoint(best)


def test_a_host_that_is_disabled_in_placement_alone_is_passed_over(cloud):
    (host,) = cloud.boot()
    cloud.caller.set_trait(name_uuid(host), "COMPUTE_STATUS_DISABLED")
    cloud.undo.callback(
        cloud.caller.set_trait, name_uuid(host), "COMPUTE_STATUS_DISABLED", False
    )

    assert cloud.refused(hints={"holistic:host:in": host}).startswith("Cannot satisfy")


def test_a_host_that_comes_back_is_found(cloud):
    only_there = cloud.trait_on("h900")
    cloud.rows.run("UPDATE services SET disabled = 1 WHERE host = 'h900'")
    assert cloud.refused(extra_specs=only_there) is not None
    cloud.rows.run("UPDATE services SET disabled = 0 WHERE host = 'h900'")

    assert cloud.boot(extra_specs=only_there) == ["h900"]


@pytest.mark.parametrize("count", [1, 20])
def test_hosts_that_are_full_in_placement_alone_are_passed_over(cloud, count):
    best = cloud.emptiest(1000)
    cloud.fill_in_placement(best)

    assert set(cloud.boot(count, SMALL._replace(disk_gb=count))).isdisjoint(best)


def test_a_host_that_is_emptied_in_placement_alone_is_found(cloud):
    statement = (
        "UPDATE placement.allocations SET used = used {} 1000 "
        f"WHERE resource_class_id = 0 AND {ON_HOSTS}"
    )
    cloud.change(statement.format("-"), statement.format("+"), ["h600"])

    assert cloud.boot(1, SMALL._replace(vcpus=128)) == ["h600"]


def test_a_size_counts_no_host_that_is_full_in_placement_alone(cloud):
    # The best three stay free, so that the first member's own claim would succeed.
    rack = [h for h in cloud.emptiest(HOSTS) if h in {f"h{n}" for n in range(200, 240)}]
    cloud.fill_in_placement(rack[3:])
    hints = {"holistic:rack:in": "r5", "holistic:size": "4"}

    fault = cloud.refused(group=cloud.group("anti-affinity"), hints=hints)

    assert "holistic:size" in fault


def test_a_trait_that_moves_is_followed(cloud):
    wanted = cloud.trait_on("h10")
    trait = next(iter(wanted)).removeprefix("trait:")
    assert cloud.boot(extra_specs=wanted) == ["h10"]

    cloud.caller.set_trait(name_uuid("h10"), trait, False)
    cloud.caller.set_trait(name_uuid("h20"), trait)

    assert offered(cloud, extra_specs=wanted) == {"h20"}


def test_a_host_that_leaves_its_zone_in_placement_alone_is_passed_over(cloud):
    zone = [h for h in cloud.emptiest(60) if int(h[1:]) // 40 % 4 == 3]
    statement = (
        "UPDATE placement.resource_provider_aggregates "
        f"SET aggregate_id = -aggregate_id WHERE {ON_HOSTS}"
    )
    cloud.change(statement, statement, zone)

    assert offered(cloud, zone="az3").isdisjoint(zone)


def test_a_relabelled_rack_counts_under_its_new_name(cloud):
    cloud.undo.callback(cloud.caller.announce, "r8", to=SCHEDULER)
    statement = "UPDATE nova_api.aggregate_metadata SET value = '{}' WHERE value = '{}'"
    cloud.change(statement.format("moved", "r8"), statement.format("r8", "moved"))
    cloud.caller.announce("r8", to=SCHEDULER)

    hosts = offered(cloud, hints={"holistic:rack:in": "moved"})

    assert {int(host[1:]) // 40 for host in hosts} == {8}


def test_an_amount_that_a_host_cannot_give_goes_elsewhere(cloud):
    best = cloud.emptiest(30)
    statement = (
        "UPDATE placement.inventories SET step_size = {} "
        f"WHERE resource_class_id = 0 AND {ON_HOSTS}"
    )
    cloud.change(statement.format(4), statement.format(1), best)

    assert set(cloud.boot(1, SMALL._replace(vcpus=3))).isdisjoint(best)


# The index still counts earlier tests' claims, which may fill the best host.
@pytest.mark.settings({}, afresh=True)
@pytest.mark.each_release
def test_a_claim_that_placement_lets_a_racer_overbook_is_undone(cloud):
    best, worst = cloud.emptiest(1)[0], cloud.emptiest(HOSTS)[-1]
    either = cloud.trait_on(best, worst)
    assert cloud.boot(extra_specs=either) == [best]
    # A rival's write that lands unchecked, together with the next claim.
    cloud.change(
        "CREATE TRIGGER placement.rival BEFORE UPDATE ON placement.resource_providers "
        f"FOR EACH ROW IF NEW.name = '{best}' THEN "
        "SET NEW.generation = NEW.generation + 1; "
        "INSERT INTO placement.allocations "
        "(resource_provider_id, consumer_id, resource_class_id, used) "
        "VALUES (NEW.id, 'rival', 0, 128); END IF",
        "DROP TRIGGER placement.rival",
    )
    cloud.undo.callback(
        cloud.rows.run, "DELETE FROM placement.allocations WHERE consumer_id = 'rival'"
    )

    assert cloud.boot(extra_specs=either) == [worst]


@pytest.mark.long
@pytest.mark.settings({"holistic.index_refresh_interval": "0.1"})
def test_the_background_refresh_takes_in_a_better_host(cloud):
    add_host(cloud, "better", vcpus=1000)

    deadline = time.monotonic() + 60
    while cloud.boot() != ["better"]:
        assert time.monotonic() < deadline


def test_a_dry_run_does_not_count_room_that_only_the_index_believes_in(cloud):
    cloud.caller.flavor("dry", SMALL)
    # Hosts that no other test has made the index look at.
    full, free = "h901", "h902"
    cloud.fill_in_placement([full])

    def fits(host):
        asked = {"flavor": "dry", "count": 1, "hints": {"holistic:host:in": [host]}}
        found = cloud.caller.ask(SCHEDULER, "rehearse", request=asked, explain=False)
        return found["fits"]

    assert (fits(full), fits(free)) == (False, True)


def test_nor_room_that_is_gone_at_an_aggregates_ratio(cloud):
    cloud.caller.flavor("tight", SMALL)
    cloud.set_property("r22", "cpu_allocation_ratio", "0.9")
    ((used,),) = cloud.rows.run(
        "SELECT vcpus_used FROM compute_nodes WHERE host='h903'"
    )
    # Enough is left for Placement's ratio of 1, but not for the aggregate's.
    statement = (
        "UPDATE placement.allocations SET used = used {} %s "
        f"WHERE resource_class_id = 0 AND {ON_HOSTS} ORDER BY id LIMIT 1"
    )
    cloud.change(statement.format("+"), statement.format("-"), 120 - used, ["h903"])
    asked = {"flavor": "tight", "hints": {"holistic:host:in": "h903"}}

    found = cloud.caller.ask(SCHEDULER, "rehearse", request=asked, explain=False)

    assert not found["fits"]
