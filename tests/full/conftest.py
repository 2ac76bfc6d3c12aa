import os

import pytest

from nova_holistic.sandbox.full import programs
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.shape import Shape

#: r1 and r3 are in az1, r2 and r4 in az2. A host has 16 VCPU.
SHAPE = Shape(racks=4, hosts_per_rack=3, zones=2)
SETTINGS = {
    "holistic.topology_levels": "rack,power,failure_domain",
    "DEFAULT.allow_resize_to_same_host": "true",
}


@pytest.fixture(scope="session")
def full_sandbox(tmp_path_factory):
    """Shared by every test here, so each must leave it empty and running."""
    if advice := programs.missing("redis"):
        if os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL") == "1":
            pytest.fail(advice, pytrace=False)
        pytest.skip(advice)
    sandbox = FullSandbox(tmp_path_factory.mktemp("full"))
    sandbox.up(SHAPE, SETTINGS, lock="redis")
    try:
        yield sandbox
    finally:
        sandbox.down()
