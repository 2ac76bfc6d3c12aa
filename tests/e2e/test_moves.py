"""Every way of moving a server keeps working, and keeps to the rules."""

import re

import pytest

from tests.e2e.harness import LIVE, hosts, racks


@pytest.fixture
def pair(cloud):
    """Members on r1-h1 and r2-h1, with r2's other hosts the best places to go."""
    group = cloud.group()
    mover = cloud.put("r1-h1", "rack=anti-affinity", group=group)
    other = cloud.put("r2-h1", group=group)
    cloud.only("r1-h1", "r2", "r3-h1")
    cloud.fill("r3-h1", vcpus=8)
    return mover, other


def providers(cloud, server):
    return len(cloud.allocation(server))


def test_cold_migration(cloud, pair):
    moved = cloud.act(pair[0], "migrate")

    assert (moved["status"], hosts([moved])) == ("VERIFY_RESIZE", ["r3-h1"])
    # Until it is confirmed, the member holds both racks.
    group = pair[0]["server_groups"][0]
    assert "anti-affinity" in cloud.refused(group=group)
    cloud.act(moved, "confirmResize")
    assert hosts(cloud.boot(group=group)) == ["r1-h1"]


def test_resize(cloud, pair):
    moved = cloud.act(pair[0], "resize", {"flavorRef": cloud.flavor(4)})

    assert hosts([moved]) in (["r1-h1"], ["r3-h1"])
    assert cloud.act(moved, "confirmResize")["flavor"]["vcpus"] == 4


def test_live_migration(cloud, pair):
    moved = cloud.act(pair[0], "os-migrateLive", LIVE)

    assert (moved["status"], hosts([moved])) == ("ACTIVE", ["r3-h1"])
    assert providers(cloud, moved) == 1


def test_a_requested_host_obeys_the_rules(cloud, pair):
    unmoved = cloud.act(pair[0], "os-migrateLive", LIVE | {"host": "r2-h2"})

    assert (unmoved["status"], hosts([unmoved])) == ("ACTIVE", ["r1-h1"])


def test_evacuation_keeps_the_source_allocation(cloud, pair):
    cloud.lose("r1-h1")

    moved = cloud.act(pair[0], "evacuate", {})

    assert hosts([moved]) == ["r3-h1"]
    assert providers(cloud, moved) == 2


def test_an_evacuation_that_placement_rejects_everywhere_is_not_retried(cloud):
    """Its claim includes the source, whose max_unit here has become too small."""
    server = cloud.put("r1-h1", vcpus=2)
    cloud.only("r1-h1", "r2")
    cloud.lose("r1-h1")
    (provider,) = cloud.allocation(server)
    path = f"/resource_providers/{provider}/inventories/VCPU"

    def set_max_unit(vcpus):
        inventory = cloud.admin.placement.get(path).json()
        cloud.admin.placement.put(path, json=inventory | {"max_unit": vcpus})
        return inventory["max_unit"]

    cloud.undo.callback(set_max_unit, set_max_unit(1))

    fault = cloud.act(server, "evacuate", {})["fault"]["message"]

    assert "Ask the operator." in fault and provider not in fault
    assert f"the VCPU inventory of provider {provider} no longer admits" in cloud.log
    assert "Deciding again" not in cloud.log
    assert list(cloud.allocation(server)) == [provider]


def test_a_second_evacuation_is_not_from_the_first_ones_source(cloud):
    group = cloud.group()
    mover = cloud.put("r1-h1", "rack=anti-affinity", group=group)
    cloud.only("r1-h1", "r1-h2", "r2-h1")
    cloud.fill("r1-h2", vcpus=8)
    cloud.lose("r1-h1")
    assert hosts([cloud.act(mover, "evacuate", {})]) == ["r2-h1"]
    assert hosts(cloud.boot(group=group)) == ["r1-h2"]
    cloud.lose("r2-h1")

    assert "anti-affinity" in cloud.act(mover, "evacuate", {})["fault"]["message"]


def test_unshelve(cloud, pair):
    assert cloud.act(pair[0], "shelve")["status"] == "SHELVED_OFFLOADED"
    cloud.fill("r1-h1")

    assert hosts([cloud.act(pair[0], "unshelve")]) == ["r3-h1"]


def test_a_forced_host_bypasses_rules_and_a_broken_rule_gets_no_worse(cloud):
    group = cloud.admin.create_group("soft-anti-affinity")
    boot = {"group": group, "user": cloud.admin}
    forced = cloud.boot(
        "rack=anti-affinity", availability_zone="az1:r1-h1", count=2, **boot
    )
    assert hosts(forced) == ["r1-h1"] * 2

    assert racks(cloud.boot(count=3, **boot)) == {"r2": 1, "r3": 1, "r4": 1}
    assert hosts([cloud.act(forced[0], "os-migrateLive", LIVE)]) in (
        ["r1-h2"],
        ["r1-h3"],
    )


@pytest.mark.long
def test_moves_follow_same_as_until_its_target_is_gone(cloud):
    target = cloud.put("r2-h1")
    (server,) = cloud.boot(f"rack:same_as={target['id']}")

    moved = cloud.act(server, "os-migrateLive", LIVE)
    assert (racks([moved]), hosts([moved]) != hosts([server])) == ({"r2": 1}, True)
    cloud.demo.delete([target["id"]])
    cloud.only("r1")
    assert racks([cloud.act(server, "os-migrateLive", LIVE)]) == {"r1": 1}


def test_moves_ignore_in_and_size_and_skip_the_rules_of_a_deleted_group(cloud):
    group = cloud.admin.create_group("soft-affinity")
    rules = ("rack:in=r2", "size=3", "rack=affinity")
    first, _ = cloud.boot(*rules, group=group, user=cloud.admin, count=2)
    cloud.admin.compute.delete(f"/os-server-groups/{group}")
    cloud.only("r1")

    assert racks([cloud.act(first, "os-migrateLive", LIVE)]) == {"r1": 1}
    assert "Skipping a stored hint: holistic:rack=affinity needs a" in cloud.log


def test_failed_builds_go_to_alternates_that_keep_the_rules(cloud):
    # Earlier tests leave stale figures in some hosts' rows, so multipliers set the
    # order: the two failing hosts first, and then one in another rack.
    first = {"ram_weight_multiplier": "100", "build_failure_weight_multiplier": "0"}
    cloud.label(["r1-h3", "r2-h3"], **first)
    cloud.label(["r3-h3"], ram_weight_multiplier="20")
    cloud.only("r1", "r2", "r3-h3")
    failing = {"sandbox_fail_on": "r1-h3,r2-h3"}

    servers = cloud.boot(
        "rack=anti-affinity", group=cloud.group(), count=2, metadata=failing
    )

    assert re.search("Placed on r[12]-h3, r[12]-h3 by", cloud.log)
    assert racks(servers) == {"r1": 1, "r2": 1}
    assert not {"r1-h3", "r2-h3"} & set(hosts(servers))
