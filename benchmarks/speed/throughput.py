"""How many servers a second are placed for many clients at once."""

from collections.abc import Iterator

from benchmarks.bench import OURS, STOCK, Bench, Figure, Goal
from benchmarks.bulk import realistic
from benchmarks.bulk.caller import SMALL, Order
from benchmarks.bulk.nodes import Amounts
from benchmarks.speed import schedulers
from benchmarks.speed.timing import CLIENTS, at_once

_CONFLICT = "Deciding again|Claiming again"


def measure(bench: Bench) -> Iterator[Figure]:
    def orders(count: int, size: Amounts = SMALL) -> list[Order]:
        return [bench.caller.order(1, size) for _ in range(count)]

    schedulers.start_stock(bench)
    seconds, placed = at_once(bench, STOCK, orders(CLIENTS))
    stock, hosts = placed / seconds, bench.hosts
    for workers in (1, 2):
        bench.start(OURS, {"scheduler.workers": str(workers)})
        at_once(bench, OURS, orders(8))
        since, count = bench.log_position, 8 * CLIENTS
        seconds, placed = at_once(bench, OURS, orders(count))
        work = f"{CLIENTS} clients, {workers} worker{'s' if workers > 1 else ''}"
        ours = placed / seconds
        yield Figure(work, hosts, "per s", ours, stock, Goal("20x", ours >= 20 * stock))
        yield Figure.none(f"{work}, failures", hosts, count - placed)
        conflicts = len(bench.logged(_CONFLICT, since))
        yield Figure.under(5, f"{work}, conflicts", hosts, "%", 100 * conflicts / count)

    # The worst case: a host holds one, and no build tells the other worker of it.
    largest = max(model.size.memory_mb for model in realistic.MIX)
    half = SMALL._replace(memory_mb=largest // 2)
    since, count = bench.log_position, 2 * CLIENTS
    _, placed = at_once(bench, OURS, orders(count, half))
    work = f"{work}, a host for each server"
    yield Figure(f"{work}, failures", hosts, "calls", count - placed)
    conflicts = len(bench.logged(_CONFLICT, since))
    yield Figure(f"{work}, conflicts", hosts, "%", 100 * conflicts / count)
