"""doc/adoption.rst, step by step."""

import configparser
import json
import os
import subprocess
from functools import partial

import pytest

from nova_holistic.sandbox.client import HOST
from nova_holistic.sandbox.production import MAX_LIMIT
from tests.e2e.guides import EXAMPLES
from tests.e2e.harness import SHAPE, rack_of, shape
from tests.e2e.shadow import reports
from tests.full.scheduler.test_shadow import switch
from tests.sandbox.helpers import SCRIPTS
from tests.servers import eventually

FILES = EXAMPLES / "adoption"


def options(name):
    (file := configparser.ConfigParser()).read(FILES / f"{name}.conf")
    return {
        f"{s}.{key}": value for s in file.sections() for key, value in file[s].items()
    }


@pytest.fixture
def run(cloud):
    def command(*words, user="admin", status=0):
        path = os.pathsep.join([str(SCRIPTS), os.defpath])
        env = os.environ | cloud.sandbox.env(user) | {"PATH": path}
        done = subprocess.run(words, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return command


def aggregates(cloud):
    listed = cloud.admin.compute.get("/os-aggregates").json()["aggregates"]
    return {each["id"]: each["metadata"] for each in listed}


@pytest.fixture
def unlabelled(cloud):
    def label(key, rack):
        body = {"set_metadata": {"metadata": {"rack": rack}}}
        cloud.admin.compute.post(f"/os-aggregates/{key}/action", json=body)

    for key, properties in aggregates(cloud).items():
        if "rack" in properties:
            label(key, None)
            cloud.undo.callback(label, key, properties["rack"])
    return aggregates(cloud)


def named_group(cloud, name):
    body = {"server_group": {"name": name, "policy": "soft-anti-affinity"}}
    made = cloud.demo.compute.post("/os-server-groups", json=body).json()
    cloud.undo.callback(
        cloud.admin.compute.delete, f"/os-server-groups/{made['server_group']['id']}"
    )
    return made["server_group"]["id"]


@pytest.mark.settings(options("stock"))
def test_a_running_cloud_is_adopted_and_given_back(cloud, run, unlabelled):
    holistic = partial(run, "nova-holistic")
    cloud.undo.callback(holistic, "topology", "remove", "--apply")

    def broken_groups():
        found = json.loads(holistic("audit", "-f", "json", status=1).stdout)["findings"]
        return {f["subject"].split()[0] for f in found if f["check"] == "broken-rule"}

    def now(servers):
        return cloud.admin.wait(each["id"] for each in servers)

    # So that the names below are not on the first page of Nova's list.
    for nth in range(MAX_LIMIT):
        named_group(cloud, f"idle-{nth}")
    # Under stock, which ignores the one hint that there is.
    etcd, kafka, web = (named_group(cloud, name) for name in ("etcd", "kafka", "web"))
    with cloud.only("r1"):
        members = {
            etcd: cloud.boot(group=etcd, count=2),
            kafka: cloud.boot(group=kafka, count=4),
            web: cloud.boot("rack=anti-affinity", group=web, count=2),
        }

    cloud.configure(options("shadow"))
    holistic("topology", "sync", FILES / "hosts.csv")
    assert broken_groups() == {"web"}
    answers = run(FILES / "give-rules.sh", FILES / "rules.txt", user="demo").stdout
    assert "holistic:rack=partition" in answers
    assert not any(name in answers for name in SHAPE.hosts)
    with cloud.only("r1"):
        members[etcd] += cloud.boot(group=etcd)
    (line,) = eventually(lambda: reports(cloud.log), "the shadow's report")
    assert f"broke_rule in the group {etcd}" in line and "stored" in line
    assert broken_groups() == {"etcd", "kafka", "web"}
    plan = json.loads(holistic("rebalance", "--mend", "-f", "json").stdout)
    assert len(plan["moves"]) == 2 + 2 + 1
    assert "shadow mode" in holistic("rebalance", "--mend", "--apply", status=2).stderr

    for nth in range(2):
        switch(cloud, nth, options("active")["holistic.mode"])
    holistic("rebalance", "--mend", "--apply")
    assert not broken_groups()
    assert [shape(now(each)) for each in members.values()] == [
        [1, 1, 1],
        [2, 2],
        [1, 1],
    ]
    located = cloud.demo.holistic.get(f"/v1/groups/{kafka}/locality").json()["members"]
    assert len({(m["partition"], m["locality"]["rack"]) for m in located}) == 2
    with cloud.only(rack_of(now(members[etcd])[0][HOST])):
        assert "holistic:rack=spread (stored" in cloud.refused(group=etcd, count=2)
    everyone = [server for each in members.values() for server in each]
    repaired = {each["id"]: each[HOST] for each in now(everyone)}

    cloud.configure(options("stock"))
    holistic("topology", "remove", "--apply")
    assert aggregates(cloud) == unlabelled
    assert len(cloud.boot(group=etcd, count=2)) == 2
    # The same servers, and where the repair left them.
    assert {
        s["id"]: s[HOST] for s in now(everyone) if s["status"] == "ACTIVE"
    } == repaired
