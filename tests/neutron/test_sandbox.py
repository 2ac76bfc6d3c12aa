"""The sandbox's Neutron behaves as a real cloud's, whichever scheduler runs."""

import pytest
from keystoneauth1 import exceptions

from nova_holistic.sandbox import networks
from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import LIVE, SHAPE
from tests.neutron.harness import STOCK, on, through


def bindings(cloud, server):
    return {(x["binding:host_id"], x["binding:vif_type"]) for x in cloud.ports(server)}


def test_each_segment_of_the_routed_network_has_its_racks_hosts(cloud):
    aggregates = cloud.admin.compute.get("/os-aggregates").json()["aggregates"]
    hosts = {each["name"]: sorted(each["hosts"]) for each in aggregates}

    assert {
        rack: hosts[f"Neutron segment id {segment}"]
        for rack, segment in cloud.segments(cloud.routed).items()
    } == SHAPE.rack_hosts
    assert cloud.free(cloud.routed) == dict.fromkeys(SHAPE.rack_hosts, 1021)


@pytest.mark.long
def test_ports_bind_on_the_host_and_follow_a_live_migration(cloud):
    server = cloud.put("r2-h1", **on(cloud.plain, cloud.routed))
    assert len(cloud.ports(server)) == 2
    assert bindings(cloud, server) == {("r2-h1", "ovs")}
    assert cloud.address_racks([server], cloud.routed) == {"r2": 1}

    moved = cloud.act(server, "os-migrateLive", LIVE | {"host": "r2-h3"})

    assert (moved["status"], moved[HOST]) == ("ACTIVE", "r2-h3")
    assert bindings(cloud, server) == {("r2-h3", "ovs")}


def test_neutron_checks_tokens_and_policy(cloud):
    path = f"/v2.0/networks/{cloud.routed}"

    assert "rack-r1" in cloud.admin.network.get(path).text
    assert "rack-r1" not in cloud.demo.network.get(path).text
    assert networks.listed(cloud.demo, "segments") == []
    assert networks.listed(cloud.demo, "agents") == []
    with pytest.raises(exceptions.Unauthorized):
        url = cloud.demo.network.get_endpoint() + path
        cloud.demo.network.get(url, authenticated=False)


def test_only_vlan_ids_from_1000_are_taken(cloud):
    taken = [x["segmentation_id"] for x in networks.listed(cloud.admin, "segments")]
    assert len(taken) == 1 + SHAPE.racks
    assert min(taken) >= 1000

    provider = {"network_type": "vlan", "physical_network": "rack-r1"}
    fields = {f"provider:{name}": value for name, value in provider.items()}
    made = cloud.create(
        "network", cloud.admin, **fields, **{"provider:segmentation_id": 999}
    )
    assert made["provider:segmentation_id"] == 999


def test_a_server_must_name_one_of_the_two_networks(cloud):
    with pytest.raises(exceptions.Conflict, match="Multiple possible networks"):
        cloud.start(networks="auto")


@pytest.mark.long
def test_ports_follow_a_cold_migration_and_an_evacuation(cloud):
    server = cloud.put("r1-h1", **on(cloud.routed))

    cloud.act(server, "migrate", {"host": "r1-h2"})
    cloud.act(server, "confirmResize")
    assert bindings(cloud, server) == {("r1-h2", "ovs")}

    cloud.lose("r1-h2")
    rebuilt = cloud.act(server, "evacuate", {"host": "r1-h3"})
    assert (rebuilt["status"], rebuilt[HOST]) == ("SHUTOFF", "r1-h3")
    assert bindings(cloud, server) == {("r1-h3", "ovs")}


@pytest.mark.long
def test_guaranteed_bandwidth_is_claimed_from_the_hosts_bridge(cloud):
    (server,) = cloud.boot(**through(cloud.port(cloud.plain, kbps=1000)))

    (port,) = cloud.ports(server)
    (bridge,) = port["binding:profile"]["allocation"].values()
    provider = cloud.admin.placement.get(f"/resource_providers/{bridge}").json()
    assert provider["name"] == f"{server[HOST]}:Open vSwitch agent:br-ex"
    assert cloud.allocation(server)[bridge]["resources"] == {
        "NET_BW_EGR_KILOBIT_PER_SEC": 1000
    }


@pytest.mark.long
def test_a_tenant_can_have_a_network_a_router_and_a_floating_ip(cloud):
    flat = {"provider:network_type": "flat", "provider:physical_network": "physnet1"}
    public = cloud.create("network", cloud.admin, **flat, **{"router:external": True})
    private = cloud.create("network")
    version = {"ip_version": 4}
    cloud.create(
        "subnet", cloud.admin, network_id=public["id"], cidr="192.0.2.0/24", **version
    )
    subnet = cloud.create(
        "subnet", network_id=private["id"], cidr="192.168.0.0/24", **version
    )
    router = cloud.create("router", external_gateway_info={"network_id": public["id"]})
    path, body = f"/v2.0/routers/{router['id']}", {"subnet_id": subnet["id"]}
    cloud.demo.network.put(f"{path}/add_router_interface", json=body)
    cloud.undo.callback(
        cloud.demo.network.put, f"{path}/remove_router_interface", json=body
    )
    group = cloud.create("security_group", name="web")

    (server,) = cloud.boot(**on(private["id"]), security_groups=[{"name": "web"}])
    (port,) = cloud.ports(server)
    address = cloud.create(
        "floatingip", floating_network_id=public["id"], port_id=port["id"]
    )

    assert bindings(cloud, server) == {(server[HOST], "ovs")}
    assert port["security_groups"] == [group["id"]]
    assert address["fixed_ip_address"] == port["fixed_ips"][0]["ip_address"]


@pytest.mark.long
@pytest.mark.settings(STOCK)
def test_a_full_segment_fails_the_build_on_each_of_its_hosts(cloud):
    network = cloud.routed_network(r1=0)

    (server,) = cloud.admin.wait(cloud.start(**on(network)))

    assert server["status"] == "ERROR"
    assert cloud.reschedules([server]) == 2
    assert cloud.free(network) == {"r1": 0}
