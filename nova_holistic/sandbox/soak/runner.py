"""Run a soak, round by round, on a full sandbox."""

import dataclasses
import itertools
import math
import random
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.launch import Progress
from nova_holistic.sandbox.shape import Shape
from nova_holistic.sandbox.soak import checker, facts, faults
from nova_holistic.sandbox.soak.facts import Outcome, Round, Snapshot
from nova_holistic.sandbox.soak.observer import Observer
from nova_holistic.sandbox.soak.operations import Operator
from nova_holistic.sandbox.soak.report import Report
from nova_holistic.sandbox.soak.watcher import Watcher
from nova_holistic.sandbox.soak.workload import TENANTS, Step, Workload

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
        "scheduler.max_attempts": "10",
    },
}

ROUND = 40
AT_ONCE = 12
# Nova frees an allocation a moment after an operation looks finished.
SECOND_LOOKS = 3


class Soak:
    """It deletes only the servers and groups that it makes, and all of those."""

    def __init__(self, sandbox: FullSandbox, seed: int, progress: Progress) -> None:
        self._sandbox = sandbox
        self._progress = progress
        self._admin, self._user = (Client(sandbox.env(u)) for u in ("admin", "demo"))
        self._observer = Observer(self._admin)
        hosts = self._observer.hosts()
        self._workload = Workload(seed, hosts)
        self._chance = random.Random(seed)
        ids = [self._create_group(t.group) if t.group else None for t in TENANTS]
        groups = {
            i: t.group for i, t in zip(ids, TENANTS, strict=True) if i and t.group
        }
        self._checker = checker.Checker(hosts, groups)
        self._watcher = Watcher(sandbox.database_url("nova_cell1"))
        self._operator = Operator(self._admin, self._user, self._watcher, ids)
        # The tenant of each server.
        self._owners: dict[str, int] = {}
        self.report = Report()

    def run(self, operations: int, with_faults: bool) -> None:
        """Fill in ``report``. Even a short run has a round for each fault."""
        size = min(ROUND, math.ceil(operations / len(faults.FAULTS)))
        now = self._observer.snapshot()
        for number in itertools.count():
            left = operations - len(self.report.outcomes)
            if left <= 0:
                return
            fault = faults.FAULTS[number % len(faults.FAULTS)] if with_faults else None
            # Every other round, so that evacuations meet each fault in turn.
            down = self._workload.hosts_to_fail(now) if number % 2 else frozenset()
            steps = self._workload.steps(min(size, left), now, self._owners, down)
            if steps:
                now = self._round(now, steps, down, fault)

    def clean_up(self) -> None:
        self._watcher.close()
        self._admin.delete(self._owners.keys() & self._observer.snapshot().servers)
        for group in self._checker.groups:
            self._user.compute.delete(f"/os-server-groups/{group}")

    def _round(
        self, now: Snapshot, steps: list[Step], down: frozenset[str], fault: str | None
    ) -> Snapshot:
        self._force(down, True)
        try:
            outcomes = self._perform(steps, now, fault)
            round = self._settled(Round(now, now, outcomes, down, fault == faults.KILL))
            self._record(round, fault)
            self._clear_failures(round)
        finally:
            with ThreadPoolExecutor() as pool:
                list(pool.map(self._sandbox.restart_host, down))
            self._force(down, False)
        # The restarts and the deletes must leave the accounts straight too.
        tidied = self._settled(Round(round.after, round.after))
        self._note(self._checker.accounts(tidied))
        return self._observer.snapshot() if self._free_strays(tidied) else tidied.after

    def _perform(
        self, steps: list[Step], now: Snapshot, fault: str | None
    ) -> tuple[Outcome, ...]:
        # A step waits for a free thread, so the fault comes when this one starts.
        trigger = self._chance.randrange(len(steps))
        pool, aside = ThreadPoolExecutor(AT_ONCE), ThreadPoolExecutor(1)
        inflicted = []

        def perform(index: int, step: Step) -> Outcome:
            if fault and index == trigger:
                inflicted.append(
                    aside.submit(faults.inflict, fault, self._sandbox, self._chance)
                )
            outcome = self._operator.perform(step, now)
            self._owners[outcome.server] = step.tenant
            return outcome

        try:
            outcomes = tuple(pool.map(perform, itertools.count(), steps))
        finally:
            # After an interrupt the steps under way end when the sandbox does.
            pool.shutdown(wait=False, cancel_futures=True)
            aside.shutdown()
        for each in inflicted:
            each.result()
        return outcomes

    def _settled(self, round: Round) -> Round:
        """The round with a fresh ``after``, read again if it looks wrong."""
        for look in range(SECOND_LOOKS + 1):
            time.sleep(look)
            round = dataclasses.replace(round, after=self._observer.snapshot())
            kinds = {finding.kind for finding in self._checker.accounts(round)}
            if kinds <= {checker.LEAKED_BY_KILL}:
                break
        return round

    def _record(self, round: Round, fault: str | None) -> None:
        report = self.report
        failures = self._checker.failed_with_room(round)
        report.outcomes += round.outcomes
        report.failed_with_room += failures
        if fault:
            report.faults[fault] += 1
        self._progress(
            f"{len(report.outcomes)} operations, {report.succeeded} of "
            f"{report.had_room} with room succeeded" + (f"; {fault}" if fault else "")
        )
        self._note(self._checker.findings(round))
        for each in failures:
            self._progress(f"  {each.kind} of {each.server} failed: {each.failure}")

    def _note(self, findings: list[checker.Finding]) -> None:
        self.report.findings += findings
        for finding in findings:
            self._progress(f"  {finding.kind}: {finding.detail}")

    def _clear_failures(self, round: Round) -> None:
        """Do as an operator would, so that nothing is reported twice."""
        self._free_strays(round)
        self._admin.delete(
            outcome.server
            for outcome in round.outcomes
            if (server := round.after.servers.get(outcome.server))
            and server.status != "ACTIVE"
        )

    def _free_strays(self, round: Round) -> bool:
        """Delete each stray allocation, with its server if it has one."""
        consumers = {consumer for consumer, _ in checker.strays(round)}
        self._admin.delete(consumers & self._owners.keys() & round.after.servers.keys())
        for consumer in consumers - round.after.servers.keys():
            self._admin.placement.delete(f"/allocations/{consumer}", raise_exc=False)
        return bool(consumers)

    def _force(self, hosts: Iterable[str], down: bool) -> None:
        compute = self._admin.compute
        for host in hosts:
            query = {"host": host, "binary": "nova-compute"}
            (service,) = compute.get("/os-services", params=query).json()["services"]
            compute.put(f"/os-services/{service['id']}", json={"forced_down": down})

    def _create_group(self, group: facts.Group) -> str:
        cap = group.max_server_per_host
        return self._user.create_group(group.policy, cap if cap > 1 else None)
