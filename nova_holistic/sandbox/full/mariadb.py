"""A private MariaDB, with Nova's and Placement's databases."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nova_holistic.sandbox import schemas
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.extras import EXTRAS
from nova_holistic.sandbox.full import probes, programs
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import SERVER_USER, State

# Each database that is migrated, with its project and the service that does it.
MIGRATED = {
    "nova_api": ("nova", "nova_api"),
    "nova_cell1": ("nova", "nova_api"),
    "placement": ("placement", "placement"),
    "heat": ("heat", "heat"),
    "cinder": ("cinder", "cinder"),
    "neutron": ("neutron", "neutron"),
}
# The last two stay empty, unless a benchmark adds a cell, or [holistic_database]
# connection is set.
DATABASES = (*MIGRATED, "nova_cell0", "nova_cell2", "holistic")

# The last line of a dump that was not cut short.
COMPLETE = b"-- Dump completed"

# The data dies with the sandbox, so nothing need reach the disk. Isolation and
# locking, which decide races, keep their defaults.
TUNING = (
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-file-per-table=0",
    "--innodb-log-file-size=16M",
    "--innodb-use-native-aio=0",
    "--debug-no-sync",
    "--skip-name-resolve",
)


def start(
    launcher: Launcher, paths: SandboxPaths, state: State, options: Sequence[str]
) -> None:
    # The server refuses to be root unless told to.
    common = ["--user=root"] if os.geteuid() == 0 else []
    # Avoid the system's tmpdir, where a starting server deletes other servers' files.
    common.append("--tmpdir=.")
    install = [programs.path("mariadb-install-db"), "--no-defaults", "--skip-test-db"]
    # The path is relative, because the script fails on a space.
    launcher.run({"mariadb": [*install, "--datadir=./data/mariadb", *common, *TUNING]})

    account = f"'{SERVER_USER}'@'127.0.0.1'"
    statements = [f"CREATE USER {account} IDENTIFIED BY '{state.password}';"]
    for name in DATABASES:
        statements.append(f"GRANT ALL ON {name}.* TO {account};")
    (paths.etc / "mariadb.sql").write_text("\n".join(statements) + "\n")
    _client_options(paths).write_text(
        f"[client]\nprotocol=tcp\nhost=127.0.0.1\nport={state.ports['mariadb']}\n"
        f"user={SERVER_USER}\npassword={state.password}\n"
    )
    command = [
        programs.path("mariadbd"),
        "--no-defaults",
        f"--datadir={paths.data / 'mariadb'}",
        f"--init-file={paths.etc / 'mariadb.sql'}",
        "--bind-address=127.0.0.1",
        f"--port={state.ports['mariadb']}",
        # In the data directory. A whole path may be too long for a socket.
        "--socket=mariadb.sock",
        "--max-connections=2000",
        *common,
        *TUNING,
        *options,
    ]
    launcher.start_program(
        "mariadb", command, lambda: probes.accepts(state.ports["mariadb"])
    )


def create_databases(launcher: Launcher, paths: SandboxPaths, state: State) -> None:
    """Load the schemas from the cache, or else migrate and fill the cache."""
    unwanted = set(EXTRAS) - set(state.extras)
    dumps = {name: _read_cache(name) for name in MIGRATED if name not in unwanted}
    stale = sorted({MIGRATED[name][1] for name, dump in dumps.items() if not dump})
    for name in DATABASES:
        _run(paths, "mariadb", "-e", f"CREATE DATABASE {name} CHARACTER SET utf8")
    launcher.migrate(stale)
    for name in dumps:
        if MIGRATED[name][1] in stale:
            dumps[name] = _run(paths, "mariadb-dump", "--no-tablespaces", name)
            _write_cache(name, dumps[name])
        else:
            _run(paths, "mariadb", name, script=dumps[name])
    _run(paths, "mariadb", "nova_cell0", script=dumps["nova_cell1"])


def _run(
    paths: SandboxPaths, program: str, *arguments: str, script: bytes = b""
) -> bytes:
    options = f"--defaults-file={_client_options(paths)}"
    done = subprocess.run(
        [programs.path(program), options, *arguments], input=script, capture_output=True
    )
    if done.returncode:
        raise SandboxError(f"{program} failed: {done.stderr.decode().strip()}")
    return done.stdout


def _client_options(paths: SandboxPaths) -> Path:
    return paths.etc / "mariadb-client.cnf"


def _cached(name: str) -> Path:
    return schemas.cached(MIGRATED[name][0], name, "sql")


def _read_cache(name: str) -> bytes:
    """Return the cached dump, or nothing if it is missing or incomplete."""
    try:
        dump = _cached(name).read_bytes()
    except OSError:
        return b""
    return dump if COMPLETE in dump[-100:] else b""


def _write_cache(name: str, dump: bytes) -> None:
    target = _cached(name)
    # Without a writable cache the next start is slower, and that is all.
    with contextlib.suppress(OSError):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            draft.write_bytes(dump)
            draft.replace(target)
