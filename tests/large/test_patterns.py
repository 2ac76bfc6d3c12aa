"""Patterns in a cloud that has an index, where a draft stands in for the whole."""

from collections import Counter

import pytest
import yaml

from benchmarks.bulk.caller import SMALL
from tests.large.conftest import SCHEDULER
from tests.patterns.helpers import link, role


@pytest.fixture(scope="module")
def plan(large_cloud):
    large_cloud.caller.flavor("small", SMALL)

    def ask(servers, **others):
        document = {"servers": servers, **others}
        return large_cloud.caller.ask_about_pattern(SCHEDULER, "plan_pattern", document)

    return ask


def domains(found, name, level="rack"):
    return Counter(s["locality"][level] for s in found["servers"] if s["role"] == name)


def test_linked_roles_share_a_zone_and_racks_at_little_cost(cloud, plan):
    spread = {"host": "anti-affinity", "rack": "spread"}
    servers = {
        "db": role(4, rules=spread),
        "web": role(20),
        "cache": role(9),
        "dr": role(3),
    }
    links = [link("web", "db"), link("web", "cache", 900), link("dr", "web")]

    with cloud.metered() as cost:
        found = plan(
            servers,
            links=links,
            rules=[{"between": ["dr", "db"], "rack": "anti-affinity"}],
        )

    db, web, cache, dr = (domains(found, name) for name in servers)
    assert len(db) == 4 and len(web) == 1 and web.keys() == cache.keys()
    assert found["traffic"]["zone"] == 0 and not dr.keys() & db.keys()
    assert cost.whole_queries == 0 and cost.rows_read < 20_000


def test_a_needle_that_only_placement_knows_draws_its_partner(cloud, plan):
    cloud.caller.flavor("needle", SMALL, cloud.trait_on("h1234"))

    found = plan({"a": role(flavor="needle"), "b": role(3)}, links=[link("a", "b")])

    assert domains(found, "a", "host") == {"h1234": 1}
    assert domains(found, "b") == {"r30": 3}


def test_a_hold_is_swapped_though_the_index_knows_nothing_of_it(cloud, plan):
    document = {"servers": {"a": role(pin={"host": "h77"})}}
    caller = cloud.caller
    key = caller.ask_about_pattern(SCHEDULER, "hold_pattern", document)
    template = yaml.safe_load(caller.ask(SCHEDULER, "pattern_template", key=key))
    hints = template["resources"]["server.a.0"]["properties"]["scheduler_hints"]
    order = cloud.order(hints=hints)
    order.spec.flavor.flavorid = "small"

    assert (
        cloud.call(order).hosts == ["h77"] and cloud.logged("It takes its hold.") == 1
    )
    caller.ask(
        SCHEDULER, "advance_pattern", key=key, origin="HELD", status="DELETED", stack={}
    )


def test_a_server_that_is_placed_again_stays_near_its_partner(cloud, plan):
    servers = {"a": role(), "b": role(pin={"host": "h1234"})}
    document, caller = {"servers": servers, "links": [link("a", "b")]}, cloud.caller
    key = caller.ask_about_pattern(SCHEDULER, "hold_pattern", document)
    deleted = {"key": key, "origin": "HELD", "status": "DELETED", "stack": {}}
    cloud.undo.callback(caller.ask, SCHEDULER, "advance_pattern", **deleted)
    template = yaml.safe_load(caller.ask(SCHEDULER, "pattern_template", key=key))
    hints = template["resources"]["server.a.0"]["properties"]["scheduler_hints"]
    swaps = cloud.logged("It takes its hold.")

    # Its flavor is not the one that was held.
    (host,) = cloud.call(cloud.order(hints=hints)).hosts

    assert cloud.logged("It takes its hold.") == swaps
    assert int(host[1:]) // 40 == 1234 // 40


def test_a_plan_does_not_fit_in_room_that_only_the_index_shows(cloud, plan):
    servers = {"a": role(pin={"host": "h88"})}
    assert plan(servers)["fits"]

    cloud.fill_in_placement(["h88"])

    assert not plan(servers)["fits"]


@pytest.mark.parametrize("level", ["zone", "rack"])
def test_each_partition_gets_one_domain_from_the_draft(cloud, plan, level):
    servers = {"a": role(9, rules={level: "partition", "partitions": 3}), "b": role(2)}

    with cloud.metered() as cost:
        found = plan(servers, links=[link("a", "b")])

    pairs = Counter(
        (s["partition"], s["locality"][level]) for s in found["servers"][:9]
    )
    assert list(pairs.values()) == [3, 3, 3] and len(domains(found, "a", level)) == 3
    assert cost.whole_queries == 0 and cost.rows_read < 20_000


def test_refusals(cloud, plan):
    wide = {"a": role(5, rules={"zone": "anti-affinity"}), "b": role()}
    pinned = {name: role(pin={"rack": "r7"}) for name in "ab"}

    assert "For a: Cannot satisfy holistic:zone=anti-affinity" in plan(wide)["reason"]
    parted = {"a": role(5, rules={"zone": "partition", "partitions": 5})}
    assert "Cannot satisfy holistic:zone=partition" in plan(parted)["reason"]
    refused = plan(pinned, rules=[{"between": ["a", "b"], "rack": "anti-affinity"}])
    assert refused["reason"].startswith("Cannot satisfy")
    assert "rack=anti-affinity between a and b" in refused["reason"]
