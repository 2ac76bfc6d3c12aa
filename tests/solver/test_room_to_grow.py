"""Room to grow among the other aims, and on a shortlist."""

import dataclasses

import numpy as np
import pytest

from nova_holistic.model.problem import Preference, Request
from nova_holistic.shortlist import growth
from tests.solver.clouds import Cloud, hosts_of, solver
from tests.solver.test_attribution import chosen_by
from tests.solver.test_shortlist import ArrayCloud


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("is_failing", "expected"), [(False, "b1"), (True, "a1")])
def test_it_outranks_the_weighers_but_not_the_safety_weighers(
    count, is_failing, expected
):
    cloud = Cloud(a=[2], b=[8])
    a1, b1 = cloud.hosts.values()
    kind = cloud.kind(
        cloud.group("rack=affinity", policy="anti-affinity", max_per_host=8),
        preference=Preference({a1: 1, b1: 0}, risks={b1: 1} if is_failing else {}),
        shortfalls={a1: 4},
    )

    plan = solver().solve(cloud.problem(Request(kind, count)))

    assert hosts_of(plan) == [expected] * count


def test_the_log_names_it():
    cloud = Cloud(a=[1], b=[4])
    shortfalls = {cloud.hosts["a1"]: 2}

    found = chosen_by(cloud, cloud.group("rack=affinity"), shortfalls=shortfalls)

    assert found == "a wish (room for the group to grow)"


def test_plenty_of_room_is_enough_beside_a_far_larger_domain():
    arrays = ArrayCloud(1, racks=3, hosts_per_rack=1)
    kind = arrays.kind("zone=affinity", policy="soft-affinity", may_grow=True)

    found = growth.shortfalls(arrays.masks(kind, 5), np.array([9000, 105, 100]))

    assert list(map(found.at, arrays.hosts)) == [0, 0, 5]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("rules", "count"),
    [(["rack=affinity"], 1), (["zone=affinity", "rack=affinity"], 3)],
)
def test_the_shortlist_has_the_best_domain_with_room_to_grow(seed, rules, count):
    arrays = ArrayCloud(seed, racks=30, hosts_per_rack=6, most_room=9)
    # As when the operator stacks: the fullest hosts score best.
    arrays.score -= arrays.room
    kind = arrays.kind(*rules, policy="soft-anti-affinity", may_grow=True)
    found = growth.shortfalls(arrays.masks(kind, count), arrays.room)
    kind = dataclasses.replace(kind, shortfalls={h: found.at(h) for h in arrays.hosts})

    shortlisted = arrays.shortlisted(kind, count)

    assert len(shortlisted.options) < len(kind.options)
    assert hosts_of(arrays.solve(shortlisted, count)) == hosts_of(
        arrays.solve(kind, count)
    )
