"""Replaying "Dataset for topology-aware VM placement" (Huawei; CC0).

The data does not say how its files join, nor at which level a strategy applies. Here
capacities go to hosts in row order; ``affinity`` keeps a group in one rack;
``anti-affinity`` gives each member its own host; and under ``fault_domain``, members
with different numbers share no rack. Like requests in a row are one multi-create.
"""

import csv
import dataclasses
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import NO_SHORTLIST, OURS, STOCK, Bench, Figure, Goal
from benchmarks.bulk.caller import SMALL, Order
from benchmarks.bulk.nodes import Amounts, BulkNode

SEQUENCES = ("C1", "C2")
FILES = (
    "PM_res.csv",
    "topology_provider.csv",
    *(f"VM_data_{s}.csv" for s in SEQUENCES),
)
_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,NUMATopologyFilter"
)
_STACKING = {
    "filter_scheduler.ram_weight_multiplier": "-1",
    "filter_scheduler.cpu_weight_multiplier": "-1",
}
#: The goal for the groups that are placed whole.
_LEAST_WHOLE = {"C1": 185}
#: Every fault that is no proof of a lack of room has these words.
_UNPROVED = "there may be room"


class RequestRow(NamedTuple):
    vcpus: str
    gigabytes: str
    numa_nodes: str
    strategy: str
    group: str
    domain: str


class Call(NamedTuple):
    wanted: RequestRow
    servers: int

    def asks_no_less_than(self, earlier: "Call") -> bool:
        """Whether this call cannot fit if the earlier one did not.

        No server is ever deleted. So hosts only lose room, and a group's rule only
        rules out more hosts.
        """
        mine, its = self.wanted, earlier.wanted
        has_its_rule = not its.strategy or (
            (mine.strategy, mine.group, mine.domain)
            == (its.strategy, its.group, its.domain)
        )
        return (
            has_its_rule
            and self.servers >= earlier.servers
            and mine.numa_nodes == its.numa_nodes
            and int(mine.vcpus) >= int(its.vcpus)
            and int(mine.gigabytes) >= int(its.gigabytes)
        )


class PlacedServer(NamedTuple):
    server: str
    host: str
    rack: str
    domain: str


def measure(
    bench: Bench,
    folder: Path,
    sequence: str,
    stock_calls: int | None,
    *,
    stacking: bool = False,
) -> Iterator[Figure]:
    """Compare the schedulers for ``stock_calls`` calls, then let ours finish.

    With ``stacking``, Nova's weighers prefer the fullest hosts.
    """
    hosts = _hosts(bench, folder)
    wanted = (RequestRow(*row) for row in _read(folder / f"VM_data_{sequence}.csv"))
    calls = [Call(each, len(list(run))) for each, run in itertools.groupby(wanted)]
    settings = {"filter_scheduler.enabled_filters": _FILTERS}
    settings |= _STACKING if stacking else {}
    name = f"{sequence}, stacked" if stacking else sequence

    shared, stock = len(calls[:stock_calls]), {}
    if shared:
        replay = _Replay(bench, STOCK, hosts, settings)
        replay.run(calls[:shared])
        stock = {each.work: each.holistic for each in replay.totals()}
    replay = _Replay(bench, OURS, hosts, settings)
    for first, last in ((0, shared), (shared, len(calls))):
        if first == last:
            continue
        replay.run(calls[first:last])
        least_whole = _LEAST_WHOLE.get(sequence) if last == len(calls) else None
        figures = [
            dataclasses.replace(each, baseline=stock.get(each.work, 0))
            if last == shared
            else each
            for each in replay.totals(least_whole)
        ]
        for each in (*figures, *replay.refusals.totals()):
            yield dataclasses.replace(each, work=f"{name}, {last} calls: {each.work}")


class _RefusalCheck:
    """Gives refused calls to the unshortened model, before the cloud changes."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        #: The calls that the unshortened model has proved not to fit.
        self._proved: list[Call] = []
        self._refused = self._fitting = self._undecided = 0

    def check(self, call: Call, order: Order) -> None:
        self._refused += 1
        # That model takes seconds for each call.
        if any(map(call.asks_no_less_than, self._proved)):
            return
        fault = self._bench.place(NO_SHORTLIST, order).fault
        if fault is None:
            self._fitting += 1
        elif _UNPROVED in fault:
            self._undecided += 1
        else:
            self._proved.append(call)

    def totals(self) -> Iterator[Figure]:
        hosts = self._bench.hosts
        yield Figure("refused", hosts, "calls", self._refused)
        for work, calls in (
            ("refused, though the unshortened model places them", self._fitting),
            ("refused, and the unshortened model cannot tell", self._undecided),
        ):
            yield Figure(work, hosts, "calls", calls, None, Goal("none", not calls))


class _Replay:
    def __init__(
        self,
        bench: Bench,
        scheduler: str,
        hosts: Sequence[BulkNode],
        settings: Mapping[str, str],
    ) -> None:
        self._bench = bench
        self._scheduler = scheduler
        self._racks = {node.name: node.rack for node in hosts}
        self._groups: dict[tuple[str, str], Any] = {}
        self._members: dict[tuple[str, str], list[PlacedServer]] = defaultdict(list)
        self._residents: dict[str, list[str]] = defaultdict(list)
        self._asked: Counter[tuple[str, str]] = Counter()
        self._seconds = 0.0
        self._faults: Counter[str] = Counter()
        self.refusals = _RefusalCheck(bench)
        bench.load(hosts, live=0)
        bench.start(scheduler, settings)
        if scheduler == STOCK:
            bench.warm_stock(SMALL)
        else:
            bench.start(NO_SHORTLIST, settings)

    def run(self, calls: Sequence[Call]) -> None:
        """Go on with some more calls."""
        caller = self._bench.caller
        for call in calls:
            wanted, count = call
            key = (wanted.strategy, wanted.group)
            order = self._order(wanted, count)
            outcome = caller.call(self._scheduler, order)
            self._seconds += outcome.seconds
            self._asked[key] += count
            if outcome.fault:
                reason = outcome.fault.removeprefix("No valid host was found. ")
                self._faults[reason.partition(".")[0] or "no candidate"] += count
                if self._scheduler == OURS:
                    self.refusals.check(call, order)
                caller.record_refusal(order)
                continue
            caller.build(order, outcome)
            for server, host in zip(order.servers, outcome.hosts, strict=True):
                self._members[key].append(
                    PlacedServer(server, host, self._racks[host], wanted.domain)
                )
                self._residents[host].append(server)
            # Only the stock scheduler uses the hosts' reports.
            for host in (
                2 * list(set(outcome.hosts)) if self._scheduler == STOCK else ()
            ):
                self._bench.report(host, self._residents[host])

    def totals(self, least_whole: int | None = None) -> Iterator[Figure]:
        """The figures of all the calls so far."""
        asked, members, hosts = self._asked, self._members, len(self._racks)
        placed = sum(map(len, members.values()))
        yield Figure(f"placed, of {asked.total()}", hosts, "servers", placed)
        # A group of one cannot break a rule.
        groups = [key for key, count in asked.items() if key[0] and count > 1]
        whole = sum(len(members[key]) == asked[key] for key in groups)
        goal = Goal(str(least_whole), whole >= least_whole) if least_whole else None
        work = f"placed whole, of {len(groups)}"
        yield Figure(work, hosts, "groups", whole, None, goal)
        broken = sum(_is_broken(key[0], members[key]) for key in groups)
        goal = Goal("none", not broken)
        yield Figure("with their rule broken", hosts, "groups", broken, None, goal)
        yield Figure("time", hosts, "s", self._seconds)
        for why, servers in self._faults.items():
            yield Figure(f"refused: {why}", hosts, "servers", servers)

    def _order(self, wanted: RequestRow, count: int) -> Order:
        caller, key = self._bench.caller, (wanted.strategy, wanted.group)
        hints: dict[str, str] = {}
        if wanted.strategy == "affinity":
            hints["holistic:rack"] = "affinity"
            # The closest that the stock scheduler offers is to prefer one host.
            policy = "soft-affinity"
        elif wanted.strategy == "fault_domain":
            # One server stands for all in its rack.
            others = {
                p.rack: p.server
                for p in self._members[key]
                if p.domain != wanted.domain
            }
            if others:
                hints["holistic:rack:different_from"] = ",".join(others.values())
            policy = None
        else:
            policy = wanted.strategy
        if policy:
            if key not in self._groups:
                self._groups[key] = caller.group(policy)
            # As the API gives it. Without it, stock might not see the group's hosts.
            hints["group"] = self._groups[key].uuid
        return caller.order(
            count,
            Amounts(int(wanted.vcpus), int(wanted.gigabytes) * 1024, 0),
            group=self._groups.get(key),
            hints=hints,
            # Without a page size, Nova would not count each NUMA node's memory.
            extra_specs={
                "hw:numa_nodes": wanted.numa_nodes,
                "hw:mem_page_size": "small",
            },
        )


def _is_broken(strategy: str, members: Sequence[PlacedServer]) -> bool:
    racks = {member.rack for member in members}
    if strategy == "affinity":
        return len(racks) > 1
    if strategy == "anti-affinity":
        return len({member.host for member in members}) < len(members)
    return len({(member.rack, member.domain) for member in members}) > len(racks)


def _hosts(bench: Bench, folder: Path) -> list[BulkNode]:
    hosts = []
    places, sizes = (
        _read(folder / "topology_provider.csv"),
        _read(folder / "PM_res.csv"),
    )
    for (name, rack), row in zip(places, sizes, strict=False):
        cpus, memory = [int(n) for n in row[::2]], [int(n) * 1024 for n in row[1::2]]
        size = Amounts(sum(cpus), sum(memory), 1000)
        numa = _numa_topology(bench.caller.objects, cpus, memory)
        hosts.append(BulkNode(name, f"rack-{rack}", "zone", size, numa_topology=numa))
    return hosts


def _numa_topology(objects: Any, cpus: Sequence[int], memory: Sequence[int]) -> str:
    cells = []
    for nth, (count, megabytes) in enumerate(zip(cpus, memory, strict=True)):
        cpuset = set(range(sum(cpus[:nth]), sum(cpus[:nth]) + count))
        pages = objects.NUMAPagesTopology(
            size_kb=4, total=megabytes * 256, used=0, reserved=0
        )
        cells.append(
            objects.NUMACell(
                id=nth,
                cpuset=cpuset,
                pcpuset=set(),
                pinned_cpus=set(),
                memory=megabytes,
                cpu_usage=0,
                memory_usage=0,
                mempages=[pages],
                siblings=[],
                socket=nth,
            )
        )
    return json.dumps(objects.NUMATopology(cells=cells).obj_to_primitive())


def _read(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.reader(file) if row][1:]
