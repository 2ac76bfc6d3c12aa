import contextlib
import os
import subprocess
import sysconfig
from pathlib import Path

import psutil
import pytest

from nova_holistic.sandbox.full import programs

SCRIPTS = Path(sysconfig.get_path("scripts"))


def cli(*arguments, **env):
    return subprocess.run(
        [SCRIPTS / "nova-holistic", *arguments],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )


def processes_in(directory):
    """The services run in their sandbox's directory, even once it is deleted."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd().startswith(str(directory)):
                found.append(process)
    return found


def require_servers(lock):
    """Skip without MariaDB and the rest, unless CI insists on them."""
    if advice := programs.missing(lock):
        if os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL") == "1":
            pytest.fail(advice, pytrace=False)
        pytest.skip(advice)
