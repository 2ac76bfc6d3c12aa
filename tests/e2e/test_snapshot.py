"""Reading a cloud that is not tidy: short pages, unmapped nodes, outages."""

import contextlib
import io
import socket
import threading
import uuid
from collections import Counter

import pytest
import requests

from nova_holistic.live import session
from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError, Service
from tests.e2e import api
from tests.e2e.harness import SHAPE
from tests.e2e.leaks import Claims
from tests.metering import eventually

JSON = ("-f", "json")
OUR_LISTS = ("/v1/hypervisors", "/v1/servers", "/v1/groups")
LISTS = ("/detail", "/os-server-groups", "/os-migrations", *OUR_LISTS)


def refuse(monkeypatch, *paths):
    call = Service.call

    def refusing(self, method, path, *args, **query):
        if path in paths:
            raise CloudError("refused", 403)
        return call(self, method, path, *args, **query)

    monkeypatch.setattr(Service, "call", refusing)


@pytest.fixture
def novas_lists(monkeypatch):
    refuse(monkeypatch, *OUR_LISTS)


@pytest.fixture
def calls(monkeypatch):
    paths, call = [], Service.call

    def record(self, method, path, *args, **query):
        paths.append(path)
        return call(self, method, path, *args, **query)

    monkeypatch.setattr(Service, "call", record)
    return paths


@pytest.fixture
def pages_of_two(monkeypatch):
    """Nova treats ``limit`` as it does ``[api] max_limit``, and needs no restart.

    Functions that are added to the list see each page, and may change it.
    """
    get, watchers = Service.get, []

    def short(self, path, **query):
        if not path.endswith(LISTS):
            return get(self, path, **query)
        page = get(self, path, **query, limit=2)
        for watcher in watchers:
            watcher(path, page)
        return page

    monkeypatch.setattr(Service, "get", short)
    return watchers


def in_novas_order(cloud):
    listed = cloud.admin.compute.get("/os-hypervisors").json()["hypervisors"]
    return [each["hypervisor_hostname"] for each in listed]


def names(entries, key="name"):
    return sorted(each[key] for each in entries)


def leave_a_build_request(cloud):
    """Nova takes the server for deleted when its build request cannot be."""
    keep = "BEFORE DELETE ON build_requests BEGIN SELECT RAISE(IGNORE); END"
    cloud._sql("nova_api", f"CREATE TRIGGER keep {keep}")
    cloud.undo.callback(cloud._sql, "nova_api", "DELETE FROM build_requests")
    try:
        (server,) = cloud.start(vcpus=17, metadata={"optimize": "no", "a": "b"})
        path, get = f"/servers/{server}", cloud.admin.compute.get
        eventually(lambda: get(path, raise_exc=False).status_code == 404, "the burial")
    finally:
        cloud._sql("nova_api", "DROP TRIGGER keep")
    return server


def change_instance(cloud, server, column, value, usual):
    change = f"UPDATE instances SET {column} = :value WHERE uuid = '{server['id']}'"
    cloud._sql("nova_cell1", change, value=value)
    cloud.undo.callback(cloud._sql, "nova_cell1", change, value=usual)


def is_part_of(part, whole):
    if not isinstance(part, dict):
        return part == whole
    return all(is_part_of(value, whole[key]) for key, value in part.items())


def test_the_apis_lists_are_novas_and_give_the_same_snapshot(
    cloud, command, pages_of_two, calls, monkeypatch, request
):
    # The cloud is cleaned by Nova's list, which lacks some of these servers.
    request.addfinalizer(cloud.undo.close)
    group = cloud.group("anti-affinity", max_server_per_host=2)
    cloud.group(), cloud.group()
    flavor = cloud.admin.create_flavor(2, 512, 1, {"holistic:rack": "spread"})
    locked, shelved, soft, deleted = cloud.boot(
        "zone=spread", group=group, count=4, flavor=flavor
    )
    (hidden,) = cloud.boot()
    cloud.boot(availability_zone="az2", metadata={"Optimize": "False", "key": "secret"})
    api.failed(cloud, vcpus=17)
    cloud.act(locked, "lock")
    cloud.undo.callback(cloud.act, locked, "unlock")
    cloud.act(shelved, "shelve")
    cloud.admin.delete([deleted["id"]])
    change_instance(cloud, hidden, "hidden", 1, 0)
    change_instance(cloud, soft, "vm_state", "soft-delete", "active")
    waiting = leave_a_build_request(cloud)
    cloud.lose("r4-h3")
    cloud.set_service("r4-h2", status="disabled")
    cloud.undo.callback(cloud.set_service, "r4-h2", status="enabled")
    nova = Connection(None).compute
    novas = {
        "servers": nova.pages("/servers/detail", "servers", all_tenants="true"),
        "hypervisors": nova.pages("/os-hypervisors/detail", "hypervisors"),
    }

    for what, listed in novas.items():
        expected = {each["id"]: each for each in listed}
        for entry in listed_by_the_api(cloud, what):
            assert is_part_of(entry, expected.pop(entry["id"])), entry
            assert "secret" not in str(entry)
        assert not expected
    calls.clear()
    found = command("snapshot", *JSON).json
    assert not {"/servers/detail", "/os-hypervisors/detail", "/os-server-groups"} & {
        *calls
    }
    assert waiting in names(found["servers"], "id")
    refuse(monkeypatch, *OUR_LISTS)
    from_nova = command("snapshot", *JSON).json
    assert from_nova["servers"] == found["servers"] and from_nova == found


def listed_by_the_api(cloud, what):
    query = {"limit": 2}
    while True:
        page = api.send(cloud, "admin", "GET", f"/v1/{what}", params=query).json()
        yield from page[what]
        if not page["next"]:
            return
        query["marker"] = page["next"]


def test_placement_is_asked_only_what_its_summaries_lack(
    cloud, command, calls, monkeypatch
):
    placement, claims = cloud.admin.placement, Claims(cloud)
    (server,) = cloud.boot(user=cloud.admin, host="r1-h1")
    # Neither the usage of this host nor the capacity of the next shows a change.
    claims.move(server["id"], swapped := str(uuid.uuid4()))
    path = f"/resource_providers/{claims.provider('r1-h2')}/inventories/VCPU"
    usual = placement.get(path).json()
    placement.put(path, json=usual | {"reserved": 8, "allocation_ratio": 2})
    usual["resource_provider_generation"] += 1
    cloud.undo.callback(placement.put, path, json=usual)
    # Placement gives no summary of a host that is full.
    path = f"/resource_providers/{claims.provider('r1-h3')}/inventories/MEMORY_MB"
    memory = placement.get(path).json()["total"]
    claims.add(filling := str(uuid.uuid4()), "r1-h3", MEMORY_MB=memory)

    found = command("snapshot", *JSON).json

    asked = Counter(c.split("/")[-1] for c in calls if "/resource_providers/" in c)
    assert (asked["traits"], asked["allocations"]) == (1, 2)
    leaks = {e["consumer"]: e["host"] for e in found["allocations"] if e["leaked"]}
    assert leaks == {swapped: "r1-h1", filling: "r1-h3"}
    (host,) = (each for each in found["hosts"] if each["name"] == "r1-h2")
    assert (host["reserved"], host["allocation_ratios"]) == ({"VCPU": 8}, {"VCPU": 2})
    refuse(monkeypatch, "/allocation_candidates")
    assert command("snapshot", *JSON).json == found


def test_a_later_snapshot_reads_only_the_providers_that_have_changed(
    cloud, command, calls, monkeypatch, tmp_path
):
    def snapshot(cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        calls.clear()
        found = command("snapshot", *JSON).json
        return found, {c.split("/")[2] for c in calls if c.endswith("/inventories")}

    placement, claims = cloud.admin.placement, Claims(cloud)
    (server,) = cloud.boot(user=cloud.admin, host="r1-h1")
    cloud.boot(user=cloud.admin, host="r2-h1")
    for consumer in (freed := str(uuid.uuid4()), str(uuid.uuid4())):
        claims.add(consumer, "r1-h3")
    first, _ = snapshot("kept")
    assert snapshot("kept") == (first, set())

    # The first two changes leave the sums as they were, and the last the generation.
    claims.move(server["id"], str(uuid.uuid4()))
    path = f"/resource_providers/{claims.provider('r1-h2')}/inventories/VCPU"
    usual = placement.get(path).json()
    placement.put(path, json=usual | {"reserved": 8, "allocation_ratio": 2})
    usual["resource_provider_generation"] += 1
    cloud.undo.callback(placement.put, path, json=usual)
    placement.delete(f"/allocations/{freed}")

    later, read = snapshot("kept")

    assert read == set(map(claims.provider, ("r1-h1", "r1-h2", "r1-h3")))
    assert later == snapshot("empty")[0] != first


def test_a_server_that_boots_while_the_cloud_is_read_is_no_leak(
    cloud, command, monkeypatch
):
    """The slowest read of claims ends only after a boot on that host."""
    cloud.boot(user=cloud.admin, host="r1-h1")
    slow = f"/resource_providers/{Claims(cloud).provider('r1-h1')}/allocations"
    get, booted, has_listed = Service.get, [], threading.Event()

    def late(self, path, **query):
        if path == "/v1/groups":
            has_listed.set()
        if path == slow:
            # This times out, unless the servers are listed too early.
            has_listed.wait(2)
            booted.extend(cloud.boot(user=cloud.admin, host="r1-h1"))
        return get(self, path, **query)

    monkeypatch.setattr(Service, "get", late)

    found = command("snapshot", *JSON).json

    assert booted[0]["id"] in names(found["servers"], "id")
    assert not found.get("allocations")


@pytest.mark.parametrize("gone", [slice(1, 2), slice(2, 4)], ids=["one", "a page"])
@pytest.mark.parametrize("refused", [(), OUR_LISTS], ids=["the API", "Nova"])
def test_unmapped_nodes_are_named_and_hide_no_others(
    cloud, command, pages_of_two, monkeypatch, gone, refused
):
    refuse(monkeypatch, *refused)
    unmapped = in_novas_order(cloud)[gone]
    for host in unmapped:
        cloud.unmap(host)

    result = command("snapshot", *JSON)

    assert names(result.json["hosts"]) == sorted(set(SHAPE.hosts) - set(unmapped))
    assert f"leaving out {', '.join(sorted(unmapped))}:" in result.err


@pytest.mark.long
@pytest.mark.settings({"api.max_limit": "2"})
def test_the_same_holds_under_a_small_max_limit(cloud, command, novas_lists):
    unmapped = in_novas_order(cloud)[:2]
    for host in unmapped:
        cloud.unmap(host)

    found = command("snapshot", *JSON).json

    assert names(found["hosts"]) == sorted(set(SHAPE.hosts) - set(unmapped))


def test_servers_on_an_unmapped_host_are_a_finding_and_are_not_drained(cloud, command):
    (server,) = cloud.boot(user=cloud.admin, host="r4-h3")
    cloud.unmap("r4-h3")

    findings = command("audit", *JSON).json["findings"]
    drain = command("rebalance", "--drain", "rack=r4", *JSON)

    cloud.undo.close()
    assert (findings[0]["check"], findings[0]["subject"]) == ("unmapped-host", "r4-h3")
    assert drain.status == 1 and names(drain.json["unmended"], "subject") == [
        server["name"]
    ]


def test_nothing_is_missed_when_entries_vanish_between_pages(
    cloud, command, pages_of_two, novas_lists
):
    admin = cloud.admin.compute
    # Flavors are listed by id, so the second of these is the first page's marker.
    flavors = [cloud.admin.create_flavor(name=f"0-{nth}") for nth in range(3)]
    groups = [cloud.group() for _ in range(3)]
    servers = [*cloud.boot(group=groups[2]), *cloud.boot(count=2)]
    all_flavors = names(admin.get("/flavors").json()["flavors"])
    doomed = {
        "/flavors/detail": f"/flavors/{flavors[1]}",
        "/os-server-groups": f"/os-server-groups/{groups[0]}",
    }

    def meddle(path, page):
        if path in doomed:
            admin.delete(doomed.pop(path))
        if path == "/servers/detail" and len(page["servers"]) == 2:
            # As Nova does with the servers of a cell that is late for one page.
            del page["servers"][0], page["servers_links"]

    pages_of_two.append(meddle)

    found = command("snapshot", *JSON).json

    for each in flavors[::2]:
        admin.delete(f"/flavors/{each}")
    assert names(found["flavors"]) == all_flavors
    assert names(found["servers"], "id") == names(servers, "id")
    (member,) = (each for each in found["servers"] if each["id"] == servers[0]["id"])
    assert member["group"] == groups[2] in names(found["groups"], "id")


@contextlib.contextmanager
def down(cloud, cell):
    """To Nova, a cell is down if its queries fail."""
    with contextlib.ExitStack() as undo:
        for table in ("services", "compute_nodes", "instances"):
            cloud._sql(cell, f"ALTER TABLE {table} RENAME TO x{table}")
            undo.callback(cloud._sql, cell, f"ALTER TABLE x{table} RENAME TO {table}")
        yield


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        # The sandbox's scheduler has its own service record in this cell.
        ("nova_cell1", "a cell is down: the one that has their service records"),
        ("nova_cell0", "when a cell's database is down"),
    ],
)
def test_a_cell_that_is_down_is_named_as_the_cause(cloud, command, cell, cause):
    with down(cloud, cell):
        results = [
            command("audit"),
            command("snapshot"),
            command("rebalance", "--drain", "r1-h1", "--apply"),
        ]

    for status, out, err in results:
        assert (status, out) == (2, "") and cause in err


def test_a_cell_that_goes_down_before_its_servers_are_read_is_no_all_clear(
    cloud, command
):
    cloud.boot()
    with contextlib.ExitStack() as stack:
        get = Service.get

        def then_down(self, path, **query):
            if path == "/v1/servers" and not query.get("marker"):
                stack.enter_context(down(cloud, "nova_cell1"))
            return get(self, path, **query)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Service, "get", then_down)
            status, out, err = command("audit")

    assert (status, out) == (2, "")
    assert "a cell is down: Nova has no answer about r1-h1, r1-h2" in err


def test_a_nova_that_never_answers_is_an_error(command, monkeypatch):
    get = Service.get

    def impatient(self, path, **query):
        """Only Nova's time is cut short, since the others are really asked."""
        with monkeypatch.context() as patch:
            if self.title == "Nova":
                assert self._client.session.timeout == session.TIMEOUT
                patch.setattr(self._client.session, "timeout", 0.1)
            return get(self, path, **query)

    monkeypatch.setattr(Service, "get", impatient)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v2.1"
        monkeypatch.setenv("OS_COMPUTE_ENDPOINT_OVERRIDE", url)

        status, out, err = command("audit")

    assert (status, out) == (2, "")
    assert "timed out" in err and "a cell's database is down" in err


@pytest.fixture
def unavailable(monkeypatch):
    """A proxy answers 503 once for each piece of a URL that is put in the list."""
    send, pieces = requests.adapters.HTTPAdapter.send, []

    def flaky(self, request, **options):
        for piece in pieces:
            if piece in request.url:
                pieces.remove(piece)
                response = requests.Response()
                response.status_code, response.reason = 503, "Service Unavailable"
                response.request, response.raw = request, io.BytesIO()
                return response
        return send(self, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", flaky)
    return pieces


def test_one_503_from_any_service_does_not_spoil_a_snapshot(command, unavailable):
    usual = command("snapshot")
    unavailable += [
        "/auth/tokens",
        "/v1/settings",
        "/os-services",
        "/resource_providers",
    ]

    assert command("snapshot")[:2] == (0, usual.out) and not unavailable


def test_a_call_that_may_have_taken_effect_is_not_repeated(command, unavailable):
    compute = Connection(None).compute
    unavailable.append("/action")

    with pytest.raises(CloudError, match="HTTP 503"):
        compute.call("POST", f"/servers/{uuid.uuid4()}/action", {"lock": None})
