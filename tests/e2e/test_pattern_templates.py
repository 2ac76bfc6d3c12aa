"""What the API does with templates, their files and outside groups, without Heat."""

import uuid

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import send
from tests.e2e.harness import rack_of
from tests.e2e.patterns import detail, places, set_quota
from tests.e2e.test_patterns import patterns
from tests.patterns.helpers import UNKNOWN, server, template

__all__ = ["patterns"]


def post(cloud, text, path="patterns", user="demo", **fields):
    fields |= {"deploy": False} if path == "patterns" else {}
    return send(cloud, user, "POST", f"/v1/{path}", json={"text": text, **fields})


def members(group, count, **hints):
    return template(**{f"s{n}": server(group=group, **hints) for n in range(count)})


def test_an_outside_group_brings_its_policy_members_and_other_holds(cloud, patterns):
    cloud.only("r1-h1", "r1-h2")
    group = cloud.group("anti-affinity", max_server_per_host=2)
    cloud.boot(group=group)

    assert post(cloud, members(group, 4)).status_code == 409
    assert post(cloud, members(group, 2)).ok
    assert post(cloud, members(group, 2)).status_code == 409
    assert post(cloud, members(group, 1), "pattern-plans").json()["fits"]
    set_quota(cloud, server_group_members=1)
    assert "leaves 0" in detail(post(cloud, members(group, 1)))[1]
    for user, key in (("other", group), ("admin", group), ("demo", str(uuid.uuid4()))):
        status, reason = detail(post(cloud, members(key, 1), user=user))
        assert status == 400 and "line 1: the project has no server group" in reason


@pytest.mark.long
def test_an_outside_group_brings_its_stored_rules_and_partitions(cloud, patterns):
    group, rules = cloud.group(), {"rack": "partition", "partitions": "3"}
    send(cloud, "demo", "PATCH", f"/v1/groups/{group}/rules", json={"rules": rules})
    (first,) = cloud.boot(group=group)

    shown = patterns.show(post(cloud, members(group, 2)).json())

    assert [each["partition"] for each in shown["servers"]] == ["2", "3"]
    assert len({rack_of(first[HOST]), *places(shown).values()}) == 3


def test_files_are_kept_and_secrets_are_not(cloud, patterns):
    script = {"user_data": {"get_file": "/etc/hostname"}}
    inner = template(lone=server(UNKNOWN, properties=script))
    text = template(a={"type": "inner.yaml"})
    secret = "parameter_defaults: {password: correct-horse}"
    files = {"inner.yaml": inner, "/etc/hostname": "é" * 400_000, "env": secret}

    held = post(cloud, text, files=files, environment_files=["env"])

    assert held.json()["files"].keys() == {"inner.yaml", "/etc/hostname"}
    assert "horse" not in held.text + str(
        patterns.sql("SELECT * FROM holistic_patterns")
    )
    (entry,) = post(cloud, text, "pattern-plans", files=files).json()["not_held"]
    assert (entry["file"], entry["line"]) == ("inner.yaml", 1)
    assert held.json()["not_held"] == [entry] and held.json()["servers"] == []
    for fields, status, words in (
        ({"files": {"inner.yaml": inner}}, 400, "'/etc/hostname' was not sent"),
        ({"files": {"inner.yaml": ""}}, 400, "has no heat_template_version"),
        ({"parameters": {"a": "x" * 2**21}}, 400, "are over 2 MiB"),
    ):
        refused, reason = detail(post(cloud, text, **fields))
        assert refused == status and words in reason
    patterns.expire()
    assert patterns.show(held.json())["status"] == "FAILED"
