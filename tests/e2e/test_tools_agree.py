"""The planning tools keep to the scheduler's hosts, settings and policies."""

import json
import os
import signal
import time
from collections import Counter

import pytest
import yaml
from keystoneauth1 import exceptions

from nova_holistic.live.service import CloudError, NotInCatalog, Service
from tests.e2e.api import send, set_rules
from tests.e2e.harness import LIVE, SHAPE, hosts, rack_of
from tests.e2e.restrictions import (
    INDEXED,
    RESTRICTED,
    ask_for_numa_node,
    flavor_with,
    give_numa_node,
    give_trait,
    image_with,
    site_filters,
)
from tests.e2e.test_rebalance import JSON, enable_afterwards, now

__all__ = ["enable_afterwards", "site_filters"]
pytestmark = pytest.mark.settings(RESTRICTED)

RACKS = SHAPE.rack_hosts


@pytest.fixture
def snapshot(command, tmp_path):
    def take():
        path = tmp_path / "cloud.yaml"
        assert command("snapshot", path).status == 0
        return path

    return take


def boot(cloud, host, **options):
    return cloud.boot(user=cloud.admin, host=host, **options)


def destinations(result):
    return [each["to"] for each in result.json["moves"]]


def topics(result):
    return {each["what"] for each in result.json.get("left_out", ())}


def test_the_only_rack_with_an_extra_spec_cannot_fail(cloud, command, snapshot):
    cloud.label(RACKS["r1"], ssd="true")
    flavor = flavor_with(cloud, {"aggregate_instance_extra_specs:ssd": "true"})
    (server,) = boot(cloud, "r1-h1", flavor=flavor)

    result = command("simulate", snapshot(), "--fail", "rack=r1", *JSON)

    assert result.status == 1 and not result.json["placements"]
    assert not topics(result)
    cloud.lose(*RACKS["r1"])
    assert cloud.act(server, "evacuate", {})["status"] == "ERROR"


@pytest.mark.long
def test_nova_accepts_the_order_of_evacuation_that_is_printed(cloud, command, snapshot):
    (leader,) = boot(cloud, "r1-h1", vcpus=2)
    cloud.only("r1")
    (follower,) = cloud.boot(vcpus=6, hints={"same_host": [leader["id"]]})
    (other,) = boot(cloud, "r1-h1", vcpus=6)
    # Only r1-h2 has room for the pair, and Nova's weighers would send `other` there.
    cloud.fill("r1-h2", vcpus=8)
    cloud.fill("r1-h3", vcpus=10)

    result = command("simulate", snapshot(), "--fail", "r1-h1", *JSON)

    assert (result.status, result.json["order_status"]) == (0, "found")
    planned = {each["id"]: each["host"] for each in result.json["placements"]}
    cloud.lose("r1-h1")
    too_early = cloud.act(follower, "evacuate", {"host": planned[follower["id"]]})
    assert too_early["status"] == "ERROR"
    for key in result.json["order"]:
        cloud.act({"id": key}, "evacuate", {"host": planned[key]})
    assert hosts(now(cloud, [leader, follower, other])) == ["r1-h2", "r1-h2", "r1-h3"]


def test_a_server_that_nova_will_not_evacuate_is_refused(cloud, command, snapshot):
    plain, shared, with_port = boot(cloud, "r1-h1", count=3)
    (with_tpm,) = boot(
        cloud, "r1-h1", imageRef=image_with(cloud, {"hw_tpm_version": "2.0"})
    )
    cloud.attach_share(shared)
    network = {"id": "net", "label": "net", "subnets": []}
    port = {"id": plain["id"], "vnic_type": "accelerator-direct", "network": network}
    cloud._sql(
        "nova_cell1",
        "UPDATE instance_info_caches SET network_info = :ports"
        " WHERE instance_uuid = :server",
        ports=json.dumps([port]),
        server=with_port["id"],
    )

    result = command("simulate", snapshot(), "--fail", "r1-h1", *JSON)

    reasons = {each["id"]: each["reason"] for each in result.json["refusals"]}
    cloud.lose("r1-h1")
    for server, cause in (
        (shared, "share"),
        (with_port, "accelerator"),
        (with_tpm, "TPM"),
    ):
        with pytest.raises(exceptions.HttpError, match=f"(?i){cause}"):
            cloud.act(server, "evacuate", {})
        assert cause in reasons.get(server["id"], ""), result.json
    assert [each["id"] for each in result.json["placements"]] == [plain["id"]]


def set_cell_disabled(cloud, is_disabled):
    """The scheduler reads the cells again on SIGHUP."""
    update = "UPDATE cell_mappings SET disabled = :value WHERE name != 'cell0'"
    cloud._sql("nova_api", update, value=is_disabled)
    os.kill(cloud.sandbox._running_state().processes["nova"].pid, signal.SIGHUP)
    for _ in range(300):
        settings = send(cloud, "admin", "GET", "/v1/settings").json()
        if bool(settings["disabled_cells"]) == is_disabled:
            return
        time.sleep(0.2)
    pytest.fail("The scheduler did not read the cells again")


def test_a_disabled_cell_takes_evacuations_but_no_boots(cloud, command, snapshot):
    (server,) = boot(cloud, "r1-h1")
    try:
        set_cell_disabled(cloud, True)
        file = snapshot()
        assert cloud.admin.wait(cloud.admin.boot())[0]["status"] == "ERROR"
    finally:
        set_cell_disabled(cloud, False)
    found = yaml.safe_load(file.read_text())
    (entry,) = found["servers"]
    alike = {key: entry[key] for key in ("flavor", "image", "project")}
    found["servers"].append({"name": "new", **alike})
    file.write_text(json.dumps(found))

    result = command("simulate", file, "--fail", "r1-h1", *JSON)

    assert [each["id"] for each in result.json["placements"]] == [server["id"]]
    assert [each["server"] for each in result.json["refusals"]] == ["new"]


@pytest.mark.long
def test_an_images_trait_chooses_the_host(cloud, command, snapshot):
    give_trait(cloud, "CUSTOM_FAST", "r1-h1", "r3-h2")
    image = image_with(cloud, {"trait:CUSTOM_FAST": "required"})
    boot(cloud, "r1-h1", imageRef=image)
    cloud.fill("r3-h2", vcpus=8)
    file, drain = snapshot(), ("rebalance", "--drain", "r1-h1", *JSON)

    simulated = command("simulate", file, "--fail", "r1-h1", *JSON)

    assert [each["host"] for each in simulated.json["placements"]] == ["r3-h2"]
    assert destinations(command(*drain)) == ["r3-h2"]
    assert destinations(command(*drain, "--cloud", file)) == ["r3-h2"]


@pytest.mark.long
def test_a_drain_passes_over_isolated_hosts_at_the_first_try(cloud, command):
    isolated = ["r1-h1", "r1-h3"]
    # Or the planner would prefer it, for having the same properties as the source.
    cloud.label(["r1-h2"], ssd="true")
    give_trait(cloud, "CUSTOM_LICENSED", *isolated)
    cloud.label(isolated, **{"trait:CUSTOM_LICENSED": "required"})
    cloud.fill("r1-h2", vcpus=8)
    servers = boot(cloud, "r3-h1", count=2)
    preview = command("rebalance", "--drain", "rack=r3", *JSON)

    result = command("rebalance", "--drain", "rack=r3", "--apply", *JSON)

    assert result.status == 0 and not result.json["failures"]
    assert destinations(preview) == hosts(now(cloud, servers)) == ["r1-h2"] * 2


def test_a_snapshot_is_audited_as_the_live_cloud_is(cloud, command, snapshot, tmp_path):
    cloud.put("r1-h1")
    cloud.put("r1-h1", user=cloud.other)
    projects = [each["tenant_id"] for each in cloud.admin.servers()]
    # These facts mean something only under the scheduler's own policy.
    facts = tmp_path / "facts.dl"
    facts.write_text('site:apart("{}", "{}", "rack")'.format(*projects))

    live = command("audit", "--policy", facts, *JSON)
    offline = command("audit", "--policy", facts, "--cloud", snapshot(), *JSON)

    assert "projects-apart" in json.dumps(live.json["findings"])
    assert (offline.status, offline.out) == (live.status, live.out)


@pytest.mark.long
def test_a_snapshot_keeps_servers_in_the_zones_of_their_volumes(
    cloud, command, snapshot
):
    boot(cloud, "r1-h1")
    cloud.only("r1-h1", "r2")
    drain = ("rebalance", "--drain", "r1-h1", *JSON)

    assert command(*drain).status == command(*drain, "--cloud", snapshot()).status == 1


def test_a_snapshot_has_the_settings_the_hints_and_the_capacities(cloud, command):
    cloud.label(["r2-h1"], max_instances_per_host="2")
    (first,) = cloud.boot()
    cloud.boot(hints={"different_host": [first["id"]]}, name="apart")

    found = command("snapshot", *JSON).json

    assert found["scheduler"]["max_racks_per_project"] == 3
    assert "DifferentHostFilter" in found["scheduler"]["enabled_filters"]
    (apart,) = (each for each in found["servers"] if each["name"] == "apart")
    assert first["id"] in apart["hints"]["different_host"]
    limits = {each["name"]: each["max_instances"] for each in found["hosts"]}
    assert limits == dict.fromkeys(SHAPE.hosts, 50) | {"r2-h1": 2}
    assert all("eligibility" in each for each in found["servers"] + found["flavors"])


def no_api(path, reply):
    raise NotInCatalog("cannot reach nova-holistic-api: it is not in the catalog")


def older_release(path, reply):
    return {key: value for key, value in reply.items() if key != "scheduler"}


def no_right_to_ask(path, reply):
    if path == "/v1/eligible-hosts":
        raise CloudError("Policy does not allow it", 403)
    return reply


@pytest.mark.parametrize(
    ("api", "unknown"),
    [
        (no_api, {"settings", "policies", "filters", "stored-rules"}),
        (older_release, {"settings", "filters"}),
        (no_right_to_ask, {"filters"}),
    ],
)
def test_what_could_not_be_learnt_is_named(
    cloud, command, snapshot, monkeypatch, api, unknown
):
    boot(cloud, "r1-h1")
    cloud.group()
    call = Service.call

    def changed(self, method, path, *args, **query):
        reply = call(self, method, path, *args, **query)
        return api(path, reply) if path.startswith("/v1/") else reply

    monkeypatch.setattr(Service, "call", changed)

    assert topics(command("rebalance", "--drain", "r1-h1", *JSON)) == unknown
    assert topics(command("simulate", snapshot(), "--fail", "r1-h1", *JSON)) == unknown
    assert "Nova's filters were not run" in command("snapshot").err


@pytest.mark.long
def test_a_preview_plans_around_numa_nodes_that_are_too_small(cloud, command):
    servers = boot(cloud, "r1-h1", count=2)
    for server in servers:
        ask_for_numa_node(cloud, server)
    # Each server has 1,024 MB. The planner would rather use the two empty hosts.
    for host, memory in {"r1-h2": 512, "r1-h3": 512, "r3-h1": 1024}.items():
        give_numa_node(cloud, host, memory)
    cloud.fill("r3-h1", "r3-h2", vcpus=8)
    drain = ("rebalance", "--drain", "r1-h1", *JSON)

    one_fits = command(*drain)
    give_numa_node(cloud, "r3-h2", 1024)
    both_fit = command(*drain)

    assert destinations(one_fits) == ["r3-h1"] and one_fits.status == 1
    assert sorted(destinations(both_fit)) == ["r3-h1", "r3-h2"]
    assert not topics(both_fit)
    assert hosts(now(cloud, servers)) == ["r1-h1"] * 2


@pytest.mark.long
def test_an_applied_plan_is_not_refused_for_want_of_a_numa_node(cloud, command):
    (server,) = boot(cloud, "r1-h1")
    ask_for_numa_node(cloud, server)
    for host, memory in {"r1-h2": 512, "r1-h3": 512, "r3-h1": 1024}.items():
        give_numa_node(cloud, host, memory)
    cloud.fill("r3-h1", vcpus=8)

    result = command("rebalance", "--drain", "r1-h1", "--apply", *JSON)

    assert result.status == 0 and not result.json["failures"]
    assert hosts(now(cloud, [server])) == ["r3-h1"]


@pytest.mark.settings(INDEXED)
def test_a_rule_gives_way_for_a_named_host_that_the_index_takes_for_full(cloud):
    group = cloud.admin.create_group("soft-anti-affinity")
    options = {"user": cloud.admin, "group": group}
    cloud.boot("rack=affinity", host="r1-h1", **options)
    (server,) = cloud.boot(host="r1-h2", **options)
    # A host's row lags behind Placement after its servers have left.
    cloud._change_node("r2-h2", "vcpus_used = 16")
    cloud.undo.callback(cloud._change_node, "r2-h2", "vcpus_used = 0")
    cloud.lose("r1-h2")

    moved = cloud.act(server, "evacuate", {"host": "r2-h2"})

    assert hosts([moved]) == ["r2-h2"]


def test_novas_host_hints_see_a_live_migration_at_once(cloud):
    target = cloud.put("r2-h1")
    cloud.put("r2-h2")
    cloud.only("r2-h1", "r2-h2")
    assert hosts([cloud.act(target, "os-migrateLive", LIVE)]) == ["r2-h2"]

    assert hosts(cloud.boot(hints={"different_host": [target["id"]]})) == ["r2-h1"]
    assert hosts(cloud.boot(hints={"same_host": [target["id"]]})) == ["r2-h2"]


@pytest.mark.long
def test_a_mixed_group_is_given_partitions_and_separated(cloud, command, snapshot):
    group = cloud.group()
    cloud.undo.callback(cloud.demo.compute.delete, f"/os-server-groups/{group}")
    # These two racks are in one zone, which no server may leave here.
    places = [f"r{rack}-h{nth}" for rack in (1, 3) for nth in (1, 2)]
    ids = [boot(cloud, host, group=group)[0]["id"] for host in places + places[:2]]
    rules = ("rack=partition", "partitions=2", "rack:in=r1,r3")
    assert set_rules(cloud, group, *rules, user="admin").ok

    def broken(*words):
        findings = command("audit", *words, *JSON).json["findings"]
        return [each for each in findings if each["check"] == "broken-rule"]

    (finding,) = broken()
    assert "The stored rule holistic:rack=partition is broken" in finding["message"]
    assert broken("--cloud", snapshot()) == [finding]

    done = command("rebalance", "--apply", *JSON)

    assert done.status == 0 and len(done.json["moves"]) == 1, done
    saved = yaml.safe_load(snapshot().read_text())
    members = [each for each in saved["servers"] if each["id"] in ids]
    layout = Counter((rack_of(each["host"]), each["partition"]) for each in members)
    assert list(layout.values()) == [3, 3]
    assert not broken()
