"""Start the sandbox's processes, and stop those and no others."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from nova_holistic.sandbox.errors import SandboxError

MODULE = "nova_holistic.sandbox.services"

# Kept so that this process can reap the children that it started itself.
_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclasses.dataclass(frozen=True)
class Process:
    """A process id alone is not enough: the system hands ids out again."""

    pid: int
    # Seconds after the machine's boot, which setting the clock does not change.
    started: float

    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            # A zombie holds its ports until its last thread has gone.
            return abs(_started(process) - self.started) < 0.005 and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            )
        except psutil.Error:
            return False

    def exit_status(self) -> int | None:
        """Known only to the process that started this one."""
        return _children[self.pid].poll()

    def stop(self) -> None:
        # A graceful stop takes seconds and saves nothing: SQLite survives a kill.
        # The group holds whatever the service started, such as a solver.
        if self.is_running():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        deadline = time.monotonic() + 30
        while self.is_running():
            if time.monotonic() > deadline:
                raise SandboxError(f"process {self.pid} does not stop")
            time.sleep(0.02)
        if child := _children.pop(self.pid, None):
            child.wait()


def start(
    arguments: Sequence[str], directory: Path, log: Path, sockets: Sequence[int] = ()
) -> Process:
    environment = {
        **os.environ,
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
        # The services only ever talk to each other.
        "no_proxy": "*",
    }
    with log.open("ab") as output:
        child = subprocess.Popen(
            # -P keeps the sandbox's directory off the import path.
            [sys.executable, "-P", "-m", MODULE, *arguments, *map(str, sockets)],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=sockets,
            start_new_session=True,
        )
    _children[child.pid] = child
    return Process(child.pid, _started(psutil.Process(child.pid)))


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()
