"""Templates with files, environments and nested stacks, built by real Heat."""

import base64
import json
import subprocess

import pytest

from nova_holistic.sandbox.client import HOST
from nova_holistic.sandbox.full import programs
from tests.e2e.api import HARDWARE, send
from tests.e2e.harness import rack_of, statuses
from tests.e2e.test_pattern_growth import numbered
from tests.full.patterns.test_deploying import (
    POOL,
    RACKS,
    openstack,
    settled,
    stacks,
    volumes,
)
from tests.metering import eventually
from tests.patterns.helpers import NESTED, UNKNOWN, role, server, template

__all__ = ["openstack"]

CLUSTER, PRODUCTION = NESTED / "cluster.yaml", NESTED / "production.yaml"
SECRET = "correct-horse"


def stack_path(cloud):
    (stack,) = stacks(cloud)
    return f"/stacks/{stack['stack_name']}/{stack['id']}"


def racks(cloud, name):
    servers = (each for each in cloud.admin.servers() if each["name"].startswith(name))
    return sorted(rack_of(each[HOST]) for each in servers if each["status"] == "ACTIVE")


def update(cloud, **parameters):
    """As ``openstack stack update --existing``."""
    before = stacks(cloud)[0]["updated_time"]
    cloud.demo.heat.patch(stack_path(cloud), json={"parameters": parameters})

    def ended():
        (stack,) = stacks(cloud)
        is_over = "PROGRESS" not in stack["stack_status"]
        return is_over and stack["updated_time"] != before and stack

    stack = eventually(ended, "the update", seconds=300)
    assert stack["stack_status"] == "UPDATE_COMPLETE", stack["stack_status_reason"]


def test_the_nested_example_deploys_and_grows(cloud, patterns, openstack, tmp_path):
    (secrets := tmp_path / "secrets.yaml").write_text(
        f"parameters: {{password: {SECRET}}}"
    )

    deployed = openstack(
        "deploy", CLUSTER, "-e", PRODUCTION, "-e", secrets, "-f", "json"
    )

    assert deployed.returncode == 0, deployed.stdout + deployed.stderr
    assert not HARDWARE.search(deployed.stdout) and not patterns.held()
    pattern, servers = json.loads(deployed.stdout), cloud.admin.servers()
    planned = (
        f"SELECT server, host FROM holistic_holds WHERE pattern = '{pattern['id']}'"
    )
    assert {each["id"]: each[HOST] for each in servers} == dict(patterns.sql(planned))
    assert len(servers) == cloud.log.count("It takes its hold.") == 4
    for each in servers:
        assert each["flavor"]["original_name"] == "medium"
        script = base64.b64decode(each["OS-EXT-SRV-ATTR:user_data"]).decode()
        assert script == (NESTED / "lib/setup.sh").read_text().replace(
            "PASSWORD", SECRET
        )

    # Without the rule, the weighers would choose a rack that has a web server.
    free = min({"r1", "r2", "r3", "r4"} - set(racks(cloud, "web")))
    cloud.fill(*(f"{free}-h{n}" for n in (1, 2, 3)), vcpus=10)
    with cloud.only(free, *racks(cloud, "web")):
        cloud.demo.heat.post(f"{stack_path(cloud)}/resources/more_web/signal")
        eventually(lambda: len(racks(cloud, "web")) == 3, "the growth", seconds=300)

    assert free in racks(cloud, "web")
    shown = patterns.show(pattern)["servers"]
    assert len({each["id"] for each in shown} - {None}) == len(shown) == 5


@pytest.mark.long
def test_a_held_template_is_deployed_later_and_updated(
    cloud, patterns, openstack, tmp_path
):
    secret = ("--parameter", f"password={SECRET}")
    held = openstack("plan", CLUSTER, "-e", PRODUCTION, *secret, "--hold", "-f", "json")
    pattern = json.loads(held.stdout)
    assert SECRET not in held.stdout + str(
        patterns.sql("SELECT * FROM holistic_patterns")
    )
    (other := tmp_path / "other.yaml").write_text("parameter_defaults: {flavor: large}")

    refused = openstack("deploy", pattern["id"], *secret, "-e", other)
    deployed = openstack("deploy", pattern["id"], *secret, "-e", PRODUCTION)

    assert refused.returncode == 2 and "another value of 'flavor'" in refused.stderr
    assert deployed.returncode == 0, deployed.stdout + deployed.stderr
    before = {each["id"] for each in cloud.admin.servers()}
    update(cloud, broker_count=4)
    assert racks(cloud, "broker") == ["r1", "r2", "r3", "r4"]
    assert before < {each["id"] for each in patterns.show(pattern)["servers"]}
    update(cloud, broker_count=1)
    assert sum(bool(each["id"]) for each in patterns.show(pattern)["servers"]) == 3
    # A new password means new user data, so Heat replaces every server.
    update(cloud, password="another")
    now = {each["id"] for each in patterns.show(pattern)["servers"]} - {None}
    assert now == {each["id"] for each in cloud.admin.servers()} and not now & before

    assert openstack("delete", pattern["id"]).returncode == 0
    assert not (stacks(cloud) or cloud.vcpus_used())


@pytest.mark.long
def test_a_group_whose_volumes_have_a_rule_grows(cloud, patterns):
    member = template(
        server=server(),
        data={
            "type": "OS::Cinder::Volume",
            "properties": {"size": 1, "scheduler_hints": {"holistic:near": "rack"}},
        },
        link={
            "type": "OS::Cinder::VolumeAttachment",
            "properties": {
                "instance_uuid": {"get_resource": "server"},
                "volume_id": {"get_resource": "data"},
            },
        },
    )
    members = {"count": {"get_param": "size"}, "resource_def": {"type": "member.yaml"}}
    top = json.loads(
        template(db={"type": "OS::Heat::ResourceGroup", "properties": members})
    )
    top["parameters"] = {"size": {"type": "number", "default": 2}}
    body = {"text": json.dumps(top), "files": {"member.yaml": member}}
    pattern = send(cloud, "demo", "POST", "/v1/patterns", json=body).json()
    shown = settled(patterns, pattern)
    assert shown["status"] == "DEPLOYED", shown["reason"]
    planned = [each[POOL] for each in volumes(cloud)]

    update(cloud, size=4)

    servers = {each["id"]: rack_of(each[HOST]) for each in cloud.admin.servers()}
    assert sorted(each[POOL] for each in volumes(cloud)) == sorted(planned * 2)
    for volume in volumes(cloud):
        assert RACKS[volume[POOL]] == servers[volume["attachments"][0]["server_id"]]
    assert {each["id"] for each in patterns.show(pattern)["servers"]} == servers.keys()
    assert cloud.log.count("It takes its hold.") == 2


@pytest.mark.long
def test_a_held_template_can_be_given_to_heat(cloud, patterns, openstack, tmp_path):
    held = openstack(
        "plan", CLUSTER, "-e", PRODUCTION, "--hold", "--output-dir", tmp_path
    )
    assert held.returncode == 0 and "lib/setup.sh" in held.stdout, held.stderr
    files = ("-t", "template.yaml", "-e", "environment.yaml")

    def stack(*words):
        line = [programs.path("openstack"), "stack", *words, "--wait", "own"]
        subprocess.run(line, env=cloud.sandbox.env("demo"), cwd=tmp_path, check=True)

    stack("create", *files, "--parameter", "password=x")
    cloud.undo.callback(stack, "delete", "--yes")

    assert cloud.log.count("It takes its hold.") == 4 and not patterns.held()


@pytest.mark.long
def test_a_group_from_outside_and_a_server_that_is_not_held(cloud, patterns):
    group = cloud.group()
    path, rules = f"/v1/groups/{group}/rules", {"rack": "anti-affinity"}
    send(cloud, "demo", "PATCH", path, json={"rules": rules})
    cloud.boot(group=group, name="x")
    text = template(
        x1=server(group=group), x2=server(group=group), x3=server(UNKNOWN, group=group)
    )

    pattern = send(cloud, "demo", "POST", "/v1/patterns", json={"text": text}).json()

    shown = settled(patterns, pattern)
    assert shown["status"] == "DEPLOYED", shown["reason"]
    assert [each["name"] for each in shown["servers"]] == ["x1", "x2"]
    assert [each["name"] for each in shown["not_held"]] == ["x3"]
    assert racks(cloud, "") == ["r1", "r2", "r3", "r4"]
    assert cloud.log.count("It takes its hold.") == 2


@pytest.mark.long
@pytest.mark.parametrize("status", ["DEPLOYED", "FAILED"])
def test_a_nested_template_of_which_nothing_is_held(
    cloud, patterns, openstack, tmp_path, status
):
    (tmp_path / "inner.yaml").write_text(template(lone=server(UNKNOWN)))
    (outer := tmp_path / "outer.yaml").write_text(template(a={"type": "inner.yaml"}))
    if status == "FAILED":
        cloud.only("r1-h1")
        cloud.fill("r1-h1")

    deployed = openstack("deploy", outer)

    assert f" {status} " in deployed.stdout, deployed.stdout + deployed.stderr
    assert "not held: a.lone: inner.yaml, line 1" in deployed.stderr
    assert ("No valid host" in deployed.stdout) == (status == "FAILED")
    assert len(stacks(cloud)) == (status == "DEPLOYED")


@pytest.mark.long
def test_racing_boots_with_one_token_get_a_hold_each(cloud, patterns):
    pattern = patterns.hold({"a": role(2)})
    options = numbered(patterns, pattern, "a", "")

    with cloud.racing():
        servers = cloud.burst(*(cloud.later(**options) for _ in range(3)))

    assert statuses(servers) == ["ACTIVE"] * 3 and not patterns.held()
    assert cloud.log.count("It takes its hold.") == 2
    shown = patterns.show(pattern)["servers"]
    assert {each["id"] for each in shown} == {each["id"] for each in servers}
