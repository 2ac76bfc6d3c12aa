"""The links of a pattern, once its servers have booted and begin to move."""

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import get
from tests.e2e.harness import LIVE, SHAPE, rack_of
from tests.e2e.patterns import places
from tests.e2e.test_patterns import APART, PAIR, patterns
from tests.metering import eventually
from tests.patterns.helpers import link, role

__all__ = ["patterns"]

BUSY = [link("a", "b", 200)]
UPLINKS = "Cannot satisfy the uplinks of the racks."


@pytest.fixture
def pair(cloud, patterns):
    """A pattern and its two linked servers, on r1-h1. The weighers shun that rack."""
    with cloud.only("r1-h1"):
        pattern = patterns.hold(PAIR, links=BUSY)
        servers = [patterns.boot(pattern, name) for name in ("a.0", "b.0")]
    cloud.fill("r1-h2", "r1-h3", vcpus=8)
    return pattern, *servers


def shelve(cloud, server):
    def is_offloaded():
        return cloud.admin.wait([server["id"]])[0]["status"] == "SHELVED_OFFLOADED"

    cloud.act(server, "shelve")
    eventually(is_offloaded, "the offload")


def force(cloud, server, host):
    body = {"os-migrateLive": {**LIVE, "host": host, "force": True}}
    path = f"/servers/{server['id']}/action"
    cloud.admin.compute.post(path, json=body, microversion="2.67")
    assert cloud.admin.wait([server["id"]])[0][HOST] == host


def test_every_move_keeps_a_server_near_its_partner(cloud, patterns, pair):
    pattern, server, _ = pair

    shelve(cloud, server)
    assert rack_of(cloud.act(server, "unshelve")[HOST]) == "r1"
    assert rack_of(cloud.act(server, "os-migrateLive", LIVE)[HOST]) == "r1"
    resized = cloud.act(server, "resize", {"flavorRef": "medium"})
    assert (resized["status"], rack_of(resized[HOST])) == ("VERIFY_RESIZE", "r1")
    cloud.act(server, "confirmResize")

    # With no host in that rack, the zone is the next best.
    cloud.fill(*SHAPE.rack_hosts["r3"], vcpus=4)
    cloud.only("r2", "r3", "r4", resized[HOST])
    assert rack_of(cloud.act(server, "os-migrateLive", LIVE)[HOST]) == "r3"
    traffic = patterns.show(pattern)["traffic"]
    assert (traffic["zone"], traffic["rack"]) == (0, 200)


@pytest.mark.long
def test_no_move_overloads_an_uplink(cloud, patterns, pair):
    pattern, server, _ = pair
    # The limit is the rack's, though only one of its hosts has it.
    cloud.label(["r1-h3"], uplink_mbps="100")
    cloud.fill("r1-h2", "r1-h3", vcpus=8)
    cloud.fill("r1-h1", vcpus=14)

    assert cloud.act(server, "os-migrateLive", LIVE)[HOST] == "r1-h1"
    assert cloud.act(server, "migrate")[HOST] == "r1-h1"
    shelve(cloud, server)
    cloud.fill("r1-h1", vcpus=1)
    assert cloud.act(server, "unshelve")["status"] == "SHELVED_OFFLOADED"

    assert cloud.log.count(f"Refused: {UPLINKS}") == 3
    shown = patterns.show(pattern)
    assert shown["traffic"]["host"] == 0 and shown["servers"][0]["locality"] is None


@pytest.mark.long
def test_evacuations_stay_in_the_rack_until_all_of_it_is_lost(cloud, pair):
    _, first, second = pair
    cloud.label([*SHAPE.rack_hosts["r1"], *SHAPE.rack_hosts["r3"]], uplink_mbps="100")

    def evacuate(server):
        return rack_of(cloud.act(server, "evacuate", {})[HOST])

    cloud.lose("r1-h1")
    assert evacuate(first) == "r1"

    cloud.lose("r1-h2", "r1-h3")
    with cloud.only("r3"):
        assert evacuate(first) == "r3"
    cloud.fill(*SHAPE.rack_hosts["r3"], vcpus=8)
    assert evacuate(second) == "r3"


@pytest.mark.long
def test_a_displaced_boot_heeds_the_uplinks(cloud, patterns):
    with cloud.only("r1-h1", "r2-h1"):
        pattern = patterns.hold(PAIR, links=BUSY, rules=APART)
    (name,) = (key for key, host in patterns.hosts(pattern).items() if host == "r2-h1")
    # In the partner's zone, so the links alone would choose it.
    cloud.label(SHAPE.rack_hosts["r3"], uplink_mbps="100")
    cloud.lose(*SHAPE.rack_hosts["r2"])

    assert rack_of(patterns.boot(pattern, f"{name}.0")[HOST]) == "r4"


@pytest.mark.long
def test_the_explanation_of_a_displaced_boot_names_the_uplinks(cloud, patterns):
    with cloud.only("r1-h1"):
        pattern = patterns.hold(PAIR, links=BUSY)
        patterns.boot(pattern, "a.0")
    cloud.label(["r1-h3"], uplink_mbps="100")
    cloud.only("r1-h2", "r2")
    cloud.fill("r1-h2")
    (failed,) = cloud.admin.wait(cloud.start(**patterns.start(pattern, "b.0")))

    found = get(cloud, "demo", f"servers/{failed['id']}/explanation")

    assert UPLINKS in failed["fault"]["message"]
    assert not found["fits"] and UPLINKS in found["reason"]


@pytest.mark.long
def test_an_overload_refuses_only_what_adds_to_it(cloud, patterns, pair):
    pattern, server, _ = pair
    cloud.label(["r1-h3"], uplink_mbps="100")
    force(cloud, server, "r2-h1")
    assert patterns.show(pattern)["traffic"]["rack"] == 200

    cloud.only("r1-h2", "r2")
    pinned = {"a": role(pin={"rack": "r1"}), "b": role()}
    crossing = patterns.plan(pinned, links=[link("a", "b", 10)], rules=APART)
    within = patterns.hold(pinned, links=BUSY, user="admin")

    assert "the uplinks of the racks" in crossing["reason"]
    assert places(within) == {"a": "r1", "b": "r1"}
    cloud.fill("r1-h2", vcpus=6)
    assert cloud.act(server, "os-migrateLive", LIVE)[HOST] in ("r2-h2", "r2-h3")
