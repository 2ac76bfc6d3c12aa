"""The scheduler must look like Nova's own to the tools around it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deployment import ROOT

LAUNCHER = Path(sys.executable).with_name("nova-scheduler-holistic")
INSTALL = ROOT / "deploy/image/install.sh"

# Answers "pip list", and prints the arguments and the pins of "pip install".
PYTHON = """\
#!/bin/sh
case $3 in
    list) echo nova==34.0.0 ;;
    install) echo "$7 $8"; cat "$6"; exit "$PIP_STATUS" ;;
esac
"""


def test_it_reads_the_files_named_after_novas_scheduler(tmp_path):
    # Unparsable, so that the command stops as soon as it has read the file.
    broken = tmp_path / ".nova/nova-scheduler.conf.d/broken.conf"
    broken.parent.mkdir(parents=True)
    broken.write_text("[unclosed")
    # Should it miss that file, it must not go on to the default broker.
    conf = tmp_path / "nova.conf"
    conf.write_text("[DEFAULT]\ntransport_url = fake:/\n")

    run = subprocess.run(
        [LAUNCHER, "--config-file", conf],
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert f"Failed to parse {broken}" in run.stderr


@pytest.fixture
def image(tmp_path):
    """The scripts of an image's Python environment."""
    for name, text in (
        ("python3", PYTHON),
        ("nova-scheduler", "stock"),
        ("nova-scheduler-holistic", "holistic"),
    ):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    return tmp_path


def install(image, pip_status):
    env = {
        "PATH": f"{image}:/usr/bin:/bin",
        "TMPDIR": str(image),
        "PIP_STATUS": str(pip_status),
    }
    command = ["sh", INSTALL, "/source", "etcd3gw"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_an_image_keeps_its_nova_and_runs_ours_under_novas_command(image):
    run = install(image, pip_status=0)

    assert (run.returncode, run.stdout) == (0, "/source etcd3gw\nnova==34.0.0\n")
    assert (image / "nova-scheduler").read_text() == "holistic"


def test_a_failed_install_fails_the_build(image):
    run = install(image, pip_status=1)

    assert run.returncode == 1
    assert (image / "nova-scheduler").read_text() == "stock"
