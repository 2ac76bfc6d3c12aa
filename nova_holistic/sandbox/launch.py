"""Start a sandbox's services and wait for them."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from nova_holistic import interrupts
from nova_holistic.sandbox import processes, schemas
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State

Progress = Callable[[str], object]

# The APIs that each process serves. The slowest to start comes first. Nova's process
# serves the stand-in for Neutron, unless the real one runs.
APIS = {
    "nova": ("nova", "holistic", "neutron"),
    "keystone": ("keystone",),
    "glance": ("glance",),
    "placement": ("placement",),
}

# The exit status of a service that refuses its configuration.
BAD_CONFIGURATION = 2
# How ``nova-scheduler-holistic`` reports a bad configuration.
SCHEDULER_REFUSAL = "Cannot start the scheduler"

TITLES = {
    "mariadb": "MariaDB",
    "rabbitmq": "RabbitMQ",
    "nova_api": "Nova's API",
    "holistic_api": "nova-holistic-api",
    "guests": "The guests' agent",
    "hypervisors": "Every host",
}

# Only a hang should reach this, even on a loaded machine with many hosts.
TIMEOUT = 900


def apis(state: State) -> dict[str, list[str]]:
    """Return the APIs that each process of this light sandbox serves."""
    return {
        service: [api for api in served if api not in state.extras]
        for service, served in APIS.items()
    } | {name: [name] for name in state.extras}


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
    def __init__(self, paths: SandboxPaths, state: State, progress: Progress) -> None:
        self._paths = paths
        self._state = state
        self._progress = progress
        self._log_offsets: dict[str, int] = {}
        # The processes that are starting, each with a test of whether it is up.
        self._awaited: dict[str, Callable[[], bool]] = {}

    def create_databases(self, services: Iterable[str]) -> None:
        """Give these services their SQLite files."""
        services = list(services)
        missing = [name for name in services if not schemas.restore(name, self._paths)]
        self.migrate(missing)
        for service in missing:
            schemas.store(service, self._paths)
        for service in services:
            schemas.use_write_ahead_log(service, self._paths)

    def migrate(self, services: Sequence[str]) -> None:
        if services:
            names = ", ".join(map(_title, services))
            self._progress(f"Creating the schemas of {names} (kept for next time)")
        self.run({s: processes.service_command("migrate", s, []) for s in services})

    def run(self, commands: Mapping[str, Sequence[str]]) -> None:
        """Run commands that create databases, side by side and to their end."""
        for name, command in commands.items():
            self._spawn(name, command)
        for name in commands:
            process = self._state.processes[name]
            deadline = time.monotonic() + TIMEOUT
            while process.exit_status() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            if process.exit_status() != 0:
                raise self._failure(name, "could not create its database")
            process.stop()

    def serve(self, sockets: Mapping[str, socket.socket]) -> None:
        """Start the services that these sockets are for, and wait for them."""
        for service, served in apis(self._state).items():
            if service in sockets:
                self.start_service(service, [sockets[api] for api in served])
        self.wait()

    def start_service(self, name: str, sockets: Iterable[socket.socket] = ()) -> None:
        """Start a module of the ``services`` package."""
        numbers = [each.fileno() for each in sockets]
        self._paths.ready(name).unlink(missing_ok=True)
        self._spawn(name, processes.service_command("serve", name, numbers), numbers)
        self._awaited[name] = self._paths.ready(name).exists

    def start_program(
        self,
        name: str,
        command: Sequence[str],
        is_up: Callable[[], bool],
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._spawn(name, command, env=env)
        self._awaited[name] = is_up

    def wait(self, *names: str) -> None:
        """Wait until these are up, or else everything that was started."""
        waiting = list(names or self._awaited)
        watched = tuple(self._awaited)
        deadline = time.monotonic() + TIMEOUT
        while waiting:
            # Poll a full sandbox less often: each probe opens a broker connection.
            time.sleep(0.3 if self._state.lock else 0.05)
            for name in watched:
                self._check_running(name)
                if name in waiting and self._awaited[name]():
                    waiting.remove(name)
                    del self._awaited[name]
                    self._announce(name)
            if waiting and time.monotonic() > deadline:
                raise self._failure(waiting[-1], f"did not start in {TIMEOUT} s")

    def _announce(self, name: str) -> None:
        self._progress(f"{_title(name)} is up")
        if self._paths.ready(name).exists():
            for warning in self._paths.ready(name).read_text().splitlines():
                self._progress(f"Warning: {warning}")

    def _spawn(
        self,
        name: str,
        command: Sequence[str],
        sockets: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        log = self._paths.log(name)
        self._log_offsets[name] = log.stat().st_size if log.exists() else 0
        # The clean-up after an interrupt stops only the processes that are on record.
        with interrupts.deferred():
            self._state.processes[name] = processes.start(
                command, self._paths.root, log, sockets, env
            )
            self._state.save(self._paths.state)

    def _check_running(self, name: str) -> None:
        status = self._state.processes[name].exit_status()
        if status is None:
            return
        last_line = self._log_tail(name, 1)
        if status == BAD_CONFIGURATION or last_line.startswith(SCHEDULER_REFUSAL):
            raise BadInput(last_line)
        raise self._failure(name, "stopped while starting")

    def _failure(self, name: str, what: str) -> SandboxError:
        # The log is quoted because a failed start deletes it.
        tail = self._log_tail(name, 25)
        return SandboxError(f"{_title(name)} {what}. Its log ends:\n{tail}")

    def _log_tail(self, name: str, lines: int) -> str:
        output = self._paths.log(name).read_bytes()[self._log_offsets[name] :]
        return "\n".join(output.decode(errors="replace").splitlines()[-lines:])


def _title(name: str) -> str:
    return TITLES.get(name, name.capitalize())
