"""Emptying a rack, and relaxed rules."""

import pytest

from tests.e2e.harness import LIVE, hosts, racks


def test_an_affinity_group_leaves_its_rack_only_when_it_must_and_together(cloud):
    group = cloud.group("soft-affinity")
    with cloud.only("r1-h1"):
        members = cloud.boot("rack=affinity", group=group, count=3, vcpus=4)
    # r2-h1 weighs best of the other racks' hosts, but has no room for all three.
    cloud.fill("r2-h1", vcpus=6)
    cloud.fill("r3-h1", "r3-h2", vcpus=8)
    cloud.fill("r1-h2", vcpus=12)
    cloud.only("r1-h1", "r1-h2", "r2-h1", "r3-h1", "r3-h2")

    def migrate(server):
        return hosts([cloud.act(server, "os-migrateLive", LIVE)])[0]

    assert migrate(members[0]) == "r1-h2"
    assert migrate(members[1]) == "r1-h1", "its host is in service"
    cloud.set_service("r1-h1", status="disabled")
    cloud.undo.callback(cloud.set_service, "r1-h1", status="enabled")
    assert migrate(members[1]) == "r1-h1", "a member on a working host still anchors it"

    cloud.set_service("r1-h2", status="disabled")
    cloud.undo.callback(cloud.set_service, "r1-h2", status="enabled")
    assert [migrate(member)[:2] for member in members] == ["r3"] * 3


RELAXED = pytest.mark.settings({"holistic.relax_rules_on_evacuate": "true"})


def three_racks_of_two(cloud):
    cloud.only("r1-h1", "r2-h1", "r3-h1")
    rules = ("rack=spread", "rack:min_domains=3")
    servers = cloud.boot(*rules, group=cloud.group(), count=6)
    cloud.lose("r3-h1")
    return servers, [server for server in servers if racks([server]) == {"r3": 1}]


@pytest.mark.long
@RELAXED
def test_relaxed_evacuations_stay_as_even_as_they_can(cloud):
    servers, stranded = three_racks_of_two(cloud)

    for server in stranded:
        cloud.act(server, "evacuate", {})

    servers = cloud.admin.wait(server["id"] for server in servers)
    assert racks(servers) == {"r1": 3, "r2": 3}
    assert "Relaxed holistic:rack=spread" in cloud.log
    assert "holistic:rack" in cloud.refused(group=servers[0]["server_groups"][0])


def test_a_requested_host_does_not_show_that_a_rack_is_full(cloud):
    group = cloud.group()
    with cloud.only("r1-h1"):
        member, _ = cloud.boot("rack=affinity", group=group, count=2)
    cloud.only("r1-h2", "r2-h1")

    moved = cloud.act(member, "os-migrateLive", LIVE | {"host": "r2-h1"})

    assert hosts([moved]) == ["r1-h1"]
    assert "Cannot satisfy holistic:rack=affinity" in cloud.log
