"""The operator's tools read real segments, and agree with the scheduler about them."""

import pytest
import yaml

from nova_holistic.live import networks as live_networks
from nova_holistic.live.service import CloudError, Service
from nova_holistic.sandbox import networks
from nova_holistic.sandbox.client import HOST
from nova_holistic.snapshot import reading
from tests.e2e.api import send
from tests.e2e.harness import LIVE, SHAPE, hosts, racks
from tests.e2e.test_rebalance import JSON, enable_afterwards, now
from tests.e2e.test_tools_agree import snapshot
from tests.neutron.harness import on, through

__all__ = ["enable_afterwards", "snapshot"]

PREFILTER = {"scheduler.query_placement_for_routed_network_aggregates": "true"}


def put(cloud, host, **options):
    """Quicker than ``cloud.put``, which disables all the other hosts."""
    return cloud.boot(user=cloud.admin, host=host, **options)


def left_out(result):
    """Without the host that this cloud has yet to map."""
    found = result.json.get("left_out", ())
    return [
        each["message"] for each in found if "discover_hosts" not in each["message"]
    ]


def findings(result):
    found = result.json["findings"]
    return [
        (f["check"], f["subject"]) for f in found if f["check"] != "unlabelled-host"
    ]


@pytest.fixture
def neutron_calls(monkeypatch):
    calls, call = [], Service.call

    def record(self, method, path, *args, **query):
        calls.extend([path] if self.title == "Neutron" else [])
        return call(self, method, path, *args, **query)

    monkeypatch.setattr(Service, "call", record)
    return calls


def test_a_drain_keeps_servers_on_their_segment_or_says_why_it_cannot(cloud, command):
    # The segment has no address to spare, and every other rack is empty.
    network = cloud.routed_network(r1=1, r2=9)
    pinned = put(cloud, "r1-h1", **on(network))

    moved = command("rebalance", "--drain", "r1-h1", "--apply", *JSON)

    assert (moved.status, moved.json["complete"]) == (0, True), moved
    assert not left_out(moved)
    after = now(cloud, pinned)
    assert set(hosts(after)) <= {"r1-h2", "r1-h3"}
    assert cloud.address_racks(pinned, network) == {"r1": 1}
    assert [cloud.ports(s)[0]["binding:host_id"] for s in after] == hosts(after)

    (loose,) = put(cloud, "r1-h2", **on(cloud.plain))
    stuck = command("rebalance", "--drain", "rack=r1", *JSON)

    assert stuck.status == 1
    assert [each["id"] for each in stuck.json["moves"]] == [loose["id"]]
    (unmended,) = stuck.json["unmended"]
    assert "must stay on segment rack-r1 of network routed-" in unmended["reason"]


@pytest.mark.long
def test_the_tools_count_the_addresses_that_the_scheduler_gives(
    cloud, command, snapshot
):
    network = cloud.routed_network(r1=1, r2=2, r3=0)
    flavor = cloud.admin.compute.get(f"/flavors/{cloud.flavor(1)}").json()["flavor"]
    words = ("capacity", "--flavor", flavor["name"], "--network", network, "--by=rack")

    (counted,) = command(*words, *JSON).json["flavors"]
    servers = cloud.boot(count=counted["fits"], **on(network))

    assert counted["fits"] == 3
    assert counted["limit"].startswith("addresses on routed-")
    assert racks(servers) == {rack: n for rack, n in counted["by"].items() if n}
    assert "ran out" in cloud.refused(**on(network))
    file = snapshot()
    assert command(*words, "--cloud", file, *JSON).json["flavors"][0]["fits"] == 0
    assert findings(command("audit", "--cloud", file, *JSON)) == [
        ("full-segment", f"rack-{rack} ({segment})")
        for rack, segment in sorted(cloud.segments(network).items())
    ]
    lost = command("simulate", file, "--fail", "rack=r2", *JSON).json
    assert (len(lost["refusals"]), lost["placements"]) == (2, [])


def test_a_user_who_may_not_see_segments_gets_no_all_clear(cloud, command, monkeypatch):
    call = Service.call

    def as_tenant(self, method, path, body=None, **query):
        if self.title != "Neutron":
            return call(self, method, path, body, **query)
        return cloud.demo.network.get(path, params=query).json()

    monkeypatch.setattr(Service, "call", as_tenant)

    audit = command("audit", *JSON)

    assert findings(audit) == [("unknown-segments", "networks")]
    assert "no subnet's segment" in left_out(audit)[0]


@pytest.mark.long
def test_a_drain_moves_no_server_off_its_rack_if_neutron_is_down(
    cloud, command, monkeypatch
):
    put(cloud, "r1-h1", **on(cloud.routed))

    def fail(*args, **options):
        raise CloudError("cannot reach Neutron")

    monkeypatch.setattr(live_networks._Answers, "_list", fail)

    plan = command("rebalance", "--drain", "rack=r1", *JSON)

    assert (plan.status, plan.json["moves"]) == (1, [])
    assert "cannot reach Neutron" in left_out(plan)[0]
    assert command("capacity", "--network", "routed").status == 2


@pytest.mark.long
def test_a_snapshot_has_each_port_in_calls_that_do_not_grow(
    cloud, snapshot, neutron_calls, monkeypatch
):
    put(cloud, "r1-h1", **on(cloud.routed))
    snapshot()
    few = len(neutron_calls)
    put(cloud, "r2-h1", count=3, **on(cloud.plain, cloud.routed, cloud.routed))
    cloud.port(cloud.routed, rack="r2")
    neutron_calls.clear()

    read = reading.read(snapshot())

    assert len(neutron_calls) == few <= 13
    plain, routed = read.networks
    assert (plain.name, plain.segments, plain.free > 0) == ("plain", (), True)
    assert {s.name: sorted(s.hosts) for s in routed.segments} == {
        networks.physnet(rack): names for rack, names in SHAPE.rack_hosts.items()
    }
    assert [(s.addresses, s.reserved) for s in routed.segments[:2]] == [
        (1021, 0),
        (1021, 1),
    ]
    r1, r2 = (cloud.segments(cloud.routed)[rack] for rack in ("r1", "r2"))
    ports = [[each.segment for each in server.networks] for server in read.servers]
    assert ports == [[r1], *[[r2, r2]] * 3]
    assert [node.name for node in read.hosts] == sorted(SHAPE.hosts)
    assert not read.allocations

    monkeypatch.setattr(live_networks, "_PAGE", 2)
    paged = reading.read(snapshot())
    assert [s.networks for s in paged.servers] == [s.networks for s in read.servers]


@pytest.mark.long
@pytest.mark.parametrize(
    "prefilter", ["off", pytest.param("on", marks=pytest.mark.settings(PREFILTER))]
)
def test_an_answer_on_filters_holds_for_a_server_on_any_segment(
    cloud, command, snapshot, prefilter
):
    (first,) = put(cloud, "r1-h1", **on(cloud.routed))
    put(cloud, "r2-h1", **on(cloud.routed))
    document = yaml.safe_load((path := snapshot()).read_text())
    one, other = document["servers"]
    assert one["eligibility"] == other["eligibility"]
    alike = {key: one[key] for key in ("flavor", "image", "project")}
    port = {"network": "routed", "segment": "rack-r3"}
    document["servers"].append({"name": "new", **alike, "networks": [port]})
    path.write_text(yaml.safe_dump(document))

    result = command("simulate", path, "--fail", "r1-h1", *JSON)

    evacuated, booted = (each["host"] for each in result.json["placements"])
    assert (evacuated[:2], booted[:2], left_out(result)) == ("r1", "r3", [])
    body = {"servers": [one["id"], other["id"]]}
    kinds = send(cloud, "admin", "POST", "/v1/eligible-hosts", json=body).json()[
        "kinds"
    ]
    assert {each["servers"][0]: each["hosts"] for each in kinds} == {
        one["id"]: SHAPE.rack_hosts["r1"],
        other["id"]: SHAPE.rack_hosts["r2"],
    }
    cloud.lose("r1-h1")
    assert cloud.act(first, "evacuate", {"host": evacuated})[HOST] == evacuated


@pytest.mark.long
def test_the_scheduler_refuses_the_move_that_the_planner_would_not_make(cloud, command):
    (server,) = put(cloud, "r1-h1", **on(cloud.routed))
    cloud.fill("r1-h2", "r1-h3")

    audit = command("audit", "--survive", "host", *JSON)

    assert findings(audit) == [("cannot-survive", "host r1-h1")]
    assert cloud.act(server, "os-migrateLive", LIVE)[HOST] == "r1-h1"


@pytest.mark.long
def test_the_audit_finds_a_host_that_its_segments_aggregate_lacks(cloud, command):
    segment, compute = cloud.segments(cloud.routed)["r1"], cloud.admin.compute
    aggregates = compute.get("/os-aggregates").json()["aggregates"]
    (its,) = (each["id"] for each in aggregates if each["name"].endswith(segment))
    path, host = f"/os-aggregates/{its}/action", {"host": "r1-h2"}
    compute.post(path, json={"remove_host": host})
    cloud.undo.callback(compute.post, path, json={"add_host": host})

    audit = command("audit", *JSON)

    assert findings(audit) == [("incomplete-aggregate", f"rack-r1 ({segment})")]
    assert "lacks r1-h2," in audit.out and not left_out(audit)


@pytest.mark.long
def test_labelling_leaves_neutrons_aggregates_alone(cloud, command, tmp_path):
    def aggregates():
        return cloud.admin.compute.get("/os-aggregates").json()["aggregates"]

    before = aggregates()
    (path := tmp_path / "hosts.csv").write_text("host,power\nr1-h1,a\nr2-h1,b\n")

    synced = command("topology", "sync", path, "--prune")
    assert len(aggregates()) == len(before) + 2
    shown = command("topology", "show")
    removed = command("topology", "remove", "--levels", "power", "--apply")

    assert aggregates() == before
    assert "Neutron" not in synced.out + shown.out + removed.out


@pytest.mark.long
def test_a_drain_counts_guaranteed_bandwidth_on_the_bridge_that_gives_it(
    cloud, command, snapshot
):
    def with_bandwidth(host):
        port = cloud.port(cloud.plain, kbps=6_000_000, user=cloud.admin)
        return put(cloud, host, **through(port))[0]

    # Each host has as much again on its other bridge, which these ports cannot use.
    server, _ = map(with_bandwidth, ("r1-h1", "r1-h2"))
    put(cloud, "r1-h3", vcpus=12)
    cloud.only("r1")
    assert findings(command("audit", *JSON)) == []
    offline = command("rebalance", "--cloud", snapshot(), "--drain", "r1-h1", *JSON)
    assert "bandwidth" in left_out(offline)[0]

    result = command("rebalance", "--drain", "r1-h1", "--apply", *JSON)

    assert (result.status, result.json["failures"]) == (0, []), result
    assert hosts(now(cloud, [server])) == ["r1-h3"]
    assert findings(command("audit", *JSON)) == []


@pytest.mark.long
def test_leaked_bandwidth_is_reported_with_its_bridge(cloud, command):
    (server,) = put(
        cloud, "r1-h1", **through(cloud.port(cloud.plain, kbps=1000, user=cloud.admin))
    )
    placement, leak = cloud.admin.placement, "11111111-1111-4111-8111-111111111111"
    claim = placement.get(f"/allocations/{server['id']}").json()
    consumer = {"consumer_generation": None, "consumer_type": "INSTANCE"}
    placement.put(f"/allocations/{leak}", json=claim | consumer)
    cloud.undo.callback(placement.delete, f"/allocations/{leak}")

    found = command("audit", *JSON).json["findings"]

    (finding,) = (each for each in found if each["check"] == "leaked-allocation")
    assert (finding["subject"], len(claim["allocations"])) == (leak, 2)
    assert all(
        f"--provider {each}" in finding["message"] for each in claim["allocations"]
    )


@pytest.mark.long
def test_the_addresses_that_a_pattern_holds_are_not_free(cloud, command, patterns):
    network = cloud.routed_network(r1=3)
    role = {"flavor": "small", "image": "blank", "count": 2, "networks": [network]}

    patterns.hold({"web": role})

    result = command("capacity", "--flavor=small", "--network", network, *JSON)
    assert result.json["flavors"][0]["fits"] == 1
