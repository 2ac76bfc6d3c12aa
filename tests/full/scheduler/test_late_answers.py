"""Requests whose conductor has stopped waiting. Nobody would free their claims."""

import pytest

from tests.e2e.harness import LIVE
from tests.full.conftest import SETTINGS
from tests.full.scheduler.test_races import RACE

pytestmark = pytest.mark.settings(RACE, lock="none")

ABANDONED = "The conductor has stopped waiting"


@pytest.fixture(scope="module", autouse=True)
def impatient_conductor(full_sandbox):
    full_sandbox.restart_conductor(SETTINGS | {"DEFAULT.long_rpc_timeout": "8"})
    yield
    full_sandbox.restart_conductor(SETTINGS)


def test_a_boot_that_is_decided_too_late_is_undone(cloud):
    with cloud.racing():
        (server,) = cloud.admin.wait(cloud.start())
    cloud.await_log(ABANDONED)

    assert server["status"] == "ERROR"
    assert not cloud.vcpus_used()


@pytest.mark.long
def test_a_boot_that_is_delivered_too_late_is_not_decided(cloud):
    with cloud.stalled():
        (server,) = cloud.admin.wait(cloud.start())
    cloud.await_log(ABANDONED)

    assert server["status"] == "ERROR"
    assert "Deciding on" not in cloud.log


@pytest.mark.long
@pytest.mark.parametrize(
    "in_place", [False, True], ids=["migration", "resize in place"]
)
def test_a_move_that_is_decided_too_late_leaves_the_source_as_it_was(cloud, in_place):
    cloud.only("r1-h1", *([] if in_place else ["r2-h1"]))
    server = cloud.admin.wait(cloud.admin.boot(flavor=cloud.flavor(1), host="r1-h1"))[0]
    resize = ("resize", {"flavorRef": cloud.flavor(2)})

    with cloud.racing():
        cloud.act(server, *(resize if in_place else ("os-migrateLive", LIVE)))
    cloud.await_log(ABANDONED)

    assert cloud.vcpus_used() == {"r1-h1": 1}


@pytest.mark.long
@pytest.mark.each_release
def test_an_evacuation_that_is_decided_too_late_keeps_only_its_source(cloud):
    server = cloud.put("r1-h1")
    cloud.lose("r1-h1")

    # Nova leaves such a server rebuilding for ever, so there is nothing to wait for.
    with cloud.racing():
        cloud.admin.compute.post(
            f"/servers/{server['id']}/action", json={"evacuate": {}}
        )
        cloud.await_log("Exception during message handling")
    cloud.await_log(ABANDONED)

    assert cloud.vcpus_used() == {"r1-h1": 1}
