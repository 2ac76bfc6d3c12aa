"""One server and a hundred, beside the stock scheduler and the bare claim."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchmarks.bench import OURS, STOCK, Bench, Figure
from benchmarks.bulk.caller import CallResult, Order
from benchmarks.speed import schedulers
from benchmarks.speed.timing import Boots, by_stage, take_turns

ONE = "One server"
_MANY = 100


class _Row(NamedTuple):
    #: Stock is called once in each round.
    rounds: int
    ours_per_round: int
    times_stock: float
    times_floor: float | None = None


def tiny(bench: Bench) -> Iterator[Figure]:
    _start(bench)
    yield from _compare(bench, ONE, 1, bench.caller.order, _Row(100, 1, 1))


def small(bench: Bench) -> Iterator[Figure]:
    _start(bench)
    yield from _compare(bench, ONE, 1, bench.caller.order, _Row(25, 4, 2))
    many = partial(bench.caller.order, _MANY)
    yield from _compare(bench, f"{_MANY} servers", _MANY, many, _Row(3, 3, 4))


def medium(bench: Bench) -> Iterator[Figure]:
    _start(bench)
    yield from _compare(bench, ONE, 1, bench.caller.order, _Row(9, 20, 15, 2))
    yield from _spread(bench, _Row(3, 3, 10, 1.3))


def large(bench: Bench) -> Iterator[Figure]:
    """Stock takes about a minute here, so it is called only a few times."""
    seconds = _start(bench)
    yield Figure.under(60, "From start to first answer", bench.hosts, "s", seconds)
    yield from _compare(bench, ONE, 1, bench.caller.order, _Row(3, 67, 300, 2))
    yield from _spread(bench, _Row(1, 9, 15, 1.3))


def _start(bench: Bench) -> float:
    """Start both schedulers, and return the seconds until ours has answered."""
    schedulers.start_stock(bench)
    started = time.monotonic()
    bench.start(OURS)
    Boots(bench, bench.caller.order).uncounted()
    return time.monotonic() - started


def _spread(bench: Bench, row: _Row) -> Iterator[Figure]:
    rack_of = {node.name: node.rack for node in bench.nodes}
    most = math.ceil(_MANY / len(set(rack_of.values())))

    def order() -> Order:
        group = bench.caller.group("anti-affinity")
        return bench.caller.order(_MANY, group=group, hints={"holistic:rack": "spread"})

    def is_even(outcome: CallResult) -> bool:
        racks = Counter(rack_of[host] for host in set(outcome.hosts))
        return racks.total() == _MANY and max(racks.values()) <= most

    work = f"{_MANY} servers, anti-affinity and rack spread"
    return _compare(bench, work, _MANY, order, row, is_even)


def _compare(
    bench: Bench,
    work: str,
    servers: int,
    new_order: Callable[[], Order],
    row: _Row,
    is_right: Callable[[CallResult], bool] = Boots.is_right,
) -> Iterator[Figure]:
    stock, ours = (
        Boots(bench, new_order, STOCK),
        Boots(bench, new_order, OURS, is_right),
    )
    since = bench.log_position
    take_turns([stock, *[ours] * row.ours_per_round], row.rounds)
    yield ours.faster_than(work, stock, row.times_stock)
    if row.times_floor:
        yield ours.near_floor(work, row.times_floor)
    if servers == 1:
        yield ours.tail(work, 1)
    yield from by_stage(bench, work, bench.stages(servers, since))
