"""MariaDB, RabbitMQ, Keystone and Placement, with schedulers started one by one."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path

import psutil

from benchmarks.bulk.models import PCI_ALIAS
from nova_holistic.sandbox import config, launch
from nova_holistic.sandbox.full import extras, nova, programs
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.state import State

# These undo the other sandboxes' changes to Nova's defaults.
_DEFAULTS = {
    "DEFAULT.cell_worker_thread_pool_size": "5",
    "filter_scheduler.build_failure_weight_multiplier": "1000000",
    "scheduler.workers": "1",
}


class BulkSandbox(FullSandbox):
    """A sandbox with no compute API, conductor or computes. Callers use RPC."""

    def __init__(self, directory: str | Path, cache_mb: int = 128) -> None:
        """``cache_mb`` is MariaDB's buffer pool, which should hold all the rows."""
        super().__init__(directory)
        self._cache_mb = cache_mb
        #: The pools that Cinder gets, if it is started.
        self.pools: extras.Pools = {}

    def start_scheduler(
        self,
        name: str,
        settings: config.Settings | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Start or restart the scheduler of this name, and wait for its workers."""
        settings = {**_DEFAULTS, **(settings or {}), "DEFAULT.host": name}
        self.stop_scheduler(name)
        with self._launching() as (launcher, state):
            config.write_nova(self._paths, state, nova.base(state), settings, name=name)
            workers = int(str(settings["scheduler.workers"]))
            launcher.start_program(
                name,
                [
                    programs.path("nova-scheduler-holistic"),
                    f"--config-file={self._paths.conf(name)}",
                ],
                functools.partial(
                    nova.is_listening, state, f"scheduler.{name}", workers
                ),
                env,
            )

    def stop_scheduler(self, name: str) -> None:
        with self._changing() as state:
            if name in state.processes:
                state.processes[name].stop()

    def workers(self, name: str) -> list[psutil.Process]:
        """Return a scheduler's workers, or none if it is not running."""
        parent = self._running_state().processes.get(name)
        if not (parent and parent.is_running()):
            return []
        # A scheduler with one worker does not fork.
        return [psutil.Process(each.pid) for each in parent.children() or [parent]]

    def _start(
        self, state: State, settings: config.Settings, progress: launch.Progress
    ) -> None:
        options = [
            # Counts of the rows read from each table.
            "--userstat",
            f"--innodb-buffer-pool-size={self._cache_mb}M",
            f"--innodb-log-file-size={self._cache_mb // 4}M",
            f"--innodb-sort-buffer-size={min(64, self._cache_mb // 128)}M",
        ]
        with self._base_services(state, progress, ["keystone"], options) as started:
            launcher, sockets = started
            extras.start(launcher, self._paths, state, sockets, self.pools)
            alias = {"pci.alias": json.dumps(PCI_ALIAS)}
            nova.write_conf(self._paths, state, {**alias, **settings})

    def _populate(self, state: State, progress: launch.Progress) -> None:
        """Hosts are loaded afterwards, as rows."""
