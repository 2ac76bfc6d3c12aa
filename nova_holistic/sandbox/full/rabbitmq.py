"""A private RabbitMQ, with an Erlang port mapper of its own."""

from nova_holistic.sandbox.full import probes, programs
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import SERVER_USER, State

# Flags for every Erlang VM that the broker starts. By default, a VM listens on all
# addresses, and starts a port mapper that outlives it.
ERLANG = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"

# One scheduler thread, which sleeps instead of spinning when it has no work.
LOW_CPU_FLAGS = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"


def url(state: State) -> str:
    where = f"127.0.0.1:{state.ports['rabbitmq']}"
    return f"rabbit://{SERVER_USER}:{state.password}@{where}/"


def start(launcher: Launcher, paths: SandboxPaths, state: State) -> None:
    ports = state.ports
    launcher.start_program(
        "epmd",
        [programs.path("epmd"), "-address", "127.0.0.1", "-port", str(ports["epmd"])],
        lambda: probes.accepts(ports["epmd"]),
    )
    launcher.wait("epmd")

    home = paths.data / "rabbitmq"
    home.mkdir()
    (home / "enabled_plugins").write_text("[].\n")
    # Erlang terms, which spare the broker a slow translation at every start.
    (paths.etc / "rabbitmq.config").write_text(
        f"""[{{rabbit, [
  {{tcp_listeners, [{{"127.0.0.1", {ports["rabbitmq"]}}}]}},
  {{default_user, <<"{SERVER_USER}">>}},
  {{default_pass, <<"{state.password}">>}},
  {{log, [{{console, [{{enabled, true}}, {{level, warning}}]}}]}}
]}}].
"""
    )
    env = {
        # Erlang keeps its cookie there.
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(ports["epmd"]),
        "ERL_FLAGS": ERLANG,
        "ERL_CRASH_DUMP_SECONDS": "0",
        "RABBITMQ_NODENAME": "sandbox@localhost",
        "RABBITMQ_DIST_PORT": str(ports["erlang"]),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": LOW_CPU_FLAGS,
        "RABBITMQ_CONFIG_FILE": str(paths.etc / "rabbitmq.config"),
        # These two do not exist, and keep the system's files from being read.
        "RABBITMQ_CONF_ENV_FILE": str(home / "rabbitmq-env.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "enabled_plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "mnesia"),
        "RABBITMQ_LOG_BASE": str(paths.logs),
        "RABBITMQ_LOGS": "-",
    }
    launcher.start_program(
        "rabbitmq",
        [programs.path("rabbitmq-server")],
        lambda: probes.accepts(ports["rabbitmq"]),
        env,
    )
