"""The faults to inject during a round. Each has ended when its function returns."""

import contextlib
import random
import time

import psutil

from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.soak.poller import DatabasePoller

KILL = "worker killed"
PLACEMENT = "Placement restarted"
LOCK = "lock service stopped"

FAULTS = (KILL, PLACEMENT, LOCK)
#: The faults after which a claim may be left behind for a while.
MAY_LEAK = (KILL, PLACEMENT)

# The service of each outage, and the seconds for which it refuses connections.
OUTAGES = {PLACEMENT: ("placement", 3), LOCK: ("redis", 10)}

# Before a kill, wait for a claim up to so many times, so many seconds each.
_POLLS = 20
_POLL_SECONDS = 0.25


def inject(
    fault: str, sandbox: FullSandbox, poller: DatabasePoller, rng: random.Random
) -> float:
    """Return the time at which the fault came."""
    # Long enough for the latest requests to be anywhere in a scheduler.
    time.sleep(rng.uniform(0, 2))
    if fault == KILL:
        sandbox.kill_worker(_claiming_worker(sandbox.worker_pids(), poller))
        return time.monotonic()
    began = time.monotonic()
    service, seconds = OUTAGES[fault]
    try:
        sandbox.stop(service)
        time.sleep(seconds)
    finally:
        sandbox.start(service)
    return began


def _claiming_worker(pids: list[int], poller: DatabasePoller) -> int:
    """Wait for the next claim, and return the worker that was busiest just before.

    A kill at a random moment hardly ever comes between a claim and its answer.
    """
    samples = [_cpu_seconds(pids)]
    newest = poller.newest_claim()
    for _ in range(_POLLS):
        if poller.await_claim(newest, _POLL_SECONDS):
            break
        samples = [samples[-1], _cpu_seconds(pids)]
    now = _cpu_seconds(pids)
    return max(pids, key=lambda pid: now[pid] - samples[0][pid])


def _cpu_seconds(pids: list[int]) -> dict[int, float]:
    seconds = dict.fromkeys(pids, 0.0)
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            times = psutil.Process(pid).cpu_times()
            seconds[pid] = times.user + times.system
    return seconds
