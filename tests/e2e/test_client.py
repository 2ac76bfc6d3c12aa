"""``openstack holistic ...``, through the real client."""

import json
import subprocess
import sys

from nova_holistic.sandbox.client import HOST, IMAGE_NAME

# Forks of one process, since the client is slow to load, and remembers who signed in.
DRIVER = """
import contextlib, io, json, multiprocessing, shlex, sys
from openstackclient import shell
def run(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = shell.main(shlex.split(line))
    assert "nova" not in sys.modules
    return status, out.getvalue()
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    print(json.dumps(pool.map(run, sys.argv[1:], chunksize=1)))
"""


def test_every_command(cloud):
    body = {"server_group": {"name": "anti-affinity-db", "policy": "anti-affinity"}}
    made = cloud.demo.compute.post("/os-server-groups", json=body).json()
    group = made["server_group"]["id"]
    (server,) = cloud.boot("rack=spread", group=group, name="db")
    (failure,) = cloud.demo.wait(cloud.start(vcpus=17))
    elsewhere = "r2" if server[HOST].startswith("r1") else "r1"
    owner = "--os-username demo --os-project-name demo"
    cloud.label([server[HOST]], power="=1+1")
    wide = "--flavor small --policy anti-affinity --hint holistic:rack=anti-affinity"
    expected = {
        f"server locality db {owner}": (0, "opaque    | True"),
        f"server locality {server['id']} -f json": (0, f'"host": "{server[HOST]}"'),
        f"server locality {server['id']} --os-username other --os-project-name other": (
            2,
            "",
        ),
        f"server explain {failure['id']} {owner}": (1, "not enough hosts"),
        f"server vendordata {server['id']}": (0, "hostname=db"),
        f"group locality {group} -f csv": (0, "'=1+1"),
        f"group rules {group} {owner} -f value": (0, "holistic:rack=spread rack hint"),
        f"group set anti-affinity-db --rule rack=partition {owner}": (2, ""),
        f"group set {group} --rule rack:in={elsewhere} --rule zone=spread": (
            0,
            "False",
        ),
        f"group rules {group} -f value": (
            1,
            f"holistic:rack:in={elsewhere} rack stored",
        ),
        f"server explain db {owner}": (1, "holistic:rack:in (stored): BROKEN"),
        f"group unset {group} --rule rack:in": (0, "holistic:zone=spread"),
        f"group unset anti-affinity-db {owner}": (0, "holistic:rack=spread"),
        f"server explain {server['id']}": (0, "holistic:rack=spread: 0"),
        f"dry run --flavor small --image {IMAGE_NAME} --server-group {group}": (
            0,
            "True",
        ),
        f"explain {wide} --count 5": (1, "Ask for 4."),
        f"server dry run {server['id']} --host {server[HOST]}": (1, "not enough hosts"),
        f"eligible hosts --server {server['id']} -f json": (0, '"excluded": []'),
        "eligible hosts --flavor none": (2, ""),
        "settings": (0, "failure_domain"),
        "versions": (0, "CURRENT"),
        "openapi -f json": (0, '"openapi": "3.1.0"'),
    }

    run = [sys.executable, "-c", DRIVER, *(f"holistic {line}" for line in expected)]
    results = json.loads(subprocess.check_output(run, env=cloud.sandbox.env()))

    for (line, (status, words)), (exited, out) in zip(
        expected.items(), results, strict=True
    ):
        assert exited == status and words in out, (line, out)
