"""Time, throughput and memory."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks import policies
from benchmarks.bench import OURS, STOCK, Bench, Figure, Goal, Stages, peak_megabytes
from benchmarks.bulk import nodes
from benchmarks.bulk.caller import SMALL, Order
from benchmarks.bulk.nodes import USUAL_SIZE, Amounts

ONE = "One server"
SIZES = (100, 1000, 10_000, 100_000)
_CLIENTS = 32
_CONFLICT = "Deciding again|Claiming again"
_MIX = ((200, SMALL), (200, Amounts(4, 8192, 40)), (100, Amounts(8, 16384, 80)))


def measure(bench: Bench, sizes: list[int]) -> Iterator[Figure]:
    medians: dict[int, float] = {}
    for size in sizes:
        bench.load(nodes.uneven(size))
        bench.start(STOCK)
        started = time.monotonic()
        bench.start(OURS)
        bench.place(OURS, bench.caller.order())
        start_up = time.monotonic() - started
        bench.warm_stock(SMALL)
        if size < 100_000:
            bench.place(STOCK, bench.caller.order())

        rounds, goal = {
            100: (20, 1 / 1.2),
            1000: (12, 15),
            10_000: (3, None),
            100_000: (3, 100),
        }[size]
        since = bench.log_position
        seconds = bench.time_in_turns(
            bench.caller.order, rounds, 1 if size == 100 else 240 // rounds
        )
        yield (one := bench.compare(ONE, seconds, goal))
        medians[size] = one.holistic

        if size == 100:
            yield from _small_cloud(bench)
        elif size == 1000:
            yield from _by_stage(bench, ONE, bench.stages(1, since))
            yield _spread_group(bench)
            yield from _by_stage(bench, "100 servers", bench.stages(100, since))
            yield from _three_flavors(bench)
        elif size == 10_000:
            yield from policies.measure(bench)
            yield from _throughput(bench)
        else:
            yield _under(
                bench,
                f"{ONE}, 99th percentile",
                float(np.percentile(seconds[OURS], 99)),
                1,
            )
            if 1000 in medians:
                growth = medians[size] / medians[1000]
                yield _under(bench, f"{ONE}, against 1,000 hosts", growth, 2, "times")
            yield _spread_group(bench)
            yield _too_large(bench)
            yield from _only_matching_host(bench)
            yield _under(bench, "From start to first answer", start_up, 60)
            yield _under(
                bench,
                "A worker's peak memory",
                _peak(bench, OURS),
                1000,
                "MB",
                _peak(bench, STOCK),
            )
            yield from _shared_storage(bench)


def _under(
    bench: Bench,
    work: str,
    ours: float,
    most: float,
    unit: str = "s",
    stock: float | None = None,
) -> Figure:
    return Figure.under(most, work, bench.hosts, unit, ours, stock)


def _spread(bench: Bench, count: int) -> Order:
    group = bench.caller.group("anti-affinity")
    return bench.caller.order(count, group=group, hints={"holistic:rack": "spread"})


def _small_cloud(bench: Bench) -> Iterator[Figure]:
    seconds = bench.time_in_turns(partial(_spread, bench, 1), 20, 1)
    yield bench.compare(f"{ONE}, anti-affinity and rack spread", seconds, 1 / 1.2)
    yield bench.compare(
        "50 servers", bench.time_in_turns(partial(bench.caller.order, 50), 3, 1), 2
    )
    seconds = bench.time_in_turns(partial(_spread, bench, 50), 3, 1)
    yield bench.compare("50 servers, anti-affinity and rack spread", seconds, 2)


def _spread_group(bench: Bench) -> Figure:
    rounds = 3 if bench.hosts <= 1000 else 1
    seconds = bench.time_in_turns(partial(_spread, bench, 100), rounds, 9 // rounds)
    hosts = bench.place(OURS, _spread(bench, 100)).hosts
    racks = Counter(nodes.rack_number(host) for host in hosts)
    if len(set(hosts)) < 100 or max(racks.values()) > -(
        -100 // (bench.hosts // nodes.HOSTS_PER_RACK)
    ):
        raise RuntimeError(f"The group is not spread evenly: {hosts}")
    return bench.compare("100 servers, anti-affinity and rack spread", seconds, 10)


def _three_flavors(bench: Bench) -> Iterator[Figure]:
    """A call has one flavor, so three calls into one group go at once."""

    def run(name: str) -> float:
        group = bench.caller.group("soft-anti-affinity")
        orders = [bench.caller.order(count, size, group=group) for count, size in _MIX]
        seconds, placed = _at_once(bench, name, orders)
        if placed < len(orders):
            raise RuntimeError(f"{name} refused some of the 500")
        return seconds

    bench.start(OURS, {"holistic.batch_window": "0.3"})
    bench.place(OURS, _spread(bench, 2))
    since = bench.log_position
    seconds = {STOCK: [run(STOCK)], OURS: [run(OURS) for _ in range(7)]}
    work = "500 servers of three flavors"
    yield bench.compare(work, seconds, 8)
    decided = sorted(set(bench.stages(500, since)))
    # Calls that missed the window were decided apart, and so count as too slow.
    deciding = [each.read + each.solve for each in decided]
    deciding += seconds[OURS][len(decided) :]
    yield _under(bench, f"{work}, up to the claim", statistics.median(deciding), 1)
    yield from _by_stage(bench, work, decided)


def _by_stage(bench: Bench, work: str, decisions: Sequence[Stages]) -> Iterator[Figure]:
    for stage, times in zip(Stages._fields, zip(*decisions, strict=True), strict=False):
        yield Figure(f"{work}: {stage}", bench.hosts, "s", statistics.median(times))


def _at_once(bench: Bench, name: str, orders: list[Order]) -> tuple[float, int]:
    """The seconds that all took, and how many were placed."""
    started = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as clients:
        outcomes = list(clients.map(partial(bench.caller.call, name), orders))
    seconds = time.perf_counter() - started
    return seconds, sum(
        not each.fault for each in map(bench.check_and_release, orders, outcomes)
    )


def _throughput(bench: Bench) -> Iterator[Figure]:
    def orders(count: int) -> list[Order]:
        return [bench.caller.order() for _ in range(count)]

    seconds, placed = _at_once(bench, STOCK, orders(_CLIENTS))
    stock = placed / seconds
    for workers in (1, 2):
        bench.start(OURS, {"scheduler.workers": str(workers)})
        _at_once(bench, OURS, orders(8))
        since, count = bench.log_position, 8 * _CLIENTS
        seconds, placed = _at_once(bench, OURS, orders(count))
        work = f"{_CLIENTS} clients, {workers} worker{'s' if workers > 1 else ''}"
        ours = placed / seconds
        yield Figure(
            work, bench.hosts, "per s", ours, stock, Goal("20x", ours >= 20 * stock)
        )
        yield Figure(
            f"{work}, failures",
            bench.hosts,
            "calls",
            count - placed,
            None,
            Goal("none", placed == count),
        )
        conflicts = len(bench.logged(_CONFLICT, since))
        yield _under(bench, f"{work}, conflicts", 100 * conflicts / count, 5, "%")

    # The worst case: a host holds one, and no build tells the other worker of it.
    half = SMALL._replace(vcpus=USUAL_SIZE.vcpus // 2 + 1)
    since, count = bench.log_position, 2 * _CLIENTS
    _, placed = _at_once(
        bench, OURS, [bench.caller.order(1, half) for _ in range(count)]
    )
    work = f"{work}, a host for each server"
    yield Figure(f"{work}, failures", bench.hosts, "calls", count - placed)
    conflicts = len(bench.logged(_CONFLICT, since))
    yield Figure(f"{work}, conflicts", bench.hosts, "%", 100 * conflicts / count)


def _too_large(bench: Bench) -> Figure:
    def refuse(name: str) -> float:
        size = SMALL._replace(vcpus=USUAL_SIZE.vcpus + 1)
        outcome = bench.place(name, bench.caller.order(1, size))
        if not outcome.fault:
            raise RuntimeError(f"{name} placed a server that fits nowhere")
        return outcome.seconds

    ours = statistics.median(refuse(OURS) for _ in range(5))
    return _under(
        bench, "Refusing a server too large for any host", ours, 2, stock=refuse(STOCK)
    )


def _only_matching_host(bench: Bench) -> Iterator[Figure]:
    """One host has what is asked for. Each figure is of the first such request."""
    # Each is nearly full, so that the weighers do not favour it.
    size = Amounts(*(2 * amount for amount in USUAL_SIZE))
    used = Amounts(*(amount * 9 // 10 for amount in USUAL_SIZE))
    roomy, marked, apart = (
        nodes.BulkNode(
            "room", "r0", "az0", size, Amounts(10, *(n * 9 // 10 for n in size[1:]))
        ),
        nodes.BulkNode("trait", "r0", "az0", used=used),
        nodes.BulkNode("aggregate", "needle-rack", "needle-zone", used=used),
    )
    for node in (roomy, marked, apart):
        bench.rows.add([node], live=1, deleted=0)
    bench.caller.announce("r0", "az0", apart.rack, apart.zone)
    bench.caller.set_trait(marked.uuid, "CUSTOM_NEEDLE")
    # Two of the index's refreshes.
    time.sleep(11)
    for node, order in {
        roomy: bench.caller.order(1, SMALL._replace(vcpus=USUAL_SIZE.vcpus + 1)),
        marked: bench.caller.order(extra_specs={"trait:CUSTOM_NEEDLE": "required"}),
        apart: bench.caller.order(zone=apart.zone),
    }.items():
        work = f"The one host with the {node.name}"
        outcome = bench.place(OURS, order)
        if outcome.hosts != [node.name]:
            raise RuntimeError(f"{work} was missed: {outcome}")
        yield Figure(work, bench.hosts, "s", outcome.seconds)


def _shared_storage(bench: Bench) -> Iterator[Figure]:
    """With shared storage, every request sends Placement the whole query."""
    since = bench.log_position
    bench.caller.share_storage("r0", 100_000)
    # The index learns of it within a minute.
    while True:
        outcome = bench.place(OURS, bench.caller.order())
        if bench.logged("about the whole cloud", since):
            break
        time.sleep(2)
    yield Figure(f"{ONE}, with shared storage", bench.hosts, "s", outcome.seconds)
    yield Figure(
        "A worker's peak memory after it", bench.hosts, "MB", _peak(bench, OURS)
    )


def _peak(bench: Bench, name: str) -> float:
    (worker,) = bench.sandbox.workers(name)
    return peak_megabytes(worker.pid)
