"""doc/terraform.rst. The provider waits 10 s for each create and each delete."""

import json
import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from nova_holistic.sandbox.client import DEFAULT_FLAVOR, HOST, IMAGE_NAME
from tests.e2e.guides import CLIENTS, EXAMPLES, client
from tests.e2e.harness import rack_of, racks, shape

pytestmark = pytest.mark.long


class Workspace:
    """A copy of an example, with the provider from a mirror on disk."""

    def __init__(self, program, example, folder, credentials):
        self._program = client(program)
        self.folder = shutil.copytree(EXAMPLES / "terraform" / example, folder / "work")
        (folder / "empty.tfrc").touch()
        self._env = credentials | {
            "HOME": str(folder),
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": str(folder / "empty.tfrc"),
            "TF_INPUT": "0",
            "TF_VAR_image": IMAGE_NAME,
            "TF_VAR_flavor": DEFAULT_FLAVOR,
            "TF_VAR_network": "private",
        }
        # conda-forge files the provider under an address that it no longer has.
        (releases,) = CLIENTS.glob("plugins/*/*/openstack")
        (address,) = re.findall(r"provider\[(.+)\]", self.run("providers"))
        mirrored = folder / "mirror" / address
        shutil.copytree(releases, mirrored)
        self.run("init", f"-plugin-dir={folder / 'mirror'}")

    def run(self, command, *words):
        done = subprocess.run(
            [self._program, command, "-no-color", *words],
            cwd=self.folder,
            env=self._env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def apply(self, *words):
        self.run("apply", "-auto-approve", *words)

    def plan(self, *words):
        """Returns the actions that are planned, such as "replace", one a resource."""
        events = map(json.loads, self.run("plan", "-json", *words).splitlines())
        return [e["change"]["action"] for e in events if e["type"] == "planned_change"]

    def edit(self, old, new):
        path = self.folder / "main.tf"
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def workspace(cloud, network, tmp_path):
    return lambda program, example: Workspace(
        program, example, tmp_path, cloud.sandbox.env("demo")
    )


def by_name(cloud):
    return {server["name"]: server for server in cloud.admin.servers()}


@pytest.mark.parametrize("program", ["tofu", "terraform"])
def test_a_stored_rule_changes_the_rule_and_replaces_no_server(
    cloud, workspace, openstack, program
):
    work = workspace(program, "spread")
    # Nova's weighers alone would put three servers in the larger rack.
    with cloud.only("r1", "r2-h1", "r2-h2"):
        cloud.fill("r2-h1", "r2-h2", vcpus=8)
        work.apply()
    cloud.admin.delete(s["id"] for s in cloud.admin.servers() if "db" not in s["name"])
    before = by_name(cloud)
    group = work.run("output", "-raw", "group")
    assert racks(before.values()) == {"r1": 2, "r2": 2}

    work.edit('"spread"', '"anti-affinity"')
    assert work.plan() == ["replace"] * 4
    work.edit('rack" = "anti-affinity"', 'rack" = "spread"')

    openstack("holistic", "group", "set", group, "--rule", "rack=anti-affinity")
    assert work.plan() == []

    # Its hint still says "spread", which would allow its old rack as well.
    work.apply("-replace=openstack_compute_instance_v2.db[0]")
    after = by_name(cloud)
    assert [name for name in after if after[name]["id"] != before[name]["id"]] == [
        "db-0"
    ]
    assert rack_of(after["db-0"][HOST]) in ("r3", "r4")

    work.apply("-destroy")
    assert not cloud.admin.servers()
    assert not cloud.vcpus_used()
    assert not cloud.demo.network.get("/v2.0/ports").json()["ports"]
    found = cloud.demo.compute.get(f"/os-server-groups/{group}", raise_exc=False)
    assert found.status_code == 404


@pytest.mark.parametrize("program", ["tofu", "terraform"])
def test_the_index_of_a_server_chooses_its_part(cloud, workspace, program):
    work = workspace(program, "partitions")
    # A part that took two racks would leave none for the last.
    cloud.only("r1", "r2", "r3")

    work.apply()

    parts = defaultdict(set)
    for name, server in by_name(cloud).items():
        parts[rack_of(server[HOST])].add(int(name.removeprefix("broker-")) % 3)
    assert sorted(map(sorted, parts.values())) == [[0], [1], [2]]
    assert shape(cloud.admin.servers()) == [2, 2, 2]
    # Without ignore_changes, about every second plan has a change.
    assert [work.plan("-refresh=false") for _ in range(8)] == [[]] * 8
    new_group = "-replace=openstack_compute_servergroup_v2.kafka"
    assert work.plan(new_group) == ["replace"] * 7
    work.apply("-destroy")
    assert not cloud.vcpus_used()
