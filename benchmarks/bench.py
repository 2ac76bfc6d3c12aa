"""Runs competing schedulers on a bulk sandbox, and records their figures."""

import gc
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.bulk.caller import Caller, CallResult, Order
from benchmarks.bulk.control import BulkSandbox
from benchmarks.bulk.nodes import CLASSES, Amounts, BulkNode
from benchmarks.bulk.rows import DELETED, LIVE

STOCK, OURS = "stock", "holistic"
#: The holistic driver with no shortlist.
NO_SHORTLIST = "unshortened"
#: The holistic driver with Datalog policies.
WITH_POLICIES = "policed"
#: The holistic driver in shadow mode.
SHADOW = "shadow"
#: The holistic driver with the prefilters for tenant and isolated aggregates.
ISOLATING = "isolating"

_IDLE_PERCENT = 10
_MOST_SECONDS_TO_SETTLE = 60
# No load of every instance at start-up. ``warm_stock`` fills Nova's cache instead.
_UNTRACKED = {"filter_scheduler.track_instance_changes": "false"}
_SETTINGS = {
    STOCK: {"scheduler.driver": "filter_scheduler", **_UNTRACKED},
    SHADOW: {"holistic.mode": "shadow", **_UNTRACKED},
    OURS: {},
    WITH_POLICIES: {},
    ISOLATING: {
        "scheduler.limit_tenants_to_placement_aggregate": "true",
        "scheduler.enable_isolated_aggregate_filtering": "true",
    },
    NO_SHORTLIST: {
        "holistic.shortlist_threshold": "1000000",
        "scheduler.max_placement_results": "1000000",
        "holistic.time_limit": "60",
    },
}


class Goal(NamedTuple):
    text: str
    is_met: bool


class Stages(NamedTuple):
    """The seconds of one decision."""

    read: float
    solve: float
    claim: float
    verify: float


@dataclass(frozen=True)
class Figure:
    """One measured result, with its baseline and its goal."""

    work: str
    hosts: int
    unit: str
    holistic: float
    #: The figure of the stock scheduler, unless ``work`` names another baseline.
    baseline: float | None = None
    goal: Goal | None = None
    #: The seconds of the bare claim in Placement.
    floor: float | None = None

    @classmethod
    def under(
        cls,
        most: float,
        work: str,
        hosts: int,
        unit: str,
        holistic: float,
        baseline: float | None = None,
        floor: float | None = None,
    ) -> "Figure":
        goal = Goal(f"under {most}", holistic < most)
        return cls(work, hosts, unit, holistic, baseline, goal, floor)

    @classmethod
    def none(cls, work: str, hosts: int, calls: int) -> "Figure":
        """Count the calls that went wrong."""
        return cls(work, hosts, "calls", calls, None, Goal("none", not calls))

    @property
    def ratio(self) -> float | None:
        """How many times better ours is, for times and rates."""
        if self.baseline is None or self.unit not in ("s", "per s"):
            return None
        return (self.baseline / self.holistic) ** (1 if self.unit == "s" else -1)


def peak_megabytes(pid: int) -> float:
    """Return a process's peak resident memory, or 0 if it has ended."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int((status.partition("VmHWM:")[2] or "0").split()[0]) * 1024 / 1e6


class Bench:
    def __init__(self, sandbox: BulkSandbox, progress: Callable[[str], object]) -> None:
        self.sandbox = sandbox
        self.caller = Caller(sandbox)
        self.rows = self.caller.rows
        self.placement = self.caller.placement
        self.progress = progress
        self.nodes: Sequence[BulkNode] = ()
        #: The settings that each running scheduler was given.
        self._running: dict[str, Mapping[str, str]] = {}
        self._peaks: dict[str, float] = {}

    @property
    def hosts(self) -> int:
        return len(self.nodes)

    def load(
        self, nodes: Sequence[BulkNode], live: int = LIVE, deleted: int = DELETED
    ) -> None:
        """Replace the cloud, stopping every scheduler."""
        self.progress(f"Loading {len(nodes):,} hosts")
        self._stop_all()
        self._peaks.clear()
        self.rows.clear()
        self.rows.add(nodes, live, deleted)
        self._remember(nodes)

    def refill(self, nodes: Sequence[BulkNode]) -> None:
        """Make the same hosts fuller, stopping every scheduler."""
        self.progress(f"Filling {len(nodes):,} hosts")
        self._stop_all()
        self.rows.refill(self.nodes, nodes)
        self._remember(nodes)

    def _remember(self, nodes: Sequence[BulkNode]) -> None:
        self.nodes = nodes
        # Or a collection that went through them all could delay a timed call.
        gc.freeze()

    def start(self, name: str, settings: Mapping[str, str] | None = None) -> None:
        self.stop(name)
        self.sandbox.start_scheduler(name, _SETTINGS[name] | dict(settings or {}))
        self._running[name] = settings or {}

    def is_running(self, name: str, settings: Mapping[str, str] | None = None) -> bool:
        """Whether a scheduler is running, and with these settings."""
        is_up = bool(self.sandbox.workers(name))
        return is_up and self._running.get(name) == (settings or {})

    def stop(self, name: str) -> None:
        if peak := self.peak(name):
            self._peaks[name] = peak
        self.sandbox.stop_scheduler(name)

    def _stop_all(self) -> None:
        for name in _SETTINGS:
            self.stop(name)

    def peak(self, name: str) -> float:
        """The most megabytes that a worker of this name has held on this cloud."""
        running = (peak_megabytes(each.pid) for each in self.sandbox.workers(name))
        return max([self._peaks.get(name, 0), *running])

    def warm_stock(self, amounts: Amounts) -> None:
        """Report the instances of the hosts that stock will see, as computes do.

        That is stock's best case: any other host would cost it a query.
        """
        names = [node.name for node in self.nodes]
        if self.hosts > 2000:
            query = {
                "limit": 1000,
                "resources": ",".join(map("{}:{}".format, CLASSES, amounts)),
                "root_required": "OWNER_NOVA,!COMPUTE_STATUS_DISABLED",
            }
            found = self.placement.get("/allocation_candidates", params=query).json()
            names = [
                n.name for n in self.nodes if n.uuid in found["provider_summaries"]
            ]
        servers_on = defaultdict(list)
        for cell in self.rows.cells:
            live = f"nova_{cell}.instances WHERE deleted = 0 AND host IN %s"
            for host, server in self.rows.run(f"SELECT host, uuid FROM {live}", names):
                servers_on[host].append(server)
        # The first report of a change only makes Nova read the host again.
        for _ in range(2):
            for host in names:
                self.report(host, servers_on[host])
        self._wait_until_idle()

    def report(self, host: str, servers: Sequence[str]) -> None:
        self.caller.broadcast(
            "sync_instance_info", host_name=host, instance_uuids=servers
        )

    def _wait_until_idle(self) -> None:
        workers = [each for name in _SETTINGS for each in self.sandbox.workers(name)]
        # Each reading covers the time since the one before.
        for each in workers:
            each.cpu_percent()
        for _ in range(_MOST_SECONDS_TO_SETTLE):
            time.sleep(1)
            if sum(each.cpu_percent() for each in workers) < _IDLE_PERCENT:
                return

    def place(self, name: str, order: Order) -> CallResult:
        """Have an order placed, check the claims against the answer, and free them."""
        return self.check_and_release(order, self.caller.call(name, order))

    def check_and_release(self, order: Order, outcome: CallResult) -> CallResult:
        claimed = self.caller.claimed_hosts(order)
        if claimed != outcome.hosts:
            raise RuntimeError(f"Claimed on {claimed}, but answered {outcome.hosts}")
        self.caller.release(order)
        return outcome

    def logged(self, pattern: str, since: int = 0, name: str = OURS) -> list[str]:
        """Return the matches in a scheduler's log, from the position ``since``."""
        return re.findall(pattern, self.sandbox.log(name).read_bytes()[since:].decode())

    def stages(self, servers: int, since: int) -> list[Stages]:
        """Return the timings of each request in a decision on so many servers."""
        times = " ".join(rf"{stage}=([\d.]+)" for stage in Stages._fields)
        found = self.logged(rf"servers={servers} conflicts=\d+ {times}", since)
        return [Stages(*map(float, each)) for each in found]

    @property
    def log_position(self) -> int:
        return self.sandbox.log(OURS).stat().st_size
