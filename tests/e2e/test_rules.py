"""Rules through the compute API. tests/decision has each rule's own cases."""

import pytest

from tests.e2e.harness import hosts, rack_of, racks, shape


def test_spread_is_as_even_as_it_can_be_and_is_one_milp(cloud):
    servers = cloud.boot("rack=spread", group=cloud.group("soft-affinity"), count=6)

    assert shape(servers) == [2, 2, 1, 1]
    assert cloud.log.count("by MILP, in a batch of 1") == 1


def test_size_boots_only_where_the_whole_group_fits(cloud):
    # The emptiest host, which the weighers like best, is alone in its rack.
    cloud.only("r1-h1", "r2")
    cloud.fill("r2-h1", "r2-h2", "r2-h3", vcpus=4)
    boot = {"group": cloud.group(), "vcpus": 8}

    (first,) = cloud.boot("rack=affinity", "size=3", **boot)

    assert racks([first]) == {"r2": 1}
    assert cloud.vcpus_used().total() == 3 * 4 + 8, "a size holds nothing"
    assert "holistic:size" in cloud.refused("size=4", **boot)
    assert racks(cloud.boot(count=2, **boot)) == {"r2": 2}, "nor is it inherited"


@pytest.mark.long
def test_same_as_joins_the_rack_of_any_named_server(cloud):
    key = "holistic:rack:same_as"
    ids = [cloud.put(host)["id"] for host in ("r2-h1", "r4-h1")]

    one = cloud.boot(hints={key: ids[0]}, count=3)
    repeated = cloud.boot(hints={key: ids}, count=4)
    with cloud.only("r1", "r4"):
        with_commas = cloud.boot(hints={key: ", ".join(ids)})

    assert racks(one) == {"r2": 3}
    assert set(racks(repeated)) == {"r2", "r4"}
    assert racks(with_commas) == {"r4": 1}


def test_another_projects_server_is_reported_like_one_that_does_not_exist(cloud):
    (theirs,) = cloud.boot(user=cloud.other)
    missing = "00000000-0000-4000-8000-000000000000"

    fault = cloud.refused(f"rack:same_as={theirs['id']}")

    assert fault.replace(theirs["id"], missing) == cloud.refused(
        f"rack:same_as={missing}"
    )


def test_a_target_without_a_host_is_refused(cloud):
    (target,) = cloud.boot()
    assert cloud.act(target, "shelve")["status"] in ("SHELVED", "SHELVED_OFFLOADED")

    assert "has no host" in cloud.refused(f"rack:different_from={target['id']}")


@pytest.mark.parametrize("role", ["admin", "service"])
def test_in_names_racks_for_admins_and_services(cloud, role):
    user = getattr(cloud, role)

    assert racks(cloud.boot("rack:in=r3", user=user, count=2)) == {"r3": 2}
    assert set(racks(cloud.boot("rack:in= R2,r4", user=user, count=6))) == {"r2", "r4"}
    assert "no rack is named 'nowhere'" in cloud.refused("rack:in=nowhere", user=user)


def test_in_is_refused_to_tenants_whether_or_not_the_rack_exists(cloud):
    assert (
        cloud.refused("rack:in=r1")
        == cloud.refused("rack:in=nowhere")
        == "Policy does not allow you to use holistic:rack:in."
    )


@pytest.mark.long
def test_a_private_cloud_can_open_in_to_tenants(cloud):
    policy = cloud.sandbox.nova_conf.with_name("open.yaml")
    policy.write_text('"holistic:hints:in": "role:member"')
    cloud.configure({"oslo_policy.policy_file": str(policy)})

    assert racks(cloud.boot("rack:in=r4")) == {"r4": 1}


def test_zone_and_host_are_levels_too(cloud):
    rules = ("zone=spread", "host:max_servers=2")

    servers = cloud.boot(*rules, group=cloud.group("soft-affinity"), count=8)

    zones = [server["OS-EXT-AZ:availability_zone"] for server in servers]
    assert sorted(zones) == ["az1"] * 4 + ["az2"] * 4
    assert len(set(hosts(servers))) == 4


def test_a_pinned_zone_is_never_overridden_and_is_named(cloud):
    boot = {"group": cloud.group(), "availability_zone": "az1"}

    assert set(racks(cloud.boot("rack=anti-affinity", count=2, **boot))) == {"r1", "r3"}
    assert "availability zone that the server is pinned to" in cloud.refused(**boot)


def test_levels_need_not_nest_and_labels_apply_at_once(cloud):
    cloud.label(["r1-h1", "r2-h1"], power="a")
    cloud.label(["r1-h2", "r3-h1"], power="b")
    rules = ("power=anti-affinity", "rack=affinity")

    servers = cloud.boot(*rules, group=cloud.group(), count=2)

    assert sorted(hosts(servers)) == ["r1-h1", "r1-h2"]


def test_a_host_in_two_racks_is_unlabelled(cloud):
    cloud.label(["r1-h1"], rack="r2")
    cloud.only("r1-h1", "r2-h1")
    cloud.fill("r2-h1", vcpus=14)

    wishing = cloud.boot("rack=soft-spread", group=cloud.group(), count=2)
    fault = cloud.refused("rack:max_servers=9", group=cloud.group())
    last_resort = cloud.boot("rack=soft-spread", group=cloud.group())

    assert hosts(wishing) == ["r2-h1"] * 2
    assert "holistic:rack:max_servers=9" in fault
    assert hosts(last_resort) == ["r1-h1"]


def test_the_operators_log_has_what_the_tenant_does_not(cloud):
    group = cloud.group()
    rack = rack_of(hosts(cloud.boot("rack=anti-affinity", group=group))[0])
    cloud.only(rack)

    cloud.refused(group=group)

    assert (
        f"By rack, the group has 1 in {rack}; those hosts are 3 in {rack}" in cloud.log
    )
