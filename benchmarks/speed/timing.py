"""Timing calls in turn, so that the machine's noise affects them all alike."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from benchmarks.bench import OURS, STOCK, Bench, Figure, Goal, Stages
from benchmarks.bulk.caller import CallResult, Order

CLIENTS = 32
#: The fewest calls that give a 99th percentile.
CALLS_FOR_TAIL = 100


@dataclass
class Boots:
    """Calls of one kind that must be placed, each followed by its bare claim."""

    bench: Bench
    new_order: Callable[[], Order]
    scheduler: str = OURS
    is_right: Callable[[CallResult], bool] = lambda _: True
    seconds: list[float] = field(default_factory=list)
    floors: list[float] = field(default_factory=list)

    def __call__(self) -> None:
        order = self.new_order()
        outcome = self._place(order)
        self.seconds.append(outcome.seconds)
        if self.scheduler != STOCK:
            self.floors.append(self.bench.caller.time_bare_claim(order, outcome))

    def uncounted(self) -> float:
        """Make a call that stays out of the series, and return its seconds."""
        return self._place(self.new_order()).seconds

    def _place(self, order: Order) -> CallResult:
        outcome = self.bench.place(self.scheduler, order)
        if outcome.fault:
            raise RuntimeError(f"{self.scheduler} refused: {outcome.fault}")
        if not self.is_right(outcome):
            raise RuntimeError(f"{self.scheduler} chose wrongly: {outcome.hosts}")
        return outcome

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def floor(self) -> float:
        return statistics.median(self.floors)

    def faster_than(self, work: str, stock: "Boots", times: float) -> Figure:
        goal = Goal(f"{times}x", stock.median >= times * self.median)
        return self._beside(work, stock, goal)

    def no_slower_than(self, work: str, other: "Boots", times: float) -> Figure:
        goal = Goal(f"{times} times as long", self.median <= times * other.median)
        return self._beside(work, other, goal)

    def _beside(self, work: str, other: "Boots", goal: Goal) -> Figure:
        hosts = self.bench.hosts
        return Figure(work, hosts, "s", self.median, other.median, goal, self.floor)

    def near_floor(self, work: str, most: float) -> Figure:
        times = self.median / self.floor
        goal = Goal(f"at most {most}", times <= most)
        work = f"{work}, against its floor"
        return Figure(work, self.bench.hosts, "times", times, None, goal)

    def tail(self, work: str, most: float | None = None) -> Figure:
        """The 99th percentile. Too few calls miss the goal."""
        calls, seconds = len(self.seconds), float(np.percentile(self.seconds, 99))
        goal = None
        if most:
            goal = Goal(f"under {most}", seconds < most and calls >= CALLS_FOR_TAIL)
        work = f"{work}, 99th percentile of {calls}"
        return Figure(work, self.bench.hosts, "s", seconds, None, goal)


def take_turns(
    calls: Sequence[Callable[[], object]], rounds: int, most_seconds: float = math.inf
) -> None:
    """Make the calls in each round. No round starts after ``most_seconds``."""
    deadline = time.monotonic() + most_seconds
    for _ in range(rounds):
        for call in calls:
            call()
        if time.monotonic() > deadline:
            return


def at_once(bench: Bench, name: str, orders: Sequence[Order]) -> tuple[float, int]:
    """Return the seconds that all the orders took, and how many were placed."""
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        outcomes = list(clients.map(partial(bench.caller.call, name), orders))
    seconds = time.perf_counter() - started
    return seconds, sum(
        not each.fault for each in map(bench.check_and_release, orders, outcomes)
    )


def by_stage(bench: Bench, work: str, decisions: Sequence[Stages]) -> Iterator[Figure]:
    for stage, times in zip(Stages._fields, zip(*decisions, strict=True), strict=False):
        yield Figure(f"{work}: {stage}", bench.hosts, "s", statistics.median(times))
