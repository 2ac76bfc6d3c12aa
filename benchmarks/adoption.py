"""What shadow mode adds to stock's time for a boot, and a stored rule to ours."""

import random
import re
import socket
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import requests

from benchmarks.bench import OURS, SHADOW, STOCK, Bench, Figure, Goal
from benchmarks.bulk import nodes
from benchmarks.bulk.caller import SMALL, CallResult, Order
from benchmarks.bulk.nodes import Amounts
from nova_holistic.scheduler.shadow.backlog import MOST_AGE
from nova_holistic.store import group_rules
from nova_holistic.store.database import Database

T = TypeVar("T")

ROUNDS = 6
#: A cloud without an index and one with, each with the boots in one turn. A turn must
#: last some seconds, or the shadow's work would not begin until it is over.
_BOOTS_BY_HOSTS = {100: 40, 1000: 8}
_PACED_BOOTS = 10
_MEAN_PAUSE_SECONDS = 1.0
_STORED_BOOTS = 40
_HINTS = {"holistic:rack": "spread"}


def measure(bench: Bench, rounds: int) -> Iterator[Figure]:
    for hosts, boots in _BOOTS_BY_HOSTS.items():
        bench.load(nodes.uneven(hosts))
        bench.start(OURS)
        # In a small cloud ours needs the reports too, or its baseline would be slow.
        bench.warm_stock(SMALL)
        groups = _Groups(bench)
        yield _stored_rule(bench, groups, rounds * _STORED_BOOTS)
        bench.sandbox.stop_scheduler(OURS)
        yield from _shadow_mode(bench, groups, rounds, boots)


class _Groups:
    """Makes each boot the third member of a group of its own, under ``rack=spread``."""

    def __init__(self, bench: Bench) -> None:
        self._caller = caller = bench.caller
        self._store = Database.at(bench.sandbox.database_url("nova_api"))
        order = caller.order(2, group=caller.group("anti-affinity"), hints=_HINTS)
        self._first_two = bench.place(OURS, order)

    def order(self, is_stored: bool = False) -> Order:
        caller, hints = self._caller, {} if is_stored else _HINTS
        group = caller.group("anti-affinity")
        if is_stored:
            group_rules.update(self._store, group.uuid, lambda _: _HINTS)
        # They take no room, so that the cloud stays the same.
        members = caller.order(2, Amounts(0, 0, 0), group=group, hints=hints)
        caller.build(members, self._first_two)
        return caller.order(group=group, hints=hints)

    def time_store_reads(self, order: Order) -> float:
        """A decision reads a group's stored rules twice, whether or not it has any."""
        started = time.perf_counter()
        for _ in range(2):
            group_rules.of_group(self._store, order.spec.instance_group.uuid)
        return time.perf_counter() - started

    def check_spread(self, outcome: CallResult) -> None:
        racks = {nodes.rack_number(h) for h in (*self._first_two.hosts, *outcome.hosts)}
        if len(racks) < 3:
            raise RuntimeError(f"The rule had no effect: {outcome}")


def _stored_rule(bench: Bench, groups: _Groups, boots: int) -> Figure:
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for is_stored in _in_turns(False, True, boots):
        outcome = bench.place(OURS, order := groups.order(is_stored))
        groups.check_spread(outcome)
        # Those reads are part of the cost of stored rules, so the baseline has none.
        reads = 0 if is_stored else groups.time_store_reads(order)
        seconds[is_stored].append(outcome.seconds - reads)
    work = "One server under a stored rule, beside a hint with no read of the store"
    return _added(bench, work, seconds[True], seconds[False], 5)


def _shadow_mode(
    bench: Bench, groups: _Groups, rounds: int, boots: int
) -> Iterator[Figure]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    bench.start(STOCK)
    bench.start(SHADOW, {"holistic.metrics_port": str(port)})
    bench.warm_stock(SMALL)
    counts = _ShadowCounts(port)
    for name in (STOCK, SHADOW):
        bench.place(name, groups.order())
    counts.wait_for(1)

    # At random, so that the boots cannot fall into step with the shadow's work.
    pause = partial(random.Random(0).expovariate, 1 / _MEAN_PAUSE_SECONDS)
    for pace, count, gap in (
        ("back to back", boots, float),
        ("about a second apart", _PACED_BOOTS, pause),
    ):
        seconds: dict[str, list[float]] = {STOCK: [], SHADOW: []}
        outcomes = Counter[str]()
        for name in _in_turns(STOCK, SHADOW, rounds):
            orders = [groups.order() for _ in range(count)]
            seconds[name] += _turn(bench, name, orders, gap)
            if name == SHADOW:
                # Or the rest of its work would slow stock's next turn.
                outcomes += counts.wait_for(count)
        work = f"Shadow mode, boots {pace}"
        yield _added(bench, work, seconds[SHADOW], seconds[STOCK], 10)
        judged, dropped = outcomes["judged"], outcomes["dropped"]
        some = Goal("some", judged > 0)
        yield Figure(f"{work}: judged", bench.hosts, "requests", judged, goal=some)
        yield Figure(f"{work}: dropped", bench.hosts, "requests", dropped)


def _in_turns(first: T, second: T, rounds: int) -> Iterator[T]:
    """ABBA, so that a steady drift favours neither."""
    for nth in range(rounds):
        yield from (second, first) if nth % 2 else (first, second)


def _turn(
    bench: Bench, name: str, orders: Sequence[Order], gap: Callable[[], float]
) -> list[float]:
    outcomes = []
    for order in orders:
        time.sleep(gap())
        outcomes.append(bench.caller.call(name, order))
    for order, outcome in zip(orders, outcomes, strict=True):
        if bench.check_and_release(order, outcome).fault:
            raise RuntimeError(f"{name} refused: {outcome.fault}")
    return [each.seconds for each in outcomes]


def _added(
    bench: Bench,
    work: str,
    seconds: Sequence[float],
    baseline: Sequence[float],
    percent: int,
) -> Figure:
    ours, theirs = statistics.median(seconds), statistics.median(baseline)
    goal = Goal(f"at most +{percent}%", ours <= theirs * (1 + percent / 100))
    return Figure(work, bench.hosts, "s", ours, theirs, goal)


class _ShadowCounts:
    """The requests that were ``judged`` and ``dropped``, from the metrics."""

    def __init__(self, port: int) -> None:
        self._url = f"http://127.0.0.1:{port}/metrics"
        self._http = requests.Session()
        self._http.trust_env = False
        self._counted = Counter[str]()

    def wait_for(self, more: int) -> Counter[str]:
        deadline = time.monotonic() + 2 * MOST_AGE
        while (new := self._read() - self._counted).total() < more:
            if time.monotonic() > deadline:
                raise RuntimeError(f"The shadow counted {new} of {more} requests")
            time.sleep(0.5)
        self._counted += new
        return new

    def _read(self) -> Counter[str]:
        text, counts = self._http.get(self._url).text, Counter[str]()
        if re.search(r'reason="error"\S* [1-9]', text):
            raise RuntimeError("The shadow has failed. See its scheduler's log.")
        pattern = r"(?m)^nova_holistic_shadow_(judged|dropped)_total\S* (\S+)$"
        for outcome, value in re.findall(pattern, text):
            counts[outcome] += int(float(value))
        return counts
