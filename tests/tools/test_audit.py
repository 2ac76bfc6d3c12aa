"""``audit --cloud`` and ``topology show --cloud``."""

import csv
import io
import uuid

import pytest

from tests.tools.helpers import EXAMPLE, group, host, members, racks


@pytest.fixture
def audit(command, save):
    def findings(**cloud):
        result = command("audit", "--cloud", save(cloud), "-f", "json")
        found = [
            (f["check"], f["subject"], f["message"]) for f in result.json["findings"]
        ]
        assert result.status == bool(found)
        return found

    return findings


def test_the_example_breaks_its_spread(command):
    result = command("audit", "--cloud", EXAMPLE, "-f", "json")

    (finding,) = result.json["findings"]
    assert (
        finding["message"] == "holistic:rack=spread is broken. By rack, it has 2 in r1."
    )
    assert result.json["exposures"] == [
        {"group": "db", "id": None, "members": 2, "domain": "r1", "lost": 2}
    ]
    assert "2 of 2" in command("audit", "--cloud", EXAMPLE).out


@pytest.mark.parametrize(
    ("policy", "rules", "kept", "broken"),
    [
        ("anti-affinity", [], "r1-h1 r1-h2", "r1-h1 r1-h1"),
        ("affinity", [], "r1-h1 r1-h1", "r1-h1 r1-h2"),
        ("soft-affinity", ["rack=affinity"], "r1-h1 r1-h2", "r1-h1 r2-h1"),
        ("soft-affinity", ["rack=anti-affinity"], "r1-h1 r2-h1", "r1-h1 r1-h2"),
        (
            "soft-affinity",
            ["rack=spread"],
            "r1-h1 r1-h1 r2-h1",
            "r1-h1 r1-h1 r1-h1 r2-h1",
        ),
        ("soft-affinity", ["rack:max_domains=2"], "r1-h1 r2-h1", "r1-h1 r2-h1 r3-h1"),
        # Kubernetes 115911: deletes leave 2, 1, 0.
        ("soft-affinity", ["rack:min_domains=3"], "r1-h1 r2-h1", "r1-h1 r1-h2 r2-h1"),
    ],
)
def test_a_rule_is_judged(audit, policy, rules, kept, broken):
    cloud = {"hosts": racks(3), "groups": [group(*rules, policy=policy)]}

    assert audit(**cloud, servers=members(*kept.split())) == []
    ((check, subject, message),) = audit(**cloud, servers=members(*broken.split()))
    assert (check, subject) == ("broken-rule", "g")
    assert (rules or [policy])[0] in message


def test_rules_come_from_members_flavors_and_defaults_but_wishes_never_break(audit):
    cloud = {"hosts": racks(2), "groups": [group("zone=soft-spread")]}
    spread, together = {"holistic:rack": "spread"}, ("r1-h1", "r1-h2")
    default = {"default_rules": ["soft-anti-affinity: rack=spread"]}

    assert not audit(**cloud, servers=members(*together))
    assert audit(**cloud, servers=members(*together, hints=spread))
    assert audit(**cloud, servers=members(*together, extra_specs=spread))
    assert audit(**cloud, **default, servers=members(*together))
    cancelled = members(*together, hints={"holistic:rack": "none"})
    assert not audit(**cloud, **default, servers=cancelled)


def test_the_other_checks(audit):
    hosts = [
        host("r1-a", allocation_ratios={"VCPU": 2}, reserved={"VCPU": 1}),
        host("r1-b", zone="az2", properties={"cpu_allocation_ratio": "0.5"}),
        host("r2-a", allocation_ratios={"VCPU": 2}),
        {"name": "bare"},
        {"name": "torn", "properties": {"rack": ["r1", "r2"]}},
    ]
    servers = members("r1-a", "r2-a", group=None, vcpus=15)
    servers[1]["hints"] = {"holistic:row": "spread"}
    held = {"host": "r1-b", "resources": {"VCPU": 3}}
    strays = [
        {"consumer": "ghost", "leaked": True, **held},
        {"consumer": "move", **held},
    ]

    found = audit(hosts=hosts, servers=servers, allocations=strays)

    assert found[:-1] == [
        ("overbooked-host", "r1-a", "15 VCPU are allocated, of 14."),
        ("overbooked-host", "r1-b", "6 VCPU are allocated, of 4."),
        (
            "leaked-allocation",
            "ghost",
            "It holds 3 VCPU on r1-b, where it has no server.",
        ),
        ("rack-spans-zones", "r1", "Of its hosts, 1 in az1, 1 in az2."),
        ("unlabelled-host", "bare", "It has no rack."),
        ("unlabelled-host", "torn", "It has 2 values of rack (r1, r2)."),
    ]
    assert found[-1][:2] == ("invalid-hint", "None-1")


def test_a_server_that_is_apart_from_the_one_it_names(audit):
    first, second = members("r1-h1", "r2-h1", group=None)
    first["id"] = str(uuid.uuid4())

    second["hints"] = {"holistic:rack:different_from": first["id"]}
    assert not audit(hosts=racks(2), servers=[first, second])
    second["hints"] = {"holistic:rack:same_as": first["id"]}
    assert "same_as is broken" in audit(hosts=racks(2), servers=[first, second])[0][2]


def test_a_bare_metal_node_in_use_is_not_overbooked(audit):
    node = host("r1-a", 1, reserved={"VCPU": 1})

    assert not audit(hosts=[node], servers=members("r1-a", group=None))


def test_the_tree_shows_its_gaps(command, save):
    path = save({"hosts": [host("r10-a"), host("r2-a"), {"name": "bare"}]})

    status, out, _ = command("topology", "show", "--cloud", path)

    words = ["zone az1", "rack r2", "r2-a", "rack r10", "zone nova", "no rack", "bare"]
    assert status == 1 and sorted(words, key=out.index) == words
    assert command("topology", "show", "--cloud", EXAMPLE).status == 0


@pytest.mark.parametrize("words", [["audit"], ["topology", "show"], ["simulate"]])
def test_names_stay_text(command, save, words):
    name = "=1+[red]\x1b[2J:smile:"
    path = save({"hosts": [{"name": name}]})
    words += [path] if words == ["simulate"] else ["--cloud", path]

    assert r"=1+[red]\x1b[2J:smile:" in command(*words).out
    if "--cloud" in words:
        _, row = csv.reader(io.StringIO(command(*words, "-f", "csv").out))
        assert r"'=1+[red]\x1b[2J:smile:" in row


@pytest.mark.parametrize(
    ("hint", "targets", "filters", "finding"),
    [
        ("same_host", ["far", "near"], None, None),
        ("same_host", ["far"], None, "The server is on r1-h1, without far."),
        ("same_host", ["far"], ["ComputeFilter"], None),
        ("same_host", ["deleted", "shelved"], None, None),
        ("different_host", ["far"], None, None),
        ("different_host", ["far", "near"], None, "The server is on r1-h1, with near."),
    ],
)
def test_novas_host_hints_are_judged(audit, hint, targets, filters, finding):
    servers = [
        {"name": "near", "host": "r1-h1"},
        {"name": "far", "host": "r1-h2"},
        {"name": "shelved", "status": "SHELVED_OFFLOADED"},
        {"name": "hinted", "host": "r1-h1", "hints": {hint: targets}},
    ]
    scheduler = {"enabled_filters": filters} if filters else {}

    found = audit(hosts=racks(1), servers=servers, scheduler=scheduler)

    broken = ("broken-rule", "hinted", f"{hint} is broken. {finding}")
    assert found == ([broken] if finding else [])
