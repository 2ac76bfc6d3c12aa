"""The soak's checker on partitions, stored rules and both ends of different_from."""

import dataclasses
from collections import Counter

import pytest

from nova_holistic.sandbox.soak import checker, coverage, facts
from nova_holistic.sandbox.soak.facts import (
    GroupRequest,
    OperationResult,
    RelationHint,
    SoakRound,
)
from nova_holistic.sandbox.soak.workload import TENANTS, Workload
from tests.sandbox.test_soak_checker import (
    HOSTS,
    ONE,
    failed,
    found,
    rack,
    state,
    with_room,
)

BROKEN, CHANGED = [checker.RULE_BROKEN], [checker.PARTITION_CHANGED]
NAMED = rack("=partition")
DEALT = GroupRequest(NAMED.policy, {**NAMED.hints, "holistic:partitions": "2"})
STORED = frozenset("g")


def parts(names):
    """``"x-y"``: s0 is in x, and s2 in y."""
    return {f"s{n}": name for n, name in enumerate(names) if name != "-"}


def done(kind, server="", at=(0, 0), **fields):
    return OperationResult(kind, server, "g", ONE, began=at[0], ended=at[1], **fields)


def storing(*rules, hinted=()):
    return dataclasses.replace(rack(*hinted), stored=rack(*rules).hints)


@pytest.mark.parametrize(
    ("names", "before", "kept", "broken"),
    [
        ("xy", "a1", "a1 b1", "a1 a2"),
        ("xxy", "", "a1 b1 c1", "a1 b1 b2"),
        ("xy", "a1 b1", "c1 a1", "a1 a1"),
        # Mixed already: a member may stay in its rack, or join its own partition.
        ("xyy", "a1 a1 b1", "a2 a1 b1", "b1 a1 b1"),
        ("xyxy", "a1 a1 b1 b1", "b2 a1 b1 b1", "c1 c1 b1 b1"),
        ("xxy", "a1 b1 b1", "a1 a1 b1", "b1 b1 b1"),
    ],
)
def test_two_partitions_in_a_rack_are_found(names, before, kept, broken):
    def judge(after):
        round = SoakRound(state(before), state(after), partitions=parts(names))
        return found(round, NAMED)

    assert (judge(kept), judge(broken)) == ([], BROKEN)


def test_a_short_stay_beside_another_partition_is_found():
    def judge(visited):
        move = (done(facts.COLD, "s1", visited=visited),)
        now = state("a1 b1")
        return found(SoakRound(now, now, move, partitions=parts("xy")), NAMED)

    assert (judge("c1"), judge("a2")) == ([], BROKEN)


@pytest.mark.parametrize(
    ("named", "shown", "expected"),
    [
        (None, "12", []),
        (None, "22", CHANGED),
        (None, "-2", CHANGED),
        (None, "1-", CHANGED),
        (None, "13", CHANGED),
        ("2", "12", []),
        ("2", "11", CHANGED),
    ],
)
def test_a_member_must_have_its_partition_and_keep_it(named, shown, expected):
    boot = (done(facts.BOOT, "s1", partition=named),)
    round = SoakRound(
        state("a1"), state("a1 b1"), boot, partitions=parts("1"), shown=parts(shown)
    )

    assert found(round, DEALT) == expected


def test_a_refusal_had_room_only_if_any_partition_would_have_fitted():
    def judge(places, names, group, *boots):
        now = state(places)
        return with_room(SoakRound(now, now, boots, partitions=parts(names)), group)

    boot = failed(facts.BOOT, "n")
    of_x, of_z = (dataclasses.replace(boot, partition=name) for name in "xz")

    assert judge("a1 b1 c1", "xyy", NAMED, of_x) == ["n"]
    assert judge("a1 b1 c1", "xyy", NAMED, of_z) == []
    assert judge("a1 b1 c1", "122", DEALT, boot) == ["n"]
    assert judge("a1 b1 c1", "111", DEALT, boot) == []


def test_a_multi_create_had_room_only_for_all_its_servers():
    def judge(servers):
        boots = [failed(facts.BOOT, each) for each in servers]
        boots = [dataclasses.replace(b, siblings=tuple(servers)) for b in boots]
        round = SoakRound(state("a1"), state("a1"), (*boots, failed(facts.BOOT, "n")))
        return with_room(round, rack("=anti-affinity"))

    assert (judge("xy"), judge("xyz")) == (["x", "y"], ["n"])


@pytest.mark.parametrize(
    ("group", "kept", "broken"),
    [
        (storing("=anti-affinity"), "a1 b1", "a1 a2"),
        (storing(":in=a,b"), "a1 b1", "a1 c1"),
        (storing("=spread", hinted=["=affinity"]), "a1 b1", "a1 a2"),
    ],
)
def test_a_stored_rule_binds_only_while_it_is_stored(group, kept, broken):
    def judge(after, stored):
        return found(SoakRound(state("a1"), state(after), stored=stored), group)

    assert (judge(kept, STORED), judge(broken, STORED)) == ([], BROKEN)
    assert judge(broken, frozenset()) == []


@pytest.mark.parametrize("rule", ["=anti-affinity", "=partition", ":in=b"])
@pytest.mark.parametrize(
    ("change", "at", "expected"),
    [
        (facts.SET_RULES, (7, 9), BROKEN),
        (facts.SET_RULES, (5, 9), []),
        (facts.UNSET_RULES, (1, 3), BROKEN),
        (facts.UNSET_RULES, (1, 5), []),
    ],
)
def test_a_boot_is_bound_if_no_change_overlaps_it(rule, change, at, expected):
    round = SoakRound(
        state("a1"),
        state("a1 a2"),
        (done(change, at=(4, 6)), done(facts.BOOT, "s1", at)),
        stored=STORED if change == facts.UNSET_RULES else frozenset(),
        partitions=parts("xy"),
    )

    assert found(round, storing(rule)) == expected


def test_a_boot_in_flight_must_not_break_a_rule_that_was_said_to_hold():
    holding = frozenset(["holistic:rack=anti-affinity"])
    outcomes = (
        done(facts.SET_RULES, at=(4, 6), holding=holding),
        done(facts.BOOT, "s1", (1, 9)),
    )

    def judge(after):
        round = SoakRound(state("a1"), state(after), outcomes)
        return found(round, storing("=anti-affinity"))

    assert (judge("a1 b1"), judge("a1 a2")) == ([], BROKEN)


def test_different_from_binds_the_server_that_it_names():
    named_by = (RelationHint("rack", False, "s1"),)
    move = OperationResult(facts.LIVE, "s0", None, ONE, named_by=named_by)

    def judge(after, down=()):
        return found(SoakRound(state("a1 b1"), state(after), (move,), frozenset(down)))

    def had_room(*down):
        refused = (dataclasses.replace(move, failure="refused"),)
        now = state("a1 b1")
        return with_room(SoakRound(now, now, refused, frozenset(down)))

    assert judge("c1 b1") == judge("b2 b1", ["b1"]) == []
    # In the second, both move at once.
    assert judge("b2 b1") == judge("c1 c2") == BROKEN
    assert (had_room("a2", "c1"), had_room("a2", "c1", "c2")) == (["s0"], [])


def test_the_report_counts_only_successes_that_tested_a_feature():
    outcomes = (
        done(facts.SET_RULES, at=(4, 6)),
        done(facts.BOOT, "s1", (1, 5), partition="1"),
        done(facts.BOOT, "s2", (7, 8), siblings=("s2", "s3")),
        done(facts.BOOT, "s3", (7, 8), siblings=("s2", "s3"), failure="refused"),
        done(facts.LIVE, "s0", (1, 2), named_by=(RelationHint("rack", False, "x"),)),
    )

    counts = coverage.count(SoakRound(state(""), state(""), outcomes), {"g": DEALT})

    assert counts == dict.fromkeys(coverage.FEATURES, 1)


def test_the_workload_has_every_kind_of_step_and_no_more_than_were_asked_for():
    storers = [n for n, each in enumerate(TENANTS) if each.group and each.group.stored]
    now, seen = state("a1 a2 b1 b2 c1"), Counter()
    owners = dict.fromkeys(now.servers, len(TENANTS) - 1)

    for seed in range(30):
        arguments = (60, now, owners, frozenset(), (), ["s3"])
        steps = Workload(seed, HOSTS).steps(*arguments, stored=storers[:1])

        assert sum(step.count for step in steps) == 60
        for step in steps:
            seen.update([step.kind, step.partition, step.count > 1 and "several"])
            if step.kind in facts.RULE_CHANGES:
                assert (step.kind == facts.UNSET_RULES) == (step.tenant == storers[0])
        moved = [s.server for s in steps if s.server and s.kind != facts.DELETE]
        assert moved[:1] in ([], ["s3"])
        without_api = Workload(seed, HOSTS).steps(*arguments)
        assert not any(step.kind in facts.RULE_CHANGES for step in without_api)
    assert seen.keys() >= {*facts.RULE_CHANGES, "a", "several"}
