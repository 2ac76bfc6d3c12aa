"""``nova-holistic rebalance`` on a running cloud."""

import contextlib
import subprocess

import pytest

from nova_holistic.rebalance import confirmed_plans
from nova_holistic.sandbox.client import HOST
from nova_holistic.sandbox.production import NEW_HOST
from tests.e2e.harness import SHAPE, hosts, racks, shape
from tests.e2e.policing import POLICED, cloud, police
from tests.metering import eventually
from tests.sandbox.helpers import SCRIPTS
from tests.tools.helpers import EXAMPLE

__all__ = ["cloud", "police"]
pytestmark = POLICED

SPECIAL_ZONE = EXAMPLE.with_name("special-zone.dl").read_text()
JSON = ("-f", "json")


@pytest.fixture(autouse=True)
def enable_afterwards(cloud):
    yield
    # A production sandbox's unmapped host must stay disabled.
    for host in disabled(cloud) - {NEW_HOST}:
        cloud.set_service(host, status="enabled")


@pytest.fixture
def spawn(command, tmp_path):
    """Start the command as a process, and give it with a way to read its output."""
    with contextlib.ExitStack() as stack:

        def start(name, *words):
            path = tmp_path / name
            log = stack.enter_context(path.open("w"))
            words = [SCRIPTS / "nova-holistic", "rebalance", *words]
            process = subprocess.Popen(words, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process, path.read_text

        yield start


def disabled(cloud):
    listed = cloud.admin.compute.get("/os-services?binary=nova-compute").json()
    return {s["host"] for s in listed["services"] if s["status"] == "disabled"}


def now(cloud, servers):
    return cloud.admin.wait(server["id"] for server in servers)


def on_one_host(cloud, count, host="r1-h1"):
    with cloud.only(host):
        return cloud.boot(count=count)


def test_load_rises_servers_migrate_and_the_warning_clears(cloud, police, command):
    def findings():
        found = command("audit", *JSON).json["findings"]
        return [each["message"] for each in found if each["check"] != "unlabelled-host"]

    police.serve(SPECIAL_ZONE)
    servers = on_one_host(cloud, 3)
    police.report(*((server, 1000) for server in servers))
    assert findings() == []

    police.report(*((server, 10_000) for server in servers))
    assert findings() == ['warning("r1-h1") holds.']
    assert len(command("rebalance", *JSON).json["moves"]) == 1
    assert set(hosts(now(cloud, servers))) == {"r1-h1"}

    applied = command("rebalance", "--apply")

    assert applied.status == 0 and "Moved: 1. Failed or skipped: 0." in applied.out
    assert hosts(now(cloud, servers)).count("r1-h1") == 2 and findings() == []
    assert command("rebalance", "--apply", *JSON).json["moves"] == []


def test_a_rack_is_drained_and_every_group_keeps_its_rules(cloud, command):
    with cloud.only("r1", "r2", "r3"):
        apart = cloud.boot("rack=anti-affinity", group=cloud.group(), count=3)
    with cloud.only("r2", "r3"):
        spread = cloud.boot("rack=spread", group=cloud.group(), count=4)
    with cloud.only("r3"):
        near = cloud.boot("rack=affinity", group=cloud.group("anti-affinity"), count=3)
    assert command("rebalance", "--drain", "rack=r3").status == 0 and not disabled(
        cloud
    )

    result = command(
        "rebalance", "--drain", "rack=r3", "--apply", "--concurrency", "4", *JSON
    )

    assert result.status == 0 and result.json["failures"] == []
    assert len(result.json["moves"]) == 6
    assert disabled(cloud) == set(SHAPE.rack_hosts["r3"])
    assert not any(host.startswith("r3") for host in cloud.vcpus_used())
    assert racks(now(cloud, apart)) == {"r1": 1, "r2": 1, "r4": 1}
    assert max(shape(now(cloud, spread))) == 2
    assert shape(near := now(cloud, near)) == [3] and len(set(hosts(near))) == 3


@pytest.mark.long
def test_locked_stopped_and_opted_out_servers_stay(cloud, command):
    locked, stopped, opted_out, free = servers = on_one_host(cloud, 4)
    cloud.act(locked, "lock")
    cloud.act(stopped, "os-stop")
    body = {"metadata": {"holistic:rebalance": "Off"}}
    cloud.demo.compute.post(f"/servers/{opted_out['id']}/metadata", json=body)

    result = command(
        "rebalance", "--drain", "r1-h1", "--cold", "never", "--apply", *JSON
    )

    assert not result.json["complete"]
    assert result.status == 1 and [m["id"] for m in result.json["moves"]] == [
        free["id"]
    ]
    reasons = {each["reason"].partition(" is ")[2] for each in result.json["unmended"]}
    assert reasons == {"locked", "SHUTOFF", "opted out"}
    assert hosts(now(cloud, servers)).count("r1-h1") == 3


@pytest.mark.parametrize("mishap", ["filled", "disabled", "locked"])
@pytest.mark.long
def test_it_plans_again_when_the_cloud_changes(cloud, command, monkeypatch, mishap):
    (server,) = on_one_host(cloud, 1)
    plan, spoilt = confirmed_plans.plan, []

    def plan_then_spoil(*args):
        made = plan(*args)
        if not spoilt:
            spoilt.append(made.moves[0].destination)
            if mishap == "filled":
                cloud.fill(*spoilt)
            elif mishap == "disabled":
                cloud.set_service(*spoilt, status="disabled")
            else:
                cloud.act(server, "lock")
        return made

    monkeypatch.setattr(confirmed_plans, "plan", plan_then_spoil)

    result = command("rebalance", "--drain", "r1-h1", "--apply", *JSON)

    assert [each["to"] for each in result.json["failures"]] == spoilt
    (server,) = now(cloud, [server])
    assert server[HOST] not in spoilt and server["status"] == "ACTIVE"
    assert (server[HOST] == "r1-h1") == (mishap == "locked") == bool(result.status)


@pytest.mark.long
def test_it_is_safe_to_kill_and_run_again(cloud, command, spawn):
    servers = on_one_host(cloud, 4)
    process, output = spawn("log", "--drain", "r1-h1", "--apply")
    eventually(lambda: "Moved" in output(), "a move")
    process.kill()
    process.wait()

    result = command("rebalance", "--drain", "r1-h1", "--apply", *JSON)

    assert result.status == 0 and len(result.json["moves"]) < 4
    assert "r1-h1" not in hosts(now(cloud, servers))
    eventually(lambda: cloud.vcpus_used().total() == 4, "one allocation each")


@pytest.mark.long
def test_one_watcher_leads_and_no_server_bounces(cloud, police, spawn, tmp_path):
    def shun(host):
        police.serve(f'warning(s) :- nova:servers(id=s, host_id="{host}")')

    (server,) = on_one_host(cloud, 1)
    words = (
        "--apply",
        "--watch",
        "0.5",
        "--coordination-url",
        (tmp_path / "l").as_uri(),
    )
    leader, leader_output = spawn("first", *words)
    eventually(lambda: "Watching" in leader_output(), "a leader")
    deputy, deputy_output = spawn("second", *words)
    eventually(lambda: "Standing by" in deputy_output(), "a deputy")

    shun("r1-h1")
    eventually(lambda: "Moved: 1" in leader_output(), "a move")
    assert "Watching" not in deputy_output()
    leader.kill()
    (moved,) = now(cloud, [server])
    shun(moved[HOST])

    eventually(lambda: "cooling" in deputy_output(), "a cool-down")
    assert hosts(now(cloud, [server])) == [moved[HOST]] != ["r1-h1"]
    deputy.terminate()
    assert deputy.wait() == 0
