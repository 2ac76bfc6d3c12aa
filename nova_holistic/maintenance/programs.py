"""Running the operator's program on emptied hosts, and putting them back in service."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from nova_holistic.live.compute_services import ComputeService
from nova_holistic.live.service import CloudError
from nova_holistic.maintenance import supervisor
from nova_holistic.maintenance.record import RunRecord
from nova_holistic.model.progress import Progress
from nova_holistic.rebalance.migrations import POLL_SECONDS, Migrations

_STANDARD_ERROR = 2


class MaintenanceFailed(Exception):
    """The run must stop."""


@dataclass(frozen=True)
class ProgramOptions:
    path: str
    #: The hosts that are between the program's start and their return to service.
    at_once: int = 1
    #: Seconds.
    up_timeout: float = 1800
    #: False where ``report_interval`` is 0.
    has_heartbeats: bool = True


@dataclass
class _Job:
    #: None once the program has succeeded.
    process: "subprocess.Popen[bytes] | None"
    deadline: float | None = None
    #: The service as it was first seen after the program.
    seen: ComputeService | None = None


class ProgramRunner:
    def __init__(
        self,
        migrations: Migrations,
        options: ProgramOptions,
        record: RunRecord,
        lock: IO[str],
        progress: Progress,
    ) -> None:
        self._migrations, self._services = migrations, migrations.services
        self._options, self._record, self._lock = options, record, lock
        self._progress = progress

    def run(self, hosts: Iterable[str]) -> None:
        """After a failure, wait for the hosts under way, and start no other.

        A host that is no longer both empty and disabled by us is passed over.
        """
        # A program that failed goes back to that host first, so as to break no other.
        started = self._record.started
        waiting = sorted(hosts, key=lambda host: host not in started)
        failures: list[str] = []
        jobs: dict[str, _Job] = {}
        while jobs or (waiting and not failures):
            while waiting and not failures and len(jobs) < self._options.at_once:
                if job := self._start(host := waiting.pop(0)):
                    jobs[host] = job
            time.sleep(POLL_SECONDS)
            for host, job in list(jobs.items()):
                try:
                    if self._advance(host, job):
                        del jobs[host]
                except MaintenanceFailed as error:
                    failures.append(str(error))
                    del jobs[host]
        if failures:
            raise MaintenanceFailed("; ".join(failures))

    def _start(self, host: str) -> _Job | None:
        if host in self._record.finished:
            return _Job(None)
        if not self._services.disabled_by_us(host) or self._migrations.servers_on(
            [host]
        ):
            return None
        self._progress(f"Running the program for {host}")
        self._record.start(host, self._options.path)
        words = (self._record.directory, self._options.path, host)
        return _Job(
            subprocess.Popen(
                [sys.executable, "-P", "-m", supervisor.__name__, *words],
                stdin=subprocess.DEVNULL,
                # Standard output may be JSON.
                stdout=_STANDARD_ERROR,
                pass_fds=[self._lock.fileno()],
            )
        )

    def _advance(self, host: str, job: _Job) -> bool:
        """Return whether the host is done."""
        if job.process:
            if (status := job.process.poll()) is None:
                return False
            if status:
                raise MaintenanceFailed(
                    f"the program ended with status {status} for {host}, "
                    "which stays disabled"
                )
            job.process = None
        job.deadline = job.deadline or time.monotonic() + self._options.up_timeout
        # The program may be restarting Nova's API too.
        with contextlib.suppress(CloudError):
            if self._is_back(host, job):
                is_ours = self._services.enable(host)
                self._progress(
                    f"{host} is back"
                    if is_ours
                    else f"{host} is left as someone else set it"
                )
                return True
        if time.monotonic() > job.deadline:
            raise MaintenanceFailed(
                f"the compute service of {host} was not up "
                f"{self._options.up_timeout:g} s after the program; it stays disabled"
            )
        return False

    def _is_back(self, host: str, job: _Job) -> bool:
        """Nova shows a dead service as up for a minute, so a heartbeat is needed."""
        if not (service := self._services.read(host).get(host)):
            return False
        job.seen = job.seen or service
        has_reported = service.updated_at != job.seen.updated_at
        return service.is_up and (has_reported or not self._options.has_heartbeats)
