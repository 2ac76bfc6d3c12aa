"""The parts that measure speed, and the cloud that each runs on."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from benchmarks import policies
from benchmarks.bench import OURS, Bench, Figure
from benchmarks.bulk import realistic, updates
from benchmarks.speed import (
    boots,
    features,
    flavors,
    flood,
    one_match,
    refusals,
    throughput,
    worker,
)

LARGE = 100_000
#: A smaller cloud may have no room for the requests that prove a refusal's reason.
SMALLEST_LARGE = 2000


class Cloud(NamedTuple):
    hosts: int
    parts: Mapping[str, Callable[[Bench], Iterator[Figure]]]
    fill: realistic.Fill = realistic.half_full


def _policies(bench: Bench) -> Iterator[Figure]:
    bench.start(OURS)
    return policies.measure(bench)


def clouds(large: int) -> list[Cloud]:
    on_large = {
        "large": boots.large,
        "numa": features.numa,
        "devices": features.devices,
        "isolation": features.isolation,
        "one-match": one_match.measure,
        "worker": worker.idle,
        "sharing": features.sharing,
    }
    when_full = {"refusals": refusals.measure, "flood": flood.measure}
    busy = {"policies": _policies, "throughput": throughput.measure}
    return [
        Cloud(12, {"tiny": boots.tiny}),
        Cloud(120, {"small": boots.small}),
        Cloud(1000, {"medium": boots.medium, "flavors": flavors.measure}),
        Cloud(min(10_000, large), busy),
        Cloud(large, on_large),
        Cloud(large, when_full, realistic.nearly_full),
    ]


PARTS = tuple(name for cloud in clouds(LARGE) for name in cloud.parts)
#: Those that give the main figures, which are enough to check a change for speed.
MAIN_PARTS = tuple(
    name
    for name in PARTS
    if name not in ("flavors", "policies", "throughput", "one-match")
)


def measure(bench: Bench, parts: Collection[str], large: int) -> Iterator[Figure]:
    for cloud in clouds(large):
        chosen = [part for name, part in cloud.parts.items() if name in parts]
        if not chosen:
            continue
        nodes = realistic.cloud(cloud.hosts, cloud.fill)
        if cloud.fill is realistic.nearly_full and bench.hosts == cloud.hosts:
            bench.refill(nodes)
        else:
            bench.load(nodes)
        with updates.arriving(bench.sandbox) as share:
            for part in chosen:
                yield from part(bench)
            work = "Heartbeats and resource updates, of their real rate"
            yield Figure(work, bench.hosts, "%", 100 * share())
    if "worker" in parts:
        yield from worker.peak_memory(bench)
