"""Patterns on routed networks."""

import pytest

from nova_holistic.sandbox import networks
from nova_holistic.sandbox.client import HOST
from tests.e2e.api import HARDWARE, get
from tests.e2e.harness import rack_of
from tests.e2e.patterns import detail, places
from tests.neutron.deploying import assert_as_planned, deploy
from tests.neutron.harness import on, through
from tests.patterns.helpers import link, role

INDEXED = [
    pytest.mark.long,
    pytest.mark.settings({"holistic.shortlist_threshold": "1"}),
]
BOTH_PATHS = pytest.mark.parametrize(
    "path", ["whole query", pytest.param("index", marks=INDEXED)]
)


@BOTH_PATHS
def test_a_pattern_takes_the_last_addresses_through_heat(cloud, patterns, path):
    network = cloud.routed_network(r1=1, r2=2, r3=2)
    subnet = cloud.subnets(network)["r2"]["id"]
    servers = {
        # Nova creates the first role's ports on their hosts. Heat creates the others
        # beforehand: with no address yet, and with one.
        "web": role(2, networks=network),
        "app": role(2, networks={"network": network, "vnic_type": "normal"}),
        "db": role(networks={"network": network, "subnet": subnet}),
    }

    pattern = patterns.hold(servers, links=[link("web", "app")])

    # Neutron still has all five, but they are held against boots and plans.
    status, reason = detail(patterns.try_hold({"more": role(networks=network)}))
    assert status == 409 and "addresses, which ran out" in reason
    assert not HARDWARE.search(reason)
    assert not any(each in reason for each in cloud.segments(network).values())
    assert "addresses, which ran out" in cloud.refused(**on(network))

    built = deploy(cloud, patterns, pattern)

    assert_as_planned(cloud, patterns, pattern, built)
    assert places(patterns.show(pattern))["db"] == "r2"
    assert cloud.address_racks(built, network) == {"r1": 1, "r2": 2, "r3": 2}


@pytest.mark.long
def test_an_address_or_an_existing_port_keeps_a_server_on_its_segment(cloud, patterns):
    network = cloud.routed_network(r1=1, r3=1, r4=1)
    address = cloud.subnets(network)["r3"]["allocation_pools"][0]["start"]
    # It has that segment's only address already, and needs no other.
    existing = cloud.port(network, rack="r4", user=cloud.admin)
    servers = {
        "free": role(networks=network),
        "fixed": role(networks={"network": network, "fixed_ip": address}),
        "given": role(networks={"port": existing["id"]}),
    }

    # Neutron lets only the network's owner choose an address.
    pattern = patterns.hold(servers, user="admin")
    built = deploy(cloud, patterns, pattern, "admin")

    assert places(patterns.show(pattern)) == {
        "free": "r1",
        "fixed": "r3",
        "given": "r4",
    }
    assert_as_planned(cloud, patterns, pattern, built)


@pytest.mark.long
def test_a_subnet_or_an_address_runs_out_before_its_segment(cloud, patterns):
    network = cloud.routed_network(r1=2)
    small, segment = cloud.subnets(network)["r1"], cloud.segments(network)["r1"]
    on_small = {"network": network, "subnet": small["id"]}
    (taken,) = cloud.port(network, rack="r1")["fixed_ips"]
    # It goes with the network.
    roomy = networks.create(
        cloud.admin,
        "subnet",
        network_id=network,
        segment_id=segment,
        cidr="10.250.0.0/24",
        ip_version=4,
        enable_dhcp=False,
    )

    def refusal(count=None, **port):
        plan = patterns.plan({"a": role(count, networks={"network": network, **port})})
        assert plan["fits"] == (not plan["reason"])
        return plan["reason"] or ""

    assert not refusal(3) and not refusal(3, subnet=roomy["id"])
    assert not refusal(**on_small) and not refusal(fixed_ip="10.250.0.9")
    assert "addresses, which ran out" in refusal(2, **on_small)
    assert "is in use" in refusal(fixed_ip=taken["ip_address"])

    patterns.hold({"a": role(networks=on_small)})

    status, reason = detail(patterns.try_hold({"b": role(networks=on_small)}))
    assert status == 409 and "addresses, which ran out" in reason
    assert segment not in reason and not HARDWARE.search(reason)


@pytest.mark.long
def test_a_server_counts_once_from_its_hold_to_its_port(cloud, patterns):
    network = cloud.routed_network(r1=3)
    pattern = patterns.hold({"a": role(2, networks=network)})

    def fits(count):
        return patterns.plan({"b": role(count, networks=network)})["fits"]

    assert fits(1) and not fits(2)
    patterns.boot(pattern, "a.0", **on(network))
    assert fits(1) and not fits(2)
    patterns.expire()
    assert fits(2) and not fits(3)


@pytest.mark.long
def test_a_port_that_heat_makes_early_costs_no_other_server_its_hold(cloud, patterns):
    """Until its server boots, Neutron counts its address, and so does its hold."""
    network = cloud.routed_network(r1=2)
    pinned = {"network": network, "subnet": cloud.subnets(network)["r1"]["id"]}
    pattern = patterns.hold({"a": role(networks=pinned), "b": role(networks=network)})
    early = cloud.port(network, rack="r1")

    built = [
        patterns.boot(pattern, "b.0", **on(network)),
        patterns.boot(pattern, "a.0", **through(early)),
    ]

    assert_as_planned(cloud, patterns, pattern, built)


@pytest.mark.long
def test_a_server_whose_held_address_is_taken_goes_to_another_segment(cloud, patterns):
    """Neutron knows nothing of holds, and gives the address to any port that asks."""
    network = cloud.routed_network(r1=1, r2=1)
    pattern = patterns.hold({"a": role(networks=network)})
    held = places(patterns.show(pattern))["a"]
    cloud.port(network, rack=held)

    server = patterns.boot(pattern, "a.0", **on(network))

    assert {held, rack_of(server[HOST])} == {"r1", "r2"}
    assert not cloud.reschedules([server]) and not patterns.held()


@pytest.mark.long
def test_the_explanation_of_a_patterns_server_keeps_to_its_segments(cloud, patterns):
    network = cloud.routed_network(r2=5)
    pattern = patterns.hold({"a": role(networks=network)})
    cloud.only("r1")
    (failed,) = cloud.admin.wait(
        cloud.start(**patterns.start(pattern, "a.0", **on(network)))
    )

    assert not get(cloud, "demo", f"servers/{failed['id']}/explanation")["fits"]


@pytest.mark.long
def test_segments_with_only_ipv6_are_refused(cloud, patterns):
    """Neutron does not say which hosts are on them."""
    subnets = {f"r{n}": {"cidr": f"2001:db8:{n}::/64", "ip_version": 6} for n in (1, 2)}
    network = networks.create_routed(cloud.admin, "six", subnets)
    cloud.undo.callback(cloud.admin.network.delete, f"/v2.0/networks/{network}")

    status, reason = detail(patterns.try_hold({"a": role(networks=network)}))

    assert status == 400 and "a routed network with only IPv6" in reason


@pytest.mark.long
def test_one_such_segment_beside_others_is_only_left_out(cloud, patterns):
    network = cloud.routed_network(r2=3)
    place = {"network_type": "vlan", "physical_network": networks.physnet("r1")}
    segment = networks.create(cloud.admin, "segment", network_id=network, **place)
    six = {"cidr": "2001:db8::/64", "ip_version": 6, "segment_id": segment["id"]}
    networks.create(cloud.admin, "subnet", network_id=network, **six)

    plan = patterns.plan({"a": role(3, networks=network)})

    assert set(places(plan).values()) == {"r2"}


def test_a_role_must_name_its_network_if_nova_could_not_choose(patterns):
    status, reason = detail(patterns.try_hold({"a": role()}))

    assert status == 400 and "can use several networks" in reason
