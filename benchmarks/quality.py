"""What the shortlist costs in quality, judged by Nova's own weighers."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks.bench import NO_SHORTLIST, OURS, Bench, Figure, Goal
from benchmarks.bulk import nodes
from benchmarks.bulk.caller import SMALL, Order
from benchmarks.bulk.nodes import Amounts

_HOSTS = 1000
_FLAVORS = [Amounts(n, n * 4096, n * 20) for n in (1, 2, 4, 8, 12, 16)]
#: A policy, a number of servers, and hints.
_GROUPS: Sequence[tuple[str, int, Mapping[str, str]]] = (
    ("anti-affinity", 20, {}),
    ("anti-affinity", 60, {"holistic:rack": "spread"}),
    ("anti-affinity", 10, {"holistic:rack": "affinity"}),
    (
        "anti-affinity",
        12,
        {"holistic:rack": "anti-affinity", "holistic:zone": "spread"},
    ),
    ("anti-affinity", 6, {"holistic:zone": "affinity", "holistic:rack": "spread"}),
    (
        "anti-affinity",
        3,
        {
            f"holistic:rack:{key}": "2"
            for key in ("max_servers", "min_domains", "max_domains")
        },
    ),
    ("soft-anti-affinity", 30, {"holistic:rack": "soft-affinity"}),
    ("soft-anti-affinity", 24, {"holistic:rack:max_domains": "3"}),
    ("affinity", 4, {}),
)


def measure(bench: Bench) -> Iterator[Figure]:
    _prepare(bench, nodes.uneven(_HOSTS))
    weighers = _NovaWeighers(bench)
    yield _single_servers(bench, weighers)
    yield from _groups(bench, weighers)
    yield _mixed_group(bench, weighers)
    for percent in (90, 95, 99):
        yield from _nearly_full(bench, percent)
    cut_short = bench.logged("cut short, in|ran out of time", name=NO_SHORTLIST)
    work = "Decisions in which the unshortened model ran out of time"
    yield Figure(work, bench.hosts, "calls", len(cut_short))


def _prepare(bench: Bench, hosts: Sequence[nodes.BulkNode]) -> None:
    bench.load(hosts)
    bench.start(NO_SHORTLIST)
    bench.start(OURS)


class _NovaWeighers:
    """Weighs every host of the cloud with Nova's own weighers."""

    def __init__(self, bench: Bench) -> None:
        from nova.scheduler.host_manager import HostManager
        from oslo_config import cfg

        cfg.CONF.set_override("track_instance_changes", False, "filter_scheduler")
        self._manager = HostManager()
        self._context = bench.caller.context
        self._states: dict[str, Any] = {}
        self.reread(None)

    def reread(self, uuids: Sequence[str] | None) -> None:
        states = self._manager.get_host_states_by_uuids(self._context, uuids, None)
        self._states |= {state.host: state for state in states}

    def weights(self, order: Order) -> dict[str, float]:
        """Return the weight of every host in the cloud."""
        weighed = self._manager.get_weighed_hosts(
            list(self._states.values()), order.spec
        )
        return {each.obj.host: each.weight for each in weighed}


def _single_servers(bench: Bench, weighers: _NovaWeighers) -> Figure:
    """Each server is built, so the cloud changes under the index."""
    worst, rng = 0.0, random.Random(0)
    for _ in range(60):
        order = bench.caller.order(1, rng.choice(_FLAVORS))
        weights = weighers.weights(order)
        outcome = bench.caller.call(OURS, order)
        (host,) = outcome.hosts
        better = sum(weight > weights[host] for weight in weights.values())
        worst = max(worst, 100 * (better + 1) / len(weights))
        bench.caller.build(order, outcome)
        weighers.reread([nodes.name_uuid(host)])
    work = "Worst rank of a chosen host, of 60"
    return Figure(work, bench.hosts, "%", worst, None, Goal("1", worst <= 1))


def _groups(bench: Bench, weighers: _NovaWeighers) -> Iterator[Figure]:
    """The cost is minus the sum of the chosen hosts' weights."""
    gaps, worse_groups = [], 0
    weights = weighers.weights(bench.caller.order())
    for policy, count, hints in _GROUPS:
        hosts = {}
        for name in (NO_SHORTLIST, OURS):
            order = bench.caller.order(
                count, SMALL, group=bench.caller.group(policy), hints=hints
            )
            outcome = bench.caller.call(name, order)
            hosts[name] = outcome.hosts
            if name == NO_SHORTLIST:
                bench.check_and_release(order, outcome)
        bench.caller.build(order, outcome)
        best, ours = (
            sum(weights[h] for h in hosts[name]) for name in (NO_SHORTLIST, OURS)
        )
        gaps.append(100 * (best - ours) / abs(best))
        worse_groups += _shape(hosts[OURS], hints) != _shape(hosts[NO_SHORTLIST], hints)
        weighers.reread([nodes.name_uuid(host) for host in hosts[OURS]])
        weights = weighers.weights(bench.caller.order())
    work = f"Worst excess cost of a group over the unshortened model's, of {len(gaps)}"
    yield Figure(work, bench.hosts, "%", max(gaps), None, Goal("2", max(gaps) <= 2))
    yield Figure(
        "Groups whose wishes are met less well",
        bench.hosts,
        "groups",
        worse_groups,
        None,
        Goal("none", not worse_groups),
    )


def _mixed_group(bench: Bench, weighers: _NovaWeighers) -> Figure:
    """Enough servers of three flavors for them to share out one shortlist."""
    weights, totals = weighers.weights(bench.caller.order()), {}
    for name in (NO_SHORTLIST, OURS):
        bench.start(name, {"holistic.batch_window": "2"})
        group = bench.caller.group("anti-affinity")
        orders = [bench.caller.order(30, size, group=group) for size in _FLAVORS[:3]]
        with ThreadPoolExecutor(len(orders)) as clients:
            outcomes = list(clients.map(partial(bench.caller.call, name), orders))
        settled = map(bench.check_and_release, orders, outcomes)
        totals[name] = sum(weights[host] for each in settled for host in each.hosts)
    gap = 100 * (totals[NO_SHORTLIST] - totals[OURS]) / abs(totals[NO_SHORTLIST])
    work = "Excess cost of 90 servers of three flavors"
    return Figure(work, bench.hosts, "%", gap, None, Goal("2", gap <= 2))


def _shape(hosts: Sequence[str], hints: Mapping[str, str]) -> list[int]:
    """Return the numbers that the groups' soft rules try to minimise."""
    racks = Counter(map(nodes.rack_number, hosts))
    zones = Counter(rack % nodes.ZONES for rack in racks.elements())
    shape = [len(set(hosts))]
    for level, counts in (("rack", racks), ("zone", zones)):
        if hints.get(f"holistic:{level}") == "spread":
            shape.append(sum(count**2 for count in counts.values()))
        elif hints.get(f"holistic:{level}") == "soft-affinity":
            shape.append(len(counts))
    return shape


def _nearly_full(bench: Bench, percent: int) -> Iterator[Figure]:
    """The unshortened model gets each request that the shortlist refuses."""
    share = percent / 100
    _prepare(bench, nodes.uneven(_HOSTS, share - 0.02, share + 0.02))
    rng, refused, lost = random.Random(percent), 0, 0
    # About what the emptiest hosts have left, so that many requests only just fit.
    largest = round(nodes.USUAL_SIZE.vcpus * (1.05 - share))
    requests = [*_GROUPS, *[("anti-affinity", 1, {})] * 3]
    for policy, count, hints in requests:
        vcpus = rng.randint(largest // 2, largest)
        size = Amounts(vcpus, vcpus * 4096, vcpus * 20)
        for name in (OURS, NO_SHORTLIST):
            order = bench.caller.order(
                count, size, group=bench.caller.group(policy), hints=hints
            )
            outcome = bench.caller.call(name, order)
            if not outcome.fault:
                bench.caller.build(order, outcome)
                lost += name == NO_SHORTLIST
                break
            bench.caller.record_refusal(order)
            refused += name == OURS
    work = f"{percent}% full: of {len(requests)} requests"
    yield Figure(f"{work}, refused", bench.hosts, "calls", refused)
    yield Figure(
        f"{work}, refused though they fit",
        bench.hosts,
        "calls",
        lost,
        None,
        Goal("none", not lost),
    )
