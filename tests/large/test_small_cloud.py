"""Below ``shortlist_threshold``, a lone server gets the same host as under stock.

A trait narrows each request to a few dozen hosts, all of which stock sees.
"""

import json
import random

import pytest

from tests.large.conftest import HOSTS, SCHEDULER, SETTINGS

SMALL_CLOUD = {
    "holistic.shortlist_threshold": str(10 * HOSTS),
    # One that stacks, and whose scale starts at the least weight and not at zero.
    "filter_scheduler.num_instances_weight_multiplier": "0.7",
}
pytestmark = pytest.mark.settings(SMALL_CLOUD)
_COLUMNS = "free_ram_mb, vcpus_used, free_disk_gb, stats, supported_instances"


@pytest.fixture
def stock(cloud):
    settings = SETTINGS | SMALL_CLOUD | {"scheduler.driver": "filter_scheduler"}
    cloud.sandbox.start_scheduler("stock", settings)
    cloud.undo.callback(cloud.sandbox.stop_scheduler, "stock")
    return "stock"


def shuffle_loads(cloud, hosts, rng):
    """With no time stamp. The hosts that a filter will turn down are the emptiest."""
    for host in hosts:
        fails = rng.random() < 0.2
        stats = {"num_instances": rng.randrange(40), "io_workload": rng.randrange(3)}
        cloud.rows.run(
            "UPDATE compute_nodes SET free_ram_mb = %s, vcpus_used = %s, "
            "free_disk_gb = %s, stats = %s, supported_instances = %s WHERE host = %s",
            rng.randrange(10_000, 500_000 if fails else 100_000),
            rng.randrange(0 if fails else 80, 120),
            rng.randrange(100, 4000),
            json.dumps({key: str(value) for key, value in stats.items()}),
            json.dumps([["aarch64" if fails else "x86_64", "kvm", "hvm"]]),
            host,
        )


def test_the_same_host_and_alternates_as_stock(cloud, stock):
    hosts, rng = [f"h{n}" for n in range(1000, 1040)], random.Random(0)
    wanted = cloud.trait_on(*hosts)
    query = f"SELECT {_COLUMNS}, host FROM compute_nodes WHERE host IN %s"
    restore = f"UPDATE compute_nodes SET {_COLUMNS.replace(',', ' = %s,')} = %s "
    for row in cloud.rows.run(query, hosts):
        cloud.undo.callback(cloud.rows.run, restore + "WHERE host = %s", *row)

    def offered(scheduler):
        order = cloud.order(extra_specs=wanted)
        order.spec.image.properties.hw_architecture = "x86_64"
        (selections,) = cloud.caller.call(scheduler, order).selections
        cloud.caller.release(order)
        return [each.service_host for each in selections]

    for _ in range(12):
        shuffle_loads(cloud, hosts, rng)
        expected = offered(stock)
        queries = cloud.logged("GET /allocation_candidates", "placement")

        assert offered(SCHEDULER) == expected
        assert cloud.logged("GET /allocation_candidates", "placement") == queries


def test_a_weigher_that_only_an_aggregate_turns_on_sees_every_host(cloud):
    wanted = cloud.trait_on("h1100", "h1101")
    cloud.set_property("r27", "image_props_weight_multiplier", "2")
    queries = cloud.logged("GET /allocation_candidates", "placement")

    cloud.boot(extra_specs=wanted)

    assert cloud.logged("GET /allocation_candidates", "placement") == queries + 1


def test_room_that_novas_rows_do_not_show_is_found(cloud):
    wanted = cloud.trait_on("h1100")
    statement = (
        "UPDATE compute_nodes SET vcpus_used = vcpus_used {} 500 WHERE host = %s"
    )
    cloud.change(statement.format("+"), statement.format("-"), "h1100")

    assert cloud.boot(extra_specs=wanted) == ["h1100"]
