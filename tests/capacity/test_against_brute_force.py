"""Survival, capacity, making room and drains, beside an exhaustive search."""

from collections import Counter

import pytest

from tests.capacity.brute_force import HOSTS, NEW_RULES, Case
from tests.rebalance.helpers import rack
from tests.rebalance.partitioned import PartitionCase

pytestmark = pytest.mark.slow


@pytest.fixture
def run(command, save):
    return lambda case, *words: (
        command(*words, "--cloud", save(case.cloud), "-f", "json").json
    )


def assert_legal(case, done, closed=()):
    for state, (name, _, to) in zip(done.states, done.moves, strict=False):
        assert case.is_legal(state, name, to)
        assert name not in case.locked and to not in closed


def test_survival(run):
    seen = Counter()
    for seed in range(120):
        case = Case(seed)

        findings = run(case, "audit", "--survive", "rack")["findings"]

        expected = case.at_risk(case.start)
        assert {(f["check"], f["subject"]) for f in findings} == {
            ("cannot-survive", subject) for subject in expected
        }, seed
        seen[len(expected)] += 1
    assert min(seen[n] for n in range(4)) >= 5


@pytest.mark.parametrize("rule", NEW_RULES)
def test_capacity(run, rule):
    hint = ["--hint", f"holistic:{rule}"] if rule else []
    for seed in range(20):
        case = Case(seed, servers=4)

        (found,) = run(case, "capacity", "--by", "rack", *hint)["flavors"]

        assert found["exact"] and found["fits"] == case.most_that_fit(rule), seed
        assert sum(found["by"].values()) == found["fits"]


def test_capacity_with_room_to_lose_a_rack(run):
    exact = Counter()
    for seed in range(40):
        case = Case(seed, servers=3)

        (found,) = run(case, "capacity", "--survive", "rack")["flavors"]

        expected = case.most_that_survive()
        assert found["fits"] <= expected <= found.get("at_most", found["fits"]), seed
        exact[bool(expected)] += found["exact"]
    assert exact[True] >= 20 and exact.total() >= 33


def test_making_room(rebalance, either_way, request):
    is_whole, solved, possible = "whole" in request.node.name, 0, 0
    for seed in range(50):
        case = Case(seed)
        count = sum(case.room(case.start, host) for host in HOSTS) + case.luck.choice(
            (1, 2)
        )

        def is_goal(state, case=case, count=count):
            return sum(case.room(state, host) for host in HOSTS) >= count

        done = rebalance(case.cloud, "--make-room", f"f={count}")

        assert_legal(case, done)
        assert is_goal(done.end) == bool(done.moves) == (not done.reasons), seed
        if fewest := case.fewest_moves(is_goal):
            possible, solved = possible + 1, solved + (len(done.moves) == fewest)
            assert done.plan["mending_moves"]["bound"] <= fewest, seed
            assert len(done.moves) == fewest or not is_whole, seed
    assert possible >= 15 and solved >= 0.7 * possible


def test_drains(rebalance, either_way, request):
    is_whole, seen = "whole" in request.node.name, Counter()
    for seed in range(60):
        case = Case(seed, servers=10)
        host = case.luck.choice(sorted(set(case.start.values())))

        done = rebalance(case.cloud, "--drain", host)

        assert_legal(case, done, [host])
        left = {name for name, on in done.end.items() if on == host}
        assert done.reasons.keys() == left and all(done.remedies.values()), seed
        assert not any("in time" in reason for reason in done.reasons.values()), seed
        fewest = case.fewest_moves(
            lambda s, h=host: h not in s.values(), [host], most=4
        )
        if fewest:
            assert not left and (len(done.moves) == fewest or not is_whole), seed
        seen[fewest and fewest > list(case.start.values()).count(host)] += 1
    # Impossible, direct, and with another server moved aside.
    assert min(seen[None], seen[False], seen[True]) >= 5


def test_moves_that_restore_survival(rebalance):
    mendable = 0
    for seed in range(100):
        case = Case(seed)
        before = case.at_risk(case.start)
        fewest = case.fewest_moves(lambda s, c=case: not c.at_risk(s), most=2)
        if not fewest and seed > 10:
            continue

        done = rebalance(case.cloud, "--survive", "rack")

        assert_legal(case, done)
        after = case.at_risk(done.end)
        assert done.reasons.keys() == after, seed
        assert after < before if done.moves else after == before, seed
        assert not (fewest and after), seed
        mendable += bool(fewest)
    assert mendable >= 5


def test_survival_under_partitions(run):
    seen = Counter()
    for seed in range(50):
        case = PartitionCase(seed)
        racks = {rack(name) for name in case.names}

        findings = run(case, "audit", "--survive", "rack")["findings"]

        expected = {
            ("cannot-survive", f"rack {lost}")
            for lost in racks
            if not case.can_evacuate(
                case.start, [name for name in case.names if rack(name) == lost]
            )
        }
        found = {(each["check"], each["subject"]) for each in findings}
        assert found - {("broken-rule", "g")} == expected, seed
        seen[len(expected)] += 1
    assert min(seen[n] for n in range(3)) >= 3


@pytest.mark.parametrize("named", ["a", "z", None])
def test_capacity_under_partitions(run, named):
    seen = set()
    for seed in range(30):
        case = PartitionCase(seed)
        if "rack" not in case.rules:
            continue
        hints = ["--hint", "group=g"]
        if named:
            hints += ["--hint", f"holistic:partition={named}"]
        else:
            case.rules["partitions"] = str(count := min(3, len(case.inside)))

        def choose(sizes):
            if named:
                return named
            names = [*sizes, *"xyz"[: max(0, count - len(sizes))]]
            return [p for p in names if sizes[p] == min(sizes[n] for n in names)]

        (found,) = run(case, "capacity", *hints)["flavors"]

        assert found["exact"] and found["fits"] == case.most_boots(choose), seed
        seen.add(found["fits"])
    assert len(seen) >= 4
