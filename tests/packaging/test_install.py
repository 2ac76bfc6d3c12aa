"""The project works when installed as a user would, far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def from_wheel(directory):
    # By way of an sdist, so that nothing stale under build/ gets in.
    subprocess.run([sys.executable, "-m", "build", "-o", directory, ROOT], check=True)
    (wheel,) = directory.glob("*.whl")
    return wheel.as_uri()


def from_git(directory):
    """The last commit: pip clones, and so misses uncommitted changes."""
    # With a host, because the pip that comes with Python 3.11 refuses file:/// here.
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_demo_runs_and_leaves_nothing(source, tmp_path):
    venv = tmp_path / "an environment"
    scratch = tmp_path / "temporary files"
    scratch.mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    requirement = f"nova-holistic[sandbox] @ {source(tmp_path / 'dist')}"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        [venv / "bin/python", "-m", "pip", "install", "--quiet", requirement],
        cwd=tmp_path,
        env=env,
        check=True,
    )

    demo = subprocess.run(
        [venv / "bin/nova-holistic", "demo"],
        cwd=tmp_path,
        env={**env, "TMPDIR": str(scratch), "XDG_CACHE_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )

    assert demo.returncode == 0, demo.stdout + demo.stderr
    for verdict in (
        "Aim met: 6 active, 0 failed",
        "Aim met: 3 active, 0 failed",
        "Aim met: 10 active, 0 failed",
        "Aim met: 0 active, 4 failed",
        "Aim MISSED: 4 active, 0 failed",
        "Nova says: No valid host was found",
    ):
        assert verdict in demo.stdout
    assert list(scratch.iterdir()) == []
