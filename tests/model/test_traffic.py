"""The loads on uplinks, against counting every pair."""

import itertools
import random

import pytest

from nova_holistic.model import traffic
from nova_holistic.model.traffic import Flow

RACKS = ("r1", "r2", "r3", "r4", "r5")


def case(seed):
    luck = random.Random(seed)
    roles = [[f"{name}{n}" for n in range(luck.randint(1, 3))] for name in "abc"]
    flows = [
        Flow("p", luck.choice(roles), luck.choice(roles), luck.randrange(10, 200))
        for _ in range(3)
    ]
    at = {s: luck.choice([*RACKS[:3], None]) for role in roles for s in role}
    limits = {rack: luck.randrange(200) for rack in luck.sample(RACKS, 3)}
    return flows, at, limits


def by_pairs(flows, at):
    loads = dict.fromkeys(RACKS, 0.0)
    for flow in flows:
        pairs = [p for p in itertools.product(flow.one, flow.other) if p[0] != p[1]]
        for racks in ({at[one], at[other]} for one, other in pairs):
            for rack in racks if len(racks) == 2 and None not in racks else ():
                loads[rack] += flow.mbps / len(pairs)
    return loads


def test_a_move_is_ruled_out_exactly_where_it_adds_to_an_overload():
    verdicts = set()
    for seed in range(500):
        flows, at, limits = case(seed)
        places = {server: [rack] for server, rack in at.items() if rack}
        before = by_pairs(flows, at)
        found = dict.fromkeys(RACKS, 0) | traffic.loads(flows, places)
        assert found == pytest.approx(before), seed

        bindings = traffic.binding("a0", flows, places, limits)
        for rack in RACKS:
            after = by_pairs(flows, at | {"a0": rack})
            fits = all(after[r] <= max(n, before[r]) + 0.1 for r, n in limits.items())
            assert all((rack in b.domains) == b.inside for b in bindings) == fits, seed
            verdicts.update((b.inside, fits) for b in bindings)
    assert len(verdicts) == 4


def test_a_server_that_is_moving_loads_both_its_ends():
    flows = [Flow("p", ["a"], ["b"], 100)]

    loads = traffic.loads(flows, {"a": ["r1", "r2"], "b": ["r1"]})

    assert loads == {"r1": 100, "r2": 100}
