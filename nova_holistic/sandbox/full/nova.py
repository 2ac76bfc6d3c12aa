"""Configure and start the Nova of a full sandbox."""

import functools
from collections.abc import Mapping

from nova_holistic.sandbox import config
from nova_holistic.sandbox.full import probes, programs, rabbitmq, redis
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.layout import Layout
from nova_holistic.sandbox.state import State

# The name of each scheduler's process, files and [DEFAULT] host.
SCHEDULERS = ("scheduler-1", "scheduler-2")
WORKERS = 2

# For all but the schedulers, so that what fails in an outage is a scheduler's doing.
PATIENT = {"placement.connect_retries": "6"}


def write_conf(layout: Layout, state: State, settings: config.Settings) -> None:
    config.write_nova(layout, state, base(state), PATIENT, settings)


def start_conductor(
    launcher: Launcher, layout: Layout, state: State, settings: config.Settings
) -> None:
    name = "conductor"
    config.write_nova(layout, state, base(state), PATIENT, settings, name=name)
    launcher.start_program(
        name,
        [programs.path("nova-conductor"), "--config-file", str(layout.conf(name))],
        functools.partial(is_listening, state, name, 1),
    )


def start_schedulers(
    launcher: Launcher,
    layout: Layout,
    state: State,
    settings: config.Settings,
    lock: str,
    env: Mapping[str, str] | None = None,
) -> None:
    workers = _workers(settings)
    program = programs.path("nova-scheduler-holistic")
    for name in SCHEDULERS:
        layers = (base(state), _lock(state, lock, name), settings)
        config.write_nova(layout, state, *layers, {"DEFAULT.host": name}, name=name)
        launcher.start_program(
            name,
            [program, "--config-file", str(layout.conf(name))],
            functools.partial(is_listening, state, f"scheduler.{name}", workers),
            env,
        )


def base(state: State) -> config.Settings:
    return {
        "DEFAULT.transport_url": rabbitmq.url(state),
        "api_database.connection": state.database_url("nova_api"),
        "database.connection": state.database_url("nova_cell1"),
        "holistic_database.connection": state.database_url("holistic"),
        "conductor.workers": "1",
        "scheduler.workers": str(WORKERS),
        # The scheduler alone must keep a group's policy.
        "workarounds.disable_group_policy_check_upcall": "true",
    }


def _lock(state: State, lock: str, scheduler: str) -> config.Settings:
    urls = {
        "redis": redis.url(state),
        "file": "file://$state_path/holistic-locks",
        "none": f"file://$state_path/{scheduler}-locks",
    }
    return {"coordination.backend_url": urls[lock]}


def _workers(settings: config.Settings) -> int:
    """A bad number is left for the scheduler to refuse."""
    value = settings.get("scheduler.workers", str(WORKERS))
    text = (value if isinstance(value, str) else value[-1]).strip()
    return max(int(text), 1) if text.isdecimal() else 1


def is_listening(state: State, queue: str, workers: int) -> bool:
    return probes.listeners(state, queue) >= workers
