"""A third party's distribution of plugins."""

import shutil
import subprocess
import sys
from pathlib import Path


def install(folder):
    """Build and install it under ``folder``; return the path to import it from."""
    source = shutil.copytree(Path(__file__).parent / "example", folder / "source")
    target = folder / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    offline = ["--no-index", "--no-build-isolation"]
    subprocess.run([*pip, *offline, "--target", target, source], check=True)
    return target
