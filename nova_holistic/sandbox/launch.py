"""Start a sandbox's services and wait for them."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterator, Mapping

from nova_holistic.sandbox import processes, schemas
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.layout import Layout
from nova_holistic.sandbox.state import State

Progress = Callable[[str], object]

# The APIs that each process serves. The slowest to start comes first.
APIS = {
    "nova": ("nova", "neutron"),
    "keystone": ("keystone",),
    "glance": ("glance",),
    "placement": ("placement",),
}

# The exit status of a service that refuses its configuration.
BAD_CONFIGURATION = 2

# Only a hang should reach this, even on a loaded machine with many hosts.
TIMEOUT = 900


@contextlib.contextmanager
def listening(ports: Mapping[str, int]) -> Iterator[dict[str, socket.socket]]:
    """Bind each API's port (0 for any), for its service to inherit.

    Nothing can then take a port before its service is up. And the services can
    start in any order, since a request to a slower one waits in the backlog.
    """
    with contextlib.ExitStack() as stack:
        try:
            sockets = {
                api: stack.enter_context(
                    socket.create_server(("127.0.0.1", port), backlog=1024)
                )
                for api, port in ports.items()
            }
        except OSError as error:
            raise SandboxError(f"cannot listen on loopback: {error}") from None
        yield sockets


class Launcher:
    def __init__(self, layout: Layout, state: State, progress: Progress) -> None:
        self._layout = layout
        self._state = state
        self._progress = progress
        self._log_offsets: dict[str, int] = {}

    def create_databases(self) -> None:
        missing = [name for name in APIS if not schemas.restore(name, self._layout)]
        if missing:
            self._progress("Creating the database schemas (kept for next time)")
        for service in missing:
            self._start("migrate", service, [])
        for service in missing:
            process = self._state.processes[service]
            deadline = time.monotonic() + TIMEOUT
            while process.exit_status() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            if process.exit_status() != 0:
                raise self._failure(service, "could not create its database")
            process.stop()
            schemas.store(service, self._layout)
        for service in APIS:
            schemas.use_write_ahead_log(service, self._layout)

    def serve(self, sockets: Mapping[str, socket.socket]) -> None:
        """Start the services that these sockets are for."""
        waiting = [service for service in APIS if service in sockets]
        for service in waiting:
            self._layout.ready(service).unlink(missing_ok=True)
            self._start("serve", service, [sockets[a].fileno() for a in APIS[service]])
        started = tuple(waiting)
        deadline = time.monotonic() + TIMEOUT
        while waiting:
            time.sleep(0.05)
            for service in started:
                self._check_running(service)
                if service in waiting and self._layout.ready(service).exists():
                    waiting.remove(service)
                    self._progress(f"{service.capitalize()} is up")
                    for warning in self._layout.ready(service).read_text().splitlines():
                        self._progress(f"Warning: {warning}")
            if waiting and time.monotonic() > deadline:
                raise self._failure(waiting[-1], f"did not start in {TIMEOUT} s")

    def _start(self, action: str, service: str, sockets: list[int]) -> None:
        log = self._layout.log(service)
        self._log_offsets[service] = log.stat().st_size if log.exists() else 0
        self._state.processes[service] = processes.start(
            [action, service], self._layout.root, log, sockets
        )
        self._state.save(self._layout.state)

    def _check_running(self, service: str) -> None:
        status = self._state.processes[service].exit_status()
        if status == BAD_CONFIGURATION:
            raise BadInput(self._log_tail(service, 1))
        if status is not None:
            raise self._failure(service, "stopped while starting")

    def _failure(self, service: str, what: str) -> SandboxError:
        # The log is quoted because a failed start deletes it.
        tail = self._log_tail(service, 25)
        return SandboxError(f"{service.capitalize()} {what}. Its log ends:\n{tail}")

    def _log_tail(self, service: str, lines: int) -> str:
        output = self._layout.log(service).read_bytes()[self._log_offsets[service] :]
        return "\n".join(output.decode(errors="replace").splitlines()[-lines:])
