"""Carries out ``maintain --apply``: empties a wave, has it patched, and goes on."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nova_holistic.live.service import CloudError
from nova_holistic.maintenance.live_plans import LiveWavePlanner
from nova_holistic.maintenance.plan import MaintenancePlan, Wave
from nova_holistic.maintenance.programs import MaintenanceFailed, ProgramRunner
from nova_holistic.maintenance.record import RunRecord
from nova_holistic.model.progress import Progress
from nova_holistic.model.text import some
from nova_holistic.rebalance.dispatch import MigrationLimits, MoveResult
from nova_holistic.rebalance.migrations import Migrations, MoveFailed, MoveRejected
from nova_holistic.rebalance.plan import MigrationPlan, Move
from nova_holistic.snapshot.cloud import Cloud

#: The reason that marks a host as disabled by ``maintain``.
MAINTAINED = "maintained by nova-holistic"

#: A host that was not empty in so many waves is given up.
_MOST_DEFERRALS = 3
#: Seconds for which a wave waits for builds and other tasks, and between its looks.
_WAIT_FOR_TASKS, _PAUSE = 300, 2


class MaintenanceRunner:
    def __init__(
        self,
        migrations: Migrations,
        planner: LiveWavePlanner,
        programs: ProgramRunner,
        record: RunRecord,
        limits: MigrationLimits,
        progress: Progress,
    ) -> None:
        self._migrations, self._services = migrations, migrations.services
        self._planner, self._programs, self._record = planner, programs, record
        self._limits, self._progress = limits, progress
        self._deferrals = Counter[str]()
        self._given_up: dict[str, str] = {}
        #: The hosts that we may have disabled, in case Nova cannot be asked.
        self._disabled: set[str] = set()
        #: The waves so far, with the hosts that were finished and the moves made.
        self.waves: list[Wave] = []

    def plan(self) -> MaintenancePlan:
        """Plan for the hosts that are not finished."""
        self._migrations.finish_earlier_run()
        self._read_disabled()
        return self._planner.plan(self._record.finished, self._given_up)

    def still_disabled(self) -> list[str]:
        with contextlib.suppress(CloudError):
            self._read_disabled()
        return sorted(self._disabled)

    def _read_disabled(self) -> set[str]:
        self._disabled = set(self._services.disabled_by_us())
        return self._disabled

    def run(self, plan: MaintenancePlan) -> MaintenancePlan:
        """Return the last plan, which has no wave left.

        May raise MaintenanceFailed or CloudError.
        """
        ours = self._read_disabled() & set(plan.hosts)
        if returning := sorted(ours & self._record.finished):
            self._programs.run(returning)
            plan = self.plan()
        while plan.waves:
            # The plan counts on the room of an interrupted wave's other hosts.
            self._release(set(plan.hosts).difference(plan.waves[0].hosts))
            later = [host for wave in plan.waves for host in wave.hosts]
            for wave in plan.waves:
                del later[: len(wave.hosts)]
                if not self._run_wave(wave.hosts, later):
                    break
            plan = self.plan()
        self._release(plan.hosts)
        return plan

    def _run_wave(self, hosts: Sequence[str], later: Sequence[str]) -> bool:
        """Return whether every host was finished."""
        self._progress(f"Wave {len(self.waves) + 1}: emptying {some(hosts)}")
        self._disabled.update(hosts)
        self._services.disable(hosts)
        disabled = self._read_disabled()
        ours, moves = [host for host in hosts if host in disabled], list[Move]()
        occupied: dict[str, str] = {}
        try:
            occupied = self._empty(ours, later, moves)
            self._programs.run(host for host in ours if host not in occupied)
        except MaintenanceFailed:
            with contextlib.suppress(CloudError):
                self._release(ours)
            raise
        finally:
            finished = self._record.finished
            if moves or finished.intersection(ours):
                self.waves.append(Wave([h for h in ours if h in finished], moves))
        self._release(ours)
        for host in (each for each in hosts if each not in finished):
            reason = occupied.get(
                host, "it gained a server, or someone else changed it"
            )
            self._progress(f"{host} must wait: {reason}")
            self._deferrals[host] += 1
            if self._deferrals[host] >= _MOST_DEFERRALS:
                self._given_up[host] = reason
        return finished.issuperset(hosts)

    def _release(self, hosts: Iterable[str]) -> None:
        """Enable again the hosts on which the program has not been started."""
        touched = self._record.started | self._record.finished
        for host in self._read_disabled().intersection(hosts) - touched:
            self._services.enable(host)
            self._disabled.remove(host)

    def _empty(
        self, hosts: Sequence[str], later: Sequence[str], moves: list[Move]
    ) -> dict[str, str]:
        """Return the hosts that are not empty, with the reason. Adds to ``moves``."""
        harmed: list[str] = []

        def report(
            cloud: Cloud, plan: MigrationPlan, results: Iterator[MoveResult]
        ) -> Iterator[MoveResult]:
            for result in results:
                move, error = result
                self._progress(result.describe())
                if not error:
                    moves.append(move)
                elif isinstance(error, MoveFailed) and not isinstance(
                    error, MoveRejected
                ):
                    harmed.append(result.describe())
                yield result

        deadline = time.monotonic() + _WAIT_FOR_TASKS
        while True:
            runner = self._planner.drain_runner(hosts, later, self._limits)
            last = runner.run(report, lambda: not harmed)
            if harmed or not runner.is_complete:
                raise MaintenanceFailed("; ".join(harmed) or "migrations keep failing")
            if last.moves:
                # Only a reading that calls for no move shows what is left.
                continue
            stuck = {
                each.host: each.obstacle
                for each in last.stuck
                if each.obstacle.is_temporary
            }
            stuck |= self._planner.claimed(hosts)
            stuck |= {
                e.host: e.obstacle for e in last.stuck if not e.obstacle.is_temporary
            }
            may_end = any(obstacle.is_temporary for obstacle in stuck.values())
            if not may_end or time.monotonic() > deadline:
                return {host: obstacle.reason for host, obstacle in stuck.items()}
            time.sleep(_PAUSE)
