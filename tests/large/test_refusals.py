"""A refusal needs no whole query, and rests on no answer from before the request."""

import pytest

from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import rack_number
from tests.large.conftest import HOSTS, ON_HOSTS

# Every host could take one if it were empty, and none is.
WHOLE_HOST = SMALL._replace(vcpus=120)
# About a quarter of the hosts have room for one, and none for two.
LARGE = SMALL._replace(vcpus=84)
RACK = {"holistic:rack": "affinity"}


def hosts_of(*racks):
    return [f"h{n}" for n in range(HOSTS) if n // 40 in racks]


def raise_ratios(cloud, hosts, ratio):
    """In Placement alone, as an operator may."""
    statement = (
        f"UPDATE placement.inventories SET allocation_ratio = {{}} WHERE {ON_HOSTS}"
    )
    cloud.change(statement.format(ratio), statement.format(1), hosts)


def test_room_that_appears_in_placement_alone_is_found_right_after_a_refusal(fast):
    with fast.metered() as cost:
        assert fast.refused(1, WHOLE_HOST) == ""
    raise_ratios(fast, ["h1313"], 2)

    assert fast.boot(1, WHOLE_HOST) == ["h1313"]
    assert cost.placement_calls <= 4


@pytest.mark.parametrize("holders", [5, 400])
def test_a_trait_that_only_full_hosts_have(fast, holders):
    hosts = [f"h{n}" for n in range(3, HOSTS, HOSTS // holders)]
    wanted = fast.trait_on(*hosts)
    statement = (
        "UPDATE placement.inventories SET reserved = {} "
        f"WHERE resource_class_id = 1 AND {ON_HOSTS}"
    )
    fast.change(statement.format("total"), statement.format(0), hosts)

    assert fast.refused(extra_specs=wanted) == ""

    fast.rows.run(statement.format(0), hosts[-1:])
    assert fast.boot(extra_specs=wanted) == hosts[-1:]


@pytest.mark.parametrize("policy", ["anti-affinity", "soft-anti-affinity"])
def test_no_rack_has_room_for_the_group(fast, policy):
    with fast.metered() as cost:
        fault = fast.refused(30, LARGE, group=fast.group(policy), hints=RACK)

    assert fault.startswith("Cannot satisfy holistic:rack=affinity")
    assert cost.placement_calls <= 6


def test_a_rack_with_more_room_than_the_index_knows_of_is_found(cloud):
    # Only hosts that had room for one already, so that no listing shows the change.
    query = "SELECT host FROM compute_nodes WHERE host IN %s AND vcpus_used <= 44"
    hosts = [host for (host,) in cloud.rows.run(query, hosts_of(41))]
    raise_ratios(cloud, hosts, 8)

    group = cloud.group("soft-anti-affinity")
    assert set(cloud.boot(30, LARGE, group=group, hints=RACK)) <= set(hosts)


def test_full_racks_that_a_rule_names_are_asked_about_together(fast):
    hosts = hosts_of(26, 27, 28)
    fast.fill_in_placement(hosts)
    hints = {"holistic:rack:in": "r26,r27,r28"}

    assert fast.refused(hints=hints).startswith("Cannot satisfy holistic:rack:in")


def test_a_host_that_placements_aggregate_lacks_is_still_found(fast):
    statement = (
        "UPDATE placement.resource_provider_aggregates "
        f"SET aggregate_id = -aggregate_id WHERE {ON_HOSTS}"
    )
    fast.change(statement, statement, ["h1450"])
    raise_ratios(fast, ["h1450"], 2)

    (host,) = fast.boot(1, WHOLE_HOST, hints={"holistic:rack:in": "r35,r36,r37"})

    assert (host, rack_number(host)) == ("h1450", 36)
