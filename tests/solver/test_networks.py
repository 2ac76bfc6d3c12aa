"""Routed networks, in the solver and in the shortlist."""

import itertools
import random
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest

from nova_holistic.model import faults
from nova_holistic.model.networks import NetworkNeed, RoutedNetwork, Segments
from nova_holistic.model.plan import Verdict
from nova_holistic.model.problem import Request
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.shortlist.arrays import Domains, HostEstimates
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist
from tests.solver.clouds import Cloud, hosts_of, racks_of, solver


def routed(cloud, promised=(), **free):
    """A network with one segment in each of the named racks."""
    hosts = {
        f"segment-{rack}": frozenset(h for h in cloud.hosts if h[0] == rack)
        for rack in free
    }
    free = {f"segment-{rack}": count for rack, count in free.items()}
    return RoutedNetwork("net", Segments(hosts), free, dict(promised))


def solve(cloud, need, count=1, group=None, alternates=0, **fields):
    request = Request(cloud.kind(group, networks=(need,)), count, **fields)
    return solver().solve(cloud.problem(request), alternates)


def causes(plan):
    (refusal,) = plan.refused.values()
    return [cause.rule for cause in refusal.causes]


@pytest.fixture
def cloud():
    return Cloud(a=[8, 8], b=[8, 8], c=[8, 8], d=[64])


def test_seven_servers_take_the_last_seven_addresses(cloud):
    need = NetworkNeed(routed(cloud, a=1, b=2, c=4), 1)
    assert racks_of(solve(cloud, need, 7)) == {"a": 1, "b": 2, "c": 4}


def test_a_refusal_says_that_addresses_ran_out_and_names_no_segment(cloud):
    plan = solve(cloud, NetworkNeed(routed(cloud, a=1, b=2, c=4), 1), 8)
    ((request, refusal),) = plan.refused.items()
    assert causes(plan) == [faults.ADDRESSES]
    assert "ran out" in faults.describe(refusal)
    assert "segment" not in faults.describe(refusal)
    assert "4 in segment-c" in faults.detail(refusal, request.kind)


def test_addresses_are_not_blamed_if_more_would_not_help():
    cloud = Cloud(a=[1], d=[8])
    need = NetworkNeed(routed(cloud, a=1), 1)
    assert causes(solve(cloud, need, 2)) == [faults.ON_NETWORK]
    (refusal,) = solve(cloud, need, 10).refused.values()
    assert refusal.verdict is Verdict.NO_ROOM


def test_builds_in_flight_and_second_ports_count(cloud):
    network = routed(cloud, {"a1": 2, "b2": 1}, a=3, b=5)
    assert racks_of(solve(cloud, NetworkNeed(network, 2), 2)) == {"b": 2}
    assert causes(solve(cloud, NetworkNeed(network, 2), 3)) == [faults.ADDRESSES]


def test_a_server_stays_on_its_segment_though_that_is_full(cloud):
    need = NetworkNeed(routed(cloud, a=9, b=0), 0, frozenset(["segment-b"]))
    assert racks_of(solve(cloud, need)) == {"b": 1}
    assert causes(solve(cloud, need, 17)) == [faults.ON_SEGMENT]


def test_unseen_members_are_not_tied_to_the_first_members_segment(cloud):
    need = NetworkNeed(routed(cloud, a=0, b=0, c=0), 0, frozenset(["segment-b"]))
    group = cloud.group("rack=anti-affinity")
    assert racks_of(solve(cloud, need, group=group, size=3)) == {"b": 1}


def test_alternates_are_on_the_segment_where_the_address_is_counted(cloud):
    plan = solve(cloud, NetworkNeed(routed(cloud, a=5, b=5, c=5), 1), alternates=2)
    ((assignment,),) = plan.placed.values()
    names = [option.host.name for option in assignment.in_order]
    assert len(names) == 2
    assert names[0][0] == names[1][0]


@pytest.mark.parametrize("seed", range(10))
def test_hosts_on_several_segments_get_addresses_whichever_neutron_picks(seed):
    rng, cloud = random.Random(seed), Cloud(a=[2, 2, 2])
    hosts = {s: frozenset(rng.sample(sorted(cloud.hosts), 2)) for s in "xyz"}
    free = {segment: rng.randrange(3) for segment in hosts}
    network = RoutedNetwork("net", Segments(hosts), free)

    def always_binds(order, left):
        if not order:
            return True
        choices = [s for s in +left if order[0] in hosts[s]]
        return bool(choices) and all(
            always_binds(order[1:], left - Counter([s])) for s in choices
        )

    assert bool(solve(cloud, NetworkNeed(network, 1)).placed) == any(free.values())
    for order in itertools.permutations(
        hosts_of(solve(cloud, NetworkNeed(network, 1), 3))
    ):
        assert always_binds(order, Counter(free))


def test_the_shortlist_passes_over_the_best_hosts_if_they_lack_addresses():
    cloud = Cloud(a=[8] * 50, b=[8] * 50, c=[8] * 50, d=[8] * 50, e=[8] * 50)
    need = NetworkNeed(routed(cloud, b=0, c=1, d=2, e=4), 1)
    hosts = list(cloud.hosts.values())
    levels = cache(partial(Domains.of, hosts))
    masks = RuleMasks(cloud.kind(networks=(need,)), 7, 0, levels, DEFAULTS, None)
    room = np.full(len(hosts), 8)
    estimates = HostEstimates(room, -np.arange(250.0), np.zeros(250, np.int64))

    listed = Counter(hosts[r].name[0] for r in Shortlist(estimates, masks, 7).hosts())

    assert listed >= Counter(c=1, d=2, e=4)
    assert listed.keys() == {"c", "d", "e"}
    assert masks.max_placeable(room) == 7
