"""Draining a cloud in which Nova will not move every server to every host."""

import uuid
from collections import Counter

import pytest

from nova_holistic.cli import rebalancing
from nova_holistic.live import eligibility
from nova_holistic.live.connection import Connection
from nova_holistic.live.service import Service
from nova_holistic.rebalance.migrations import Migrations
from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import SHAPE, hosts, racks
from tests.e2e.restrictions import give_trait, image_with
from tests.e2e.test_patterns import LINKED, patterns, role
from tests.e2e.test_rebalance import JSON, enable_afterwards, now

__all__ = ["enable_afterwards", "patterns"]

DRAIN = ("rebalance", "--drain", "r1-h1", *JSON)


def boot(cloud, *rules, host="r1-h1", **options):
    return cloud.boot(*rules, user=cloud.admin, host=host, **options)


def reasons(result):
    return {each["subject"]: each["reason"] for each in result.json["unmended"]}


def actions(cloud, server):
    listed = cloud.admin.compute.get(f"/servers/{server['id']}/os-instance-actions")
    return [each["action"] for each in listed.json()["instanceActions"]]


def unmovable(cloud):
    (shared,) = boot(cloud, name="shared")
    cloud.attach_share(shared)
    return [shared, *boot(cloud, name="tpm", flavor=cloud.tpm_flavor())]


@pytest.mark.parametrize(
    "can_estimate", [True, pytest.param(False, marks=pytest.mark.long)]
)
def test_servers_that_nova_refuses_are_reported_and_the_rest_move(
    cloud, command, monkeypatch, can_estimate
):
    stuck, free = unmovable(cloud), boot(cloud, count=2)
    if not can_estimate:
        monkeypatch.setattr(Migrations, "refusal", lambda *_: None, raising=False)

    result = command(*DRAIN, "--apply")

    assert result.status == 1 and reasons(result).keys() == {"shared", "tpm"}
    assert "instances that have shares" in reasons(result)["shared"]
    assert "not supported for vTPM-enabled" in reasons(result)["tpm"]
    assert len(result.json["failures"]) == (0 if can_estimate else 2)
    assert hosts(now(cloud, stuck)) == ["r1-h1"] * 2
    assert "r1-h1" not in hosts(now(cloud, free))


@pytest.fixture
def writes(monkeypatch):
    """How often the tools send each of Nova's paths anything but a GET."""
    sent, call = [], Service.call

    def counted(self, method, path, *args, **query):
        sent.extend([path] if method != "GET" and self.title == "Nova" else [])
        return call(self, method, path, *args, **query)

    monkeypatch.setattr(Service, "call", counted)
    return lambda: Counter(sent)


def test_a_preview_foresees_novas_refusals_and_only_reads(cloud, command, writes):
    servers = now(cloud, [*unmovable(cloud), *boot(cloud, name="free")])

    result = command(*DRAIN)

    assert reasons(result) == {
        "shared": "shared is refused by Nova: it has a share",
        "tpm": "tpm is refused by Nova: it has a vTPM",
    }
    assert [each["server"] for each in result.json["moves"]] == ["free"]
    assert not writes()

    # Nor does the question that --apply puts to Nova leave a trace.
    nova = Migrations(Connection(None))
    assert [bool(nova.refusal(each["id"])) for each in servers] == [True, True, False]
    assert now(cloud, servers) == servers
    assert [actions(cloud, each) for each in servers] == [["create"]] * 3


def test_a_group_is_not_split_by_a_member_that_cannot_follow(cloud, command):
    group = cloud.admin.create_group("soft-anti-affinity")
    members = boot(cloud, "rack=affinity", group=group)
    members += boot(cloud, group=group, host="r1-h2", flavor=cloud.tpm_flavor())
    members += boot(cloud, group=group, host="r1-h3")

    result = command("rebalance", "--drain", "rack=r1", "--apply", *JSON)

    assert result.status == 1 and racks(now(cloud, members)) == {"r1": 3}


def test_a_watcher_does_not_ask_again_in_each_round(
    cloud, command, monkeypatch, tmp_path, writes
):
    stuck, rounds, once = unmovable(cloud), [], rebalancing.once

    def two_rounds(*args):
        rounds.append(once(*args))
        if len(rounds) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(rebalancing, "once", two_rounds)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    result = command(*DRAIN, "--apply", "--watch", "0.01")

    asked = {path: n for path, n in writes().items() if path.endswith("/action")}
    assert asked == {f"/servers/{each['id']}/action": 1 for each in stuck}
    assert result.out.count("instances that have shares") == 2


@pytest.mark.long
def test_servers_that_the_scheduler_turns_away_close_no_host(
    cloud, command, monkeypatch
):
    """Without the scheduler's answers, the planner does not see the image's trait."""
    monkeypatch.setattr(eligibility, "ask", lambda *_: None)
    give_trait(cloud, "CUSTOM_ONLY_HERE", "r1-h1")
    picky = image_with(cloud, {"trait:CUSTOM_ONLY_HERE": "required"})
    stuck, free = boot(cloud, count=4, imageRef=picky), boot(cloud, count=2)
    cloud.only("r1-h1", "r2")

    result = command(*DRAIN, "--apply", "--concurrency", "1")

    assert racks(now(cloud, free)) == {"r2": 2} and not result.json["complete"]
    assert reasons(result).keys() == {each["name"] for each in stuck}
    assert all("No valid host was found" in each for each in reasons(result).values())


def test_no_move_to_an_older_hypervisor_is_planned(cloud, command):
    servers = boot(cloud, count=2)
    cloud.upgrade_hypervisors("r1-h1")
    assert ["older" in each for each in reasons(command(*DRAIN)).values()] == [True] * 2
    cloud.upgrade_hypervisors("r4-h2")

    result = command(*DRAIN, "--apply")

    assert result.status == 0 and not result.json["failures"]
    assert hosts(now(cloud, servers)) == ["r4-h2"] * 2


@pytest.mark.long
@pytest.mark.settings({"workarounds.skip_hypervisor_version_check_on_lm": "true"})
def test_any_version_will_do_where_nova_skips_that_check(cloud, command):
    servers = boot(cloud)
    cloud.upgrade_hypervisors("r1-h1")

    assert command(*DRAIN, "--apply").status == 0
    assert hosts(now(cloud, servers)) != ["r1-h1"]


def provider_of(cloud, host):
    return next(each["uuid"] for each in cloud.providers() if each["name"] == host)


def add_gpu(cloud, host, trait):
    placement, child = cloud.admin.placement, str(uuid.uuid4())
    path, parent = f"/resource_providers/{child}", provider_of(cloud, host)
    body = {"name": child, "uuid": child, "parent_provider_uuid": parent}
    placement.post("/resource_providers", json=body)
    cloud.undo.callback(placement.delete, path)
    placement.put(f"/traits/{trait}")
    for generation, (what, value) in enumerate(
        {"inventories": {"VGPU": {"total": 1}}, "traits": [trait, "OWNER_NOVA"]}.items()
    ):
        body = {what: value, "resource_provider_generation": generation}
        placement.put(f"{path}/{what}", json=body)


def test_a_server_goes_to_a_free_gpu_of_its_own_type(cloud, command):
    def gpu_server(host):
        specs = {"resources:VGPU": "1", "trait:CUSTOM_FAST": "required"}
        flavor = cloud.admin.create_flavor(1, 1024, 1, specs)
        return boot(cloud, host=host, flavor=flavor)

    for host in ("r1-h1", "r1-h2", "r4-h3"):
        add_gpu(cloud, host, "CUSTOM_FAST")
    for host in ("r1-h2", "r1-h3"):
        add_gpu(cloud, host, "CUSTOM_SLOW")
    server, _ = gpu_server("r1-h1"), gpu_server("r1-h2")

    result = command(*DRAIN, "--apply")

    assert result.status == 0 and not result.json["failures"]
    assert now(cloud, server)[0][HOST] == "r4-h3"


@pytest.mark.long
def test_a_drain_heeds_a_patterns_links_and_the_audit_finds_an_overload(
    cloud, command, patterns
):
    def overloads():
        found = command("audit", *JSON).json["findings"]
        return [e["subject"] for e in found if e["check"] == "overloaded-uplink"]

    cloud.label(SHAPE.hosts, uplink_mbps="50")
    with cloud.only("r1"):
        pattern = patterns.hold({"a": role(), "b": role()}, links=LINKED)
    servers = [patterns.boot(pattern, name) for name in ("a.0", "b.0")]

    result = command("rebalance", "--drain", "rack=r1", "--apply", *JSON)

    assert result.status == 0 and not result.json["failures"] and not overloads()
    (home,) = racks(servers := now(cloud, servers))
    assert home != "r1"

    # Before microversion 2.68, an admin can force a move past the scheduler.
    away = "r2" if home != "r2" else "r3"
    body = {"host": f"{away}-h1", "block_migration": "auto", "force": True}
    path = f"/servers/{servers[0]['id']}/action"
    cloud.admin.compute.post(path, json={"os-migrateLive": body}, microversion="2.67")
    now(cloud, servers)
    assert sorted(overloads()) == sorted([home, away])

    assert command("rebalance", "--apply").status == 0 and not overloads()
