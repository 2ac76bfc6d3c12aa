"""Configure and start the Nova of a full sandbox."""

import functools
from collections.abc import Mapping

from nova_holistic.sandbox import config, production
from nova_holistic.sandbox.full import probes, programs, rabbitmq, redis
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State

# The name of each scheduler's process, files and [DEFAULT] host.
SCHEDULERS = ("scheduler-1", "scheduler-2")
WORKERS = 2

# Every service but the schedulers retries, so a failure during an outage is a
# scheduler's.
RETRY_PLACEMENT = {"placement.connect_retries": "6"}


def write_conf(paths: SandboxPaths, state: State, settings: config.Settings) -> None:
    """Write the file that both APIs read, and the one that the hosts read."""
    # kolla-ansible names the process, since a web server's own name is not Nova's.
    named = {"oslo_messaging_rabbit.processname": "nova-api"}
    config.write_nova(
        paths,
        state,
        base(state),
        _controller(paths, state, "controller"),
        named if state.is_production else {},
        {"holistic_api.bind_port": str(state.ports["holistic"])},
        RETRY_PLACEMENT,
        settings,
    )
    name = "hypervisors"
    layers = (base(state), _node(paths, name), RETRY_PLACEMENT, settings)
    config.write_nova(paths, state, *layers, name=name)


def start_holistic_api(launcher: Launcher, paths: SandboxPaths, state: State) -> None:
    launcher.start_program(
        "holistic_api",
        [programs.path("nova-holistic-api"), "--config-file", str(paths.conf("nova"))],
        functools.partial(probes.accepts, state.ports["holistic"]),
    )


def start_conductor(
    launcher: Launcher, paths: SandboxPaths, state: State, settings: config.Settings
) -> None:
    name = "conductor"
    layers = (base(state), _node(paths, "controller"), RETRY_PLACEMENT, settings)
    config.write_nova(paths, state, *layers, name=name)
    launcher.start_program(
        name,
        [programs.path("nova-conductor"), "--config-file", str(paths.conf(name))],
        functools.partial(is_listening, state, name, 1),
    )


def start_schedulers(
    launcher: Launcher,
    paths: SandboxPaths,
    state: State,
    settings: config.Settings,
    lock: str,
    env: Mapping[str, str] | None = None,
) -> None:
    workers = _workers(settings)
    program = programs.path("nova-scheduler-holistic")
    for name in SCHEDULERS:
        layers = (
            base(state),
            _controller(paths, state, name),
            _lock(paths, state, lock),
            settings,
        )
        config.write_nova(paths, state, *layers, {"DEFAULT.host": name}, name=name)
        launcher.start_program(
            name,
            [program, "--config-file", str(paths.conf(name))],
            functools.partial(is_listening, state, f"scheduler.{name}", workers),
            env,
        )


def base(state: State) -> config.Settings:
    return {
        "DEFAULT.transport_url": rabbitmq.url(state),
        "api_database.connection": state.database_url("nova_api"),
        "database.connection": state.database_url("nova_cell1"),
        "conductor.workers": "1",
        "scheduler.workers": str(WORKERS),
        # The scheduler alone must keep a group's policy.
        "workarounds.disable_group_policy_check_upcall": "true",
    }


def _node(paths: SandboxPaths, node: str) -> config.Settings:
    """Give a node its own directories, since real nodes share no file."""
    folder = paths.node(node)
    folder.mkdir(exist_ok=True)
    return {
        "DEFAULT.state_path": str(folder),
        "oslo_concurrency.lock_path": str(folder / "locks"),
        "oslo_messaging_rabbit.hostname": production.node_name(paths, node),
    }


def _controller(paths: SandboxPaths, state: State, node: str) -> config.Settings:
    """In production, the services above the cells have cell0 as their database."""
    cell = "nova_cell0" if state.is_production else "nova_cell1"
    return {**_node(paths, node), "database.connection": state.database_url(cell)}


def _lock(paths: SandboxPaths, state: State, lock: str) -> config.Settings:
    urls = {
        "redis": redis.url(state),
        "file": f"file://{paths.data}/holistic-locks",
        "none": "file://$state_path/holistic-locks",
    }
    return {"coordination.backend_url": urls[lock]}


def _workers(settings: config.Settings) -> int:
    """Return the number of workers. The scheduler itself reports a bad value."""
    value = settings.get("scheduler.workers", str(WORKERS))
    text = (value if isinstance(value, str) else value[-1]).strip()
    return max(int(text), 1) if text.isdecimal() else 1


def is_listening(state: State, queue: str, workers: int) -> bool:
    return probes.listeners(state, queue) >= workers
