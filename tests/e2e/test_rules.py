"""Each row of the table of rules, through the compute API."""

import pytest

from tests.e2e.harness import hosts, ours, rack_of, racks, shape


def test_affinity_keeps_all_members_in_one_rack(cloud):
    group = cloud.group()
    first = cloud.boot("rack=affinity", group=group, count=4, vcpus=8)
    later = cloud.boot(group=group, count=2, vcpus=8)

    assert shape(first + later) == [6]
    assert cloud.refused(group=group, vcpus=8) == (
        "Cannot satisfy holistic:rack=affinity. "
        "Try fewer or smaller servers, or soft-affinity."
    )


def test_anti_affinity_gives_each_member_its_own_rack(cloud):
    group = cloud.group("soft-affinity")

    assert shape(cloud.boot("rack=anti-affinity", group=group, count=4)) == [1] * 4
    assert "holistic:rack=anti-affinity" in cloud.refused(group=group)


def test_spread_is_as_even_as_it_can_be_and_is_one_milp(cloud):
    servers = cloud.boot("rack=spread", group=cloud.group("soft-affinity"), count=6)

    assert shape(servers) == [2, 2, 1, 1]
    assert cloud.log.count("by MILP, in a batch of 1") == 1


@pytest.mark.long
def test_spread_passes_over_a_full_rack(cloud):
    cloud.only("r1", "r2", "r3")
    cloud.fill("r3-h1", "r3-h2", "r3-h3")

    servers = cloud.boot("rack=spread", group=cloud.group(), count=9)

    assert shape(servers) == [5, 4]
    assert "r3" not in racks(servers)


@pytest.mark.long
def test_spread_caps_the_roomy_rack(cloud):
    cloud.only("r1", "r2-h1")

    fault = cloud.refused("rack=spread", group=cloud.group(), count=4, vcpus=16)

    assert fault.startswith("Cannot satisfy holistic:rack=spread.")
    assert shape(cloud.boot("rack=spread", group=cloud.group(), count=3, vcpus=16)) == [
        2,
        1,
    ]


@pytest.mark.long
def test_spread_is_refused_in_one_rack(cloud):
    cloud.only("r1")

    assert "holistic:rack=spread" in cloud.refused(
        "rack=spread", group=cloud.group(), count=4
    )


@pytest.mark.long
def test_soft_affinity_uses_as_few_racks_as_it_can(cloud):
    servers = cloud.boot("rack=soft-affinity", group=cloud.group(), count=3)
    too_many = cloud.boot("rack=soft-affinity", group=cloud.group(), count=4, vcpus=16)

    assert shape(servers) == [3]
    assert len(shape(too_many)) == 2


@pytest.mark.parametrize("wish", ["soft-anti-affinity", "soft-spread"])
@pytest.mark.long
def test_soft_anti_affinity_is_even_but_never_refuses(cloud, wish):
    group = cloud.group("soft-affinity")
    assert shape(cloud.boot(f"rack={wish}", group=group, count=4)) == [1] * 4

    cloud.only("r1")

    assert shape(cloud.boot(group=group, count=2)) == [2]


@pytest.mark.long
def test_none_cancels_a_flavors_rule(cloud):
    flavor = cloud.flavor(1, "rack=anti-affinity", "rack:max_servers=1")

    fault = cloud.refused(group=cloud.group(), flavor=flavor, count=5)
    servers = cloud.boot("rack=none", group=cloud.group(), flavor=flavor, count=5)

    assert "(from a flavor)" in fault
    assert len(servers) == 5


@pytest.mark.long
def test_max_servers_is_hard_even_beside_a_wish(cloud):
    group = cloud.group()
    rules = ("rack=soft-affinity", "rack:max_servers=2")

    assert shape(cloud.boot(*rules, group=group, count=5)) == [2, 2, 1]
    assert "holistic:rack:max_servers=2" in cloud.refused(group=group, count=4)


def test_min_domains_opens_racks_first(cloud):
    group = cloud.group("soft-affinity")
    servers = cloud.boot("rack:min_domains=3", group=group, count=2)
    assert shape(servers) == [1, 1]

    with cloud.only(*racks(servers)):
        assert "holistic:rack:min_domains=3" in cloud.refused(group=group)

    assert len(shape(servers + cloud.boot(group=group, count=3))) == 3


def test_max_domains_confines_a_wish_to_spread(cloud):
    rules = ("rack=soft-spread", "rack:max_domains=2")

    assert shape(cloud.boot(*rules, group=cloud.group(), count=6)) == [3, 3]


def test_all_three_numbers_give_hadoops_two_plus_one(cloud):
    rules = ("rack:max_servers=2", "rack:min_domains=2", "rack:max_domains=2")

    servers = cloud.boot(*rules, group=cloud.group("anti-affinity"), count=3)

    assert shape(servers) == [2, 1]
    assert len(set(hosts(servers))) == 3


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


def test_size_has_a_limit(cloud):
    assert cloud.refused("size=1001", group=cloud.group()) == (
        "holistic:size is above this cloud's limit. Try a smaller size."
    )


@pytest.mark.parametrize(
    "key", ["holistic:rack:same_as", pytest.param("same_rack", marks=pytest.mark.long)]
)
def test_same_as_joins_the_rack_of_any_named_server(cloud, key):
    ids = [cloud.put(host)["id"] for host in ("r2-h1", "r4-h1")]

    one = cloud.boot(hints={key: ids[0]}, count=3)
    repeated = cloud.boot(hints={key: ids}, count=4)
    with cloud.only("r1", "r4"):
        with_commas = cloud.boot(hints={key: ", ".join(ids)})

    assert racks(one) == {"r2": 3}
    assert set(racks(repeated)) == {"r2", "r4"}
    assert racks(with_commas) == {"r4": 1}


@pytest.mark.parametrize(
    "key",
    [
        "holistic:rack:different_from",
        pytest.param("different_rack", marks=pytest.mark.long),
    ],
)
def test_different_from_avoids_the_racks_of_all_named_servers(cloud, key):
    ids = [cloud.put(host)["id"] for host in ("r1-h1", "r3-h1")]

    assert set(racks(cloud.boot(hints={key: ids}, count=8))) == {"r2", "r4"}
    cloud.only("r1", "r3")
    assert "holistic:rack:different_from" in cloud.refused(hints={key: ids})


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


@pytest.mark.long
def test_different_failure_domain_is_an_alias(cloud):
    cloud.label(["r1-h1", "r1-h2"], failure_domain="a")
    cloud.label(["r4-h3"], failure_domain="b")
    boot = {"group": cloud.group(), "hints": {"different_failure_domain": "True"}}

    assert shape(cloud.boot(count=2, **boot)) == [1, 1]
    assert "holistic:failure_domain=anti-affinity" in cloud.refused(**boot)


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


@pytest.mark.long
def test_case_spaces_and_separators_are_forgiven(cloud):
    hints = {"Holistic:RACK ": " Soft_Affinity", **ours("rack:Max-Servers= 2")}

    servers = cloud.boot(hints=hints, group=cloud.group(), count=4)

    assert shape(servers) == [2, 2]


def test_plain_lack_of_room_has_novas_own_text(cloud):
    cloud.only("r1-h1", "r2-h1")

    fault = cloud.refused("rack=spread", group=cloud.group(), count=3, vcpus=16)

    assert fault == "There are not enough hosts available."


def test_the_operators_log_has_what_the_tenant_does_not(cloud):
    group = cloud.group()
    rack = rack_of(hosts(cloud.boot("rack=anti-affinity", group=group))[0])
    cloud.only(rack)

    cloud.refused(group=group)

    assert (
        f"By rack, the group has 1 in {rack}; those hosts are 3 in {rack}" in cloud.log
    )
