"""Random tiny clouds, beside a breadth-first search of every sequence of steps."""

import random
from collections import Counter

import pytest

from nova_holistic.rebalance import repair
from tests.rebalance.helpers import HEADROOM, hosts, rack, server
from tests.rebalance.partitioned import PartitionCase
from tests.tools.helpers import group

pytestmark = pytest.mark.slow

NAMES = ["r1-h1", "r1-h2", "r2-h1", "r3-h1"]
DEPTH = 3


class Case:
    def __init__(self, seed):
        luck = random.Random(seed)
        self.cap = luck.choice((1, 2))
        self.drained = luck.choice((None, None, *NAMES))
        self.sizes, self.start = {}, {}
        for nth in range(6):
            name, size = f"{'gs'[nth > 2]}{nth}", luck.choice((200, 300, 400, 600))
            roomy = [h for h in NAMES if self.load(self.start)[h] + size <= 1000]
            if roomy:
                self.sizes[name], self.start[name] = size, luck.choice(roomy)
        self.cloud = {
            "hosts": hosts(*NAMES),
            "groups": [group(f"rack:max_servers={self.cap}")],
            "servers": [
                server(
                    s, on, self.sizes[s], self.sizes[s], group="g" if "g" in s else None
                )
                for s, on in self.start.items()
            ],
        }

    def load(self, state):
        load = Counter()
        for name, on in state.items():
            load[on] += self.sizes[name]
        return load

    def crowd(self, state):
        return Counter(rack(on) for name, on in state.items() if "g" in name)

    def is_legal(self, state, name, to):
        is_entering = "g" in name and rack(to) != rack(state[name])
        return (
            to not in (state[name], self.drained)
            and self.load(state)[to] + self.sizes[name] <= 1000
            and not (is_entering and self.crowd(state)[rack(to)] >= self.cap)
        )

    def is_sound(self, state):
        load = self.load(state)
        is_spread = max(self.crowd(state).values()) <= self.cap
        return is_spread and max(load.values()) <= 750 and not load[self.drained]

    def fewest_steps(self):
        states = [self.start]
        for depth in range(DEPTH + 1):
            if any(map(self.is_sound, states)):
                return depth
            after = (
                state | {name: to}
                for state in states
                for name in state
                for to in NAMES
                if self.is_legal(state, name, to)
            )
            states = list({tuple(each.values()): each for each in after}.values())
        return None


@pytest.mark.parametrize("is_whole", [True, False])
def test_plans_are_legal_and_as_short_as_the_search_finds(
    rebalance, monkeypatch, is_whole
):
    if not is_whole:
        monkeypatch.setattr(repair, "_SMALL", -1)
    mendable = 0
    for seed in range(60 if is_whole else 20):
        case = Case(seed)
        drain = ["--drain", case.drained] if case.drained else []
        done = rebalance(case.cloud, *HEADROOM, "--mend", *drain)

        for state, (name, _, to) in zip(done.states, done.moves, strict=False):
            assert case.is_legal(state, name, to), seed
        assert case.is_sound(done.end) == (not done.reasons), seed
        if fewest := case.fewest_steps():
            mendable += 1
            assert not done.reasons, seed
            assert done.plan["mending_moves"]["bound"] <= fewest, seed
            assert len(done.moves) == fewest or not is_whole, seed
    assert mendable >= 5


@pytest.mark.parametrize("is_whole", [True, False])
def test_partitions_and_in_are_mended_as_the_search_mends_them(
    rebalance, monkeypatch, is_whole
):
    if not is_whole:
        monkeypatch.setattr(repair, "_SMALL", -1)
    seen = Counter()
    for seed in range(50):
        case = PartitionCase(seed)
        drain = ["--drain", case.drained] if case.drained else []
        done = rebalance(case.cloud, "--mend", *drain)

        for state, (name, _, to) in zip(done.states, done.moves, strict=False):
            assert case.is_legal(state, name, to), seed
        assert case.is_sound(done.end) == (not done.reasons), seed
        seen[fewest := case.fewest_steps()] += 1
        if fewest is not None and fewest <= DEPTH + 1:
            assert not done.reasons, seed
            assert done.plan["mending_moves"]["bound"] <= fewest, seed
            assert len(done.moves) <= fewest + (0 if is_whole else 1), seed
    assert all(seen[steps] for steps in (None, 0, 1, 2, 3))
