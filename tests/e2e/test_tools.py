"""``topology``, ``snapshot`` and ``audit`` on a running cloud."""

import uuid

import pytest

from nova_holistic.live.service import CloudError, Service
from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import SHAPE


def aggregates(cloud):
    listed = cloud.admin.compute.get("/os-aggregates").json()["aggregates"]
    return {each["name"]: each for each in listed}


@pytest.fixture
def sync(cloud, command, tmp_path):
    """The aggregates that were there before must stay just as they were."""
    before = aggregates(cloud)

    def run(text, *words):
        (tmp_path / "hosts.csv").write_text(text)
        return command("topology", "sync", tmp_path / "hosts.csv", *words)

    yield run
    cloud.admin.delete_all()
    for name, each in aggregates(cloud).items():
        if name.startswith("holistic-"):
            path = f"/os-aggregates/{each['id']}"
            for host in each["hosts"]:
                cloud.admin.compute.post(
                    f"{path}/action", json={"remove_host": {"host": host}}
                )
            cloud.admin.compute.delete(path)
    cloud.undo.close()
    for name, each in aggregates(cloud).items():
        assert each["metadata"] == before[name]["metadata"]
        assert set(each["hosts"]) == set(before.pop(name)["hosts"])
    assert not before


def feeds(cloud):
    found = aggregates(cloud).values()
    return {
        a["metadata"].get("power"): sorted(a["hosts"])
        for a in found
        if a["name"].startswith("holistic-")
    }


def test_a_list_is_applied_changed_and_pruned(cloud, command, sync):
    first = "host,rack,power\nr1-h1,r1,a\nr2-h1,r2,b\nr3-h1,r3,b\ngone,r9,a\n"

    dry = sync(first, "--dry-run")
    assert "+ r1-h1: power a" in dry.out and "compute host: gone" in dry.err
    assert (dry.status, feeds(cloud)) == (0, {})

    assert sync(first).status == 0
    assert feeds(cloud) == {"a": ["r1-h1"], "b": ["r2-h1", "r3-h1"]}
    assert sync(first).out == "Nothing to change.\n"
    assert "r1-h1,az1,r1,a," in command("topology", "show", "-f", "csv").out
    (server,) = cloud.boot("power:in=a", user=cloud.admin)
    assert server[HOST] == "r1-h1"

    second = "host,power\nr1-h1,b\nr2-h1,b\n"
    assert "~ r1-h1: power a -> b" in sync(second).out
    assert feeds(cloud) == {"b": ["r1-h1", "r2-h1", "r3-h1"]}
    assert sync(second, "--prune").status == 0
    assert feeds(cloud) == {"b": ["r1-h1", "r2-h1"]}

    clash = sync("host,rack\nr1-h1,r2\n", "-f", "json")
    assert clash.status == 1 and clash.json["conflicts"][0]["aggregate"] == "r1"
    assert sync("host,power\nr4-h1,c\nr4-h1,d\n").status == 2 and "c" not in feeds(
        cloud
    )


def test_a_host_that_nova_will_not_move_between_zones_stops_no_other(cloud, sync):
    busy, idle = "r1-h1", "r1-h2"
    action = f"/os-aggregates/{aggregates(cloud)['az1']['id']}/action"
    for host in (busy, idle):
        cloud.admin.compute.post(action, json={"remove_host": {"host": host}})
        cloud.undo.callback(
            cloud.admin.compute.post, action, json={"add_host": {"host": host}}
        )
    assert sync(f"host,zone\n{busy},east\n{idle},east").status == 0
    cloud.fill(busy, vcpus=1)

    result = sync(f"host,zone\n{busy},west\n{idle},west", "-f", "json")

    assert result.status == 1
    assert [each["subject"] for each in result.json["failures"]] == [busy]
    found = aggregates(cloud)
    assert [found[f"holistic-zone-{z}"]["hosts"] for z in ("east", "west")] == [
        [busy],
        [idle],
    ]


@pytest.mark.long
def test_a_run_that_is_cut_off_after_any_write_is_finished_by_the_next(
    cloud, command, sync, monkeypatch
):
    call, writes = Service.call, []

    def one_write_only(self, method, *args, **query):
        if method != "GET":
            if writes:
                raise CloudError("cannot reach Nova")
            writes.append(method)
        return call(self, method, *args, **query)

    monkeypatch.setattr(Service, "call", one_write_only)
    statuses = []
    while statuses[-1:] != [0] and len(statuses) < 9:
        writes.clear()
        statuses.append(
            command("topology", "sync", "--from-name", "^r[12]-(?P<power>h1)").status
        )

    assert statuses == [2, 2, 2, 0]
    assert feeds(cloud) == {"h1": ["r1-h1", "r2-h1"]}


def test_a_snapshot_audits_like_the_live_cloud_and_can_be_simulated(
    cloud, command, tmp_path
):
    group = cloud.admin.create_group("anti-affinity")
    for host in ("r1-h1", "r1-h2"):
        cloud.boot(
            "rack=spread",
            group=group,
            availability_zone=f"az1:{host}",
            user=cloud.admin,
        )
    cloud.refused(vcpus=17)
    # Its source is held by the migration, which is no leak.
    cloud.act(cloud.boot()[0], "migrate")
    cloud.act(cloud.boot()[0], "shelve")
    ghost, provider = str(uuid.uuid4()), cloud.providers()[0]
    owner = {"project_id": "p", "user_id": "u", "consumer_type": "INSTANCE"}
    claim = {"allocations": {provider["uuid"]: {"resources": {"VCPU": 2}}}}
    cloud.admin.placement.put(
        f"/allocations/{ghost}", json=claim | owner | {"consumer_generation": None}
    )
    cloud.undo.callback(cloud.admin.placement.delete, f"/allocations/{ghost}")
    path = tmp_path / "cloud.yaml"

    live = command("audit", "-f", "json")
    assert command("snapshot", path).status == 0

    assert command("audit", "--cloud", path, "-f", "json") == live
    found = [(each["check"], each["subject"]) for each in live.json["findings"]]
    assert found[:2] == [
        ("broken-rule", f"anti-affinity ({group})"),
        ("leaked-allocation", ghost),
    ]
    assert sorted(found[2:]) == [("unlabelled-host", host) for host in SHAPE.hosts]
    moved = command("simulate", path, "--fail", "host=r1-h2", "-f", "json").json
    assert not moved["refusals"] and moved["placements"][0]["host"].startswith("r3-")


@pytest.mark.long
@pytest.mark.settings({"api.max_limit": "2"})
def test_a_snapshot_turns_every_page_and_takes_in_children_and_evacuations(
    cloud, command
):
    groups = {cloud.group() for _ in range(3)}
    servers = [cloud.put("r1-h1"), *cloud.boot(count=4)]
    cloud.lose("r1-h1")
    evacuated = cloud.act(servers[0], "evacuate", {})
    root, child = cloud.providers()[0], str(uuid.uuid4())
    placement, path = cloud.admin.placement, f"/resource_providers/{child}"
    body = {"name": child, "uuid": child, "parent_provider_uuid": root["uuid"]}
    placement.post("/resource_providers", json=body)
    cloud.undo.callback(placement.delete, path)
    stock = {"inventories": {"VGPU": {"total": 4}}, "resource_provider_generation": 0}
    placement.put(f"{path}/inventories", json=stock)

    found = command("snapshot", "-f", "json").json

    hosts = {each["name"]: each for each in found["hosts"]}
    assert sorted(hosts) == sorted(SHAPE.hosts) and hosts["r1-h1"]["up"] is False
    assert hosts[root["name"]]["resources"]["VGPU"] == 4
    assert groups <= {each["id"] for each in found["groups"]}
    placed = {each["id"]: each["host"] for each in found["servers"]}
    assert placed == {each["id"]: each[HOST] for each in (evacuated, *servers[1:])}
    (source,) = found["allocations"]
    assert source["host"] == "r1-h1" and "leaked" not in source


def test_a_tenant_is_told_that_it_is_refused(cloud, command, monkeypatch):
    for name, value in cloud.sandbox.env("demo").items():
        monkeypatch.setenv(name, value)

    status, out, err = command("audit")

    assert (status, out) == (2, "") and "HTTP 403" in err


def test_each_request_logs_one_line_under_its_id(cloud):
    servers = [*cloud.boot(), *cloud.admin.wait(cloud.start(vcpus=17))]

    for server, words in zip(servers, ("Placed on", "Refused:"), strict=True):
        (line,) = (
            line
            for line in cloud.log.splitlines()
            if " INFO nova_holistic.scheduler" in line and server["id"] in line
        )
        path = f"/servers/{server['id']}/os-instance-actions"
        (boot,) = cloud.admin.compute.get(path).json()["instanceActions"]
        assert words in line and boot["request_id"] in line
