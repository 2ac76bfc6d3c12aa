"""Private instances of servers that the system has installed."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import pytest


def eventually(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} never came about"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def serve(command, folder, port):
    """Runs the command in the folder, from when it listens on the port."""
    name, *arguments = command
    if not (program := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        is_required = os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL") == "1"
        (pytest.fail if is_required else pytest.skip)(f"needs {name}; see .ci/run")
    log = folder / f"{name}.log"

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("w") as output,
        subprocess.Popen(
            [program, *arguments], cwd=folder, stdout=output, stderr=output
        ) as process,
    ):
        try:
            eventually(listens, name)
            yield
        finally:
            process.kill()
