"""Bring a full sandbox up, and stop and restart its parts."""

import contextlib
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nova_holistic.sandbox import config, launch
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.control import Sandbox, environment, ignore
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.full import extras, mariadb, nova, programs, rabbitmq, redis
from nova_holistic.sandbox.full.nova import SCHEDULERS
from nova_holistic.sandbox.shape import Shape
from nova_holistic.sandbox.state import State

# Each host costs a process, and connections to the database and the broker.
MAX_HOSTS = 100

# These bind their own ports, unlike the other APIs, which inherit theirs.
SERVER_PORTS = ("mariadb", "epmd", "erlang", "rabbitmq", "redis", "holistic")
APIS = ("nova_api", "holistic_api")

STOPPABLE = ("placement", "neutron", "redis")


class FullSandbox(Sandbox):
    """A sandbox in which races are real.

    Its processes are ``nova_api``, ``holistic_api``, ``conductor``, ``scheduler-1``,
    ``scheduler-2``, ``hypervisors``, ``placement``, ``keystone``, ``glance``,
    ``mariadb``, ``epmd``, ``rabbitmq`` and ``redis``.
    """

    def __init__(self, directory: str | Path) -> None:
        super().__init__(directory)
        self.nova_log = self.log("nova_api")
        self.conductor_log = self.log("conductor")
        self.scheduler_logs = [self.log(name) for name in SCHEDULERS]
        self.scheduler_confs = [self._paths.conf(name) for name in SCHEDULERS]
        self.scheduler_state_paths = [self._paths.node(name) for name in SCHEDULERS]

    def up(
        self,
        shape: Shape,
        settings: config.Settings | None = None,
        progress: launch.Progress | None = None,
        lock: str | None = None,
        extras: Sequence[str] = (),
        production: bool = False,
    ) -> None:
        """Start the services, with ``settings`` added to every nova.conf.

        The schedulers share a ``lock`` in "redis" (the default, if it is installed)
        or in a "file", or they share "none". The ``extras`` are "heat", "cinder" and
        "neutron". With ``production``, Nova is set up as deployment tools do it.
        """
        lock = lock or programs.default_lock()
        if len(shape.hosts) > MAX_HOSTS:
            raise BadInput(f"a full sandbox holds at most {MAX_HOSTS} hosts")
        programs.require(lock)
        self._up(shape, settings, progress, lock, extras, production)

    def log(self, name: str) -> Path:
        """A process's log. A restart adds to it."""
        return self._paths.log(name)

    def scheduler_pids(self) -> list[int]:
        """The schedulers' parent processes, which take SIGTERM and SIGHUP."""
        state = self._running_state()
        return [state.processes[name].pid for name in SCHEDULERS]

    def worker_pids(self) -> list[int]:
        """The schedulers' workers. One that is killed is soon replaced."""
        state = self._running_state()
        return [w.pid for name in SCHEDULERS for w in state.processes[name].children()]

    def kill_worker(self, pid: int) -> None:
        """Send SIGKILL to this process, if it is still a scheduler's worker."""
        state = self._running_state()
        for name in SCHEDULERS:
            for worker in state.processes[name].children():
                if worker.pid == pid:
                    worker.kill()

    def restart_schedulers(
        self,
        settings: config.Settings | None = None,
        lock: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Kill the schedulers, start them again, and wait for all their workers.

        Nothing carries over: ``settings`` replace those given to ``up`` or to an
        earlier restart, and without a ``lock`` they get the one that ``up`` chose.
        ``env`` adds to their environment; OS_NOVA_DISABLE_EVENTLET_PATCHING=false
        gives eventlet.
        """
        config.check(settings or {})
        if lock:
            programs.require(lock)
        with self._launching() as (launcher, state):
            for name in SCHEDULERS:
                state.processes[name].stop()
            self._start_schedulers(launcher, state, settings or {}, lock, env)

    def restart_conductor(self, settings: config.Settings | None = None) -> None:
        """Restart the conductor with these settings in place of the earlier ones."""
        config.check(settings or {})
        with self._launching() as (launcher, state):
            state.processes["conductor"].stop()
            nova.start_conductor(launcher, self._paths, state, settings or {})

    def restart_nova(self, settings: config.Settings | None = None) -> None:
        """Restart all of Nova with these settings in place of the earlier ones."""
        config.check(settings or {})
        with self._launching() as (launcher, state):
            for name in (*APIS, "conductor", "hypervisors", *SCHEDULERS):
                state.processes[name].stop()
            with launch.listening(_nova_ports(state)) as sockets:
                self._start_nova(launcher, state, settings or {}, sockets)

    def restart_api(self) -> None:
        """Kill Nova's API and nova-holistic-api, and start them again."""
        with self._launching() as (launcher, state):
            for name in APIS:
                state.processes[name].stop()
            nova.start_holistic_api(launcher, self._paths, state)
            with launch.listening(_nova_ports(state)) as sockets:
                launcher.start_service("nova_api", sockets.values())

    def restart_host(self, host: str) -> None:
        """Kill a host's compute service, and wait until it is back.

        It then has cleaned up after evacuations, and can be forced up again.
        """
        state = self._running_state()
        if host not in state.shape.hosts:
            raise BadInput(f"no host {host!r}")
        ready = self._paths.ready(host)
        pid = int(ready.read_text())
        ready.unlink()
        for process in state.processes["hypervisors"].children():
            if process.pid == pid:
                process.kill()
        deadline = time.monotonic() + 120
        while not ready.exists():
            if time.monotonic() > deadline:
                raise SandboxError(f"{host} is not back; see {self.log('hypervisors')}")
            time.sleep(0.1)

    def stop(self, name: str) -> None:
        """Kill "placement", "neutron" or "redis". Its port then refuses connections."""
        with self._changing() as state:
            _check_stoppable(name, state)
            if name in state.processes:
                state.processes[name].stop()

    def start(self, name: str) -> None:
        """Start what ``stop`` stops, unless it is running, and wait for it."""
        with self._launching() as (launcher, state):
            _check_stoppable(name, state)
            if name in state.processes and state.processes[name].is_running():
                return
            if name == "redis":
                programs.require("redis")
                redis.start(launcher, self._paths, state)
            else:
                with launch.listening({name: state.ports[name]}) as sockets:
                    launcher.start_service(name, sockets.values())

    @contextlib.contextmanager
    def _launching(self) -> Iterator[tuple[launch.Launcher, State]]:
        with self._changing() as state:
            if not state.lock:
                raise BadInput(f"the sandbox in {self.directory} is not a full one")
            launcher = launch.Launcher(self._paths, state, ignore)
            yield launcher, state
            launcher.wait()

    def _start(
        self, state: State, settings: config.Settings, progress: launch.Progress
    ) -> None:
        with self._base_services(state, progress, ["keystone", "glance"]) as started:
            launcher, sockets = started
            extras.start(launcher, self._paths, state, sockets)
            progress(f"Starting Nova and {len(state.shape.hosts)} hosts")
            self._start_nova(launcher, state, settings, sockets)

    @contextlib.contextmanager
    def _base_services(
        self,
        state: State,
        progress: launch.Progress,
        services: Sequence[str],
        mariadb_options: Sequence[str] = (),
    ) -> Iterator[tuple[launch.Launcher, Mapping[str, socket.socket]]]:
        """Start the servers, Placement and these services. On exit, wait for all."""
        paths = self._paths
        launcher = launch.Launcher(paths, state, progress)
        apis = [api for apis in launch.APIS.values() for api in apis]
        ports = dict.fromkeys([*apis, *state.extras, *SERVER_PORTS], 0)
        with launch.listening(ports) as sockets:
            state.ports = {name: s.getsockname()[1] for name, s in sockets.items()}
            for name in SERVER_PORTS:
                sockets[name].close()
            state.save(paths.state)
            for folder in paths.folders:
                folder.mkdir(mode=0o700)
            config.write_all(paths, state, {})

            progress("Starting MariaDB and RabbitMQ")
            rabbitmq.start(launcher, paths, state)
            mariadb.start(launcher, paths, state, mariadb_options)
            # No race depends on these services, so they use SQLite.
            launcher.create_databases(services)
            for name in services:
                launcher.start_service(name, [sockets[name]])
            launcher.wait("mariadb")
            mariadb.create_databases(launcher, paths, state)
            launcher.start_service("placement", [sockets["placement"]])
            launcher.wait("keystone", "placement", "rabbitmq")
            # Keystone loads its policy at first use, and refuses concurrent requests
            # meanwhile.
            Client(environment(state, "admin")).placement.get("/resource_providers")
            yield launcher, sockets
            launcher.wait()

    def _start_nova(
        self,
        launcher: launch.Launcher,
        state: State,
        settings: config.Settings,
        sockets: Mapping[str, socket.socket],
    ) -> None:
        nova.write_conf(self._paths, state, settings)
        launcher.start_service("nova_api", [sockets[api] for api in _nova_ports(state)])
        launcher.start_service("hypervisors")
        # The API checks nova.conf, and explains a mistake better than a traceback.
        launcher.wait("nova_api")
        nova.start_holistic_api(launcher, self._paths, state)
        nova.start_conductor(launcher, self._paths, state, settings)
        self._start_schedulers(launcher, state, settings)

    def _start_schedulers(
        self,
        launcher: launch.Launcher,
        state: State,
        settings: config.Settings,
        lock: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        lock = lock or str(state.lock)
        # A Redis that was stopped on purpose stays stopped.
        if lock == "redis" and "redis" not in state.processes:
            redis.start(launcher, self._paths, state)
            launcher.wait("redis")
        nova.start_schedulers(launcher, self._paths, state, settings, lock, env)


def _nova_ports(state: State) -> dict[str, int]:
    """The ports of Nova's API process, which may serve the stand-in for Neutron."""
    return {x: state.ports[x] for x in ("nova", "neutron") if x not in state.extras}


def _check_stoppable(name: str, state: State) -> None:
    if name not in STOPPABLE:
        raise BadInput(f"only {', '.join(STOPPABLE)} stop and start by themselves")
    if name == "neutron" and name not in state.extras:
        raise BadInput("this sandbox was started without neutron")
