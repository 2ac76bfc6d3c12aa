"""Ports with guaranteed bandwidth, in groups and in patterns."""

import contextlib
import json
from collections import Counter

import pytest

from nova_holistic.model.ties import HOLDER
from nova_holistic.patterns.pattern import QosRule
from nova_holistic.sandbox.client import HOST
from nova_holistic.sandbox.full import redis
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.properties import FAIL_ON
from nova_holistic.sandbox.state import State
from nova_holistic.scheduler.bandwidth import qos
from nova_holistic.scheduler.locks import Locks
from nova_holistic.store import port_requests
from nova_holistic.store.database import Database
from tests.e2e.harness import LIVE, hosts, statuses
from tests.e2e.patterns import detail
from tests.metering import eventually
from tests.neutron.deploying import assert_as_planned, deploy
from tests.neutron.harness import through
from tests.patterns.helpers import role

EGRESS = "NET_BW_EGR_KILOBIT_PER_SEC"
GBPS = 1_000_000
INDEXED = [
    pytest.mark.long,
    pytest.mark.settings({"holistic.shortlist_threshold": "1"}),
]
BOTH_PATHS = pytest.mark.parametrize(
    "path", ["whole query", pytest.param("index", marks=INDEXED)]
)


def bridge(cloud, host):
    query = {"name": f"{host}:Open vSwitch agent:br-ex"}
    found = cloud.admin.placement.get("/resource_providers", params=query).json()
    return found["resource_providers"][0]["uuid"]


def leave(cloud, gbps):
    """Leave only these hosts, with so much bandwidth each, until the test ends."""
    cloud.only(*gbps)
    placement = cloud.admin.placement

    def reserve(host, kbps):
        path = f"/resource_providers/{bridge(cloud, host)}/inventories/{EGRESS}"
        placement.put(path, json=placement.get(path).json() | {"reserved": kbps})

    for host, left in gbps.items():
        reserve(host, (10 - left) * GBPS)
        cloud.undo.callback(reserve, host, 0)


def bound_gbps(cloud, servers):
    """By host. Each port must be bound to the bridge that its server has claimed."""
    total = Counter()
    for server in servers:
        (port,), provider = cloud.ports(server), bridge(cloud, server[HOST])
        (group,) = port["resource_request"]["request_groups"]
        assert port["binding:profile"]["allocation"] == {group["id"]: provider}
        assert cloud.allocation(server)[provider]["resources"] == group["resources"]
        total[server[HOST]] += group["resources"][EGRESS] // GBPS
    return total


def held_gbps(cloud):
    found = cloud.admin.placement.get("/usages", params={"project_id": HOLDER}).json()
    return sum(each.get(EGRESS, 0) for each in found["usages"].values()) // GBPS


def port(cloud, gbps):
    return cloud.port(cloud.plain, kbps=gbps * GBPS)


def guaranteed(cloud, gbps):
    """An entry of ``networks``, with the name of a policy that the admin shares."""
    path = f"/v2.0/qos/policies/{cloud.bandwidth_policy(gbps * GBPS)}"
    name = cloud.admin.network.get(path).json()["policy"]["name"]
    return {"network": "plain", "qos_policy": name}


@contextlib.contextmanager
def busy(cloud, group):
    """Hold the group's lock, as a worker does while it decides on another member."""
    locks = Locks(redis.url(State.load(SandboxPaths(cloud.sandbox.directory).state)))
    with locks.held(group):
        yield
    locks._coordinator.stop()


@BOTH_PATHS
def test_a_group_that_fits_only_one_way_is_placed_so(cloud, path):
    """The 6 must have the 6. The flavors are alike, so only the ports can show that."""
    leave(cloud, {"r1-h1": 6, "r2-h1": 8})
    # Otherwise the weighers might keep the first small one away from the 6 by chance.
    cloud.fill("r2-h1", vcpus=8)
    group, ports = cloud.group(), [port(cloud, gbps) for gbps in (4, 4, 6)]
    store = Database.at(cloud.sandbox.database_url("nova_api"))

    with busy(cloud, group):
        ids = [cloud.start(group=group, **through(each))[0] for each in ports]
        eventually(
            lambda: len(port_requests.of_servers(store, ids)) == 3, "their calls"
        )
    servers = cloud.admin.wait(ids)

    assert hosts(servers) == ["r2-h1", "r2-h1", "r1-h1"]
    assert bound_gbps(cloud, servers) == {"r1-h1": 6, "r2-h1": 8}
    assert not cloud.reschedules(servers) and not port_requests.of_servers(store, ids)


@pytest.mark.long
@BOTH_PATHS
def test_the_first_member_leaves_bandwidth_for_the_announced_size(cloud, path):
    leave(cloud, {"r1-h1": 8, "r2-h1": 4, "r2-h2": 8})
    cloud.fill("r2-h1", "r2-h2", vcpus=8)
    group, rules = cloud.group(), ["rack=affinity", "size=3"]

    too_many = cloud.refused(
        "rack=affinity", "size=4", group=cloud.group(), **through(port(cloud, 4))
    )
    first = cloud.boot(*rules, group=group, **through(port(cloud, 4)))
    others = cloud.burst(
        *(cloud.later(group=group, **through(port(cloud, 4))) for _ in range(2))
    )

    assert "holistic:size" in too_many
    assert bound_gbps(cloud, first + others) == {"r2-h1": 4, "r2-h2": 8}


@pytest.mark.long
@pytest.mark.settings({"holistic.batch_window": "3"})
def test_members_with_like_ports_each_get_mappings_of_their_own(cloud):
    """There are more members than workers, so some share a batch."""
    leave(cloud, {"r1-h1": 4, "r2-h1": 8})
    group, policy = cloud.group(), cloud.bandwidth_policy(2 * GBPS)
    ports = [cloud.port(cloud.plain, qos_policy_id=policy) for _ in range(6)]

    servers = cloud.burst(*(cloud.later(group=group, **through(p)) for p in ports))

    assert statuses(servers) == ["ACTIVE"] * 6
    assert bound_gbps(cloud, servers) == {"r1-h1": 4, "r2-h1": 8}
    assert cloud.log.count("in a batch of 1.") < 6


@pytest.mark.long
@BOTH_PATHS
def test_a_member_takes_its_bandwidth_along_when_it_moves(cloud, path):
    leave(cloud, {"r1-h1": 4, "r2-h1": 3, "r3-h1": 4})
    (server,) = cloud.boot(group=cloud.group(), **through(port(cloud, 4)))
    (other,) = {"r1-h1", "r3-h1"} - {server[HOST]}

    moved = cloud.act(server, "os-migrateLive", LIVE)
    assert bound_gbps(cloud, [moved]) == {other: 4}

    cloud.act(server, "migrate")
    assert bound_gbps(cloud, [cloud.act(server, "confirmResize")]) == {server[HOST]: 4}


@pytest.mark.long
@BOTH_PATHS
def test_a_pattern_that_fits_only_one_way_deploys_on_its_holds(cloud, patterns, path):
    leave(cloud, {"r1-h1": 6, "r2-h1": 8})
    servers = {
        "small": role(2, networks=guaranteed(cloud, 4)),
        "large": role(networks=guaranteed(cloud, 6)),
    }

    pattern = patterns.hold(servers)

    assert held_gbps(cloud) == 14
    assert not patterns.plan({"more": role(networks=guaranteed(cloud, 1))})["fits"]

    built = deploy(cloud, patterns, pattern)

    assert bound_gbps(cloud, built) == {"r1-h1": 6, "r2-h1": 8}
    assert_as_planned(cloud, patterns, pattern, built)
    assert not held_gbps(cloud)


def network_with_policy(cloud, gbps):
    """A tenant's own network, which is tunnelled."""
    policy = cloud.bandwidth_policy(gbps * GBPS)
    network = cloud.create("network", name="fast", qos_policy_id=policy)["id"]
    cloud.create("subnet", network_id=network, cidr="192.168.0.0/24", ip_version=4)
    return network


@pytest.mark.long
def test_a_networks_own_policy_and_an_existing_ports_are_held_too(cloud, patterns):
    network_with_policy(cloud, 3)
    existing = port(cloud, 5)

    pattern = patterns.hold(
        {"a": role(networks="fast"), "b": role(networks={"port": existing["id"]})}
    )

    assert held_gbps(cloud) == 8
    built = deploy(cloud, patterns, pattern)
    assert bound_gbps(cloud, built).total() == 8
    assert_as_planned(cloud, patterns, pattern, built)


@pytest.mark.long
def test_a_template_that_nova_would_fail_is_refused(cloud, patterns):
    network_with_policy(cloud, 3)
    server = {"flavor": "small", "image": "blank", "networks": [{"network": "fast"}]}
    template = {
        "heat_template_version": "2021-04-16",
        "resources": {"a": {"type": "OS::Nova::Server", "properties": server}},
    }

    reply = patterns.send(None, options={"text": json.dumps(template)})

    status, reason = detail(reply)
    assert status == 400 and "give the server an OS::Neutron::Port" in reason


@pytest.mark.long
def test_no_bandwidth_is_lost_or_leaked(cloud, patterns):
    leave(cloud, {"r1-h1": 10, "r2-h1": 10})
    servers = {"a": role(3, networks=guaranteed(cloud, 4))}
    patterns.hold(servers)
    patterns.delete_all()
    assert not held_gbps(cloud)

    pattern = patterns.hold(servers)
    # Its port asks for less than was held, so it is placed like any other server.
    other = patterns.boot(pattern, "a.0", **through(port(cloud, 1)))
    assert bound_gbps(cloud, [other]).total() == 1 and held_gbps(cloud) == 8

    failing = {"metadata": {FAIL_ON: "r1-h1,r2-h1"}, **through(port(cloud, 4))}
    (failed,) = cloud.admin.wait(
        cloud.start(**patterns.start(pattern, "a.1", **failing))
    )
    assert failed["status"] == "ERROR"
    eventually(lambda: not cloud.allocation(failed), "the end of its claim")
    assert held_gbps(cloud) == 4

    patterns.expire()
    assert not held_gbps(cloud)


@pytest.mark.long
@pytest.mark.parametrize("name", ["plain", "routed", "tunnelled"])
def test_a_planned_port_asks_for_what_neutron_gives_a_real_one(cloud, name):
    key = getattr(cloud, name, None) or cloud.create("network")["id"]
    policy, neutron = cloud.bandwidth_policy(1000, 2000), cloud.admin.network
    path, rule = f"/v2.0/qos/policies/{policy}", {"direction": "any", "min_kpps": 30}
    neutron.post(
        f"{path}/minimum_packet_rate_rules", json={"minimum_packet_rate_rule": rule}
    )
    made = cloud.port(key, qos_policy_id=policy)

    real = neutron.get(f"/v2.0/ports/{made['id']}").json()["port"]["resource_request"]
    network = neutron.get(f"/v2.0/networks/{key}").json()["network"]
    rules = qos.rules_of(neutron.get(path).json()["policy"])
    trait = qos.network_trait(qos.first_physical_network(network))
    planned = qos.resource_request(rules, "normal", trait)

    assert QosRule("minimum_packet_rate", "any", 30) in rules
    assert [(g["resources"], g["required"]) for g in planned["request_groups"]] == [
        (g["resources"], g["required"]) for g in real["request_groups"]
    ]
