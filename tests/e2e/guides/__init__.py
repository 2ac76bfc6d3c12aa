"""The files under examples/ that the guides include, run with the real clients."""

import os
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
#: Where tools/install-clients puts programs.
CLIENTS = Path(os.environ.get("NOVA_HOLISTIC_CLIENTS") or Path(sys.prefix, "clients"))


def client(name):
    if not (program := CLIENTS / "bin" / name).exists():
        is_required = os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL") == "1"
        (pytest.fail if is_required else pytest.skip)(
            f"needs {program}, from tools/install-clients"
        )
    return program
