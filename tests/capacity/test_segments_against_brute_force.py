"""The tools on clouds with random segments, beside an exhaustive search."""

import itertools
import random
from collections import Counter

import pytest

from tests.capacity.brute_force import HOSTS, Case, SegmentedCase
from tests.capacity.test_against_brute_force import assert_legal, run
from tests.tools.helpers import host

__all__ = ["run"]
pytestmark = pytest.mark.slow

ON_NETWORK = ("--network", "n")


def test_survival(run):
    by_segments = 0
    for seed in range(50):
        case = SegmentedCase(seed, servers=5)

        findings = run(case, "audit", "--survive", "rack")["findings"]

        found = {f["subject"]: f for f in findings if "segment" not in f["check"]}
        assert found.keys() == case.at_risk(case.start), seed
        assert all(each["check"] == "cannot-survive" for each in found.values()), seed
        for subject in found.keys() - Case(seed, servers=5).at_risk(case.start):
            assert "must stay on segment" in found[subject]["message"], seed
            by_segments += 1
    assert by_segments >= 15


@pytest.mark.parametrize("rule", [None, "rack=spread", "rack:max_domains=2"])
def test_capacity(run, rule):
    hint, limits = ["--hint", f"holistic:{rule}"] if rule else [], set()
    for seed in range(15):
        case = SegmentedCase(seed, servers=4)

        (found,) = run(case, "capacity", *ON_NETWORK, *hint)["flavors"]

        assert found["exact"] and found["fits"] == case.most_that_fit(rule), seed
        limits.add("addresses on n" in found["limit"])
    assert limits == {True, False}


def test_capacity_on_two_networks(command, save):
    for seed in range(15):
        luck = random.Random(seed)
        room = {name: luck.randint(1, 2) for name in HOSTS}
        wiring = {(n, name): luck.choice("abc") for n in "mn" for name in HOSTS}
        free = {(n, segment): luck.randint(0, 3) for n in "mn" for segment in "abc"}
        networks = [
            {
                "name": n,
                "segments": [
                    {"name": s, "hosts": [h for h in HOSTS if wiring[n, h] == s]}
                    | {"free": free[n, s]}
                    for s in "abc"
                ],
            }
            for n in "mn"
        ]
        hosts = [host(*each) for each in room.items()]
        flavors = [{"name": "f", "vcpus": 1}]
        path = save({"hosts": hosts, "flavors": flavors, "networks": networks})

        result = command(
            "capacity", "--cloud", path, "--network=m", *ON_NETWORK, "-fjson"
        )

        most = 0
        for counts in itertools.product(*(range(n + 1) for n in room.values())):
            chosen = list(Counter(dict(zip(HOSTS, counts, strict=True))).elements())
            if Counter((n, wiring[n, h]) for n in "mn" for h in chosen) <= Counter(
                free
            ):
                most = max(most, len(chosen))
        (found,) = result.json["flavors"]
        assert (found["fits"], found["exact"]) == (most, True), seed


def test_capacity_with_room_to_lose_a_rack(run):
    exact = Counter()
    for seed in range(30):
        case = SegmentedCase(seed, servers=2)

        (found,) = run(case, "capacity", "--survive", "rack", *ON_NETWORK)["flavors"]

        expected = case.most_that_survive()
        assert found["fits"] <= expected <= found.get("at_most", found["fits"]), seed
        exact[bool(expected)] += found["exact"]
    assert exact[True] >= 10 and exact.total() >= 25


def test_drains(rebalance, either_way):
    seen = Counter()
    for seed in range(30):
        case = SegmentedCase(seed, servers=8)
        drained = case.luck.choice(sorted(set(case.start.values())))

        done = rebalance(case.cloud, "--drain", drained)

        def is_empty(state, drained=drained):
            return drained not in state.values()

        assert_legal(case, done, [drained])
        left = {name for name, on in done.end.items() if on == drained}
        assert done.reasons.keys() == left and all(done.remedies.values()), seed
        assert not (left and case.fewest_moves(is_empty, [drained], most=4)), seed
        for name in (left - case.locked) & case.segment_of.keys():
            segment = f"segment {case.segment_of[name]} of network n"
            assert segment in done.reasons[name], seed
            seen["stuck"] += 1
        seen["moved"] += any(name in case.segment_of for name, *_ in done.moves)
    assert min(seen["stuck"], seen["moved"]) >= 5


@pytest.mark.parametrize(
    "goal",
    [
        "--consolidate",
        "--balance=vcpu",
        "--make-room",
    ],
)
def test_no_goal_takes_a_server_off_its_segment(rebalance, either_way, goal):
    moved = 0
    for seed in range(20):
        case = SegmentedCase(seed)
        count = 1 + sum(case.room(case.start, each) for each in HOSTS)

        done = rebalance(case.cloud, goal + f"=f={count}" * ("room" in goal))

        assert_legal(case, done)
        moved += any(name in case.segment_of for name, *_ in done.moves)
    assert moved


def test_moves_that_restore_survival(rebalance):
    mendable = 0
    for seed in range(80):
        case = SegmentedCase(seed, servers=5)
        if not case.fewest_moves(lambda s, c=case: not c.at_risk(s), most=2):
            continue

        done = rebalance(case.cloud, "--survive", "rack")

        assert_legal(case, done)
        assert not case.at_risk(done.end) and not done.reasons, seed
        mendable += 1
    assert mendable >= 3
