import tomllib
from pathlib import Path

import pytest
from stevedore import ExtensionManager

from nova_holistic.solver import registry

EXAMPLE = Path(__file__).parents[1] / "plugins/example"


@pytest.fixture(scope="module")
def example_plugins(tmp_path_factory):
    """Registers the third party's plugins in this process, which is faster than pip."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    info = tmp_path_factory.mktemp("plugins") / "example_plugins-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: example-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, plugins in project["entry-points"].items()
            for name, target in plugins.items()
        )
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.syspath_prepend(info.parent)
        patch.setattr(ExtensionManager, "ENTRY_POINT_CACHE", {})
        yield
    registry._names.cache_clear()
