"""What a worker costs in CPU and in memory."""

from collections.abc import Iterator

from benchmarks.bench import ISOLATING, OURS, STOCK, Bench, Figure
from benchmarks.speed import schedulers

#: Long enough to include what a worker does once a minute.
_IDLE_SECONDS = 60


def idle(bench: Bench) -> Iterator[Figure]:
    schedulers.start_with_hardware_filters(bench)
    (worker,) = bench.sandbox.workers(OURS)
    percent = worker.cpu_percent(_IDLE_SECONDS)
    yield Figure.under(
        20, "An idle worker's share of a core", bench.hosts, "%", percent
    )


def peak_memory(bench: Bench) -> Iterator[Figure]:
    """The peak is over all the parts that have run on this cloud."""
    ours = max(bench.peak(OURS), bench.peak(ISOLATING))
    work, stock = "A worker's peak memory", bench.peak(STOCK) or None
    yield Figure.under(1000, work, bench.hosts, "MB", ours, stock)
