"""One cloud for this directory: full, like production, with Neutron and Heat.

To work on a test without starting a cloud each time, name a running sandbox in
``NOVA_HOLISTIC_TEST_SANDBOX``. It may be a light one, for tests that need neither
Heat nor a race. Start it with ``--with neutron --zones 2``. Each run then restarts its
schedulers, so that they load your changes.
"""

import os
from pathlib import Path

import pytest

from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State
from tests.e2e.conftest import cloud, command
from tests.e2e.harness import SHAPE
from tests.e2e.patterns import Patterns
from tests.full.conftest import lift_quotas
from tests.neutron.harness import SETTINGS, NeutronCloud
from tests.sandbox.helpers import require_servers

__all__ = ["cloud", "command"]


@pytest.fixture(scope="package")
def running_cloud(tmp_path_factory):
    if directory := os.environ.get("NOVA_HOLISTIC_TEST_SANDBOX"):
        is_full = State.load(SandboxPaths(Path(directory)).state).lock
        sandbox = (FullSandbox if is_full else Sandbox)(directory)
        lift_quotas(sandbox)
        yield NeutronCloud(sandbox, settings=None)
        return
    require_servers("redis")
    sandbox = FullSandbox(tmp_path_factory.mktemp("neutron"))
    sandbox.up(SHAPE, SETTINGS, extras=["neutron", "heat"], production=True)
    try:
        lift_quotas(sandbox)
        yield NeutronCloud(sandbox, settings={})
    finally:
        sandbox.down()


@pytest.fixture
def patterns(cloud):
    found = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    yield found
    found.delete_all()
