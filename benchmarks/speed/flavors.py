"""One group of 500 servers of three flavors."""

import statistics
from collections.abc import Iterator

from benchmarks.bench import OURS, STOCK, Bench, Figure, Goal
from benchmarks.bulk.caller import SMALL
from benchmarks.bulk.nodes import Amounts
from benchmarks.speed import schedulers
from benchmarks.speed.timing import at_once, by_stage

_MIX = ((200, SMALL), (200, Amounts(4, 8192, 40)), (100, Amounts(8, 16384, 80)))


def measure(bench: Bench) -> Iterator[Figure]:
    """A call has one flavor, so three calls into one group go at once."""
    caller = bench.caller

    def run(name: str) -> float:
        group = caller.group("soft-anti-affinity")
        orders = [caller.order(count, size, group=group) for count, size in _MIX]
        seconds, placed = at_once(bench, name, orders)
        if placed < len(orders):
            raise RuntimeError(f"{name} refused some of the 500")
        return seconds

    schedulers.start_stock(bench)
    bench.start(OURS, {"holistic.batch_window": "0.3"})
    bench.place(OURS, caller.order(2, group=caller.group("anti-affinity")))
    since = bench.log_position
    stock, seconds = run(STOCK), [run(OURS) for _ in range(7)]
    work, ours = "500 servers of three flavors", statistics.median(seconds)
    yield Figure(work, bench.hosts, "s", ours, stock, Goal("8x", stock >= 8 * ours))
    decided = sorted(set(bench.stages(500, since)))
    # Calls that missed the window were decided apart, and so count as too slow.
    deciding = [each.read + each.solve for each in decided] + seconds[len(decided) :]
    median = statistics.median(deciding)
    yield Figure.under(1, f"{work}, up to the claim", bench.hosts, "s", median)
    yield from by_stage(bench, work, decided)
