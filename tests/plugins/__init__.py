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


def install_obstacles(folder):
    """Register ``obstacles`` under ``folder``; return the path to import it from."""
    shutil.copy(Path(__file__).with_name("obstacles.py"), folder)
    info = folder / "obstacles-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: obstacles\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[nova_holistic.costs]\nrendezvous = obstacles:Rendezvous\n"
        "gate = obstacles:Gate\n"
        "[nova_holistic.constraints]\nfatal = obstacles:Fatal\n"
        "market_split = obstacles:MarketSplit\n"
    )
    return folder
