"""``server explain``, for servers in every state."""

import json
import re
import uuid

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import HARDWARE, get, set_rules
from tests.e2e.harness import LIVE, SHAPE, failing, pausing
from tests.e2e.restrictions import INDEXED, RESTRICTED, site_filters
from tests.e2e.test_patterns import APART, PAIR, patterns
from tests.e2e.test_snapshot import down
from tests.metering import eventually
from tests.patterns.helpers import link

__all__ = ["patterns", "site_filters"]

OPERATORS_FIELDS = {"host", "hosts", "destinations", "stages", "detail"}


def explain(cloud, server):
    """As the owner, who must learn nothing of the hardware, and as the admin."""
    path = f"servers/{server['id']}/explanation"
    own, full = get(cloud, "demo", path), get(cloud, "admin", path)
    assert not HARDWARE.search(json.dumps(own)) and not OPERATORS_FIELDS & own.keys()
    return own, full


def verdicts(found):
    """By source, and by name without the servers that it names."""
    return {
        (each["source"], re.sub(r"(=| of )[0-9a-f-]{36}.*", "", each["rule"])): (
            each["holds"]
        )
        for each in found["rules"]
    }


def removed(found):
    return {each["rule"]: each["removed"] for each in found["stages"][-1]["rules"]}


def force(cloud, server, host):
    """A live migration that does not ask the scheduler."""
    body = {"os-migrateLive": LIVE | {"host": host, "force": True}}
    path = f"/servers/{server['id']}/action"
    cloud.admin.compute.post(path, json=body, microversion="2.67")
    assert cloud.admin.wait([server["id"]])[0][HOST] == host


def fail(cloud, server, action, body=None, user="admin"):
    """Ask for a move, and wait until Nova has its failure on record."""
    compute, path = getattr(cloud, user).compute, f"/servers/{server['id']}"
    compute.post(f"{path}/action", json={action: body})

    def has_failed():
        actions = compute.get(f"{path}/os-instance-actions").json()["instanceActions"]
        return actions[0]["message"] == "Error"

    eventually(has_failed, "the failure")
    return cloud.admin.wait([server["id"]])[0]


def test_a_running_server_its_rules_and_where_else_it_could_go(cloud):
    group, avoided = cloud.group("anti-affinity"), cloud.put("r2-h1")
    cloud.put("r3-h1", group=group)
    own_hint = f"rack:different_from={avoided['id']}"
    server = cloud.put("r1-h1", own_hint, group=group, availability_zone="az1")
    newer = cloud.put("r4-h1", f"host:different_from={server['id']}")
    set_rules(cloud, group, "rack=partition", "partitions=2")

    own, full = explain(cloud, server)

    assert verdicts(own) == {
        ("policy", "anti-affinity"): True,
        ("stored", "holistic:partitions=2"): None,
        ("stored", "holistic:rack=partition"): True,
        ("hint", "holistic:rack:different_from"): True,
        ("other_server", "holistic:host:different_from"): True,
        ("request", "availability_zone"): True,
    }
    assert own["partition"] in ("1", "2") and own["status"] == "ACTIVE"
    assert own["fits"] is full["fits"] is own["tried"] is own["failure"] is None
    assert sorted(full["destinations"].pop("hosts")) == ["r1-h2", "r1-h3"]
    assert full["destinations"] == {"count": 2, "reason": None}
    assert removed(full)["the group's anti-affinity policy"] == 1
    assert removed(full)["holistic:rack=partition"] == 2
    assert sum(each["removed"] for each in full["stages"]) == len(SHAPE.hosts) - 2

    force(cloud, avoided, "r1-h2")
    force(cloud, newer, "r1-h1")
    own, full = explain(cloud, server)
    broken = [each for each in full["rules"] if each["holds"] is False]
    assert [each["detail"] for each in broken] == [
        f"The server is in r1, with {avoided['id']}.",
        f"The server is in r1-h1, with {newer['id']}.",
    ]
    assert list(verdicts(own).values()).count(False) == 2


def test_every_state_has_an_answer_and_none_a_false_all_clear(cloud):
    def seen(server):
        own, full = explain(cloud, server)
        return own["status"], own["rules"][-1]["holds"], full["tried"]

    (key,) = cloud.start(availability_zone="az1", metadata=pausing("build"))
    server = {"id": key}
    cloud.paused(key, "build")
    assert seen(server)[::2] == ("BUILD", None)
    cloud.release(key, "build")
    cloud.admin.wait([key])

    cloud.act(server, "os-stop")
    assert seen(server) == ("SHUTOFF", True, "move")
    cloud.act(server, "migrate")
    assert seen(server) == ("VERIFY_RESIZE", True, None)
    cloud.act(server, "confirmResize")
    with down(cloud, "nova_cell1"):
        assert seen(server) == ("UNKNOWN", None, None)
    cloud.act(server, "shelve")
    assert seen(server) == ("SHELVED_OFFLOADED", None, "unshelve")

    with cloud.only("r2"):
        fail(cloud, server, "unshelve", user="demo")
        own, _ = explain(cloud, server)
    assert (own["failure"]["action"], own["fits"]) == ("unshelve", False)
    assert own["failure"]["cause"] == "Nova found no valid host."
    assert explain(cloud, server)[0]["fits"]
    cloud.act(server, "unshelve")
    assert explain(cloud, server)[0]["failure"] is None


@pytest.mark.long
def test_a_reference_is_not_said_to_hold_if_that_is_not_known(cloud):
    partner = cloud.put("r1-h1")
    near = cloud.put("r1-h2", f"rack:same_as={partner['id']}")
    far = cloud.put("r2-h1", f"rack:different_from={partner['id']}")
    force(cloud, near, "r3-h1")
    cloud.lose("r1-h1")
    # A host with two racks is unlabelled.
    cloud.label(["r2-h1"], rack="r1")

    (with_it,), (apart,) = (explain(cloud, each)[0]["rules"] for each in (near, far))

    assert with_it["holds"] is None and "is down" in with_it["note"]
    assert apart["holds"] is None and "not labelled" in apart["note"]


def test_a_server_with_a_cyborg_device_is_explained_without_a_dry_run(cloud):
    flavor = cloud.admin.create_flavor(1, 1024, 1, {"site:stand_in": "gpu"})
    cloud.undo.callback(cloud.admin.compute.delete, f"/flavors/{flavor}")
    (server,) = cloud.boot(flavor=flavor, availability_zone="az1")
    # The sandbox has no Cyborg to boot one with.
    cloud._sql(
        "nova_api",
        "UPDATE request_specs SET spec = replace(spec, :old, :new)",
        old="site:stand_in",
        new="accel:device_profile",
    )

    _, full = explain(cloud, server)

    assert verdicts(full) == {("request", "availability_zone=az1"): True}
    assert full["tried"] is None and "devices" in full["reason"]


@pytest.mark.long
def test_why_an_admins_move_failed_is_for_operators(cloud):
    group = cloud.group()
    server = cloud.put("r1-h1", "rack=anti-affinity", group=group)
    cloud.put("r2-h1", group=group)
    cloud.only("r2")

    for action, body, name in (
        ("os-migrateLive", LIVE, "live-migration"),
        ("migrate", None, "migrate"),
    ):
        assert fail(cloud, server, action, body)["status"] == "ACTIVE"
        own, full = explain(cloud, server)

        assert (own["failure"]["action"], own["failure"]["cause"]) == (name, None)
        assert own["fits"] is None and not own["conflict"]
        assert "holistic:rack=anti-affinity" in full["failure"]["messages"][0]
        assert full["fits"] is False and full["destinations"]["count"] == 0
        assert removed(full) == {"holistic:rack=anti-affinity": 3}

    cloud.lose("r1-h1")
    cloud.admin.compute.post(f"/servers/{server['id']}/action", json={"evacuate": {}})
    assert cloud.admin.wait([server["id"]])[0]["status"] == "ERROR"
    own, full = explain(cloud, server)
    assert full["failure"]["action"] == "evacuate"
    assert own["conflict"] == ["holistic:rack=anti-affinity"] and own["fits"] is False


def test_a_failed_resize_is_tried_with_its_new_flavor(cloud):
    (server,) = cloud.boot(metadata=failing(*SHAPE.hosts, resize=True))
    huge = cloud.admin.create_flavor(17, 1024, 1)

    fail(cloud, server, "resize", {"flavorRef": huge}, user="demo")
    own, _ = explain(cloud, server)
    assert (own["status"], own["tried"], own["fits"]) == ("ACTIVE", "resize", False)

    cloud.admin.compute.delete(f"/flavors/{huge}")
    own, _ = explain(cloud, server)
    assert own["fits"] is None and "flavor is not on record" in own["reason"]

    fail(cloud, server, "resize", {"flavorRef": cloud.flavor(2)}, user="demo")
    eventually(lambda: explain(cloud, server)[0]["fits"], "the last alternate")
    own, full = explain(cloud, server)
    assert "A host was chosen" in own["failure"]["cause"]
    assert full["failure"]["messages"] and "messages" not in own["failure"]


def test_a_patterns_rules_and_uplinks(cloud, patterns):
    with cloud.only("r1-h1", "r2-h1"):
        pattern = patterns.hold(PAIR, rules=APART, links=[link("a", "b", 200)])
        first, second = (patterns.boot(pattern, name) for name in ("a.0", "b.0"))
    cloud.label([first[HOST]], uplink_mbps="100")
    tie = ("pattern", "rack=anti-affinity between a and b")
    uplinks = ("pattern", "the uplinks of the racks")

    before = verdicts(explain(cloud, first)[0])
    force(cloud, second, first[HOST])
    after = verdicts(explain(cloud, first)[0])

    assert (before[tie], before[uplinks]) == (True, False)
    assert (after[tie], after[uplinks]) == (False, True)
    force(cloud, second, "r3-h1")
    cloud.label([first[HOST]], rack="r3")
    assert verdicts(explain(cloud, first)[0])[tie] is None


@pytest.mark.long
@pytest.mark.parametrize(
    "index",
    [
        pytest.param("off", marks=pytest.mark.settings(RESTRICTED)),
        pytest.param("on", marks=pytest.mark.settings(INDEXED)),
    ],
)
def test_the_operators_policies_and_limit_and_novas_hints(cloud, index):
    solo = cloud.admin.create_flavor(1, 1024, 1, name="solo")
    cloud.undo.callback(cloud.admin.compute.delete, f"/flavors/{solo}")
    other = cloud.put("r1-h2", flavor=solo)
    avoided = cloud.put("r2-h1")
    third = cloud.put("r3-h1")
    hints = {"different_host": avoided["id"]}
    server = cloud.put("r1-h1", flavor=solo, hints=hints)
    expected = {
        ("hint", "different_host"),
        ("project", "this cloud's rack limit per project"),
        ("datalog", "a placement policy of this cloud"),
    }

    own, full = explain(cloud, server)

    assert verdicts(own) == dict.fromkeys(expected, True)
    assert removed(full)["max_racks_per_project=3"] == 3
    assert "r1-h2" not in full["destinations"]["hosts"]
    assert index == "on" or removed(full)["the policy one-per-host"] == 1

    force(cloud, other, "r1-h1")
    force(cloud, avoided, "r1-h1")
    cloud.put("r2-h1")
    force(cloud, cloud.put("r3-h2"), "r4-h1")
    own, full = explain(cloud, server)

    assert verdicts(own) == dict.fromkeys(expected, False)
    assert verdicts(full)["datalog", "one-per-host"] is False
    assert [x["moves"] for x in own["rules"] if x["source"] == "project"] == [None]
    assert verdicts(explain(cloud, third)[1])["datalog", "one-per-host"] is True


@pytest.mark.long
@pytest.mark.settings(RESTRICTED)
def test_novas_hints_do_not_tell_whether_another_projects_server_exists(cloud):
    (foreign,) = cloud.boot(user=cloud.other)
    seen = []
    for named in (foreign["id"], str(uuid.uuid4())):
        (server,) = cloud.boot(hints={"different_host": named})
        rule = explain(cloud, server)[0]["rules"][0]
        seen.append((rule["holds"], rule["note"]))

    assert seen[0] == seen[1] and seen[0][0] is None
