"""Boots and moves on routed networks."""

from collections import Counter

import pytest
from keystoneauth1 import exceptions

from nova_holistic.model import faults
from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import LIVE, SHAPE, pausing, rack_of
from tests.e2e.shadow import reports
from tests.full.scheduler.test_service import status
from tests.neutron.harness import STOCK, on, through
from tests.servers import eventually

LAST_SEVEN = {"r1": 1, "r2": 2, "r3": 4}
PREFILTER = {"scheduler.query_placement_for_routed_network_aggregates": "true"}
INDEXED = PREFILTER | {"holistic.shortlist_threshold": "1"}

each_scheduler = pytest.mark.parametrize(
    "scheduler",
    [
        "usual",
        pytest.param("prefilter", marks=pytest.mark.settings(PREFILTER)),
        pytest.param("indexed", marks=pytest.mark.settings(INDEXED)),
    ],
)


def ask(cloud, route, network, count=1):
    body = {"flavor": cloud.flavor(1), "count": count, "networks": [network]}
    return cloud.admin.holistic.post(f"/v1/{route}", json=body).json()


def last_seven(cloud):
    """The rack with the most addresses is the busiest, so the weighers avoid it."""
    cloud.fill(*SHAPE.rack_hosts["r3"], vcpus=4)
    return cloud.routed_network(**LAST_SEVEN)


def seven_at_once(cloud, network, **options):
    return cloud.burst(*[cloud.later(**on(network), **options)] * 7)


def assert_took_the_last_seven(cloud, servers, network):
    assert [server["status"] for server in servers] == ["ACTIVE"] * 7
    assert cloud.address_racks(servers, network) == LAST_SEVEN
    assert cloud.reschedules(servers) == 0


def test_one_request_takes_the_last_seven_addresses_and_an_eighth_is_told_why(cloud):
    network = last_seven(cloud)
    assert [ask(cloud, "dry-runs", network, n)["fits"] for n in (7, 8)] == [True, False]

    assert_took_the_last_seven(cloud, cloud.boot(count=7, **on(network)), network)

    (eighth,) = cloud.demo.wait(cloud.start(**on(network)))
    path = f"/v1/servers/{eighth['id']}/explanation"
    explanation = cloud.demo.holistic.get(path)
    assert "addresses, which ran out" in eighth["fault"]["message"]
    assert eighth["fault"]["message"].endswith(explanation.json()["reason"])
    for hardware in ("rack-r", "r1-h", *cloud.segments(network).values()):
        assert hardware not in explanation.text + str(eighth["fault"])


@pytest.mark.parametrize("has_group", [False, True], ids=["no group", "group"])
def test_seven_parallel_requests_take_the_last_seven_addresses(cloud, has_group):
    network = last_seven(cloud)
    servers = seven_at_once(cloud, network, group=cloud.group() if has_group else None)
    assert_took_the_last_seven(cloud, servers, network)


@pytest.mark.long
def test_a_network_of_many_subnets_is_counted_too(cloud):
    network = cloud.routed_network(r1=0, r2=1)
    full = cloud.segments(network)["r1"]

    def add_subnet(n, owner):
        ends = {"start": f"10.200.{n}.2", "end": f"10.200.{n}.2"}
        subnet = {
            "network_id": network,
            "segment_id": full,
            "service_types": [owner],
            "ip_version": 4,
            "cidr": f"10.200.{n}.0/24",
            "gateway_ip": None,
            "enable_dhcp": False,
            "allocation_pools": [ends],
        }
        cloud.admin.network.post("/v2.0/subnets", json={"subnet": subnet})

    for n in range(7):
        add_subnet(n, "network:routed")
    # Each of the four workers lists the subnets once, and then asks only for new ones.
    assert not any(ask(cloud, "dry-runs", network, 2)["fits"] for _ in range(4))
    add_subnet(7, "compute:az1")

    servers = cloud.boot(count=2, **on(network))
    assert sorted(rack_of(each[HOST]) for each in servers) == ["r1", "r2"]
    assert "Neutron does not answer" not in cloud.log


@pytest.mark.long
@each_scheduler
def test_no_more_are_accepted_than_there_are_addresses(cloud, scheduler):
    network = cloud.routed_network(**LAST_SEVEN)
    servers = cloud.burst(*[cloud.later(**on(network))] * 10)

    active = [each for each in servers if each["status"] == "ACTIVE"]
    assert_took_the_last_seven(cloud, active, network)
    assert all("ran out" in s["fault"]["message"] for s in servers if s not in active)


@pytest.mark.long
def test_a_build_keeps_its_address_through_a_reschedule_and_until_it_is_deleted(cloud):
    network = cloud.routed_network(r1=1, r2=1)
    (first,) = cloud.start(metadata=pausing("build"), **on(network))
    rack = rack_of(cloud.paused(first, "build"))
    (second,) = cloud.boot(**on(network))
    assert rack_of(second[HOST]) != rack
    assert "ran out" in cloud.refused(**on(network))

    cloud.release(first, "build", fail=True)
    (built,) = cloud.admin.wait([first])
    assert (built["status"], rack_of(built[HOST])) == ("ACTIVE", rack)
    cloud.admin.delete([first])
    assert rack_of(cloud.boot(**on(network))[0][HOST]) == rack


@pytest.mark.long
@each_scheduler
def test_each_way_to_ask_for_a_port(cloud, scheduler):
    network = cloud.routed_network(r1=1, r2=1, r3=2, r4=1)
    address = cloud.subnets(network)["r4"]["allocation_pools"][0]["start"]
    requests = {
        "r1": through(cloud.port(network, rack="r1")),
        "r3": on(network, network, cloud.plain),
        # Neutron lets only the network's owner choose an address.
        "r4": {
            "networks": [{"uuid": network, "fixed_ip": address}],
            "user": cloud.admin,
        },
        "r2": through(cloud.port(network)),
    }
    for rack, request in requests.items():
        (server,) = servers = cloud.boot(**request)
        assert (rack_of(server[HOST]), cloud.reschedules(servers)) == (rack, 0)
    assert "ran out" in cloud.refused(**through(cloud.port(network)))
    cloud.boot(**through(cloud.port(network, fixed_ips=[])))


@pytest.mark.long
@each_scheduler
def test_every_move_stays_on_the_segment_of_a_port_attached_later(cloud, scheduler):
    network = cloud.routed_network(r1=5, r2=1)
    (server,) = cloud.boot(user=cloud.admin, host="r2-h1", **on(cloud.plain))
    path = f"/servers/{server['id']}/os-interface"
    cloud.admin.compute.post(path, json={"interfaceAttachment": {"net_id": network}})
    # The weighers now prefer any other rack.
    cloud.fill(*SHAPE.rack_hosts["r2"], vcpus=4)

    def move(action, body=None):
        moved = cloud.act(server, action, body)
        if moved["status"] == "VERIFY_RESIZE":
            moved = cloud.act(server, "confirmResize")
        state = "SHUTOFF" if action == "evacuate" else "ACTIVE"
        assert (moved["status"], rack_of(moved[HOST])) == (state, "r2"), action
        return moved[HOST]

    assert move("os-migrateLive", LIVE) != "r2-h1"
    move("migrate")
    move("resize", {"flavorRef": cloud.flavor(2)})
    cloud.act(server, "shelve")
    cloud.lose(move("unshelve"))
    host = move("evacuate", {})

    cloud.only(host, "r1")
    explanation = cloud.admin.holistic.get(f"/v1/servers/{server['id']}/explanation")
    assert explanation.json()["destinations"]["count"] == 0
    if scheduler != "prefilter":
        assert faults.ON_SEGMENT in explanation.json()["destinations"]["reason"]


@pytest.mark.long
def test_a_dry_run_needs_a_network_that_exists(cloud):
    with pytest.raises(exceptions.BadRequest) as refusal:
        ask(cloud, "dry-runs", "11111111-1111-1111-1111-111111111111")

    assert "There is no network 11111111" in refusal.value.response.text


@pytest.mark.long
def test_status_warns_while_neutron_is_down(cloud):
    assert "Routed networks" not in status(cloud)[1]
    cloud.sandbox.stop("neutron")
    cloud.undo.callback(cloud.sandbox.start, "neutron")
    assert "cannot bind" in status(cloud)[1]["Routed networks"]


@pytest.mark.long
@pytest.mark.settings({"neutron.password": "wrong"})
def test_without_an_answer_from_neutron_a_boot_is_placed_as_by_stock(cloud):
    cloud.boot(**on(cloud.routed))
    assert "Neutron does not answer" in cloud.log


@pytest.mark.long
@pytest.mark.settings({"holistic.mode": "shadow"})
def test_the_shadow_reports_a_full_segment_but_not_the_last_address(cloud):
    network = cloud.routed_network(r1=1)
    cloud.only("r1")
    cloud.boot(**on(network))
    full = cloud.routed_network(r1=0)
    (failed,) = cloud.admin.wait(cloud.start(**on(full)))

    (line,) = eventually(lambda: reports(cloud.log), "the shadow's report")
    assert failed["id"] in line and f"Nova broke {faults.ADDRESSES}" in line


@pytest.mark.settings(STOCK)
def test_stock_nova_sends_the_seven_to_full_segments(cloud, record_property):
    # With a network each, since the two must not compete.
    one, other = last_seven(cloud), cloud.routed_network(**LAST_SEVEN)
    for way, boot in {
        "one request": lambda: cloud.admin.wait(cloud.start(count=7, **on(one))),
        "seven requests": lambda: seven_at_once(cloud, other),
    }.items():
        servers = boot()
        outcome = Counter(server["status"] for server in servers)
        outcome["reschedules"] = cloud.reschedules(servers)
        record_property(way, dict(outcome))
        print(way, dict(outcome))
        assert outcome["reschedules"] > 0
