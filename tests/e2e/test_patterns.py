"""Plans, holds and boots on them, with the default database and without Heat."""

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import CALLERS, HARDWARE, PATTERN_ROUTES, get, send
from tests.e2e.harness import LIVE, SHAPE, rack_of
from tests.e2e.patterns import Patterns, detail, places
from tests.metering import eventually
from tests.patterns.helpers import link, role

PAIR = {"a": role(), "b": role()}
LINKED = [link("a", "b")]
APART = [{"between": ["a", "b"], "rack": "anti-affinity"}]


@pytest.fixture
def patterns(cloud):
    found = Patterns(cloud, f"sqlite:///{cloud.sandbox.directory}/data/nova_api.db")
    yield found
    found.delete_all()


def test_each_route_for_each_caller(cloud, patterns):
    text = {"text": '{"servers": {"a": {"flavor": "small", "image": "blank"}}}'}
    bodies = {
        "pattern-plans": text,
        "patterns": text | {"deploy": False},
        "deployment": {},
    }

    for route, expected in PATTERN_ROUTES.items():
        for user, status in zip(CALLERS, expected, strict=True):
            key = patterns.hold(PAIR)["id"] if "{" in route else ""
            method, path = route.format(pattern=key).split()
            body = bodies[path.split("/")[-1]] if method == "POST" else None
            reply = send(cloud, user, method, path, json=body)

            assert reply.status_code == status, (route, user, reply.text)
            assert user in CALLERS[:2] or not HARDWARE.search(reply.text), route
        patterns.delete_all()
    patterns.hold(PAIR)
    assert send(cloud, "other", "GET", "/v1/patterns").json() == {"patterns": []}


def test_a_link_a_rule_across_roles_and_a_pin_each_change_the_placement(patterns):
    def racks(servers, **others):
        return list(places(patterns.plan(servers, **others)).values())

    pinned = {"a": role(pin={"rack": "r4"}), "b": role()}
    each = {"a": role(2, pin=[{"host": "r2-h3"}, {"host": "r1-h1"}])}

    assert len(set(racks(PAIR, links=LINKED))) == 1
    # As near as the rule allows: in one zone.
    assert set(racks(PAIR, links=LINKED, rules=APART)) in ({"r1", "r3"}, {"r2", "r4"})
    assert racks(pinned) != racks(pinned, links=LINKED) == ["r4", "r4"]
    assert racks(pinned, links=LINKED, rules=APART) == ["r4", "r2"]
    assert places(patterns.plan(each), "host") == {"a-0": "r2-h3", "a-1": "r1-h1"}
    assert detail(patterns.try_hold(pinned)) == (
        403,
        "Policy does not allow you to use pin.",
    )


def test_an_uplink_limit_counts_other_patterns_and_changes_the_placement(
    cloud, patterns
):
    cloud.label(SHAPE.rack_hosts["r3"], uplink_mbps="150")
    servers = {"a": role(pin={"rack": "r1"}), "b": role()}
    asked = {"links": LINKED, "rules": APART, "user": "admin"}

    first = patterns.hold(servers, **asked)
    patterns.boot(first, "b.0", user=cloud.admin)

    assert places(first)["b"] == "r3" and first["traffic"]["rack"] == 100
    assert places(patterns.plan(servers, **asked))["b"] in ("r2", "r4")
    with cloud.only("r1", "r3"):
        assert "the uplinks of the racks" in patterns.plan(servers, **asked)["reason"]


def test_a_refusal_gives_its_reason_and_makes_nothing(cloud, patterns):
    wide = {"a": role(5, rules={"rack": "anti-affinity"}), "b": role()}
    spread = {name: role(3, rules={"rack": "anti-affinity"}) for name in "ab"}

    for servers, others, status, words in (
        (wide, {}, 409, "For a: Cannot satisfy holistic:rack=anti-affinity."),
        (spread, {"rules": APART}, 409, "with rack=anti-affinity between a and b"),
        ({"a": role(13, "whole-host")}, {}, 409, "There are not enough hosts"),
        ({"a": role(flavor="smal")}, {}, 400, "line 1: no flavor is named 'smal'; did"),
        ({"a": role(image="none")}, {}, 400, "no image is named 'none'"),
        ({"a": role(key_name="none")}, {}, 400, "no key pair is named 'none'"),
        ({"a": role(networks="none")}, {}, 400, "no network is named 'none'"),
        ({"a": role(zone="az3")}, {}, 400, "no availability zone is named 'az3'"),
    ):
        refused, reason = detail(patterns.send(servers, **others))
        assert refused == status and words in reason
    assert not patterns.listed() and not cloud.vcpus_used()


def test_a_token_serves_its_own_project_and_its_own_kind_of_server(cloud, patterns):
    cloud.only("r1-h1", "r1-h2")
    pattern = patterns.hold({"a": role(flavor="large")})
    (held,) = patterns.hosts(pattern).values()
    unknown = cloud.refused("hold=none.0")

    assert cloud.refused(**patterns.start(pattern, "a.0"), user=cloud.other) == unknown
    assert "for one server" in cloud.refused(**patterns.start(pattern, "a.0"), count=2)
    assert patterns.held() == 8
    assert patterns.boot(pattern, "a.0", flavor="whole-host")[HOST] != held
    assert sum(cloud.vcpus_used().values()) == 16


def test_a_spread_group_boots_on_its_holds_in_any_order(cloud, patterns):
    cloud.only("r1", "r2")
    pattern = patterns.hold({"a": role(4, rules={"rack": "spread"})})
    planned, group = patterns.hosts(pattern), cloud.group()

    for name in sorted(planned, key=planned.get):
        assert (
            patterns.boot(pattern, name.replace("-", "."), group)[HOST] == planned[name]
        )
    assert not patterns.held()


def test_when_a_held_host_dies_its_server_goes_elsewhere_within_the_rules(
    cloud, patterns
):
    cloud.only("r1-h1", "r1-h2", "r2-h1", "r2-h2")
    pattern = patterns.hold({"a": role(flavor="large"), "b": role()}, rules=APART)
    planned = patterns.hosts(pattern)
    rack = rack_of(planned["a"])
    (spare,) = {f"{rack}-h1", f"{rack}-h2"} - {planned["a"]}
    # The weighers now prefer the rack that is held for the other role.
    cloud.fill(spare, vcpus=8)
    cloud.lose(planned["a"])

    assert patterns.boot(pattern, "a.0")[HOST] == spare
    assert patterns.held() == 1


def test_a_role_with_affinity_leaves_a_dead_host_together(cloud, patterns):
    pattern = patterns.hold({"a": role(2, rules={"host": "affinity"})})
    cloud.lose(patterns.hosts(pattern)["a-0"])
    group = cloud.group("affinity")

    assert len({patterns.boot(pattern, f"a.{n}", group)[HOST] for n in (0, 1)}) == 1


def test_a_rule_across_roles_binds_moves_and_is_audited_and_mended(
    cloud, patterns, command
):
    cloud.only("r1-h1", "r2-h1", "r2-h2")
    pattern = patterns.hold({"a": role(), "b": role(), "c": role()}, rules=APART)
    servers = [patterns.boot(pattern, name) for name in ("a.0", "b.0")]
    mover, stayer = sorted(servers, key=lambda server: server[HOST])

    assert cloud.act(mover, "os-migrateLive", LIVE)[HOST] == "r1-h1"
    forced = {"os-migrateLive": {**LIVE, "host": stayer[HOST], "force": True}}
    cloud.admin.compute.post(
        f"/servers/{mover['id']}/action", json=forced, microversion="2.67"
    )
    cloud.admin.wait([mover["id"]])

    found = command("audit", "-f", "json").json["findings"]
    (finding,) = (each for each in found if each["check"] != "unlabelled-host")
    assert "rack=anti-affinity between a and b is broken" in finding["message"]
    assert [m["to"] for m in command("rebalance", "-f", "json").json["moves"]] == [
        "r1-h1"
    ]


def test_the_explanation_of_a_patterns_server_names_the_patterns_rule(cloud, patterns):
    with cloud.only("r1", "r2"):
        pattern = patterns.hold(PAIR, rules=APART)
    first = patterns.boot(pattern, "a.0")
    cloud.only(rack_of(first[HOST]))
    (second,) = cloud.admin.wait(cloud.start(**patterns.start(pattern, "b.0")))

    found = get(cloud, "demo", f"servers/{second['id']}/explanation")

    assert second["status"] == "ERROR" and not found["fits"]
    assert found["conflict"] == ["rack=anti-affinity between a and b"]


def test_a_deleted_hold_is_repaired_and_an_expired_one_released(cloud, patterns):
    pattern = patterns.hold(PAIR)
    for (hold,) in patterns.sql(
        f"SELECT id FROM holistic_holds WHERE pattern = '{pattern['id']}'"
    ):
        cloud.admin.placement.delete(f"/allocations/{hold}")

    assert eventually(lambda: patterns.held() == 2, "the repair")
    patterns.expire()

    assert not patterns.held() and "expired" in patterns.show(pattern)["reason"]
    patterns.delete_all()
    assert eventually(
        lambda: not patterns.sql("SELECT id FROM holistic_holds"), "the purge"
    )
