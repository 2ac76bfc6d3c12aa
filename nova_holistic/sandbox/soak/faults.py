"""What goes wrong during a round. Each fault has ended when its function returns."""

import random
import time

from nova_holistic.sandbox.full.control import FullSandbox

KILL = "worker killed"
PLACEMENT = "Placement restarted"
LOCK = "lock service stopped"

FAULTS = (KILL, PLACEMENT, LOCK)

# The service of each outage, and the seconds for which it refuses connections.
OUTAGES = {PLACEMENT: ("placement", 3), LOCK: ("redis", 10)}


def inflict(fault: str, sandbox: FullSandbox, chance: random.Random) -> None:
    # Long enough for the latest requests to be anywhere in a scheduler.
    time.sleep(chance.uniform(0, 2))
    if fault == KILL:
        sandbox.kill_worker(chance.choice(sandbox.worker_pids()))
        return
    service, seconds = OUTAGES[fault]
    try:
        sandbox.stop(service)
        time.sleep(seconds)
    finally:
        sandbox.start(service)
