import os
import subprocess
import sys
from pathlib import Path

import pytest

from nova_holistic.sandbox.client import DEFAULT_FLAVOR, IMAGE_NAME
from tests.e2e.guides import EXAMPLES


@pytest.fixture
def network(cloud):
    """The network "private", with a subnet."""
    neutron = cloud.demo.network
    made = neutron.post("/v2.0/networks", json={"network": {"name": "private"}})
    key = made.json()["network"]["id"]
    cloud.undo.callback(neutron.delete, f"/v2.0/networks/{key}")
    subnet = {"network_id": key, "cidr": "192.0.2.0/24"}
    neutron.post("/v2.0/subnets", json={"subnet": subnet})
    return key


@pytest.fixture
def openstack(cloud):
    """Runs the real client, as the tenant."""
    return lambda *words: _run(cloud, "demo", "openstack", *words)


@pytest.fixture
def example(cloud, network):
    """Runs a script of examples/. The groups and flavors that it makes are deleted."""

    def run(script, *words, user="demo"):
        before = _groups_and_flavors(cloud)
        try:
            return _run(cloud, user, EXAMPLES / script, *words)
        finally:
            for path in _groups_and_flavors(cloud) - before:
                cloud.undo.callback(cloud.admin.compute.delete, path)

    return run


def _run(cloud, user, *command):
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "IMAGE": IMAGE_NAME,
        "FLAVOR": DEFAULT_FLAVOR,
        "NETWORK": "private",
    }
    env = cloud.sandbox.env(user) | settings
    return subprocess.check_output(list(map(str, command)), env=env, text=True)


def _groups_and_flavors(cloud):
    groups = cloud.demo.compute.get("/os-server-groups").json()["server_groups"]
    flavors = cloud.admin.compute.get("/flavors?is_public=None").json()["flavors"]
    return {f"/os-server-groups/{each['id']}" for each in groups} | {
        f"/flavors/{each['id']}" for each in flavors
    }
