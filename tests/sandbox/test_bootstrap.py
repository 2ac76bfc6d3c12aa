"""When tools/bootstrap.py installs. CI runs it for real; here pip is left out."""

import importlib.util
import shutil
import venv
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools" / "bootstrap.py"


@pytest.fixture
def bootstrap(tmp_path):
    (tmp_path / "tools").mkdir()
    for name in ("setup.cfg", "setup.py", "pyproject.toml"):
        (tmp_path / name).touch()
    copy = shutil.copy(SCRIPT, tmp_path / "tools")
    spec = importlib.util.spec_from_file_location("bootstrap", copy)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.installs = []
    module.install = module.installs.append
    return module


@pytest.mark.long
def test_it_installs_only_what_is_new_and_mends_a_half_made_venv(bootstrap):
    venv.create(bootstrap.VENV, with_pip=False)
    bootstrap.prepare({"sandbox"})
    assert bootstrap.has_pip()

    bootstrap.prepare({"sandbox"})
    assert bootstrap.installs == [["sandbox"]]

    bootstrap.prepare({"test"})
    (bootstrap.ROOT / "setup.cfg").write_text("[metadata]")
    bootstrap.prepare({"sandbox"})
    assert bootstrap.installs[1:] == [["sandbox", "test"]] * 2

    bootstrap.UNFINISHED.touch()
    bootstrap.prepare({"sandbox"})
    assert bootstrap.installs[3:] == [["sandbox"]]
    assert not bootstrap.UNFINISHED.exists()
