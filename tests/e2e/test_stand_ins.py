"""The ways in which other tests make the sandbox's hosts and servers awkward."""

import pytest
from keystoneauth1 import exceptions

from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import LIVE, failing, pausing


def test_a_build_waits_on_its_first_host_and_between_hosts(cloud):
    (key,) = cloud.start(metadata=pausing("build", "reschedule"))
    first = cloud.paused(key, "build")
    assert cloud.vcpus_used() == {first: 1}

    cloud.release(key, "build", fail=True)
    cloud.paused(key, "reschedule")
    assert not cloud.vcpus_used()

    cloud.release(key, "reschedule")
    (server,) = cloud.admin.wait([key])
    assert (server["status"], server[HOST] != first) == ("ACTIVE", True)


def test_a_resize_fails_on_its_first_host_and_goes_to_another(cloud):
    metadata = failing(after=0.1, resize=True) | pausing("reschedule")
    (server,) = cloud.boot(metadata=metadata)
    resize = {"resize": {"flavorRef": cloud.flavor(2)}}
    cloud.admin.compute.post(f"/servers/{server['id']}/action", json=resize)
    first = cloud.paused(server["id"], "reschedule")
    assert cloud.vcpus_used() == {server[HOST]: 1}

    cloud.release(server["id"], "reschedule")
    (moved,) = cloud.admin.wait([server["id"]])
    assert (moved["status"], moved[HOST] != first) == ("VERIFY_RESIZE", True)


def test_a_paused_build_can_be_deleted(cloud):
    (key,) = cloud.start(metadata=pausing("build"))
    cloud.paused(key, "build")

    cloud.admin.delete([key])

    assert not cloud.admin.servers()


def test_nova_refuses_to_live_migrate_a_tpm_or_a_share(cloud):
    (with_tpm,) = cloud.boot(flavor=cloud.tpm_flavor())
    (with_share,) = cloud.boot()
    cloud.attach_share(with_share)

    with pytest.raises(exceptions.BadRequest, match="vTPM"):
        cloud.act(with_tpm, "os-migrateLive", LIVE)
    with pytest.raises(exceptions.Conflict, match="share"):
        cloud.act(with_share, "os-migrateLive", LIVE)


def test_hosts_can_be_newer_or_not_mapped(cloud):
    cloud.upgrade_hypervisors("r1-h1")
    (server,) = cloud.admin.wait(cloud.admin.boot(host="r1-h1"))
    cloud.unmap("r4-h3")

    assert cloud.act(server, "os-migrateLive", LIVE)[HOST] == "r1-h1"
    listed = cloud.admin.compute.get("/os-hypervisors").json()["hypervisors"]
    assert "r4-h3" not in {each["hypervisor_hostname"] for each in listed}
