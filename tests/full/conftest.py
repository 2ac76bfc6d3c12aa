import pytest

from nova_holistic.sandbox import config, production
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.shape import Shape
from tests.sandbox.helpers import cli, processes_in, require_servers

#: r1 and r3 are in az1, r2 and r4 in az2. A host has 16 VCPU. The hosts of r4 have
#: an older hypervisor, and the host new-h1 is disabled and not mapped.
SHAPE = Shape(racks=4, hosts_per_rack=3, zones=2)
SETTINGS = {
    "holistic.topology_levels": "rack,power,failure_domain",
    "holistic.hold_check_interval": "1",
}


def lift_quotas(sandbox):
    """For the projects that tests share. Any other has Nova's defaults."""
    admin = Client(sandbox.env("admin"))
    unlimited = {"quota_set": dict.fromkeys(config.QUOTAS, -1)}
    for user in ("admin", "demo", "other"):
        project = Client(sandbox.env(user)).compute.get_project_id()
        admin.compute.put(f"/os-quota-sets/{project}", json=unlimited)


@pytest.fixture(scope="session")
def full_sandbox(tmp_path_factory):
    """Shared by every test here, so each must leave it empty and running."""
    require_servers("redis")
    parent = tmp_path_factory.mktemp("full")
    directory = parent / "my sandbox"
    # By the commands, since a second sandbox just to test them would cost a minute.
    up = cli(
        *(
            "sandbox",
            "up",
            "--full",
            "--production",
            "--lock",
            "redis",
            "--dir",
            directory,
        ),
        "--with=heat,cinder",
        f"--racks={SHAPE.racks}",
        f"--hosts-per-rack={SHAPE.hosts_per_rack}",
        f"--zones={SHAPE.zones}",
        *(f"--set={key}={value}" for key, value in SETTINGS.items()),
    )
    try:
        assert up.returncode == 0, up.stderr
        sandbox = FullSandbox(directory)
        lift_quotas(sandbox)
        yield sandbox
    finally:
        down = cli("sandbox", "down", "--dir", directory)
    assert down.returncode == 0, down.stderr
    assert processes_in(parent) == []
    assert production.queue_counters(SandboxPaths(directory.resolve())) == []
    assert list(parent.iterdir()) == []
