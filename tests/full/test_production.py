"""The full sandbox of these tests has what real clouds have."""

import pytest
from keystoneauth1 import exceptions

from nova_holistic.sandbox import production
from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.paths import SandboxPaths
from tests.e2e.harness import LIVE, failing


@pytest.fixture
def admin(full_sandbox):
    client = Client(full_sandbox.env("admin"))
    yield client
    client.delete_all()


def migrate(admin, key, **destination):
    action = {"os-migrateLive": LIVE | destination}
    admin.compute.post(f"/servers/{key}/action", json=action)
    return admin.wait([key])[0]


def test_the_first_page_of_hosts_is_short_and_has_no_link(admin):
    page = admin.compute.get("/os-hypervisors").json()
    providers = admin.placement.get("/resource_providers").json()["resource_providers"]

    assert len(page["hypervisors"]) == production.MAX_LIMIT - 1
    assert "hypervisors_links" not in page
    assert production.NEW_HOST in {provider["name"] for provider in providers}


def test_a_project_has_novas_default_quota(full_sandbox):
    with pytest.raises(exceptions.Forbidden, match="Quota exceeded"):
        Client(full_sandbox.env("service")).boot(11)


def test_nova_refuses_a_tpm_and_an_older_hypervisor(admin):
    (with_tpm,) = admin.boot(flavor=production.TPM_FLAVOR)
    on_new, on_old = admin.boot(host="r1-h1") + admin.boot(host="r4-h1")
    admin.wait([with_tpm, on_new, on_old])

    with pytest.raises(exceptions.BadRequest, match="vTPM"):
        migrate(admin, with_tpm)
    assert migrate(admin, on_new, host="r4-h2")[HOST] == "r1-h1"
    assert migrate(admin, on_old, host="r1-h2")[HOST] == "r1-h2"


def test_a_host_is_avoided_after_a_build_has_failed_there(admin):
    (key,) = admin.boot(host="r1-h1", metadata=failing(after=0.5))
    # These make it the emptiest of its rack, and clear the other two's records.
    others = admin.boot(host="r1-h2", flavor="large") + admin.boot(host="r1-h3")
    admin.wait([key, *others])
    try:
        (server,) = admin.wait(admin.boot(hints={"holistic:rack:in": "r1"}))
    finally:
        # Only a build that succeeds clears the record.
        admin.wait(admin.boot(host="r1-h1"))

    assert server[HOST] in ("r1-h2", "r1-h3")


def test_the_api_has_reply_queues_of_its_own(full_sandbox, admin):
    answer = admin.holistic.post("/v1/dry-runs", json={"flavor": "small", "count": 2})
    counters = production.queue_counters(SandboxPaths(full_sandbox.directory))

    assert answer.json()["fits"]
    assert any("controller_nova-holistic-api" in path.name for path in counters)
