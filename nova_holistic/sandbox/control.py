"""Bring a sandbox up and down."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from keystoneauth1.exceptions import ClientException

from nova_holistic.sandbox import (
    accounts,
    config,
    directory,
    initial_resources,
    launch,
    networks,
)
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.extras import require as require_extras
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.pauses import Pause
from nova_holistic.sandbox.shape import Shape
from nova_holistic.sandbox.state import State


class Sandbox:
    """A control plane in one directory. It keeps running after this object is gone."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).resolve()
        self._paths = SandboxPaths(self.directory)
        self.nova_conf = self._paths.conf("nova")
        self.nova_log = self._paths.log("nova")

    def up(
        self,
        shape: Shape,
        settings: config.Settings | None = None,
        progress: launch.Progress | None = None,
        *,
        extras: Sequence[str] = (),
    ) -> None:
        """Start the services, with ``settings`` added to nova.conf.

        ``progress`` is called with a line of text for each step. The ``extras`` may
        hold "neutron". A start that fails or is interrupted leaves nothing behind.
        """
        self._up(shape, settings, progress, None, extras)

    def down(self) -> bool:
        """Stop the services and delete their files. False if there were none."""
        if State.load(self._paths.state) is None:
            return False
        with directory.locked(self.directory):
            # Load it again, since a restart may have replaced a process before the
            # lock.
            if state := State.load(self._paths.state):
                self._remove(state)
        return True

    def env(self, user: str = "admin") -> dict[str, str]:
        """Return the ``OS_*`` variables with which a client signs in as this user."""
        if user not in accounts.USERS:
            raise BadInput(f"no user {user!r}; there are {', '.join(accounts.USERS)}")
        return environment(self._running_state(), user)

    def database_url(self, name: str) -> str:
        """Return the URL of "nova_api", "nova_cell0", "nova_cell1" or "placement"."""
        state = self._running_state()
        if state.lock:
            return state.database_url(name)
        return config.database_url(self._paths.database(name))

    def pause(self, server: str, step: str) -> Pause:
        """Return the pause of a server whose ``sandbox_pause`` names this step."""
        return Pause(self._paths.pauses, server, step)

    def restart_nova(self, settings: config.Settings | None = None) -> None:
        """Restart Nova with these settings in place of the earlier ones.

        Servers, groups and aggregates stay. If Nova refuses the settings, the other
        services stay up and this can be called again.
        """
        config.check(settings or {})
        with self._changing() as state:
            if state.lock:
                raise BadInput(f"{self.directory} needs a FullSandbox to restart it")
            state.processes["nova"].stop()
            config.write_nova(self._paths, state, settings or {})
            ports = {api: state.ports[api] for api in launch.apis(state)["nova"]}
            with launch.listening(ports) as sockets:
                launch.Launcher(self._paths, state, ignore).serve(sockets)

    def _up(
        self,
        shape: Shape,
        settings: config.Settings | None,
        progress: launch.Progress | None,
        lock: str | None,
        extras: Sequence[str] = (),
        is_production: bool = False,
    ) -> None:
        config.check(settings or {})
        require_extras(extras, is_full=lock is not None)
        made = directory.make(self.directory)
        with directory.locked(self.directory):
            made = max(made, self._clear_dead_sandbox())
            state = State(
                shape,
                secrets.token_hex(16),
                {},
                made,
                lock=lock,
                extras=list(dict.fromkeys(extras)),
                is_production=is_production,
            )
            try:
                self._start(state, settings or {}, progress or ignore)
                self._populate(state, progress or ignore)
            except BaseException as error:
                self._remove(state)
                if isinstance(error, ClientException):
                    refusal = f"the new sandbox refused a request: {error}"
                    raise SandboxError(refusal) from error
                raise

    def _start(
        self, state: State, settings: config.Settings, progress: launch.Progress
    ) -> None:
        launcher = launch.Launcher(self._paths, state, progress)
        any_ports = {api: 0 for apis in launch.APIS.values() for api in apis}
        with launch.listening(any_ports) as sockets:
            state.ports = {api: s.getsockname()[1] for api, s in sockets.items()}
            state.save(self._paths.state)
            for folder in self._paths.folders:
                folder.mkdir(mode=0o700)
            config.write_all(self._paths, state, settings)
            launcher.create_databases(launch.apis(state))
            progress(f"Starting the services and {len(state.shape.hosts)} hosts")
            launcher.serve(sockets)

    def _populate(self, state: State, progress: launch.Progress) -> None:
        progress("Adding racks, zones, flavors and an image")
        admin = Client(environment(state, "admin"))
        initial_resources.add_defaults(admin, state.shape)
        if state.is_production:
            initial_resources.add_production_flavor(admin)
        if "heat" in state.extras:
            initial_resources.add_pattern_resources(admin)
        if "neutron" in state.extras:
            progress("Adding a plain network and a routed one")
            networks.add_defaults(admin, state.shape)

    def _clear_dead_sandbox(self) -> int:
        """Clear a sandbox that died, as in a reboot; return the directories it made."""
        state = State.load(self._paths.state)
        if state is None:
            if any(self.directory.iterdir()):
                raise BadInput(f"{self.directory} is not empty, and is not a sandbox")
            return 0
        if any(process.is_running() for process in state.processes.values()):
            raise SandboxError(f"a sandbox is already up in {self.directory}")
        directory.clear(self._paths)
        return state.directories_made

    def _remove(self, state: State) -> None:
        # Stop the clients before the servers, or they would log many errors.
        for process in reversed(state.processes.values()):
            process.stop()
        directory.clear(self._paths)
        directory.remove_created(self.directory, state.directories_made)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[State]:
        self._running_state()
        with directory.locked(self.directory):
            yield self._running_state()

    def _running_state(self) -> State:
        state = State.load(self._paths.state)
        if state is None or not any(p.is_running() for p in state.processes.values()):
            raise SandboxError(f"no sandbox is up in {self.directory}")
        return state


def environment(state: State, user: str) -> dict[str, str]:
    return {
        "OS_AUTH_URL": state.url("keystone"),
        "OS_AUTH_TYPE": "password",
        "OS_USERNAME": user,
        "OS_PASSWORD": state.password,
        "OS_PROJECT_NAME": user,
        "OS_USER_DOMAIN_NAME": "Default",
        "OS_PROJECT_DOMAIN_NAME": "Default",
        "OS_REGION_NAME": accounts.REGION,
    }


def ignore(message: str) -> None:
    """Show no progress."""
