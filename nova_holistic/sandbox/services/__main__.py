"""``migrate SERVICE`` or ``serve SERVICE SOCKET...``, in the sandbox's directory."""

import gc
import importlib
import os
import socket
import sys
import time
import traceback
from pathlib import Path

from nova_holistic.sandbox import production, sqlite
from nova_holistic.sandbox.errors import BadInput
from nova_holistic.sandbox.extras import EXTRAS
from nova_holistic.sandbox.launch import APIS, BAD_CONFIGURATION
from nova_holistic.sandbox.paths import SandboxPaths, write_atomically
from nova_holistic.sandbox.processes import Process
from nova_holistic.sandbox.state import State


def main() -> None:
    action, name, *descriptors = sys.argv[1:]
    # The services parse the command line as they are imported.
    sys.argv = [name]
    paths = SandboxPaths(Path.cwd())
    for project in APIS:
        os.environ[f"OS_{project.upper()}_CONFIG_DIR"] = str(paths.etc)
    service = importlib.import_module(f"{__package__}.{name}")
    if action == "migrate":
        service.migrate(paths)
        return

    sqlite.install()
    sockets = [socket.socket(fileno=int(number)) for number in descriptors]
    warnings = service.serve(paths, State.load(paths.state), *sockets)
    # Otherwise every full garbage collection would scan all that was imported.
    gc.freeze()
    write_atomically(paths.ready(name), "\n".join(warnings or ()))
    getattr(service, "watch", _watch)(paths)


def _watch(paths: SandboxPaths) -> None:
    """End the sandbox if its directory is deleted: nothing else could find it."""
    known: dict[str, Process] = {}
    while state := State.load(paths.state):
        known = state.processes
        time.sleep(2)
    # These processes run this same watch, and end by themselves.
    watchers = {*APIS, *EXTRAS, "nova_api"}
    for name, process in known.items():
        if name not in watchers:
            process.stop()
    production.delete_queue_counters(paths)


def run() -> int:
    try:
        main()
    except BadInput as error:
        print(" ".join(str(error).split()), file=sys.stderr)
        return BAD_CONFIGURATION
    except SystemExit as error:
        if error.code:
            print(error, file=sys.stderr)
            return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    # A plain exit would wait for the services' threads, which never end.
    os._exit(run())
