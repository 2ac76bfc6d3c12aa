"""One real sandbox, started and stopped by the command and used as a user would."""

import json
import os
import shlex
import subprocess

import psutil
import pytest
from keystoneauth1 import exceptions

from nova_holistic.sandbox.client import HOST, IMAGE_ID, Client
from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.errors import BadInput
from tests.sandbox.helpers import SCRIPTS, cli, processes_in
from tests.servers import eventually


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    parent = tmp_path_factory.mktemp("running")
    directory = parent / "made for it" / "my sandbox"
    up = cli(
        *("sandbox", "up", "--dir", directory),
        *("--racks", "3", "--hosts-per-rack", "2", "--zones", "2"),
        *("--set", "DEFAULT.cpu_allocation_ratio=2.0", "--set", "holistic.solvr=cbc"),
    )
    try:
        assert up.returncode == 0, up.stderr
        yield Sandbox(directory), up
    finally:
        down = cli("sandbox", "down", "--dir", directory)
    assert down.returncode == 0, down.stderr
    assert processes_in(parent) == []
    assert list(parent.iterdir()) == []


@pytest.fixture
def sandbox(started):
    return started[0]


@pytest.fixture
def admin(sandbox):
    client = Client(sandbox.env("admin"))
    yield client
    client.delete_all()


def act(admin, server, action):
    admin.compute.post(f"/servers/{server['id']}/action", json=action)
    return admin.wait([server["id"]])[0]


def test_the_commands_that_up_suggests_boot_six_servers(started, admin):
    script = started[1].stdout.split("Try:")[1].split("Stop it")[0]

    shell = subprocess.run(
        ["sh", "-ec", script],
        # A cloud chosen earlier must not win over the sandbox.
        env={**os.environ, "OS_CLOUD": "mine", "PATH": f"{SCRIPTS}:{os.defpath}"},
        capture_output=True,
        text=True,
    )

    assert shell.returncode == 0, shell.stderr
    assert "db-6" in shell.stdout
    servers = admin.wait(server["id"] for server in admin.servers())
    assert [server["status"] for server in servers] == ["ACTIVE"] * 6


def test_hosts_have_the_shape_and_settings_asked_for(admin):
    zones = admin.compute.get("/os-aggregates").json()["aggregates"]
    provider = admin.placement.get("/resource_providers").json()["resource_providers"][
        0
    ]
    vcpus = admin.placement.get(
        f"/resource_providers/{provider['uuid']}/inventories/VCPU"
    ).json()

    assert admin.racks() == {f"r{r}-h{h}": f"r{r}" for r in "123" for h in "12"}
    assert {z["name"]: sorted(z["hosts"]) for z in zones if z["availability_zone"]} == {
        "az1": ["r1-h1", "r1-h2", "r3-h1", "r3-h2"],
        "az2": ["r2-h1", "r2-h2"],
    }
    assert (vcpus["total"], vcpus["allocation_ratio"]) == (16, 2.0)


def test_a_misspelt_option_gets_a_warning(started):
    warnings = [line for line in started[1].stderr.splitlines() if "Warning" in line]

    assert len(warnings) == 1
    assert "holistic.solvr" in warnings[0]


def test_everything_listens_on_loopback(sandbox):
    addresses = [
        connection.laddr.ip
        for process in processes_in(sandbox.directory)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]

    assert addresses == ["127.0.0.1"] * 6


def test_a_second_up_says_so_and_harms_nothing(sandbox, admin):
    again = cli("sandbox", "up", "--dir", sandbox.directory)

    assert again.returncode == 1
    assert "already up" in again.stderr
    assert len(admin.racks()) == 6


def test_projects_do_not_see_each_others_servers(sandbox, admin):
    exports = cli("sandbox", "env", "--dir", sandbox.directory, "--user", "demo").stdout
    demo = Client(dict(w.split("=", 1) for w in shlex.split(exports) if "=" in w))

    (server,) = demo.wait(demo.boot())

    assert server["status"] == "ACTIVE"
    assert HOST not in server
    with pytest.raises(exceptions.NotFound, match="could not be found"):
        Client(sandbox.env("other")).wait([server["id"]])


def test_a_build_told_to_fail_goes_to_an_alternate(admin):
    # Nova prefers the emptier host, and so tries the doomed one first.
    admin.wait(admin.boot(flavor="large", host="r2-h2"))

    (server,) = admin.wait(
        admin.boot(availability_zone="az2", metadata={"sandbox_fail_on": "x, r2-h1"})
    )

    assert (server["status"], server[HOST]) == ("ACTIVE", "r2-h2")


@pytest.mark.long
def test_servers_move_in_every_way(admin):
    (server,) = admin.wait(admin.boot())
    for action, status in (
        ({"migrate": None}, "VERIFY_RESIZE"),
        ({"revertResize": None}, "ACTIVE"),
        ({"os-migrateLive": {"host": None, "block_migration": "auto"}}, "ACTIVE"),
        ({"shelve": None}, "SHELVED_OFFLOADED"),
        ({"unshelve": None}, "ACTIVE"),
        ({"resize": {"flavorRef": "medium"}}, "VERIFY_RESIZE"),
    ):
        source, server = server[HOST], act(admin, server, action)
        assert (server["status"], server[HOST] != source) == (status, True), action
    act(admin, server, {"confirmResize": None})
    eventually(lambda: admin.wait([server["id"]])[0]["status"] == "ACTIVE", "the end")
    server = act(admin, server, {"rebuild": {"imageRef": IMAGE_ID}})
    assert (server["status"], server["flavor"]["vcpus"]) == ("ACTIVE", 4)

    services = admin.compute.get("/os-services", params={"host": server[HOST]}).json()
    service = f"/os-services/{services['services'][0]['id']}"
    admin.compute.put(service, json={"forced_down": True})
    evacuated = act(admin, server, {"evacuate": {}})
    admin.delete_all()
    admin.compute.put(service, json={"forced_down": False})

    assert evacuated["status"] == "SHUTOFF"
    assert evacuated[HOST] != server[HOST]


@pytest.mark.long
def test_a_restart_swaps_settings_and_keeps_servers(sandbox, admin):
    (server,) = admin.wait(admin.boot())

    with pytest.raises(BadInput, match="max_attempts"):
        sandbox.restart_nova({"scheduler.max_attempts": "many"})
    sandbox.restart_nova({"scheduler.driver": "filter_scheduler", "quota.ram": "1"})

    assert "solvr" not in sandbox.nova_conf.read_text()
    assert "Using the filter_scheduler scheduler driver" in sandbox.nova_log.read_text()
    assert act(admin, server, {"os-stop": None})["status"] == "SHUTOFF"
    with pytest.raises(exceptions.Forbidden, match="Quota exceeded for ram"):
        admin.boot()
    state = json.loads((sandbox.directory / "sandbox.json").read_text())
    assert len(processes_in(sandbox.directory)) == len(state["processes"])
    sandbox.restart_nova()
