"""Shadow mode: Nova decides, and we report where we would have differed."""

import shutil
from pathlib import Path

import pytest

from nova_holistic.store import group_rules
from nova_holistic.store.database import Database
from nova_holistic.store.tables import PARTITIONS
from tests.e2e.api import get, send
from tests.e2e.harness import LIVE, SHAPE, hosts, rack_of, racks, shape
from tests.e2e.patterns import Patterns, detail
from tests.e2e.shadow import Findings, reports, send_sighup
from tests.servers import eventually, free_port

PORT = free_port()
SMALL = {"flavor": "small", "image": "blank"}

SETTINGS = {
    "holistic.mode": "shadow",
    "holistic.constraints": "no_maintenance",
    "holistic.metrics_port": str(PORT),
    "holistic.policy_dir": str(Path(__file__).with_name("one-per-host.dl")),
}
INDEXED = pytest.mark.settings(SETTINGS | {"holistic.shortlist_threshold": "1"})

pytestmark = pytest.mark.settings(SETTINGS)


def with_and_without_index(*marks):
    """``marks`` are for the run with an index, which costs a restart."""
    large = pytest.param("large", marks=[INDEXED, *marks])
    return pytest.mark.parametrize("size", ["small", large])


each_size = with_and_without_index(pytest.mark.long)


@pytest.fixture
def findings(cloud):
    """A test must wait for all of its requests, or they would count in the next."""
    return Findings(PORT)


@pytest.fixture
def switch(cloud):
    yield lambda mode: send_sighup(cloud, mode)
    send_sighup(cloud, "shadow")


@pytest.fixture
def patterns(cloud):
    found = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    yield found
    found.delete_all()


def on(cloud, host, *rules, **options):
    """An admin asks for the host. Nova's filters still run."""
    (server,) = cloud.boot(*rules, user=cloud.admin, host=host, **options)
    return server


@with_and_without_index()
def test_a_broken_rule_is_named_once_and_nothing_is_claimed(cloud, findings, size):
    group = cloud.group()
    with cloud.only("r1", "r2-h1"):
        # Nova's weighers put these on the emptiest hosts, which are all in r1.
        cloud.fill("r2-h1", vcpus=8)
        servers = cloud.boot("rack=anti-affinity", group=group, count=2)

    assert findings.of(2) == {"none": 1, "broke_rule": 1}
    assert racks(servers) == {"r1": 2}
    (line,) = reports(cloud.log)
    assert (
        f"[instance: {servers[0]['id']}] shadow broke_rule in the group {group}" in line
    )
    assert "Nova broke holistic:rack=anti-affinity (rack r1 would hold over 1)" in line
    assert "r2-h1" in line.partition("We would choose")[2]
    assert sum(cloud.vcpus_used().values()) == 10
    assert "Placed on" not in cloud.log
    new = findings.new
    assert new["seconds_count", "nova"] == new["seconds_count", "holistic"] == 2
    assert new["seconds_sum", "nova"] > 0 < new["seconds_sum", "holistic"]


@with_and_without_index()
def test_novas_claim_of_the_last_room_is_no_difference(cloud, findings, size):
    with cloud.only("r1-h1", "r2-h1"):
        cloud.boot("rack=anti-affinity", group=cloud.group(), count=2, vcpus=16)
        # Placement has no candidate, so Nova refuses before it looks at any host.
        assert cloud.refused() == ""

    assert findings.of(2) == {"none": 2}
    assert not reports(cloud.log)


@each_size
def test_of_parallel_boots_in_one_rack_all_but_the_first_are_reported(
    cloud, findings, size
):
    group = cloud.group()
    with cloud.only("r1"):
        cloud.burst(*[cloud.later("rack=anti-affinity", group=group)] * 3)

    assert findings.of(3) == {"none": 1, "broke_rule": 2}
    assert all("We would refuse: Cannot satisfy" in x for x in reports(cloud.log))


@each_size
def test_a_wish_and_a_hint_that_we_would_refuse_are_reported(cloud, findings, size):
    group = cloud.group()
    with cloud.only("r1", "r2-h1"):
        cloud.fill("r2-h1", vcpus=8)
        servers = cloud.boot("rack=soft-spread", group=group, count=2)
    cloud.boot("rack=sprad\nshadow", group=group)
    cloud.boot("size=500", group=cloud.group())

    assert findings.of(4) == {"none": 1, "worse_wish": 1, "would_refuse": 2}
    assert racks(servers) == {"r1": 2}
    wish, typo, too_many = reports(cloud.log)
    assert "Nova met a wish less well: members apart by rack." in wish
    assert "We would refuse: " in typo and "holistic:rack" in typo
    assert "holistic:size" in too_many


@each_size
def test_a_refusal_of_what_fits_is_reported(cloud, findings, size):
    """Nova starts an affinity group on the emptiest host, and never looks back."""
    with cloud.only("r1-h1", "r2-h1"):
        small, large = (cloud.admin.create_flavor(*x) for x in ((9, 64), (1, 20000)))
        on(cloud, "r1-h1", flavor=small)
        on(cloud, "r2-h1", flavor=large)
        cloud.label(["r1-h1", "r2-h1"], cpu_weight_multiplier="0")
        cloud.refused(group=cloud.group("affinity"), count=3, vcpus=3)

    assert findings.of(3) == {"none": 2, "refused_what_fits": 1}
    (line,) = reports(cloud.log)
    assert line.endswith("Nova refused what fits. We would choose r2-h1, r2-h1, r2-h1.")


@each_size
def test_moves_and_evacuations_are_judged_from_their_sources(cloud, findings, size):
    group = cloud.admin.create_group("soft-anti-affinity")
    first = on(cloud, "r1-h1", "rack=anti-affinity", group=group)
    second = on(cloud, "r3-h1", group=group)

    cloud.act(second, "os-migrateLive", LIVE | {"host": "r1-h2"})
    # A move within its rack makes nothing worse.
    cloud.act(second, "os-migrateLive", LIVE | {"host": "r1-h3"})
    cloud.act(second, "os-migrateLive", LIVE | {"host": "r3-h2"})
    cloud.lose("r1-h1")
    with cloud.only("r3-h3"):
        assert rack_of(hosts([cloud.act(first, "evacuate", {})])[0]) == "r3"

    assert findings.of(6) == {"none": 4, "broke_rule": 2}
    move, evacuation = reports(cloud.log)
    assert second["id"] in move and "(rack r1 would hold over 1)" in move
    assert first["id"] in evacuation and "(rack r3 would hold over 1)" in evacuation


@each_size
def test_a_policy_counts_as_a_rule_without_the_server_itself(cloud, findings, size):
    flavor = cloud.admin.create_flavor(name="solo")
    cloud.undo.callback(cloud.admin.compute.delete, f"/flavors/{flavor}")
    on(cloud, "r1-h1", flavor=flavor)
    second = on(cloud, "r1-h2", flavor=flavor)
    cloud.act(second, "os-migrateLive", LIVE | {"host": "r1-h3"})
    cloud.act(second, "os-migrateLive", LIVE | {"host": "r1-h1"})
    third = on(cloud, "r1-h1", flavor=flavor)

    assert findings.of(5) == {"none": 3, "broke_rule": 2}
    for server, line in zip((second, third), reports(cloud.log), strict=True):
        assert server["id"] in line and "one-per-host" in line


def test_stored_rules_partitions_and_plugins_count_as_rules(cloud, findings):
    store = Database.at(cloud.sandbox.database_url("nova_api"))
    group = cloud.admin.create_group("soft-anti-affinity")
    rules = {"holistic:rack": "partition", "holistic:partitions": "2"}
    group_rules.update(store, group, lambda _: rules)
    cloud.label(["r2-h1"], maintenance="planned")

    for host in ("r1-h1", "r1-h2"):
        on(cloud, host, group=group)
    on(cloud, "r2-h1")

    assert findings.of(3) == {"none": 1, "broke_rule": 2}
    stored, plugin = reports(cloud.log)
    assert "Nova broke holistic:rack=partition" in stored
    assert "maintenance plan (r2-h1 is due for maintenance)" in plugin
    assert not store.read(PARTITIONS.select().filter_by(group_id=group))


@pytest.mark.long
def test_members_that_name_no_partition_are_dealt_by_where_nova_put_them(
    cloud, findings
):
    group = cloud.admin.create_group("soft-anti-affinity")
    with cloud.only("r1-h1", "r1-h2", "r2-h1", "r2-h2"):
        # Nova then takes r1, r1, r2, r2, and we would deal 1, 2, 1, 2.
        for host in ("r2-h1", "r2-h2"):
            on(cloud, host, vcpus=8)
        servers = cloud.boot(
            "rack=partition", "partitions=2", user=cloud.admin, group=group, count=4
        )
    assert racks(servers[:2]) == {"r1": 2} and racks(servers[2:]) == {"r2": 2}
    assert findings.of(3) == {"none": 3}

    # The partitions may differ by one member, but not by two.
    _, sixth = (on(cloud, "r2-h3", group=group) for _ in range(2))

    assert findings.of(5) == {"none": 4, "broke_rule": 1}
    (line,) = reports(cloud.log)
    assert sixth["id"] in line and "rack r2 would hold two partitions" in line


@pytest.mark.long
def test_a_move_beside_a_server_that_named_it_is_reported(cloud, findings):
    older = on(cloud, "r1-h1")
    on(cloud, "r2-h1", f"rack:different_from={older['id']}")
    for host in ("r3-h1", "r2-h2"):
        cloud.act(older, "os-migrateLive", LIVE | {"host": host})

    assert findings.of(4) == {"none": 3, "broke_rule": 1}
    (line,) = reports(cloud.log)
    assert older["id"] in line and "another server's holistic:rack:different" in line


@pytest.mark.long
def test_cold_migrations_and_unshelves_are_judged(cloud, findings):
    group = cloud.admin.create_group("soft-anti-affinity")
    on(cloud, "r1-h1", "rack=anti-affinity", group=group)
    server = on(cloud, "r3-h1", group=group)

    for host in ("r1-h2", "r1-h3"):
        cloud.act(server, "migrate", {"host": host})
        cloud.act(server, "confirmResize")
    cloud.act(server, "shelve")
    cloud.act(server, "unshelve", {"host": "r1-h2"})

    # Only the move within the rack makes nothing worse.
    assert findings.of(5) == {"none": 3, "broke_rule": 2}


@pytest.mark.long
@pytest.mark.settings(SETTINGS | {"scheduler.max_placement_results": "1"})
def test_we_look_past_the_hosts_that_nova_was_limited_to(cloud, findings):
    (first,) = cloud.boot()
    (second,) = cloud.boot(f"rack:different_from={first['id']}")

    assert findings.of(2) == {"none": 1, "broke_rule": 1}
    assert hosts([second]) == hosts([first])
    (line,) = reports(cloud.log)
    assert "Nova broke holistic:rack:different_from" in line
    assert rack_of(line.partition("We would choose ")[2]) in {*SHAPE.rack_hosts} - {
        *racks([first])
    }


def test_the_tools_plan_but_do_not_migrate(cloud, command, findings, tmp_path):
    group = cloud.group()
    with cloud.only("r1"):
        servers = cloud.boot("rack=anti-affinity", group=group, count=2)
    findings.of(1)
    settings = get(cloud, "admin", "settings")
    program = ("--exec", shutil.which("true"), "--state", tmp_path / "state")

    assert (settings["mode"], len(settings["shadow_schedulers"])) == ("shadow", 1)
    assert "anti-affinity" in command("audit").out
    assert len(command("rebalance", "-f", "json").json["moves"]) == 1
    for words in (["rebalance"], ["rebalance", "--watch", 1], ["maintain", *program]):
        result = command(*words, "--apply")
        assert result.status == 2 and "is in shadow mode" in result.err
    assert hosts(cloud.admin.wait(s["id"] for s in servers)) == hosts(servers)
    assert not (tmp_path / "state").exists()


def test_sighup_switches_both_ways_and_ignores_a_wrong_mode(cloud, switch, findings):
    def boot():
        return cloud.start("rack=anti-affinity", group=cloud.group(), count=2)

    cloud.only("r1")
    switch("activ")
    assert "Keeping the earlier [holistic] options" in cloud.log
    assert shape(cloud.admin.wait(boot())) == [2]
    switch("active")
    assert get(cloud, "admin", "settings")["mode"] == "active"
    assert shape(cloud.admin.wait(boot())) == []
    switch("shadow")
    assert shape(cloud.admin.wait(boot())) == [2]
    assert findings.of(2) == {"broke_rule": 2}


def test_holds_from_before_the_switch_are_taken_or_expire(
    cloud, switch, patterns, findings
):
    switch("active")
    pattern = patterns.hold({"a": SMALL, "b": SMALL})
    (held, _), each = patterns.hosts(pattern).values(), patterns.held() // 2
    switch("shadow")

    path = f"/v1/patterns/{pattern['id']}/deployment"
    deployment = send(cloud, "demo", "POST", path, json={})
    for status, reason in map(detail, (patterns.try_hold({"c": SMALL}), deployment)):
        assert status == 409 and "in shadow mode" in reason
    assert patterns.plan({"c": SMALL})["fits"]
    assert hosts([patterns.boot(pattern, "a.0")]) == [held]
    assert (patterns.held(), sum(cloud.vcpus_used().values())) == (each, 2 * each)
    patterns.expire()
    eventually(lambda: not patterns.held(), "the release of the other hold")
    # Its hold has ended, so this one is Nova's to place.
    patterns.boot(pattern, "b.0")
    assert sum(findings.of(1).values()) == 1
    assert cloud.log.count("Placed on") == 1


@each_size
def test_novas_weighers_hear_of_changes_to_aggregates(cloud, findings, size):
    cloud.boot()
    host = SHAPE.hosts[-1]
    cloud.label(
        [each for each in SHAPE.hosts if each != host], ram_weight_multiplier="-9"
    )

    assert hosts(cloud.boot(vcpus=2)) == [host]
    assert findings.of(2) == {"none": 2}
