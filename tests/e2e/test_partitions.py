"""Partitions, and ``different_from`` from the named server's side, on real Nova."""

from collections import defaultdict

import pytest

from nova_holistic.sandbox.client import HOST
from nova_holistic.store import partitions
from nova_holistic.store.database import Database
from tests.e2e.harness import LIVE, failing, rack_of, racks, shape


def recorded(cloud, group):
    return partitions.of_group(
        Database.at(cloud.sandbox.database_url("nova_api")), group
    )


def racks_by_partition(cloud, group, servers):
    found, names = defaultdict(set), recorded(cloud, group)
    for server in servers:
        found[names[server["id"]]].add(rack_of(server[HOST]))
    return found


def test_parallel_boots_keep_each_named_partition_in_a_rack_of_its_own(cloud):
    group = cloud.group()
    boots = [
        cloud.later("rack=partition", f"partition={name}", group=group)
        for name in "aAbbcc"
    ]

    servers = cloud.burst(*boots)

    assert racks_by_partition(cloud, group, servers).keys() == {"a", "b", "c"}
    assert shape(servers) == [2, 2, 2]
    assert set(map(len, racks_by_partition(cloud, group, servers).values())) == {1}
    assert "Chosen by a rule (holistic:rack=partition)" in cloud.log


def test_a_dealt_member_keeps_its_partition_through_failures_and_moves(cloud):
    cloud.only("r1", "r2", "r3")
    group = cloud.group()
    rules = ("rack=partition", "partitions=3")
    servers = cloud.boot(*rules, group=group, count=4)
    servers += cloud.boot(group=group, metadata=failing())
    dealt, before = recorded(cloud, group), racks_by_partition(cloud, group, servers)
    assert sorted(dealt.values()) == list("11223") and shape(servers) == [2, 2, 1]

    # With the others of its partition gone, only the record says where it belongs.
    first, *others = (each for each in servers if dealt[each["id"]] == "2")
    cloud.demo.delete([each["id"] for each in others])
    cloud.act(first, "shelve")
    moved = cloud.act(cloud.act(first, "unshelve"), "os-migrateLive", LIVE)

    assert {rack_of(moved[HOST])} == before["2"]
    assert recorded(cloud, group) == dealt
    assert "holistic:rack=partition" in cloud.refused("partition=new", group=group)


def test_a_server_with_no_partition_is_refused_and_states_no_rule(cloud):
    group = cloud.group()

    assert "Add the hint holistic:partition=NAME" in cloud.refused(
        "rack=partition", group=group
    )
    assert "needs a rule such as" in cloud.refused("partition=a", group=group)
    assert not recorded(cloud, group)


@pytest.mark.long
def test_a_named_server_does_not_move_in_beside_the_one_that_named_it(cloud):
    older = cloud.put("r1-h1")
    # Any spelling of the UUID that the hint takes must be found again.
    typed = older["id"].upper().replace("-", "")
    cloud.put("r2-h1", hints={"different-rack": typed})

    with cloud.only("r1-h1", "r2"):
        assert cloud.act(older, "os-migrateLive", LIVE)[HOST] == "r1-h1"
    assert "another server's holistic:rack:different_from" in cloud.log
    with cloud.only("r2", "r3-h1"):
        assert racks([cloud.act(older, "os-migrateLive", LIVE)]) == {"r3": 1}
