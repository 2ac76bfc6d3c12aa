"""Setting and unsetting a group's stored rules, and what the API then shows."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e import test_shadow
from tests.e2e.api import (
    HARDWARE,
    add_reader,
    get,
    refusal,
    send,
    set_rules,
    stored,
    unset_rules,
)
from tests.e2e.harness import pausing, rack_of, racks, shape
from tests.e2e.shadow import Findings
from tests.e2e.test_snapshot import down


def by_rule(reply):
    return {each["rule"]: each for each in reply["rules"]}


def vendordata(cloud, server):
    body = {"instance-id": server["id"]}
    return send(cloud, "service", "POST", "/v1/vendordata", json=body).json()


@contextlib.contextmanager
def store_out_of_reach(cloud):
    tables = ("holistic_group_rules", "holistic_partitions")
    for name in tables:
        cloud._sql("nova_api", f"ALTER TABLE {name} RENAME TO away_{name}")
    try:
        yield
    finally:
        for name in tables:
            cloud._sql("nova_api", f"ALTER TABLE away_{name} RENAME TO {name}")


def test_a_rule_beats_old_hints_outlives_the_members_and_goes_with_the_group(cloud):
    group = cloud.group()
    old = cloud.boot("rack=affinity", group=group, count=3)

    answer = set_rules(cloud, group, "Rack=Anti_Affinity")

    shown = by_rule(answer.json())["holistic:rack=anti-affinity"]
    assert (shown["source"], shown["holds"], shown["moves"]) == ("stored", False, 2)
    assert not HARDWARE.search(answer.text) and "rebalance" not in answer.text
    full = by_rule(get(cloud, "admin", f"groups/{group}/rules"))[shown["rule"]]
    assert full["detail"] == f"By rack, it has 3 in {rack_of(old[0][HOST])}."
    assert full["repair"] == "nova-holistic rebalance --mend"

    cloud.demo.delete(each["id"] for each in old)
    assert shape(cloud.boot("rack=affinity", group=group, count=2)) == [1, 1]
    assert by_rule(get(cloud, "demo", f"groups/{group}/rules"))[shown["rule"]]["holds"]

    assert stored(cloud, group) == {"holistic:rack": "anti-affinity"}
    cloud.demo.compute.delete(f"/os-server-groups/{group}")
    assert stored(cloud, group) == {}
    assert refusal(set_rules(cloud, group, "rack=spread"))[0] == 404


def test_a_reader_may_read_but_not_write(cloud):
    add_reader(cloud)
    group = cloud.group()
    set_rules(cloud, group, "rack=spread", "zone=none")

    assert refusal(set_rules(cloud, group, "rack=affinity", user="reader"))[0] == 403
    assert refusal(unset_rules(cloud, group, user="reader"))[0] == 403
    assert list(by_rule(get(cloud, "reader", f"groups/{group}/rules")))[1:] == [
        "holistic:rack=spread",
        "holistic:zone=none",
    ]


def test_a_bad_change_names_its_cause_and_changes_nothing(cloud):
    group = cloud.group("anti-affinity")
    path = f"/v1/groups/{group}/rules"
    send(cloud, "demo", "PATCH", path, json={"rules": {"rack:max_domains": 2}})

    for rule, words in {
        "rack=sprad": "Did you mean spread",
        "rakc=spread": "Did you mean holistic:rack",
        "rack=": "needs a value",
        "rack:max_servers=0": "whole number",
        "rack:max_servers=1.5": "whole number",
        "partitions=33": "from 1 to 32",
        "size=3": "not a rule of a group",
        "partition=a": "not a rule of a group",
        f"rack:same_as={group}": "not a rule of a group",
        "rack:min_domains=3": "contradiction",
        "host=affinity": "anti-affinity policy",
        "power=spread": "no host has a power",
        "rack:in=r1,r9": "no rack is named 'r9'",
        "host:in=r1-h1,r1-h9": "no host is named 'r1-h9'",
    }.items():
        reply = set_rules(cloud, group, "zone=soft-spread", rule, user="admin")
        assert refusal(reply)[0] == 400 and words in refusal(reply)[1], rule
    for method, options in (
        ("PATCH", {"json": {"rules": {}}}),
        ("PATCH", {"json": {"rules": {"rack": None}}}),
        ("PATCH", {"json": {"rules": {"rack": ["spread", "affinity"]}}}),
        ("DELETE", {"params": {"key": ["rack:max_domains", "rakc"]}}),
        ("DELETE", {"params": {"key": "rack:max_domains=2"}}),
        # None of these may be taken to mean every rule.
        ("DELETE", {"params": {"key": ""}}),
        ("DELETE", {"params": {"keys": "rack"}}),
        ("DELETE", {"json": {"key": "rack"}}),
    ):
        assert send(cloud, "demo", method, path, **options).status_code == 400, options
    assert unset_rules(cloud, group, "zone").ok
    assert stored(cloud, group) == {"holistic:rack:max_domains": "2"}


def test_only_an_admin_sets_removes_or_sees_the_names_of_in(cloud):
    group = cloud.group()
    probes = {refusal(set_rules(cloud, group, f"rack:in={n}")) for n in ("r1", "r9")}
    assert [status for status, _ in probes] == [403]
    set_rules(cloud, group, "rack:in=R3,r4", "zone=soft-spread", user="admin")

    replies = [
        set_rules(cloud, group, "rack:in=r1"),
        unset_rules(cloud, group, "RACK:IN"),
        set_rules(cloud, group, "rack:min_domains=9"),
        set_rules(cloud, group, "rack=none"),
    ]
    assert set(racks(cloud.boot(group=group, count=3))) <= {"r3", "r4"}
    replies.append(unset_rules(cloud, group))

    assert [each.status_code for each in replies] == [403, 403, 400, 200, 200]
    assert not any(HARDWARE.search(each.text) for each in replies)
    assert "2" not in refusal(replies[2])[1]
    assert stored(cloud, group) == {"holistic:rack:in": "r3,r4"}
    assert unset_rules(cloud, group, user="admin").ok and not stored(cloud, group)


def test_existing_members_are_dealt_and_their_partitions_shown(cloud):
    group = cloud.group()
    servers = cloud.boot("rack:max_domains=2", "rack=spread", group=group, count=4)
    assert vendordata(cloud, servers[0])["partition"] is None
    assert "partitions=N" in refusal(set_rules(cloud, group, "rack=partition"))[1]

    answer = set_rules(cloud, group, "rack=partition", "partitions=2").json()

    assert by_rule(answer)["holistic:rack=partition"]["holds"]
    recorded = get(cloud, "admin", "settings")["stored_groups"][group]["partitions"]
    assert Counter(recorded.values()) == {"1": 2, "2": 2}
    guest, first = vendordata(cloud, servers[0]), servers[0]["id"]
    for shown in (guest, get(cloud, "demo", f"groups/{group}/locality")):
        assert {m["server"]: m["partition"] for m in shown["members"]} == recorded
    own = get(cloud, "demo", f"servers/{first}/locality")
    assert own["partition"] == guest["partition"] == recorded[first]
    assert "partitions=N" in refusal(unset_rules(cloud, group, "partitions"))[1]

    joining = {"flavor": "small", "hints": {"group": group}}
    with store_out_of_reach(cloud):
        degraded = vendordata(cloud, servers[0])
        paths = (f"groups/{group}/locality", f"servers/{first}/locality")
        located = [get(cloud, "demo", path) for path in paths]
        failures = [
            set_rules(cloud, group, "zone=spread"),
            unset_rules(cloud, group),
            send(cloud, "admin", "POST", "/v1/dry-runs", json=joining),
            *(
                send(cloud, "admin", "GET", f"/v1/{path}")
                for path in (
                    f"groups/{group}/rules",
                    f"servers/{first}/explanation",
                    "settings",
                )
            ),
        ]

    assert "partition" not in str([degraded, located])
    assert located[1]["locality"] == own["locality"]
    assert degraded["locality"] == guest["locality"] and len(degraded["members"]) == 4
    ((status, text),) = set(map(refusal, failures))
    assert status == 503 and "database" in text
    assert unset_rules(cloud, group).ok
    assert vendordata(cloud, servers[0])["partition"] is None


def test_a_guest_gets_the_partition_that_it_named_under_a_stock_scheduler(cloud):
    group = cloud.group()
    (server,) = cloud.boot("rack=partition", "partition=a", group=group)
    query = "DELETE FROM holistic_partitions WHERE group_id = :key"
    cloud._sql("nova_api", query, key=group)

    assert vendordata(cloud, server)["partition"] == "a"


def test_partitions_are_shown_without_asking_placement_about_each_build(cloud):
    group = cloud.group()
    server = cloud.put("r1-h1", "rack=partition", "partitions=1", group=group)
    (building,) = cloud.start(group=group, metadata=pausing("build"))
    cloud.paused(building, "build")

    cloud._sql("placement", "ALTER TABLE allocations RENAME TO away")
    try:
        shown = send(cloud, "demo", "GET", f"/v1/servers/{server['id']}/locality")
        guest = vendordata(cloud, server)
    finally:
        cloud._sql("placement", "ALTER TABLE away RENAME TO allocations")

    cloud.release(building, "build")
    cloud.admin.wait([building])
    assert shown.json().get("partition") == guest.get("partition") == "1"


def test_members_on_unlabelled_hosts_are_not_said_to_be_apart(cloud):
    group = cloud.group()
    first = cloud.put("r1-h1", group=group)
    cloud.put("r1-h2", group=group)
    cloud.label([first[HOST]], power="a")

    answer = set_rules(cloud, group, "power=anti-affinity", "power:max_domains=2")

    _, apart, together = answer.json()["rules"]
    assert apart["holds"] is None and "not labelled" in apart["note"]
    assert together["holds"]
    cloud.label(["r1-h2"], power="b")
    assert get(cloud, "demo", f"groups/{group}/rules")["rules"][1]["holds"]


def test_moves_do_not_give_away_the_number_in_a_flavor(cloud):
    group, flavor = cloud.group(), cloud.flavor(1, "rack:min_domains=3")
    set_rules(cloud, group, "rack=none")
    with cloud.only("r1"):
        cloud.boot(group=group, flavor=flavor, count=4)

    own = set_rules(cloud, group, "rack=spread", "rack:max_servers=3").json()

    full = get(cloud, "admin", f"groups/{group}/rules")
    assert [each["moves"] for each in full["rules"][1:]] == [2, 1, 2]
    assert [each["moves"] for each in own["rules"][1:]] == [None, 1, None]


def test_a_rule_is_not_said_to_hold_while_a_build_may_end_elsewhere(cloud):
    group = cloud.group()
    (building,) = cloud.start(group=group, metadata=pausing("build"))
    cloud.paused(building, "build")

    _, during = set_rules(cloud, group, "host=anti-affinity").json()["rules"]
    cloud.release(building, "build")
    cloud.admin.wait([building])

    assert during["holds"] is None and "being built" in during["note"]
    assert get(cloud, "demo", f"groups/{group}/rules")["rules"][1]["holds"]


def test_nothing_is_said_to_hold_or_dealt_while_a_cell_is_down(cloud):
    group = cloud.group()
    cloud.boot(group=group)

    with down(cloud, "nova_cell1"):
        answer = set_rules(cloud, group, "rack=partition", "partitions=2").json()

    shown = by_rule(answer)["holistic:rack=partition"]
    assert shown["holds"] is None and "cannot be read" in shown["note"]
    assert not get(cloud, "admin", "settings")["stored_groups"][group]["partitions"]


def test_a_key_whose_level_is_gone_is_shown_and_can_be_removed(cloud):
    group = cloud.group()
    set_rules(cloud, group, "rack=spread")
    cloud._sql(
        "nova_api",
        "UPDATE holistic_group_rules SET rules = :rules WHERE group_id = :key",
        rules='{"holistic:row": "spread", "holistic:row:in": "r1"}',
        key=group,
    )

    shown = get(cloud, "demo", f"groups/{group}/rules")

    keys = [each["key"] for each in shown["invalid"]]
    assert keys == ["holistic:row", "holistic:row:in"]
    assert not HARDWARE.search(str(shown))
    assert unset_rules(cloud, group, "row").json()["invalid"] == shown["invalid"][1:]


def test_updates_at_once_lose_none_and_never_contradict(cloud):
    check_updates_at_once(cloud)


def check_updates_at_once(cloud):
    group = cloud.group()
    rules = [f"{level}:max_servers=5" for level in ("zone", "rack", "host")]
    rivals = ["rack:min_domains=3", "rack:max_domains=2"]

    with ThreadPoolExecutor(5) as pool:
        replies = pool.map(lambda rule: set_rules(cloud, group, rule), rivals + rules)
        codes = [each.status_code for each in replies]

    assert sorted(codes[:2]) == [200, 400]
    assert {f"{key}={value}" for key, value in stored(cloud, group).items()} == {
        f"holistic:{rule}" for rule in (*rules, rivals[codes.index(200)])
    }


@pytest.mark.settings(test_shadow.SETTINGS)
def test_in_shadow_mode_rules_are_set_and_judged_but_not_enforced(cloud):
    findings, group = Findings(test_shadow.PORT), cloud.group()
    with cloud.only("r1"):
        first, _ = cloud.boot(group=group, count=2)
    # Or this boot would count among the findings of the next test.
    findings.of(1)

    answer = set_rules(cloud, group, "rack=anti-affinity").json()

    assert not answer["enforced"] and answer["rules"][1]["holds"] is False
    explained = get(cloud, "admin", f"servers/{first['id']}/explanation")
    # A move within its own rack makes nothing worse.
    assert explained["destinations"]["count"] == 11
    assert explained["rules"][1]["moves"] == 1
    assert len(unset_rules(cloud, group).json()["rules"]) == 1
