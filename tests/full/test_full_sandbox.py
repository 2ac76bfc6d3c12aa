"""What the full sandbox is made of, and the parts of it that can be restarted."""

import ipaddress
import time

import psutil
import pytest
from keystoneauth1 import exceptions

from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.errors import BadInput
from nova_holistic.sandbox.full import probes
from nova_holistic.sandbox.state import State
from tests.sandbox.helpers import processes_in


@pytest.fixture
def admin(full_sandbox):
    client = Client(full_sandbox.env("admin"))
    yield client
    client.delete_all()


def services(admin, **query):
    return admin.compute.get("/os-services", params=query).json()["services"]


def test_everything_listens_on_loopback(full_sandbox):
    listeners = [
        (process.name(), connection.laddr.ip)
        for process in processes_in(full_sandbox.directory)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]

    assert {"mariadbd", "beam.smp", "epmd", "redis-server"} <= dict(listeners).keys()
    assert all(ipaddress.ip_address(ip).is_loopback for _, ip in listeners), listeners


def test_two_schedulers_have_two_workers_each(full_sandbox, admin):
    parents = [psutil.Process(pid).ppid() for pid in full_sandbox.worker_pids()]
    hosts = {service["host"] for service in services(admin, binary="nova-scheduler")}

    assert sorted(parents) == sorted(full_sandbox.scheduler_pids() * 2)
    assert hosts >= {"scheduler-1", "scheduler-2"}


def test_workers_inherit_no_connection_to_placement(full_sandbox):
    port = State.load(full_sandbox.directory / "sandbox.json").ports["placement"]

    for pid in full_sandbox.scheduler_pids():
        connections = psutil.Process(pid).net_connections()
        assert port not in [each.raddr.port for each in connections if each.raddr]


def test_a_restarted_host_frees_what_was_evacuated_from_it(full_sandbox, admin):
    (server,) = admin.wait(admin.boot())
    (service,) = services(admin, host=server[HOST])
    path = f"/os-services/{service['id']}"

    def providers():
        held = admin.placement.get(f"/allocations/{server['id']}").json()
        return len(held["allocations"])

    admin.compute.put(path, json={"forced_down": True})
    admin.compute.post(f"/servers/{server['id']}/action", json={"evacuate": {}})
    admin.wait([server["id"]])
    before = providers()
    full_sandbox.restart_host(server[HOST])
    admin.compute.put(path, json={"forced_down": False})

    assert (before, providers()) == (2, 1)
    assert admin.wait(admin.boot(host=server[HOST]))[0]["status"] == "ACTIVE"


def test_placement_comes_back_with_its_data(full_sandbox, admin):
    before = admin.placement.get("/resource_providers").json()

    full_sandbox.stop("placement")
    try:
        with pytest.raises(exceptions.ConnectFailure):
            admin.placement.get("/resource_providers")
    finally:
        full_sandbox.start("placement")

    assert admin.placement.get("/resource_providers").json() == before


def test_a_worker_that_replaces_a_killed_one_knows_the_latest_racks(
    full_sandbox, admin
):
    (r1,) = (
        aggregate
        for aggregate in admin.compute.get("/os-aggregates").json()["aggregates"]
        if aggregate["name"] == "r1"
    )
    state = State.load(full_sandbox.directory / "sandbox.json")

    def rename(rack):
        body = {"set_metadata": {"metadata": {"rack": rack}}}
        admin.compute.post(f"/os-aggregates/{r1['id']}/action", json=body)

    rename("renamed")
    try:
        killed = full_sandbox.worker_pids()
        for pid in killed:
            full_sandbox.kill_worker(pid)
        deadline = time.monotonic() + 300
        while set(killed) & set(full_sandbox.worker_pids()) or (
            probes.listeners(state, "scheduler") < len(killed)
        ):
            assert time.monotonic() < deadline
            time.sleep(0.5)
        (server,) = admin.wait(admin.boot(hints={"holistic:rack:in": "renamed"}))
    finally:
        rename("r1")

    assert server.get("fault", server["status"]) == "ACTIVE"
    assert server[HOST] in r1["hosts"]


def test_what_cannot_be_restarted_is_refused(full_sandbox):
    workers = full_sandbox.worker_pids()

    for call, message in (
        (lambda: full_sandbox.stop("mariadb"), "only placement, neutron, redis stop"),
        (lambda: full_sandbox.restart_host("r9-h9"), "no host"),
        (lambda: full_sandbox.restart_schedulers(lock="etcd"), "no lock 'etcd'"),
        (Sandbox(full_sandbox.directory).restart_nova, "needs a FullSandbox"),
    ):
        with pytest.raises(BadInput, match=message):
            call()

    assert full_sandbox.worker_pids() == workers
