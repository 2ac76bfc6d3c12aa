import os
from pathlib import Path

import pytest

from nova_holistic.sandbox.control import Sandbox
from tests import plugins
from tests.e2e.harness import BASE_SETTINGS, SHAPE, Cloud
from tests.metering import metering
from tests.tools.helpers import Command

__all__ = ["metering"]


@pytest.fixture(scope="session")
def third_party(tmp_path_factory):
    """The example plugins, installed where this session's Nova will find them."""
    target = plugins.install(tmp_path_factory.mktemp("plugins"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(target), prepend=os.pathsep)
        yield target


@pytest.fixture(scope="session")
def running_cloud(tmp_path_factory, third_party):
    sandbox = Sandbox(Path(tmp_path_factory.mktemp("cloud")))
    sandbox.up(SHAPE, BASE_SETTINGS)
    try:
        yield Cloud(sandbox)
    finally:
        sandbox.down()


@pytest.fixture
def cloud(running_cloud, request):
    """An empty cloud, with the nova.conf options of the test's ``settings`` mark."""
    mark = request.node.get_closest_marker("settings")
    running_cloud.configure(mark.args[0] if mark else {})
    yield running_cloud
    running_cloud.clean()


@pytest.fixture
def command(cloud, capsys, monkeypatch):
    for name in [each for each in os.environ if each.startswith("OS_")]:
        monkeypatch.delenv(name)
    for name, value in (cloud.sandbox.env() | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    return Command(capsys)
