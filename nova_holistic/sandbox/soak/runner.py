"""Run a soak, round by round, on a full sandbox."""

import contextlib
import dataclasses
import itertools
import math
import random
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.launch import Progress
from nova_holistic.sandbox.shape import Shape
from nova_holistic.sandbox.soak import (
    checker,
    coverage,
    facts,
    faults,
    partitions,
    projects,
)
from nova_holistic.sandbox.soak.facts import (
    Claim,
    Observation,
    OperationResult,
    Resources,
    SoakRound,
)
from nova_holistic.sandbox.soak.leaks import Leaks
from nova_holistic.sandbox.soak.observer import Observer
from nova_holistic.sandbox.soak.operations import OperationRunner
from nova_holistic.sandbox.soak.poller import DatabasePoller
from nova_holistic.sandbox.soak.report import Report
from nova_holistic.sandbox.soak.workload import TENANTS, SoakOperation, Workload

SHAPE = Shape(racks=4, hosts_per_rack=3, zones=2)

# A killed worker's callers wait this long for its heartbeat; by default, a minute.
SETTINGS = {"DEFAULT.rpc_response_timeout": "20"}

STOCK = {"scheduler.driver": "filter_scheduler"}
SCHEDULERS = {
    "holistic": {},
    "stock": STOCK,
    "tuned": {
        **STOCK,
        "filter_scheduler.shuffle_best_same_weighed_hosts": "true",
        "filter_scheduler.host_subset_size": "10",
    },
}

ROUND = 40
AT_ONCE = 12
# Nova frees an allocation a moment after an operation looks finished.
REREADS = 3
# Seconds between looks at the stray claims.
LEAK_INTERVAL = 2


@dataclasses.dataclass(frozen=True)
class _AfterFault:
    """When a fault came, and the allocations just after it."""

    time: float | None = None
    allocations: Mapping[Claim, Resources] = dataclasses.field(default_factory=dict)


class Soak:
    """One run. It deletes the projects and servers that it creates, and no others."""

    def __init__(
        self, sandbox: FullSandbox, seed: int, progress: Progress, has_api: bool = True
    ) -> None:
        """Without ``has_api`` no rule is stored, and no dealt partition is known."""
        self._sandbox, self._has_api = sandbox, has_api
        self._progress = progress
        self._admin = Client(sandbox.env("admin"))
        self._observer = Observer(self._admin)
        hosts = self._observer.hosts()
        self._workload = Workload(seed, hosts)
        self._rng = random.Random(seed)
        env = sandbox.env("demo")
        self._projects = [projects.create(self._admin, env, t.group) for t in TENANTS]
        groups = {
            project.group: tenant.group
            for project, tenant in zip(self._projects, TENANTS, strict=True)
            if project.group and tenant.group
        }
        self._checker = checker.Checker(hosts, groups)
        self._poller = DatabasePoller(sandbox.database_url("nova_cell1"))
        self._operator = OperationRunner(self._admin, self._poller, self._projects)
        self._leaks = Leaks(self._observer.held)
        # The tenant of each server.
        self._owners: dict[str, int] = {}
        self._down: frozenset[str] = frozenset()
        # The tenants whose stored rules are in force.
        self._stored: set[int] = set()
        self._partitions: dict[str, str] = {}
        self.report = Report(freed=self._leaks.freed)

    def run(self, operations: int, with_faults: bool) -> None:
        """Fill in ``report``. Even a short run has a round for each fault."""
        size = min(ROUND, math.ceil(operations / len(faults.FAULTS)))
        now = self._observer.snapshot()
        with self._following_leaks():
            for number in itertools.count():
                left = operations - len(self.report.outcomes)
                if left <= 0:
                    break
                # Every other round, so that evacuations meet each fault in turn.
                if number % 2:
                    self._force_down(self._workload.hosts_to_fail(now, self._down))
                fault = faults.FAULTS[number % len(faults.FAULTS)]
                now = self._round(now, min(size, left), fault if with_faults else None)
            while known := self._leaks.outstanding:
                self._await_leaks()
                now = self._tidy(now, known)

    def clean_up(self) -> None:
        self._poller.close()
        self._admin.delete(self._owners.keys() & self._observer.snapshot().servers)
        self._bring_back(self._down)
        for project in self._projects:
            projects.delete(self._admin, project)

    def _round(self, now: Observation, count: int, fault: str | None) -> Observation:
        known = self._leaks.outstanding
        untouched = {consumer for consumer, _ in known}.union(checker.lacking(now))
        untouched |= {
            k for k, server in now.servers.items() if server.status != "ACTIVE"
        }
        steps = self._workload.steps(
            count,
            now,
            self._owners,
            self._down,
            untouched,
            self._operator.named_by(now.servers),
            self._stored if self._has_api else None,
        )
        if not steps:
            return self._tidy(now, known)
        outcomes, after_fault = self._perform(steps, now, fault)
        round = SoakRound(
            now,
            now,
            self._with_namers(outcomes, now),
            self._down,
            stored=frozenset(str(self._projects[each].group) for each in self._stored),
            partitions=self._partitions,
            shown=self._shown_partitions(),
        )
        self._stored ^= {s.tenant for s in steps if s.kind in facts.RULE_CHANGES}
        self._partitions = partitions.known(round) | dict(round.shown or {})
        left = checker.unanswered(round, after_fault.allocations)
        round = self._settled(dataclasses.replace(round, leaks=known | left))
        self._record(round, fault)
        left |= checker.strays(round)
        self._leaks.add(left, after_fault.time if fault in faults.MAY_LEAK else None)
        for consumer, host in left:
            self._progress(f"  consumer {consumer} was left with a claim on {host}")
        return self._tidy(round.after, known | left)

    def _with_namers(
        self, outcomes: tuple[OperationResult, ...], before: Observation
    ) -> tuple[OperationResult, ...]:
        """Only now, since a server may be named by one that booted in this round."""
        named_by = self._operator.named_by(
            {*before.servers, *(each.server for each in outcomes)}
        )
        return tuple(
            each
            if each.kind in (facts.BOOT, facts.DELETE)
            else dataclasses.replace(each, named_by=named_by.get(each.server, ()))
            for each in outcomes
        )

    def _shown_partitions(self) -> dict[str, str] | None:
        groups = (
            name
            for name, group in self._checker.groups.items()
            if "partition" in (*group.hints.values(), *group.stored.values())
        )
        return self._observer.partitions(groups) if self._has_api else None

    def _perform(
        self, steps: list[SoakOperation], now: Observation, fault: str | None
    ) -> tuple[tuple[OperationResult, ...], _AfterFault]:
        # A step waits for a free thread, so the fault comes when this one starts.
        trigger = self._rng.randrange(len(steps))
        pool, background = ThreadPoolExecutor(AT_ONCE), ThreadPoolExecutor(1)
        injected = []

        def perform(index: int, step: SoakOperation) -> list[OperationResult]:
            if fault and index == trigger:
                injected.append(background.submit(self._inject, fault))
            results = self._operator.perform(step, now)
            self._owners.update((each.server, step.tenant) for each in results)
            return results

        self._operator.begin_round()
        try:
            results = pool.map(perform, itertools.count(), steps)
            outcomes = tuple(itertools.chain.from_iterable(results))
        finally:
            # After an interrupt the steps under way end when the sandbox does.
            pool.shutdown(wait=False, cancel_futures=True)
            background.shutdown()
        return outcomes, injected[0].result() if injected else _AfterFault()

    def _inject(self, fault: str) -> _AfterFault:
        began = faults.inject(fault, self._sandbox, self._poller, self._rng)
        # Read the allocations now, since a dead worker's claim may be freed before the
        # round ends. The pause lets a claim in flight reach Placement.
        time.sleep(1)
        return _AfterFault(began, self._observer.allocations())

    def _settled(self, round: SoakRound) -> SoakRound:
        """Return the round with a fresh ``after``. Read again if it looks wrong."""
        for look in range(REREADS + 1):
            time.sleep(look)
            round = dataclasses.replace(round, after=self._observer.snapshot())
            if not (self._checker.accounts(round) or checker.strays(round)):
                break
        return round

    def _record(self, round: SoakRound, fault: str | None) -> None:
        report = self.report
        failures = self._checker.failed_with_room(round)
        report.outcomes += round.outcomes
        report.failed_with_room += failures
        report.covered += coverage.count(round, self._checker.groups)
        if fault:
            report.faults[fault] += 1
        self._progress(
            f"{len(report.outcomes)} operations, {report.succeeded} of "
            f"{report.had_room} with room succeeded" + (f"; {fault}" if fault else "")
        )
        self._note(self._checker.findings(round))
        for each in failures:
            self._progress(f"  {each.kind} of {each.server} failed: {each.failure}")

    def _note(self, findings: list[checker.SoakFinding]) -> None:
        self.report.findings += findings
        for finding in findings:
            self._progress(f"  {finding.kind}: {finding.detail}")

    @contextlib.contextmanager
    def _following_leaks(self) -> Iterator[None]:
        """Poll in a thread, since a claim's deadline may pass during a round."""
        done = threading.Event()

        def follow() -> None:
            while not done.wait(LEAK_INTERVAL):
                self._leaks.look()

        with ThreadPoolExecutor(1) as background:
            following = background.submit(follow)
            try:
                yield
            finally:
                done.set()
        following.result()

    def _await_leaks(self) -> None:
        self._progress(f"Waiting for {len(self._leaks.outstanding)} claims to be freed")
        while not self._leaks.are_all_overdue:
            time.sleep(LEAK_INTERVAL)
            self._leaks.look()

    def _tidy(self, now: Observation, known: Mapping[Claim, Resources]) -> Observation:
        """Delete the failed servers and bring the hosts back, as an operator would.

        A server with a stray claim is kept, since its deletion would free the claim.
        If it failed to be evacuated, its host stays down: once back, that host would
        free its own allocation, as if the evacuation had worked.
        """
        self._leaks.look()
        self._free_overdue(now)
        kept = {consumer for consumer, _ in self._leaks.outstanding}
        self._admin.delete(
            name
            for name, server in now.servers.items()
            if name in self._owners and name not in kept and server.status != "ACTIVE"
        )
        needed = {now.servers[name].host for name in kept & now.servers.keys()}
        self._bring_back(self._down - needed)
        # The restarts and the deletes must also leave the allocations correct.
        tidied = self._settled(SoakRound(now, now, (), self._down, known))
        self._note(self._checker.accounts(tidied))
        self._leaks.add(checker.strays(tidied), None)
        return tidied.after

    def _free_overdue(self, now: Observation) -> None:
        """Report each leak, and delete it, with its server if it has one."""
        for consumer, host in self._leaks.take_overdue():
            detail = f"consumer {consumer} still holds too much on {host}"
            self._note([checker.SoakFinding(checker.LEAKED, detail)])
            if consumer in self._owners and consumer in now.servers:
                self._admin.delete([consumer])
            elif consumer not in now.servers:
                path = f"/allocations/{consumer}"
                self._admin.placement.delete(path, raise_exc=False)

    def _force_down(self, hosts: frozenset[str]) -> None:
        self._force(hosts - self._down, True)
        self._down |= hosts

    def _bring_back(self, hosts: frozenset[str]) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._sandbox.restart_host, hosts))
        self._force(hosts, False)
        self._down -= hosts

    def _force(self, hosts: Iterable[str], down: bool) -> None:
        compute = self._admin.compute
        for host in hosts:
            query = {"host": host, "binary": "nova-compute"}
            (service,) = compute.get("/os-services", params=query).json()["services"]
            compute.put(f"/os-services/{service['id']}", json={"forced_down": down})
