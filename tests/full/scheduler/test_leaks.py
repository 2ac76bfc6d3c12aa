"""Workers that are killed just after they have claimed."""

import pytest

from tests.e2e.harness import LIVE
from tests.e2e.leaks import Claims
from tests.full.conftest import SETTINGS
from tests.metering import eventually

FATAL = {"holistic.constraints": "oversubscription,fatal"}
FREED = "Freed a leaked claim"

pytestmark = pytest.mark.settings(FATAL)


@pytest.fixture(scope="module", autouse=True)
def impatient_conductor(full_sandbox):
    """It gives up when the worker's heartbeats have stopped for so long."""
    full_sandbox.restart_conductor(SETTINGS | {"DEFAULT.rpc_response_timeout": "10"})
    yield
    full_sandbox.restart_conductor(SETTINGS)


def start(cloud, server, action, body):
    cloud.admin.compute.post(f"/servers/{server['id']}/action", json={action: body})


def on(cloud, host):
    return cloud.admin.wait(cloud.admin.boot(flavor=cloud.flavor(1), host=host))[0]


@pytest.mark.long
@pytest.mark.each_release
def test_an_evacuations_claim_is_freed_and_the_server_can_be_evacuated_again(cloud):
    server, claims = on(cloud, "r1-h1"), Claims(cloud)
    cloud.lose("r1-h1")

    with cloud.dying():
        start(cloud, server, "evacuate", {"host": "r2-h1"})

    cloud.await_log(FREED)
    assert claims.of(server["id"]) == {"r1-h1"}
    start(cloud, server, "os-resetState", {"state": "error"})
    start(cloud, server, "evacuate", {"host": "r3-h1"})
    eventually(
        lambda: cloud.admin.servers()[0]["OS-EXT-SRV-ATTR:host"] == "r3-h1", "the move"
    )
    assert claims.of(server["id"]) == {"r1-h1", "r3-h1"}


@pytest.mark.long
def test_no_kind_of_request_leaks_when_every_worker_is_killed_and_restarted(cloud):
    cold, live, resized, shelved = (on(cloud, "r1-h1") for _ in range(4))
    cloud.act(shelved, "shelve")
    evacuated = on(cloud, "r1-h2")
    cloud.lose("r1-h2")

    for request in (
        (cold, "migrate", None),
        (live, "os-migrateLive", LIVE),
        (resized, "resize", {"flavorRef": cloud.flavor(2)}),
        (shelved, "unshelve", None),
        (evacuated, "evacuate", {}),
    ):
        with cloud.dying():
            start(cloud, *request)
    with cloud.dying():
        cloud.start(count=3)
    assert cloud.vcpus_used().total() >= 4 + 3
    cloud.forget_settings()
    cloud.configure(FATAL)

    eventually(lambda: cloud.vcpus_used() == {"r1-h1": 3, "r1-h2": 1}, "the freeing")
