"""The soak's checker on made-up states: each finding fires, and only when it should."""

import dataclasses
from collections import Counter

import pytest

from nova_holistic.sandbox.soak import checker, facts
from nova_holistic.sandbox.soak.checker import Checker, Finding
from nova_holistic.sandbox.soak.facts import (
    Group,
    Host,
    Outcome,
    Round,
    Server,
    Snapshot,
)
from nova_holistic.sandbox.soak.report import Report
from nova_holistic.sandbox.soak.rules import hard_rules
from nova_holistic.sandbox.soak.workload import TENANTS, Workload

ONE = {"VCPU": 1}
#: Racks a, b and c of two hosts, each of which holds three servers.
HOSTS = {
    f"{rack}{n}": Host({"host": f"{rack}{n}", "rack": rack}, {"VCPU": 3})
    for rack in "abc"
    for n in "12"
}
FREE = Group("soft-anti-affinity")


def rack(*rules):
    hints = dict(f"holistic:rack{rule}".split("=") for rule in rules)
    return Group("soft-anti-affinity", hints)


def state(places, extra=()):
    """``"a1 - b2"``: member s0 is on a1, s1 nowhere and s2 on b2, each claimed."""
    hosts = {f"s{n}": host for n, host in enumerate(places.split()) if host != "-"}
    return Snapshot(
        {name: Server("ACTIVE", host, ONE) for name, host in hosts.items()},
        dict.fromkeys([*hosts.items(), *extra], ONE),
        {"g": frozenset(hosts)},
    )


def failed(kind, server, reason="No valid host was found."):
    return Outcome(kind, server, "g", ONE, reason)


def found(round, group=FREE):
    return [each.kind for each in Checker(HOSTS, {"g": group}).findings(round)]


def with_room(round, group=FREE):
    return [o.server for o in Checker(HOSTS, {"g": group}).failed_with_room(round)]


@pytest.mark.parametrize(
    ("group", "before", "kept", "broken"),
    [
        (Group("anti-affinity"), "a1", "a1 a2", "a1 a1"),
        (Group("anti-affinity"), "a1 a2", "b1 b2", "b1 b1"),
        (Group("anti-affinity", {}, 2), "", "a1 a1", "a1 a1 a1"),
        (Group("affinity"), "", "a1 a1", "a1 a2"),
        (rack("=affinity"), "a1 a1", "a1 a2", "a1 b1"),
        (rack("=anti-affinity"), "a1", "a1 b1", "a1 a2"),
        (rack("=spread"), "", "a1 a2 b1", "a1 a1 a2 b1"),
        (rack("=spread", ":min_domains=3"), "", "a1 a2 b1 c1", "a1 a2 b1 b2"),
        (rack(":max_servers=2"), "a1 a2", "a1 a2 b1", "a1 a2 a1"),
        (rack(":min_domains=2"), "a1", "a1 b1", "a1 a2"),
        (rack(":max_domains=2"), "a1 b1", "a1 b1 b2", "a1 b1 c1"),
        # Broken already, as by deletes: it must only not get worse.
        (rack("=spread"), "a1 a1 a2", "a1 a1 a2 b1", "a1 a1 a2 a2"),
        (rack("=anti-affinity"), "a1 a2 b1", "a2 a2 b1", "a1 a2 a1"),
        (rack("=affinity"), "a1 b1", "a1 b1 b2", "a1 b1 c1"),
    ],
)
def test_a_decision_that_breaks_a_rule_is_found(group, before, kept, broken):
    def judge(after):
        return set(found(Round(state(before), state(after)), group))

    assert judge(kept) == set()
    assert judge(broken) == {
        checker.RULE_BROKEN if group.hints else checker.POLICY_BROKEN
    }


def test_a_delete_may_leave_a_rule_broken():
    round = Round(state("a1 a2 b1"), state("a1 a2 -"))

    assert found(round, rack("=spread")) == []


def test_only_a_topology_rule_lets_a_member_flee_a_dead_host():
    round = Round(state("a1 a1"), state("a1 b1"), down=frozenset(["a1"]))
    anchored = Round(state("a1 a2"), state("b1 a2"), down=frozenset(["a1"]))

    assert found(round, rack("=affinity")) == []
    assert found(round, Group("affinity")) == [checker.POLICY_BROKEN]
    assert found(anchored, rack("=affinity")) == [checker.RULE_BROKEN]


def test_a_dead_workers_claim_excuses_those_who_counted_it():
    unanswered = (failed(facts.BOOT, "s2", "MessagingTimeout"),)

    def judge(ghost):
        after = state("a1 a2", [("s2", ghost)])
        round = Round(state(""), after, unanswered, killed_worker=True)
        return found(round, rack("=spread"))

    assert judge("b1") == [checker.LEAKED_BY_KILL]
    assert judge("a1") == [checker.RULE_BROKEN, checker.LEAKED_BY_KILL]


def test_an_overbooked_host_is_found_in_either_account_and_once():
    full, over = state("a1 a1 a1"), state("a1 a1 a1 a1")
    only_in_nova = dataclasses.replace(over, allocations=full.allocations)
    only_in_placement = dataclasses.replace(over, servers=full.servers)

    assert found(Round(state(""), full)) == []
    assert found(Round(full, over)) == [checker.OVERBOOKED]
    assert checker.OVERBOOKED in found(Round(full, only_in_nova))
    assert checker.OVERBOOKED in found(Round(full, only_in_placement))
    assert found(Round(over, over)) == []


@pytest.mark.parametrize(
    ("allocations", "kinds"),
    [
        ({}, [checker.LOST]),
        ({("s0", "a1"): {"DISK_GB": 1}}, [checker.LOST, checker.LEAKED]),
        ({("s0", "a2"): ONE}, [checker.LOST, checker.LEAKED]),
        ({("s0", "a1"): {"VCPU": 2}}, [checker.LEAKED]),
        ({("s0", "a1"): ONE, ("migration", "a2"): ONE}, [checker.LEAKED]),
    ],
)
def test_allocations_must_match_the_servers(allocations, kinds):
    after = dataclasses.replace(state("a1"), allocations=allocations)

    assert found(Round(state("a1"), after)) == kinds


def test_an_evacuations_source_is_held_only_while_its_host_is_down():
    round = Round(state("a1"), state("b1", [("s0", "a1")]))

    assert found(dataclasses.replace(round, down=frozenset(["a1"]))) == []
    assert found(round) == [checker.LEAKED]


@pytest.mark.parametrize(
    ("killed", "reason", "kind"),
    [
        (True, "MessagingTimeout", checker.LEAKED_BY_KILL),
        (False, "MessagingTimeout", checker.LEAKED),
        (True, "No valid host was found.", checker.LEAKED),
    ],
)
def test_a_leak_is_a_killed_workers_only_if_it_left_no_answer(killed, reason, kind):
    outcomes = (failed(facts.BOOT, "s0", reason),)
    round = Round(state(""), state("", [("s0", "a1")]), outcomes, killed_worker=killed)

    assert found(round) == [kind]


def test_failures_share_the_room_that_there_was():
    boots = (failed(facts.BOOT, "s2"), failed(facts.BOOT, "s3"))
    round = Round(state("a1 b1"), state("a1 b1"), boots)
    nearly_full = state(" ".join([*HOSTS] * 3)[3:])
    others = (failed(facts.BOOT, "x"), failed(facts.BOOT, "y"))

    assert with_room(round) == ["s2", "s3"]
    assert with_room(round, rack("=anti-affinity")) == ["s2"]
    assert with_room(Round(nearly_full, nearly_full, others)) == ["x"]


def test_room_that_was_not_there_throughout_does_not_count():
    group = rack("=anti-affinity")
    move = failed(facts.LIVE, "s0")
    down = frozenset(["a2"])
    there_and_back = Outcome(facts.COLD, "s1", "g", ONE, visited="c1")

    def judge(after, *outcomes):
        return with_room(Round(state("a1 b1"), state(after), outcomes, down), group)

    assert judge("a1 b1", move) == ["s0"]
    assert judge("a1 c1", move) == []
    assert judge("a1 b1", move, there_and_back) == []


@pytest.mark.parametrize(
    ("failures", "faults", "kind", "passed"),
    [
        (0, 0, None, True),
        (1, 0, None, False),
        (5, 1, checker.LEAKED_BY_KILL, True),
        (6, 1, None, False),
        (0, 1, checker.LEAKED, False),
    ],
)
def test_the_verdict(failures, faults, kind, passed):
    bad = [failed(facts.BOOT, "s")] * failures
    good = [Outcome(facts.BOOT, "s", None, ONE)] * (100 - failures)
    findings = [Finding(kind, "")] if kind else []

    report = Report(Counter(["kill"] * faults), good + bad, bad, findings)

    assert report.as_json()["passed"] is passed


def test_a_rule_that_the_checker_does_not_know_is_not_passed_over():
    with pytest.raises(ValueError, match="holistic:rack:same_as"):
        hard_rules(rack(":same_as=x"))


def test_a_seed_fixes_the_steps_and_deletes_keep_to_their_own_groups():
    now = state(" ".join([*HOSTS] * 2))
    owners = {name: n % len(TENANTS[:4]) for n, name in enumerate(now.servers)}

    def steps(seed):
        return Workload(seed, HOSTS).steps(100, now, owners, frozenset(["a1"]))

    assert steps(1) == steps(1) != steps(2)
    kinds = set()
    for seed in range(20):
        deleting = {s.tenant for s in steps(seed) if s.kind == facts.DELETE}
        assert not deleting & {s.tenant for s in steps(seed) if s.kind != facts.DELETE}
        kinds |= {step.kind for step in steps(seed)}
    assert kinds == {facts.BOOT, facts.DELETE, facts.COLD, facts.LIVE, facts.EVACUATE}


def test_a_failure_that_left_a_claim_had_room():
    boot = (failed(facts.BOOT, "x", "MessagingTimeout"),)
    full = " ".join([*HOSTS] * 3)
    # A delete made way for it.
    after = state(f"- {full[3:]}", [("x", "a1")])

    assert with_room(Round(state(full), after, boot, killed_worker=True)) == ["x"]
