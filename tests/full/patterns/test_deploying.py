"""Patterns built by real Heat, with volumes in real Cinder."""

import json
import subprocess
from functools import partial

import pytest

from nova_holistic.sandbox.client import HOST
from nova_holistic.sandbox.full import programs
from tests.e2e.api import HARDWARE, send
from tests.e2e.harness import rack_of, statuses
from tests.e2e.patterns import detail
from tests.metering import eventually
from tests.patterns.helpers import EXAMPLE, TEMPLATE, role

POOL = "os-vol-host-attr:host"
#: The rack of each back end.
RACKS = {f"cinder@store{n}#pool": f"r{n}" for n in (1, 2, 3)}


@pytest.fixture
def openstack(cloud):
    def run(*words):
        line = [programs.path("openstack"), "holistic", "pattern", *map(str, words)]
        return subprocess.run(
            line, env=cloud.sandbox.env("demo"), capture_output=True, text=True
        )

    return run


def volumes(cloud):
    listed = cloud.admin.volume.get("/volumes/detail", params={"all_tenants": "true"})
    return listed.json()["volumes"]


def stacks(cloud):
    # Heat lists one for a moment after it is gone.
    listed = cloud.demo.heat.get("/stacks").json()["stacks"]
    return [each for each in listed if each["stack_status"] != "DELETE_COMPLETE"]


def created(cloud, path):
    volume = cloud.admin.volume.get(path).json()["volume"]
    return volume["status"] != "creating" and volume


def settled(patterns, pattern):
    def shown():
        found = patterns.show(pattern)
        return found["status"] != "DEPLOYING" and found

    return eventually(shown, "the end of the deployment", seconds=300)


def test_the_example(cloud, patterns, openstack):
    deployed = openstack("deploy", EXAMPLE, "-f", "json")

    assert deployed.returncode == 0, deployed.stdout + deployed.stderr
    assert "grant: complete, 3 of 3" in deployed.stderr
    assert not HARDWARE.search(deployed.stdout) and "store" not in deployed.stdout
    pattern = json.loads(deployed.stdout)
    (stack,) = stacks(cloud)
    assert stack["stack_status"] == "CREATE_COMPLETE" and not patterns.held()

    planned = dict(
        patterns.sql(
            f"SELECT name, host FROM holistic_holds WHERE pattern = '{pattern['id']}'"
        )
    )
    servers = {each["id"]: each for each in cloud.admin.servers()}
    assert {
        s["name"].removeprefix("shop-"): s[HOST] for s in servers.values()
    } == planned
    pools = {
        v["server"]: v["locality"]["pool"] for v in patterns.show(pattern)["volumes"]
    }
    assert len(volumes(cloud)) == len(set(pools.values())) == 3
    for volume in volumes(cloud):
        server = servers[volume["attachments"][0]["server_id"]]
        # A volume names the member of the cluster that made it.
        pool = pools[server["name"].removeprefix("shop-")]
        assert volume[POOL] == pool.replace("cluster@", "cinder@")
        assert RACKS[volume[POOL]] == rack_of(server[HOST])

    def deployment(name):
        path = f"/stacks/{stack['stack_name']}/{stack['id']}/resources/component.{name}"
        key = cloud.demo.heat.get(path).json()["resource"]["physical_resource_id"]
        return cloud.demo.heat.get(f"/software_deployments/{key}").json()[
            "software_deployment"
        ]

    urls = [f"postgres://shop-db-{n}" for n in range(3)]
    assert deployment("app.0")["input_values"] == {"db_urls": urls}
    assert (
        deployment("grant.2")["output_values"]["deploy_stdout"]
        == "allow app-shop-web\n"
    )

    assert openstack("delete", "shop").returncode == 0
    assert not (
        stacks(cloud) or volumes(cloud) or cloud.vcpus_used() or patterns.listed()
    )
    assert not cloud.demo.compute.get("/os-server-groups").json()["server_groups"]


@pytest.mark.long
def test_a_plain_template(cloud, patterns):
    body = {"text": TEMPLATE.read_text(), "parameters": {"size": "3"}, "deploy": False}
    pattern = send(cloud, "demo", "POST", "/v1/patterns", json=body).json()
    deploy = partial(
        send, cloud, "demo", "POST", f"/v1/patterns/{pattern['id']}/deployment"
    )

    assert deploy(json={"parameters": {"size": "2"}}).status_code == 409
    deploy(json={})

    assert settled(patterns, pattern)["status"] == "DEPLOYED"
    servers = {each["id"]: rack_of(each[HOST]) for each in cloud.admin.servers()}
    assert sorted(servers.values()) == ["r1", "r2", "r3", "r4"]
    (journal,) = volumes(cloud)
    assert RACKS[journal[POOL]] == servers[journal["attachments"][0]["server_id"]]
    assert cloud.log.count("It takes its hold.") == 4


@pytest.mark.long
def test_a_template_with_partitions_and_a_server_that_heat_replaces(cloud, patterns):
    text = TEMPLATE.read_text().replace(
        '"holistic:rack": anti-affinity',
        '"holistic:rack": partition, "holistic:partitions": 3',
    )
    body = {"text": text, "parameters": {"size": "4"}}
    pattern = send(cloud, "demo", "POST", "/v1/patterns", json=body).json()

    def by_name(*keys):
        servers = patterns.show(pattern)["servers"]
        return {each["name"]: tuple(each[key] for key in keys) for each in servers}

    assert settled(patterns, pattern)["status"] == "DEPLOYED"
    built = by_name("id", "partition")
    assert [partition for _, partition in built.values()] == list("12312")
    assert cloud.log.count("It takes its hold.") == 5

    # Heat builds the new server first, which dealing would put in the partition 3.
    (stack,) = stacks(cloud)
    path = f"/stacks/{stack['stack_name']}/{stack['id']}"
    cloud.demo.heat.patch(f"{path}/resources/master", json={"mark_unhealthy": True})
    cloud.demo.heat.patch(path, json={})
    eventually(
        lambda: stacks(cloud)[0]["stack_status"] == "UPDATE_COMPLETE",
        "the update",
        seconds=300,
    )

    now = by_name("id", "partition")
    assert now["master"][0] != built["master"][0]
    assert [partition for _, partition in now.values()] == list("12312")
    pairs = {(at["rack"], p) for at, p in by_name("locality", "partition").values()}
    assert len(pairs) == len(dict(pairs))


@pytest.mark.long
def test_what_one_by_one_strands_is_held_against_a_competitor_and_built(
    cloud, patterns
):
    cloud.only("r1-h1", "r1-h2")
    halves = [cloud.boot(flavor="large")[0] for _ in range(2)]
    cloud.refused(flavor="whole-host")
    cloud.admin.delete(each["id"] for each in halves)

    pattern = patterns.hold(
        {"half": role(2, "large"), "whole": role(flavor="whole-host")}
    )
    rivals = cloud.burst(*(cloud.later(user=cloud.other) for _ in range(3)))
    send(cloud, "demo", "POST", f"/v1/patterns/{pattern['id']}/deployment", json={})

    assert statuses(rivals) == ["ERROR"] * 3
    assert settled(patterns, pattern)["status"] == "DEPLOYED"
    assert cloud.vcpus_used() == {"r1-h1": 16, "r1-h2": 16} and not patterns.held()


@pytest.mark.long
@pytest.mark.parametrize("keep", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_missing_output_fails_the_deployment(
    cloud, patterns, openstack, tmp_path, keep
):
    components = {
        "first": {"server": "a", "run": "true"},
        "mute": {"server": "a", "run": "true", "outputs": ["word"], "after": "first"},
        "next": {"server": "a", "run": "true", "inputs": {"word": "mute.word"}},
    }
    file = tmp_path / "mute.json"
    file.write_text(json.dumps({"servers": {"a": role()}, "components": components}))

    failed = openstack("deploy", file, "-f", "json", *["--keep-failed"] * keep)

    pattern = json.loads(failed.stdout)
    assert (failed.returncode, pattern["status"]) == (1, "FAILED")
    assert [each["status"] for each in pattern["components"]] == [
        "complete",
        "failed",
        "waiting",
    ]
    assert "non-zero status code" in pattern["reason"]
    assert len(stacks(cloud)) == len(cloud.admin.servers()) == keep


def test_a_stack_that_heat_refuses_leaves_no_hold(cloud, patterns):
    text = TEMPLATE.read_text().replace("name: worker", "nmae: worker")

    pattern = send(cloud, "demo", "POST", "/v1/patterns", json={"text": text}).json()

    assert pattern["status"] == "FAILED" and "nmae" in pattern["reason"]
    assert not (patterns.held() or stacks(cloud))


def server(count=None, **volume):
    return {"a": role(count, volumes={"v": {"size": 600, **volume}})}


def volume_type(cloud, name, specs):
    body = {"volume_type": {"name": name, "extra_specs": specs}}
    made = cloud.admin.volume.post("/types", json=body).json()["volume_type"]
    cloud.undo.callback(cloud.admin.volume.delete, f"/types/{made['id']}")


def test_a_clustered_pool_has_its_zone(cloud, patterns):
    volume_type(cloud, "east", {"RESKEY:availability_zones": "az2"})

    for volume in ({"pin": {"pool": "cluster@store2#pool"}}, {"type": "east"}):
        plan = patterns.plan(server(near="zone", **volume))

        assert plan["fits"], plan["reason"]
        for (placed,) in (plan["servers"], plan["volumes"]):
            assert placed["locality"]["zone"] == "az2"


def test_a_type_may_ask_for_a_value_with_spaces(cloud, patterns):
    volume_type(cloud, "open", {"vendor_name": "Open Source"})
    volume_type(cloud, "shut", {"vendor_name": "Open Secret"})

    assert patterns.plan(server(near="rack", type="open"))["fits"]
    assert not patterns.plan(server(near="rack", type="shut"))["fits"]


def test_a_thin_pool_has_the_room_that_cinder_gives_each_type(cloud, patterns):
    first = {"volume_backend_name": "store1"}
    volume_type(cloud, "thin", first)
    volume_type(cloud, "thick", first | {"provisioning:type": "thick"})

    def fits(**sizes):
        each = {k: {"size": n, "type": k, "near": "rack"} for k, n in sizes.items()}
        return patterns.plan({"a": role(volumes=each)})["fits"]

    def create(kind, size):
        body = {"volume": {"size": size, "volume_type": kind}}
        key = cloud.demo.volume.post("/volumes", json=body).json()["volume"]["id"]
        cloud.undo.callback(eventually, lambda: key not in str(volumes(cloud)), "it")
        cloud.undo.callback(cloud.demo.volume.delete, f"/volumes/{key}")
        return eventually(partial(created, cloud, f"/volumes/{key}"), "it")["status"]

    assert fits(thick=1000) and not fits(thick=1001)
    # Cinder would refuse the thick one if it came second.
    assert fits(thin=900, thick=100) and not fits(thin=901, thick=100)
    assert create("thin", 1500) == "available"

    # The ratio is now 1 + 1500 / 151, so 1,000 GB give 10,933.
    assert eventually(lambda: fits(thin=9433), "the room") and not fits(thin=9434)
    assert not fits(thick=1) and create("thick", 1) == "error"
    assert create("thin", 9434) == "error" and create("thin", 8000) == "available"


def test_volumes_need_space_of_their_type_and_their_own_token(cloud, patterns):
    specs = {"volume_backend_name": "store3", "thick_provisioning_support": "<is> True"}
    volume_type(cloud, "third", specs)
    volume_type(cloud, "thick", {"provisioning:type": "thick"})
    pinned = patterns.plan(server(near="rack", pin={"pool": "cluster@store2#pool"}))
    four = patterns.plan(server(4, near="zone", type="thick"))

    assert pinned["servers"][0]["locality"]["rack"] == "r2"
    assert "space for volumes" in four["reason"]
    held = patterns.hold(server(near="rack", type="third"))
    assert rack_of(patterns.hosts(held)["a"]) == "r3"
    assert "space" in detail(patterns.try_hold(server(type="third")))[1]

    token = held["template"].partition("holistic:pool: ")[2].split()[0]
    for user, status in ((cloud.other, "error"), (cloud.demo, "available")):
        body = {
            "volume": {"size": 1},
            "OS-SCH-HNT:scheduler_hints": {"holistic:pool": token},
        }
        path = (
            f"/volumes/{user.volume.post('/volumes', json=body).json()['volume']['id']}"
        )
        volume = eventually(partial(created, cloud, path), "the volume")
        user.volume.delete(path)
        assert volume["status"] == status
    assert RACKS[volume[POOL]] == "r3"
    eventually(lambda: not volumes(cloud), "the volumes' deletion")


@pytest.mark.long
def test_the_other_commands(openstack, patterns):
    assert "opaque" in openstack("plan", EXAMPLE).stdout and not patterns.held()
    held = openstack("plan", EXAMPLE, "--hold", "-f", "value", "-c", "template")

    assert "\n        holistic:hold: " in held.stdout and patterns.held() == 25
    assert "HELD" in openstack("list").stdout
    assert "waiting" in openstack("show", "shop").stdout
    assert "properties" in json.loads(openstack("schema", "-f", "json").stdout)
    assert openstack("plan", TEMPLATE, "--parameter", "size=9").returncode == 1
    assert openstack("plan", __file__).returncode == 2
    assert openstack("deploy", patterns.listed()[0]["id"], "--no-wait").returncode == 0
