"""A private Redis, for the schedulers' shared lock."""

from nova_holistic.sandbox.full import probes, programs
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State


def url(state: State) -> str:
    return f"redis://:{state.password}@127.0.0.1:{state.ports['redis']}"


def start(launcher: Launcher, paths: SandboxPaths, state: State) -> None:
    """Start Redis without persistence, so that a restart forgets every lock."""
    port = state.ports["redis"]
    paths.conf("redis").write_text(
        f'bind 127.0.0.1\nport {port}\nrequirepass {state.password}\nsave ""\nhz 1\n'
    )
    launcher.start_program(
        "redis",
        [programs.path("redis-server"), str(paths.conf("redis"))],
        lambda: probes.accepts(port),
    )
