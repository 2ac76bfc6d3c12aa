"""Patterns whose groups have partitions, booted as Heat would boot them."""

import json

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import send
from tests.e2e.harness import LIVE, SHAPE, ours, rack_of
from tests.e2e.patterns import detail, places
from tests.e2e.test_patterns import patterns
from tests.patterns.helpers import role

__all__ = ["patterns"]

RECORDED = "SELECT server, name FROM holistic_partitions"


def dealt(count, partitions, level="rack", **fields):
    return role(count, rules={level: "partition", "partitions": partitions}, **fields)


def partitions(found):
    return [each["partition"] for each in found["servers"]]


def by_partition(found, level="rack"):
    """The domains of each partition, no two of which may share one."""
    domains = {}
    for each in found["servers"]:
        domains.setdefault(each["partition"], set()).add(each["locality"][level])
    assert sum(map(len, domains.values())) == len(set.union(*domains.values()))
    return domains


def test_plans(cloud, patterns):
    for level in ("zone", "rack", "host"):
        found = patterns.plan({"a": dealt(5, 2, level)})

        assert partitions(found) == list("12121") and by_partition(found, level)
    # So many options need a draft.
    wide = patterns.plan({name: dealt(8, 4) for name in "abc"})["servers"]
    assert len(by_partition({"servers": wide[8:16]})) == 4
    pins = [{"rack": "r1"}, {"host": "r1-h2"}, {"rack": "r3"}]
    pinned = patterns.plan({"a": dealt(4, 2, pin=pins)})
    assert by_partition(pinned) == {"1": {"r1"}, "2": {"r3"}}
    assert "holistic:rack=partition" in patterns.plan({"a": dealt(5, 5)})["reason"]
    for rules, advice in (
        ({"rack": "partition"}, "Add the hint holistic:partition=NAME"),
        ({"partition": "x"}, "needs a rule such as holistic:rack=partition"),
    ):
        status, reason = detail(patterns.try_hold({"a": role(rules=rules)}))
        assert status == 400 and "line 1" in reason and advice in reason
    patterns.hold({"a": dealt(3, 3)})
    unknown = "server NOT IN (SELECT instance_uuid FROM instance_mappings)"
    assert not patterns.sql(f"{RECORDED} WHERE {unknown}")


def test_servers_boot_in_their_planned_partitions_in_any_order(cloud, patterns):
    pattern, group = patterns.hold({"a": dealt(4, 3)}), cloud.group()
    planned = patterns.show(pattern)
    racks = places(planned)
    (free,) = set(SHAPE.rack_hosts) - set(racks.values())

    last = patterns.boot(pattern, "a.2", group)
    assert last[HOST] == places(planned, "host")["a-2"]
    # It may not move to a rack that is held for another partition.
    for rack in (free, racks["a-0"]):
        path, host = f"/v1/servers/{last['id']}/dry-runs", SHAPE.rack_hosts[rack][0]
        reply = send(cloud, "admin", "POST", path, json={"host": host})
        assert reply.json()["fits"] == (rack == free)
    cloud.lose(*SHAPE.rack_hosts[racks["a-1"]])
    assert rack_of(patterns.boot(pattern, "a.1", group)[HOST]) == free
    cloud.demo.delete([patterns.boot(pattern, "a.3", group)["id"], last["id"]])
    # Heat replaces it. Dealing would now give it the partition 1.
    again = patterns.boot(pattern, "a.2", group)
    patterns.boot(pattern, "a.0", group)

    shown = patterns.show(pattern)
    assert partitions(shown) == partitions(planned) == list("1231")
    assert dict(patterns.sql(RECORDED))[again["id"]] == "3"
    assert cloud.log.count("It takes its hold.") == 3
    with cloud.only(free, racks["a-0"], again[HOST]):
        assert cloud.act(again, "os-migrateLive", LIVE)[HOST] == again[HOST]


@pytest.mark.long
def test_a_role_that_only_names_its_partition_may_boot_first(cloud, patterns):
    flavor = cloud.admin.create_flavor(extra_specs=ours("rack=partition"))
    servers = {
        "east": role(2, flavor, group="kafka", rules={"partition": "East"}),
        "west": role(2, group="kafka", rules={"partition": "west"}),
    }
    pattern, group = patterns.hold(servers), cloud.group()

    for server in ("west.1", "east.0", "west.0", "east.1"):
        patterns.boot(pattern, server, group)

    assert by_partition(patterns.show(pattern)).keys() == {"east", "west"}
    assert cloud.log.count("It takes its hold.") == 4


@pytest.mark.long
def test_a_stored_rule_binds_a_pattern_of_the_release_before(cloud, patterns):
    pattern = patterns.hold({"a": role(2, rules={"rack": "affinity"})})
    for key, text in patterns.sql("SELECT id, terms FROM holistic_holds"):
        terms = {k: v for k, v in json.loads(text).items() if "partition" not in k}
        patterns.sql(
            f"UPDATE holistic_holds SET terms = :terms WHERE id = '{key}'",
            terms=json.dumps(terms),
        )
    group = cloud.group()
    first = patterns.boot(pattern, "a.0", group)
    assert partitions(patterns.show(pattern)) == [None, None]

    path, rules = f"/v1/groups/{group}/rules", {"rack": "partition", "partitions": "2"}
    assert send(cloud, "demo", "PATCH", path, json={"rules": rules}).ok
    second = patterns.boot(pattern, "a.1", group)

    assert by_partition(patterns.show(pattern)).keys() == {"1", "2"}
    with cloud.only(rack_of(first[HOST]), second[HOST]):
        assert cloud.act(second, "os-migrateLive", LIVE)[HOST] == second[HOST]
