"""How long a refusal takes on the nearly full cloud."""

import statistics
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from benchmarks.bench import OURS, Bench, Figure
from benchmarks.speed import doomed, schedulers
from benchmarks.speed.timing import Boots, take_turns

_ROUNDS = 9
#: It stops early if the refusals are very slow.
_MOST_SECONDS = 120
_GOAL_SECONDS = 1.2


@dataclass
class _Refusals:
    bench: Bench
    kind: doomed.Doomed
    seconds: list[float] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)

    def __call__(self) -> None:
        caller = self.bench.caller
        # A new project each time, since one that is often refused may be slowed down.
        order = self.kind.request.order(caller, uuid.uuid4().hex, len(self.seconds))
        outcome = self.bench.place(OURS, order)
        if not outcome.fault:
            raise RuntimeError(f"Not refused for {self.kind.reason}: {outcome.hosts}")
        caller.record_refusal(order)
        self.seconds.append(outcome.seconds)
        if not self.kind.explains(outcome.fault):
            self.unexpected.append(outcome.fault)


def _time_scan(bench: Bench) -> float:
    """The least that Placement takes to show which hosts have room."""
    memory = f"MEMORY_MB:{doomed.ROOM.request.amounts.memory_mb}"
    started = time.perf_counter()
    bench.placement.get("/resource_providers", params={"resources": memory})
    return time.perf_counter() - started


def measure(bench: Bench) -> Iterator[Figure]:
    schedulers.start_with_hardware_filters(bench)
    series = [_Refusals(bench, kind) for kind in doomed.KINDS]
    scans: list[float] = []
    calls = [*series, lambda: scans.append(_time_scan(bench))]
    take_turns(calls, _ROUNDS, _MOST_SECONDS)
    # A refusal claims nothing, so this stands in for its floor.
    work = "Placement's list of the hosts with enough memory"
    yield Figure(work, bench.hosts, "s", statistics.median(scans))
    for each in series:
        eased = partial(each.kind.eased.order, bench.caller, uuid.uuid4().hex)
        Boots(bench, eased).uncounted()
        work, hosts = f"A refusal for {each.kind.reason}", bench.hosts
        median = statistics.median(each.seconds)
        yield Figure.under(_GOAL_SECONDS, work, hosts, "s", median)
        yield Figure(f"{work}, the first", hosts, "s", each.seconds[0])
        count = len(each.seconds)
        yield Figure(f"{work}, the slowest of {count}", hosts, "s", max(each.seconds))
        yield Figure.none(f"{work}, with another reason", hosts, len(each.unexpected))
        for fault in dict.fromkeys(each.unexpected):
            bench.progress(fault)
