"""Runs competing schedulers on a bulk sandbox, and records their figures."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.bulk.caller import Caller, CallResult, Order
from benchmarks.bulk.control import BulkSandbox
from benchmarks.bulk.nodes import CLASSES, Amounts, BulkNode

STOCK, OURS = "stock", "holistic"
#: The holistic driver with no shortlist.
NO_SHORTLIST = "unshortened"
#: The holistic driver with Datalog policies.
WITH_POLICIES = "policed"
#: The holistic driver in shadow mode.
SHADOW = "shadow"

_IDLE_PERCENT = 20
_MOST_SECONDS_TO_SETTLE = 60
# No load of every instance at start-up. ``warm_stock`` fills Nova's cache instead.
_UNTRACKED = {"filter_scheduler.track_instance_changes": "false"}
_SETTINGS = {
    STOCK: {"scheduler.driver": "filter_scheduler", **_UNTRACKED},
    SHADOW: {"holistic.mode": "shadow", **_UNTRACKED},
    OURS: {},
    WITH_POLICIES: {},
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

    @classmethod
    def under(
        cls,
        most: float,
        work: str,
        hosts: int,
        unit: str,
        holistic: float,
        baseline: float | None = None,
    ) -> "Figure":
        goal = Goal(f"under {most}", holistic < most)
        return cls(work, hosts, unit, holistic, baseline, goal)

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
        self.hosts = 0

    def load(self, nodes: Sequence[BulkNode], live: int = 10) -> None:
        """Replace the cloud, stopping every scheduler."""
        self.progress(f"Loading {len(nodes):,} hosts")
        for name in _SETTINGS:
            self.sandbox.stop_scheduler(name)
        self.rows.clear()
        self.rows.add(nodes, live)
        self.hosts = len(nodes)

    def start(self, name: str, settings: Mapping[str, str] | None = None) -> None:
        self.sandbox.start_scheduler(name, _SETTINGS[name] | dict(settings or {}))

    def warm_stock(self, amounts: Amounts) -> None:
        """Report the instances of the hosts that stock will see, as computes do.

        That is stock's best case: any other host would cost it a query.
        """
        names = [name for (name,) in self.rows.run("SELECT host FROM compute_nodes")]
        if self.hosts > 2000:
            resources = ",".join(map("{}:{}".format, CLASSES, amounts))
            path = f"/allocation_candidates?limit=1000&resources={resources}"
            found = self.placement.get(path).json()["provider_summaries"]
            query = "SELECT host FROM compute_nodes WHERE uuid IN %s"
            names = [name for (name,) in self.rows.run(query, list(found))]
        servers_on = defaultdict(list)
        query = "SELECT host, uuid FROM instances WHERE deleted = 0 AND host IN %s"
        for host, server in self.rows.run(query, names):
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
        for _ in range(_MOST_SECONDS_TO_SETTLE):
            if psutil.cpu_percent(interval=1) < _IDLE_PERCENT:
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

    def time_in_turns(
        self, new_order: Callable[[], Order], rounds: int, ours_per_round: int
    ) -> dict[str, list[float]]:
        """Time each call. The two schedulers take turns, so noise affects both."""
        seconds: dict[str, list[float]] = {STOCK: [], OURS: []}
        for name in [STOCK, *[OURS] * ours_per_round] * rounds:
            outcome = self.place(name, new_order())
            if outcome.fault:
                raise RuntimeError(f"{name} refused: {outcome.fault}")
            seconds[name].append(outcome.seconds)
        return seconds

    def compare(
        self, work: str, seconds: Mapping[str, Sequence[float]], times: float | None
    ) -> Figure:
        """Compare the medians. The goal is to be so many ``times`` as fast."""
        stock, ours = (statistics.median(seconds[name]) for name in (STOCK, OURS))
        goal = Goal(f"{times:.3g}x", stock / ours >= times) if times else None
        return Figure(work, self.hosts, "s", ours, stock, goal)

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
