"""The soak's checker on made-up states: each finding fires, and only when it should."""

import dataclasses
from collections import Counter

import pytest

from nova_holistic.sandbox.initial_resources import FLAVORS
from nova_holistic.sandbox.soak import checker, facts, leaks
from nova_holistic.sandbox.soak.checker import Checker, SoakFinding
from nova_holistic.sandbox.soak.facts import (
    GroupRequest,
    Observation,
    ObservedHost,
    ObservedServer,
    OperationResult,
    RelationHint,
    SoakRound,
)
from nova_holistic.sandbox.soak.report import Report
from nova_holistic.sandbox.soak.rules import hard_rules
from nova_holistic.sandbox.soak.workload import MAX_CORES, NEW, TENANTS, Workload

ONE = {"VCPU": 1}
#: Racks a, b and c of two hosts, each of which holds three servers.
HOSTS = {
    f"{rack}{n}": ObservedHost(
        {"host": f"{rack}{n}", "rack": rack}, {"VCPU": 3, "DISK_GB": 9}
    )
    for rack in "abc"
    for n in "12"
}
FREE = GroupRequest("soft-anti-affinity")


def rack(*rules):
    hints = dict(f"holistic:rack{rule}".split("=") for rule in rules)
    return GroupRequest("soft-anti-affinity", hints)


def state(places, extra=()):
    """``"a1 - b2"``: member s0 is on a1, s1 nowhere and s2 on b2, each claimed."""
    hosts = {f"s{n}": host for n, host in enumerate(places.split()) if host != "-"}
    return Observation(
        {name: ObservedServer("ACTIVE", host, ONE) for name, host in hosts.items()},
        dict.fromkeys([*hosts.items(), *extra], ONE),
        {"g": frozenset(hosts)},
    )


def failed(kind, server, reason="No valid host was found."):
    return OperationResult(kind, server, "g", ONE, reason)


def found(round, group=FREE):
    findings = Checker(HOSTS, {"g": group}).findings(round)
    leaked = [checker.LEAKED for _ in checker.strays(round)]
    return [*(each.kind for each in findings), *leaked]


def with_room(round, group=FREE):
    return [o.server for o in Checker(HOSTS, {"g": group}).failed_with_room(round)]


@pytest.mark.parametrize(
    ("group", "before", "kept", "broken"),
    [
        (GroupRequest("anti-affinity"), "a1", "a1 a2", "a1 a1"),
        (GroupRequest("anti-affinity"), "a1 a2", "b1 b2", "b1 b1"),
        (GroupRequest("anti-affinity", {}, 2), "", "a1 a1", "a1 a1 a1"),
        (GroupRequest("affinity"), "", "a1 a1", "a1 a2"),
        (rack("=affinity"), "a1 a1", "a1 a2", "a1 b1"),
        (rack("=anti-affinity"), "a1", "a1 b1", "a1 a2"),
        (rack("=spread"), "", "a1 a2 b1", "a1 a1 a2 b1"),
        (rack("=spread", ":min_domains=3"), "", "a1 a2 b1 c1", "a1 a2 b1 b2"),
        (rack(":max_servers=2"), "a1 a2", "a1 a2 b1", "a1 a2 a1"),
        (rack(":min_domains=2"), "a1", "a1 b1", "a1 a2"),
        (rack(":max_domains=2"), "a1 b1", "a1 b1 b2", "a1 b1 c1"),
        (
            GroupRequest("soft-affinity", {"holistic:host": "affinity"}),
            "a1",
            "a1 a1",
            "a1 a2",
        ),
        # Broken already, as by deletes: it must only not get worse.
        (rack("=spread"), "a1 a1 a2", "a1 a1 a2 b1", "a1 a1 a2 a2"),
        (rack("=anti-affinity"), "a1 a2 b1", "a2 a2 b1", "a1 a2 a1"),
        (rack("=affinity"), "a1 b1", "a1 b1 b2", "a1 b1 c1"),
    ],
)
def test_a_decision_that_breaks_a_rule_is_found(group, before, kept, broken):
    def judge(after):
        return set(found(SoakRound(state(before), state(after)), group))

    assert judge(kept) == set()
    assert judge(broken) == {
        checker.RULE_BROKEN if group.hints else checker.POLICY_BROKEN
    }


def test_a_delete_may_leave_a_rule_broken():
    round = SoakRound(state("a1 a2 b1"), state("a1 a2 -"))

    assert found(round, rack("=spread")) == []


def test_only_a_topology_rule_lets_a_member_flee_a_dead_host():
    round = SoakRound(state("a1 a1"), state("a1 b1"), down=frozenset(["a1"]))
    anchored = SoakRound(state("a1 a2"), state("b1 a2"), down=frozenset(["a1"]))

    assert found(round, rack("=affinity")) == []
    assert found(round, GroupRequest("affinity")) == [checker.POLICY_BROKEN]
    assert found(anchored, rack("=affinity")) == [checker.RULE_BROKEN]


def test_a_dead_workers_claim_excuses_those_who_counted_it():
    unanswered = (failed(facts.BOOT, "s2", "MessagingTimeout"),)

    def judge(ghost):
        after = state("a1 a2", [("s2", ghost)])
        round = SoakRound(state(""), after, unanswered)
        return found(round, rack("=spread"))

    assert judge("b1") == [checker.LEAKED]
    assert judge("a1") == [checker.RULE_BROKEN, checker.LEAKED]


@pytest.mark.parametrize(
    ("group", "after", "kind"),
    [
        (GroupRequest("anti-affinity"), "a1 a1", checker.POLICY_BROKEN),
        (rack(":max_servers=1"), "a1 a2", checker.RULE_BROKEN),
        (rack("=affinity"), "a1 c2", checker.RULE_BROKEN),
    ],
)
def test_a_member_whose_move_got_no_answer_counts_where_it_stayed(group, after, kind):
    move = (failed(facts.LIVE, "s0", "MessagingTimeout"),)
    round = SoakRound(state("a1"), state(after), move, leaks={("s0", "c1"): ONE})

    assert found(round, group) == [kind]
    if group.hints:
        assert found(dataclasses.replace(round, down=frozenset(["a1"])), group) == []


@pytest.mark.parametrize("how", ["visited", "tried"])
def test_a_host_that_a_member_left_again_must_have_kept_the_limit(how):
    def judge(host, *others):
        move = OperationResult(facts.COLD, "s1", "g", ONE, **{how: host})
        round = SoakRound(state("a1 b1"), state("a1 b1"), (move, *others))
        return found(round, rack("=anti-affinity"))

    assert judge("a2") == [checker.RULE_BROKEN]
    assert judge("b2") == judge("c1") == []
    # The other member may have been away at the time.
    assert judge("a2", OperationResult(facts.COLD, "s0", "g", ONE, visited="c1")) == []


def test_an_overbooked_host_is_found_in_either_account_and_once():
    full, over = state("a1 a1 a1"), state("a1 a1 a1 a1")
    only_in_nova = dataclasses.replace(over, allocations=full.allocations)
    only_in_placement = dataclasses.replace(over, servers=full.servers)

    assert found(SoakRound(state(""), full)) == []
    assert found(SoakRound(full, over)) == [checker.OVERBOOKED]
    assert checker.OVERBOOKED in found(SoakRound(full, only_in_nova))
    assert checker.OVERBOOKED in found(SoakRound(full, only_in_placement))
    assert found(SoakRound(over, over)) == []


@pytest.mark.parametrize(
    ("allocations", "kinds"),
    [
        ({}, [checker.LOST]),
        ({("s0", "a1"): {"DISK_GB": 1}}, [checker.LOST, checker.LEAKED]),
        ({("s0", "a2"): ONE}, [checker.LOST, checker.LEAKED]),
        ({("s0", "a1"): {"VCPU": 2}}, [checker.LEAKED]),
        ({("s0", "a1"): ONE, ("migration", "a2"): ONE}, [checker.LEAKED]),
        ({("migration", "a1"): ONE}, [checker.LEAKED]),
        ({("migration", "a2"): ONE}, [checker.LOST, checker.LEAKED]),
    ],
)
def test_allocations_must_match_the_servers(allocations, kinds):
    after = dataclasses.replace(state("a1"), allocations=allocations)

    assert found(SoakRound(state("a1"), after)) == kinds


def test_a_claim_that_a_migration_held_is_lost_unless_the_server_gets_it_back():
    held = dataclasses.replace(state("a1"), allocations={("migration", "a1"): ONE})
    freed = dataclasses.replace(state("a1"), allocations={})

    assert found(SoakRound(held, state("a1"))) == []
    assert found(SoakRound(held, freed)) == [checker.LOST]


def test_a_migrations_claim_stands_for_only_one_server():
    after = dataclasses.replace(state("a1 a1"), allocations={("migration", "a1"): ONE})

    assert found(SoakRound(state("a1 a1"), after)) == [checker.LOST, checker.LEAKED]


def test_an_evacuations_source_is_held_only_while_its_host_is_down():
    round = SoakRound(state("a1"), state("b1", [("s0", "a1")]))

    assert found(dataclasses.replace(round, down=frozenset(["a1"]))) == []
    assert found(round) == [checker.LEAKED]


def test_a_first_host_excuses_nothing_once_the_server_is_built_elsewhere():
    def judge(after, failure):
        boot = OperationResult(facts.BOOT, "s2", "g", ONE, failure, tried="b1")
        return found(SoakRound(state(""), state(after), (boot,)), rack("=spread"))

    assert judge("a1 a2 a1", None) == [checker.RULE_BROKEN]
    assert judge("a1 a2", "Exhausted all hosts") == []


@pytest.mark.parametrize(
    ("is_same", "before", "kept", "broken"),
    [
        # s1 names s0, whose build failed on b2 if it is new.
        (True, "", "a1 a2", "a1 b1"),
        (False, "", "a1 b1", "a1 a2"),
        (True, "a1 a1", "a1 a2", "a1 b1"),
        # The target moved too, perhaps afterwards.
        (True, "a1", "c1 a2", "c1 b1"),
        # Broken already, by the target's move.
        (True, "a1 b1", "a1 b2", "a1 c1"),
    ],
)
def test_a_server_that_names_another_must_keep_to_it(is_same, before, kept, broken):
    outcomes = (
        OperationResult(facts.BOOT, "s0", None, ONE, tried="b2"),
        OperationResult(
            facts.BOOT, "s1", None, ONE, relation=RelationHint("rack", is_same, "s0")
        ),
    )

    assert found(SoakRound(state(before), state(kept), outcomes)) == []
    assert found(SoakRound(state(before), state(broken), outcomes)) == [
        checker.RULE_BROKEN
    ]


def test_a_refusal_had_room_only_where_the_named_server_allowed():
    def judge(places, is_same):
        relation = RelationHint("host", is_same, "s0")
        boot = OperationResult(facts.BOOT, "x", None, ONE, "refused", relation=relation)
        return with_room(SoakRound(state(places), state(places), (boot,)))

    assert judge("a1 a1", True) == judge("a1 a1 a1", False) == ["x"]
    assert judge("a1 a1 a1", True) == judge("", False) == []


def test_a_failed_build_must_be_retried_unless_it_has_a_hard_rule():
    boot = (
        OperationResult(facts.BOOT, "x", "g", ONE, "Exhausted all hosts", tried="a1"),
    )
    round = SoakRound(state(""), state(""), boot)

    assert with_room(round) == ["x"]
    assert with_room(round, rack("=anti-affinity")) == []


def test_an_older_hypervisor_is_no_room_for_a_live_migration():
    hosts = HOSTS | {"a1": dataclasses.replace(HOSTS["a1"], hypervisor_version=2)}

    def judge(kind):
        round = SoakRound(state("a1"), state("a1"), (failed(kind, "s0"),))
        return len(Checker(hosts, {"g": FREE}).failed_with_room(round))

    assert (judge(facts.LIVE), judge(facts.COLD)) == (0, 1)


def test_a_claim_that_nova_never_heard_of_is_known_even_once_it_is_freed():
    outcomes = (failed(facts.EVACUATE, "s0", "MessagingTimeout"),)
    seen = state("a1 b1", [("s0", "c1")]).allocations

    left = checker.unanswered(SoakRound(state("a1"), state("a1 b1"), outcomes), seen)

    assert left == {("s0", "c1"): ONE}


class Ledger(leaks.Leaks):
    """One stray claim, in a Placement and under a clock that the test sets."""

    CLAIM = ("s0", "a1")

    def __init__(self, fault):
        self.now, self.answer = 0, ONE
        super().__init__(lambda claim: self.answer, lambda: self.now)
        self.add({self.CLAIM: ONE}, fault)

    def overdue_at(self, now, answer):
        self.now, self.answer = now, answer
        self.look()
        return self.take_overdue()


def test_a_claim_that_is_freed_within_five_minutes_is_no_leak():
    ledger = Ledger(fault=0)

    assert ledger.overdue_at(290, ONE) == ledger.overdue_at(295, None) == []
    assert not ledger.are_all_overdue
    assert ledger.overdue_at(299, {}) == []
    assert (ledger.freed, ledger.outstanding) == ([299], {})


def test_a_claim_that_outlasts_five_minutes_is_a_leak_even_if_it_goes_later():
    ledger = Ledger(fault=0)
    ledger.now = 300
    ledger.look()

    assert ledger.are_all_overdue
    assert ledger.overdue_at(310, {}) == [Ledger.CLAIM]
    assert ledger.freed == []


def test_a_claim_that_grows_has_not_been_freed():
    assert Ledger(fault=0).overdue_at(300, {"VCPU": 2}) == [Ledger.CLAIM]


def test_a_claim_that_no_fault_explains_is_a_leak_at_once():
    assert Ledger(fault=None).overdue_at(0, ONE) == [Ledger.CLAIM]


def test_failures_share_the_room_that_there_was():
    boots = (failed(facts.BOOT, "s2"), failed(facts.BOOT, "s3"))
    round = SoakRound(state("a1 b1"), state("a1 b1"), boots)
    nearly_full = state(" ".join([*HOSTS] * 3)[3:])
    others = (failed(facts.BOOT, "x"), failed(facts.BOOT, "y"))

    assert with_room(round) == ["s2", "s3"]
    assert with_room(round, rack("=anti-affinity")) == ["s2"]
    assert with_room(SoakRound(nearly_full, nearly_full, others)) == ["x"]


def test_room_that_was_not_there_throughout_does_not_count():
    group = rack("=anti-affinity")
    move = failed(facts.LIVE, "s0")
    down = frozenset(["a2"])
    there_and_back = OperationResult(facts.COLD, "s1", "g", ONE, visited="c1")

    def judge(after, *outcomes):
        return with_room(SoakRound(state("a1 b1"), state(after), outcomes, down), group)

    assert judge("a1 b1", move) == ["s0"]
    assert judge("a1 c1", move) == []
    assert judge("a1 b1", move, there_and_back) == []


@pytest.mark.parametrize(
    ("failures", "faults", "kind", "passed"),
    [
        (0, 0, None, True),
        (1, 0, None, False),
        (5, 1, None, True),
        (6, 1, None, False),
        (0, 1, checker.LEAKED, False),
    ],
)
def test_the_verdict(failures, faults, kind, passed):
    bad = [failed(facts.BOOT, "s")] * failures
    good = [OperationResult(facts.BOOT, "s", None, ONE)] * (100 - failures)
    findings = [SoakFinding(kind, "")] if kind else []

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
    for seed in range(50):
        deleting = {s.tenant for s in steps(seed) if s.kind == facts.DELETE}
        assert not deleting & {s.tenant for s in steps(seed) if s.kind != facts.DELETE}
        kinds |= {step.kind for step in steps(seed)}
    assert kinds == {
        facts.BOOT,
        facts.DELETE,
        facts.COLD,
        facts.LIVE,
        facts.EVACUATE,
        facts.RESIZE,
    }


def test_a_failure_that_left_a_claim_had_room():
    boot = (failed(facts.BOOT, "y"), failed(facts.BOOT, "x", "MessagingTimeout"))
    full = " ".join([*HOSTS] * 3)
    # A delete made way for it.
    after = state(f"- {full[3:]}", [("x", "a1")])

    assert with_room(SoakRound(state(full), after, boot)) == ["x"]
    # That claim took the last place, though the other request came first.
    assert with_room(SoakRound(state(f"- {full[3:]}"), after, boot)) == ["x"]


def test_steps_keep_to_the_quota_and_leave_a_server_with_a_stray_claim_alone():
    now = state(" ".join([*HOSTS] * 3))
    owners = dict.fromkeys(["s0", "s1"], len(TENANTS) - 1)
    targets = set()

    for seed in range(20):
        steps = Workload(seed, HOSTS).steps(200, now, owners, frozenset(["a1"]), ["s0"])
        cores, leaders = Counter(), set()
        for step in steps:
            cores[step.tenant] += FLAVORS[step.flavor][0] if step.flavor else 0
            assert step.server != "s0"
            # Or the boot would wait for ever for its target.
            assert step.target != NEW or step.tenant in leaders
            if step.kind == facts.BOOT and not step.target:
                leaders.add(step.tenant)
        assert max(cores.values()) <= MAX_CORES
        targets |= {step.target for step in steps}
    assert NEW in targets
