"""Plain boots while another project sends only doomed requests, beside quiet ones."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.bench import Bench, Figure
from benchmarks.bulk import background
from benchmarks.speed import flooder, schedulers
from benchmarks.speed.timing import Boots, take_turns

_ROUNDS = 3
_BOOTS_PER_ROUND = 40
#: A round ends early if its boots are very slow.
_MOST_SECONDS = 20
#: For the first doomed requests to arrive.
_LEAD_SECONDS = 0.5


def measure(bench: Bench) -> Iterator[Figure]:
    schedulers.start_with_hardware_filters(bench)
    quiet, flooded = (Boots(bench, bench.caller.order) for _ in range(2))
    refusals, seconds = 0, 0.0
    with background.running(flooder.__name__, bench.sandbox) as ask:
        ask()
        for _ in range(_ROUNDS):
            take_turns([quiet], _BOOTS_PER_ROUND, _MOST_SECONDS)
            ask()
            started = time.monotonic()
            time.sleep(_LEAD_SECONDS)
            take_turns([flooded], _BOOTS_PER_ROUND, _MOST_SECONDS)
            # This waits until the open requests have been answered.
            refusals += ask()
            seconds += time.monotonic() - started
    work = f"One server while {flooder.OPEN} doomed requests are open"
    yield flooded.no_slower_than(f"{work}, beside none", quiet, 2)
    mean, quiet_mean = (statistics.fmean(each.seconds) for each in (flooded, quiet))
    yield Figure(f"{work}, mean", bench.hosts, "s", mean, quiet_mean)
    yield flooded.tail(work)
    yield Figure("Doomed requests refused", bench.hosts, "per s", refusals / seconds)
