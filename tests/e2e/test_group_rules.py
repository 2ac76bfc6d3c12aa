"""Nova's own policies, and where a group's rules come from."""

import pytest
from keystoneauth1.exceptions import BadRequest

from tests.e2e.harness import hosts, racks, shape


def test_anti_affinity_is_named_when_it_is_the_cause(cloud):
    cloud.only("r1")
    group = cloud.group("anti-affinity", max_server_per_host=2)

    servers = cloud.boot(group=group, count=6)

    assert sorted(hosts(servers)) == sorted(["r1-h1", "r1-h2", "r1-h3"] * 2)
    assert "the group's anti-affinity policy" in cloud.refused(group=group)


def test_a_rule_is_inherited_and_lapses_with_the_last_member_to_state_it(cloud):
    cloud.only("r1", "r2")
    group = cloud.group()
    (stating,) = cloud.boot("rack=anti-affinity", group=group)
    assert shape([stating, *cloud.boot(group=group)]) == [1, 1]

    cloud.act(stating, "shelve")
    assert "holistic:rack=anti-affinity" in cloud.refused(group=group, count=2)

    cloud.demo.delete([stating["id"]])
    assert len(cloud.boot(group=group, count=2)) == 2


def test_a_failed_boot_states_no_rule(cloud):
    group = cloud.group()
    cloud.refused("rack=anti-affinity", group=group, count=5)

    assert shape(cloud.boot("rack=affinity", group=group, count=2)) == [2]


def test_a_flavors_rule_binds_the_group_and_is_ignored_without_one(cloud):
    flavor = cloud.flavor(1, "rack=affinity")
    group = cloud.group()

    members = cloud.boot(group=group, flavor=flavor) + cloud.boot(group=group, count=3)

    assert shape(members) == [4]
    assert len(racks(cloud.boot(flavor=flavor, count=4))) > 1


def test_a_flavor_may_name_a_rack_for_any_tenant(cloud):
    assert racks(cloud.boot(flavor=cloud.flavor(1, "rack:in=r3"))) == {"r3": 1}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("rack=sprad", "Did you mean spread"),
        ("row=spread", "Unknown key"),
        ("power:max_servers=0", "whole number"),
    ],
)
def test_the_api_refuses_a_wrong_extra_spec(cloud, rule, message):
    with pytest.raises(BadRequest, match=message):
        cloud.flavor(1, rule)
