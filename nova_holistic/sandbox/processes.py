"""Start the sandbox's processes, and stop those and no others."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from nova_holistic.sandbox.errors import SandboxError

MODULE = "nova_holistic.sandbox.services"

# Kept so that this process can reap the children that it started itself.
_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclasses.dataclass(frozen=True)
class Process:
    """A process, known by its id and start time, because the system reuses ids."""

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
        """Return the exit status. Only the parent process can call this."""
        return _children[self.pid].poll()

    def children(self, recursive: bool = False) -> list["Process"]:
        found = []
        if self.is_running():
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self.pid).children(recursive):
                    with contextlib.suppress(psutil.Error):
                        found.append(Process(child.pid, _started(child)))
        return [child for child in found if child.is_running()]

    def kill(self) -> None:
        """Kill this process alone, and do not wait."""
        if self.is_running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def stop(self) -> None:
        # A graceful stop takes seconds and saves nothing: the databases survive a
        # kill. The group holds whatever the service started, such as a solver.
        processes = [self, *self.children(recursive=True)]
        if self.is_running():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        # Erlang's helpers leave the group.
        for process in processes:
            process.kill()
        deadline = time.monotonic() + 30
        while any(process.is_running() for process in processes):
            if time.monotonic() > deadline:
                raise SandboxError(f"process {self.pid} does not stop")
            time.sleep(0.02)
        if child := _children.pop(self.pid, None):
            child.wait()


def service_command(action: str, service: str, sockets: Sequence[int]) -> list[str]:
    # -P keeps the sandbox's directory off the import path.
    return [sys.executable, "-P", "-m", MODULE, action, service, *map(str, sockets)]


def start(
    command: Sequence[str],
    directory: Path,
    log: Path,
    sockets: Sequence[int] = (),
    env: Mapping[str, str] | None = None,
) -> Process:
    environment = {
        **os.environ,
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
        # The services only ever talk to each other.
        "no_proxy": "*",
        **(env or {}),
    }
    with log.open("ab") as output:
        child = subprocess.Popen(
            command,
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
