"""Planning a cloud's maintenance, and carrying it out."""

import argparse
import datetime
import hashlib
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from nova_holistic.cli import migration_options, output, shadow_mode, waves
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.maintenance import planner
from nova_holistic.maintenance.plan import MaintenancePlan, Scope
from nova_holistic.maintenance.record import RunRecord
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted
from nova_holistic.rebalance import refusal_prediction
from nova_holistic.rebalance.choices import Cold
from nova_holistic.rebalance.local_state import state_directory
from nova_holistic.rebalance.plan import Method, PlanOptions
from nova_holistic.snapshot.cloud import Cloud

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection
    from nova_holistic.maintenance.live_plans import LiveWavePlanner
    from nova_holistic.rebalance.migrations import Migrations

#: An older record may be from the last round of patches, and not from this one.
_RECENT = datetime.timedelta(days=1)


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every host that is ours to touch has, or has had, its wave."""
    return _Command(arguments).run()


class _Command:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._inputs = arguments, Inputs(arguments)
        self._is_json, self._log = arguments.format == "json", ProgressLog()
        found = arguments.exec and shutil.which(arguments.exec)
        self._program: str = os.path.abspath(found) if found else ""
        self._scope = Scope(only=arguments.only, max_hosts=arguments.max_hosts)
        self._options = PlanOptions(
            cold=Cold(arguments.cold or Cold.STOPPED),
            keep_zone=arguments.keep_zone,
            time_limit=arguments.time_limit,
            progress=self._log.now_and_then,
        )

    def run(self) -> bool:
        if not (connection := self._inputs.connection):
            return self._plan_for_file()
        # A host's name may be the same in two clouds.
        digest = hashlib.sha256(connection.compute.endpoint.encode()).hexdigest()[:12]
        default = state_directory() / f"maintain-{digest}"
        record = RunRecord(self._arguments.state or default)
        if self._arguments.apply:
            shadow_mode.check_may_migrate(self._inputs)
            return self._apply(connection, record)
        return self._preview(connection, record)

    def _plan_for_file(self) -> bool:
        cloud = self._inputs.cloud()
        options = replace(self._options, refusals=refusal_prediction.refusals_in(cloud))
        plan = planner.plan(cloud, self._inputs.policy_set, options, self._scope)
        self._draw(cloud, plan)
        waves.show(plan, (), self._is_json)
        return not plan.blocked

    def _to_repeat(self, record: RunRecord, live: "LiveWavePlanner") -> set[str]:
        """The finished hosts that get a wave again. In doubt, the operator must say."""
        if self._arguments.resume or not record.finished:
            return set()
        hosts = record.finished & live.hosts_in_scope()
        if self._arguments.restart or not hosts:
            return hosts
        last = max(map(record.finished_at, hosts))
        others = sorted(set(map(record.finished_by, hosts)) - {self._program})
        if datetime.datetime.now() - last > _RECENT:
            run = f"a run that stopped on {last:%Y-%m-%d}"
        elif others and self._program:
            run = f"a run with another program, {quoted(others[0])},"
        else:
            return set()
        raise InputError(
            f"{run} had finished {len(hosts):,} of these hosts. Give --resume to skip "
            "them, or --restart to do them again."
        )

    def _preview(self, connection: "Connection", record: RunRecord) -> bool:
        from nova_holistic.maintenance.running import MAINTAINED
        from nova_holistic.rebalance.migrations import Migrations

        predictor = refusal_prediction.RefusalPredictor(connection.compute)
        live = self._live_planner(Migrations(connection, MAINTAINED), predictor.refusal)
        finished = record.finished - self._to_repeat(record, live)
        plan = live.plan(finished, {})
        plan = replace(plan, left_out=[*plan.left_out, *predictor.omissions])
        self._draw(live.reading.cloud, plan)
        waves.show(plan, finished, self._is_json)
        if plan.waves and not self._is_json:
            print("Nothing has been changed. To begin, add --apply and --exec PROGRAM.")
        return not plan.blocked

    def _apply(self, connection: "Connection", record: RunRecord) -> bool:
        from nova_holistic.live.service import CloudError
        from nova_holistic.maintenance.programs import (
            MaintenanceFailed,
            ProgramOptions,
            ProgramRunner,
        )
        from nova_holistic.maintenance.running import MAINTAINED, MaintenanceRunner
        from nova_holistic.rebalance.migrations import Migrations

        arguments, migrations = self._arguments, Migrations(connection, MAINTAINED)
        live = self._live_planner(migrations, migrations.refusal)
        has_heartbeats = self._inputs.settings.get("report_interval") != 0
        program = ProgramOptions(
            self._program, arguments.parallel, arguments.up_timeout, has_heartbeats
        )
        with record.locked(self._log) as lock:
            programs = ProgramRunner(migrations, program, record, lock, self._log)
            limits = migration_options.limits(arguments)
            runner = MaintenanceRunner(
                migrations, live, programs, record, limits, self._log
            )
            record.forget(self._to_repeat(record, live))
            earlier, plan, failure = record.finished, runner.plan(), None
            self._draw(live.reading.cloud, plan)
            waves.announce(plan, earlier, self._is_json)
            try:
                plan = runner.run(plan)
            except (MaintenanceFailed, CloudError) as error:
                failure = str(error)
            disabled = runner.still_disabled()
            waves.conclude(
                plan, runner.waves, earlier, failure, disabled, self._is_json
            )
            # This comes last, since the next run will then begin a new round.
            if is_complete := not (failure or plan.blocked):
                record.forget(plan.hosts)
        return is_complete

    def _live_planner(
        self, migrations: "Migrations", refusal: Callable[[str, Method], str | None]
    ) -> "LiveWavePlanner":
        from nova_holistic.maintenance.live_plans import LiveWavePlanner, Reading
        from nova_holistic.rebalance.confirmed_plans import RefusalFinder
        from nova_holistic.rebalance.failures import FailureHistory

        def read() -> Reading:
            # A run may take days, and patterns and policies change meanwhile.
            (inputs := self._inputs).refresh()
            if self._arguments.apply:
                shadow_mode.check_may_migrate(inputs)
            holds = set(inputs.settings.get("holds", ()))
            return Reading(inputs.cloud(), inputs.policy_set, holds)

        finder = RefusalFinder(refusal, FailureHistory())
        return LiveWavePlanner(read, migrations, finder, self._options, self._scope)

    def _draw(self, cloud: Cloud, plan: MaintenancePlan) -> None:
        if path := self._arguments.html:
            from nova_holistic.pages import plan_page

            output.write(path, plan_page.of_maintenance(cloud, plan))
