"""A project that keeps doomed requests open. It runs in the background.

Its first report says that it is ready. Its asks then start and stop the flood in turn.
The report after a flood is the number of refusals.
"""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import OURS
from benchmarks.bulk import background
from benchmarks.bulk.caller import Caller, Order
from benchmarks.speed import doomed

_PROJECT = "flooder"
#: For each kind of request, the variants that each of its senders goes through.
_VARIANTS = (range(20, 36, 2), range(21, 36, 2))
OPEN = len(doomed.KINDS) * len(_VARIANTS)


def _send(caller: Caller, orders: Iterator[Order], stop: threading.Event) -> int:
    refusals = 0
    while not stop.is_set():
        outcome = caller.call(OURS, next(orders))
        if not outcome.fault:
            raise RuntimeError(f"A doomed request was placed on {outcome.hosts}")
        refusals += 1
    return refusals


def _main() -> None:
    caller, asks = Caller(background.given_sandbox()), background.asks()
    # Stored once and sent again and again, so that no sender ever pauses.
    senders = [
        itertools.cycle([kind.request.order(caller, _PROJECT, n) for n in variants])
        for kind in doomed.KINDS
        for variants in _VARIANTS
    ]
    next(asks, None)
    background.report(None)
    for _ in asks:
        stop = threading.Event()
        with ThreadPoolExecutor(OPEN) as pool:
            sent = [pool.submit(_send, caller, orders, stop) for orders in senders]
            background.report(None)
            next(asks, None)
            stop.set()
        background.report(sum(each.result() for each in sent))
    caller.close()


if __name__ == "__main__":
    _main()
