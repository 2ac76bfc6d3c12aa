"""Claims that nobody will use. The full sandbox's tests kill real workers."""

import os
import shlex
import subprocess
import uuid
from types import SimpleNamespace

import pytest

from nova_holistic.model.leaks import History
from nova_holistic.sandbox.client import HOST
from nova_holistic.scheduler.leaks import freeing, history
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.snapshot import reading
from nova_holistic.store.database import Database
from tests.e2e.harness import BASE_SETTINGS, LIVE
from tests.e2e.leaks import Claims, migrations
from tests.e2e.patterns import Patterns
from tests.e2e.test_claims import CONTEXT, Placement
from tests.metering import eventually
from tests.patterns.helpers import role
from tests.sandbox.helpers import SCRIPTS


@pytest.fixture
def claims(cloud):
    return Claims(cloud)


def on(cloud, host):
    booted = cloud.admin.boot(flavor=cloud.flavor(1), host=host)
    return cloud.admin.wait(booted)[0]


def refuse_evacuation(cloud, server):
    """To a host that is down, so that the call to the scheduler fails."""
    cloud.lose(server[HOST], "r4-h3")
    assert cloud.act(server, "evacuate", {"host": "r4-h3"})["status"] == "ERROR"


def leaks(command):
    found = command("audit", "-f", "json").json["findings"]
    return {f["subject"]: f for f in found if f["check"] == "leaked-allocation"}


def pool(cloud, claims, *hosts):
    """A provider of disk that these hosts share. Returns its name."""
    placement, key = cloud.admin.placement, str(uuid.uuid4())
    path = f"/resource_providers/{key}"
    placement.post("/resource_providers", json={"name": key, "uuid": key})
    cloud.undo.callback(placement.delete, path)
    stock = {
        "inventories": {"DISK_GB": {"total": 9}},
        "resource_provider_generation": 0,
    }
    placement.put(f"{path}/inventories", json=stock)
    traits = {
        "traits": ["MISC_SHARES_VIA_AGGREGATE"],
        "resource_provider_generation": 1,
    }
    placement.put(f"{path}/traits", json=traits, microversion="1.6")
    aggregate = cloud.label(hosts, pool=key)
    placement.put(f"{path}/aggregates", json=[aggregate], microversion="1.1")
    return key


def test_a_failed_evacuation_loses_its_destination_and_keeps_its_source(cloud, claims):
    server = on(cloud, "r1-h1")
    pools = [["r1-h1", "r2-h1"], ["r2-h1"]]
    for name in (both := [pool(cloud, claims, *hosts) for hosts in pools]):
        claims.add(server["id"], name, DISK_GB=1)
    claims.add(server["id"], "r2-h1")

    refuse_evacuation(cloud, server)

    claims.await_only(server["id"], "r1-h1", both[0])
    assert "Freed a leaked claim" in cloud.log


def test_the_sources_of_earlier_evacuations_stay(cloud, claims):
    server = on(cloud, "r1-h1")
    cloud.lose("r1-h1")
    server = cloud.act(server, "evacuate", {"host": "r1-h2"})
    claims.add(server["id"], "r2-h1")

    refuse_evacuation(cloud, server)

    claims.await_only(server["id"], "r1-h1", "r1-h2")


@pytest.mark.long
def test_a_deleted_server_leaves_no_claim_under_its_failed_migration(cloud, claims):
    server = on(cloud, "r1-h1")
    cloud.act(server, "resize", {"flavorRef": cloud.flavor(17)})
    (migration,) = migrations(cloud, server)
    cloud.admin.delete([server["id"]])
    # As if Placement had been down when the conductor rolled the resize back.
    claims.add(migration["uuid"], "r1-h1")

    cloud.sandbox.restart_nova(BASE_SETTINGS)

    claims.await_only(migration["uuid"])


@pytest.mark.long
def test_what_leaked_while_no_scheduler_ran_is_freed_by_the_next(cloud, claims):
    (buried,) = cloud.admin.wait(cloud.start(vcpus=17))
    (deleted,) = cloud.admin.wait(cloud.start(vcpus=17))
    cloud.admin.delete([deleted["id"]])
    cold, live, resized, shelved, retried = (on(cloud, "r1-h1") for _ in range(5))
    cloud.lose("r4-h3")
    cloud.act(cold, "migrate", {"host": "r4-h3"})
    cloud.act(live, "os-migrateLive", LIVE | {"host": "r4-h3"})
    cloud.act(resized, "resize", {"flavorRef": cloud.flavor(17)})
    for server in (shelved, retried):
        cloud.act(server, "shelve")
        cloud.act(server, "unshelve", {"host": "r4-h3"})
    cloud.act(retried, "unshelve", {"host": "r1-h2"})
    # The conductor could not roll this one back.
    (migration,) = migrations(cloud, resized)
    claims.move(resized["id"], migration["uuid"])
    for server in (buried, deleted, cold, live, resized, shelved, retried):
        claims.add(server["id"], "r2-h1")

    cloud.sandbox.restart_nova(BASE_SETTINGS)

    eventually(lambda: cloud.vcpus_used() == {"r1-h1": 3, "r1-h2": 1}, "the freeing")
    assert claims.of(resized["id"]) == {"r1-h1"}


def test_the_audit_finds_an_evacuations_leak_and_its_command_frees_only_that(
    cloud, claims, command
):
    server = on(cloud, "r1-h1")
    cloud.lose("r1-h1")
    cloud.act(server, "evacuate", {"host": "r1-h2"})
    assert not leaks(command)
    claims.add(server["id"], "r2-h1")

    (finding,) = leaks(command).values()

    assert finding["hosts"] == ["r2-h1"]
    program, *words = shlex.split(finding["message"].split("To free it, run: ")[1])
    subprocess.run([SCRIPTS / program, *words], env=os.environ, check=True)
    assert claims.of(server["id"]) == {"r1-h1", "r1-h2"} and not leaks(command)


def test_a_claim_that_may_be_the_servers_only_one_is_left_to_the_audit(
    cloud, claims, command
):
    server, witness = on(cloud, "r1-h1"), on(cloud, "r1-h1")
    cloud.admin.placement.delete(f"/allocations/{server['id']}")
    for each in (server, witness):
        claims.add(each["id"], "r2-h1")
        refuse_evacuation(cloud, each)

    # Failures are looked at in order, so the first has had its turn by then.
    claims.await_only(witness["id"], "r1-h1")

    assert claims.of(server["id"]) == {"r2-h1"}
    (finding,) = leaks(command).values()
    assert "on a host of its own. If nothing uses it, run: " in finding["message"]


@pytest.mark.long
def test_the_command_for_a_buried_boot_frees_its_shared_disk_too(
    cloud, claims, command
):
    (server,) = cloud.admin.wait(cloud.start(vcpus=17))
    shared, witness = pool(cloud, claims, "r2-h1"), on(cloud, "r1-h1")
    claims.add(witness["id"], "r2-h1")
    refuse_evacuation(cloud, witness)
    # The scheduler has then had its first look, and the second is two minutes away.
    claims.await_only(witness["id"], "r1-h1")
    claims.add(server["id"], shared, DISK_GB=1)
    claims.add(server["id"], "r2-h1")

    advice = leaks(command)[server["id"]]["message"].split("To free it, run: ")[1]

    assert claims.provider(shared) in advice and claims.provider("r2-h1") in advice
    cloud.admin.delete([server["id"]])


def test_the_audit_finds_what_has_leaked_on_pools_of_disk(
    cloud, claims, command, tmp_path
):
    doubled, sound = on(cloud, "r1-h1"), on(cloud, "r1-h1")
    first, second = (pool(cloud, claims, "r1-h1") for _ in range(2))
    for server in (doubled, sound):
        cloud.admin.placement.delete(f"/allocations/{server['id']}")
        claims.add(server["id"], "r1-h1")
        claims.add(server["id"], first, DISK_GB=1)
    claims.add(doubled["id"], second, DISK_GB=1)
    claims.add(unknown := str(uuid.uuid4()), first, DISK_GB=1)

    (file := tmp_path / "cloud.yaml").write_text(command("snapshot").out)
    findings = command("audit", "-f", "json", "--cloud", file).json["findings"]

    assert [e.name for e in reading.read(file).hosts if e.shares_disk] == ["r1-h1"]
    commands = [
        each["message"].split("If nothing uses it, run: ")[1].split()
        for each in findings
        if each["check"] == "leaked-allocation"
    ]
    assert sorted(tuple(words[-2:]) for words in commands) == sorted(
        [(first, doubled["id"]), (second, doubled["id"]), (first, unknown)]
    )


def test_a_running_server_that_is_mapped_to_cell0_keeps_its_claim(cloud, claims):
    server = on(cloud, "r1-h1")
    patterns = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    where = f"WHERE instance_uuid = '{server['id']}'"
    remap = "UPDATE instance_mappings SET cell_id = (SELECT id FROM cell_mappings {}) "
    hold = patterns.hold({"a": role()})

    patterns.sql(remap.format("WHERE name = 'cell0'") + where)
    try:
        # As the member of a pattern it is looked at in every round.
        member = f"'{server['id']}', 'none', '{hold['id']}', 0"
        patterns.sql(f"INSERT INTO holistic_members VALUES ({member})")
        eventually(lambda: "that it is not mapped to" in cloud.log, "the look")
        assert claims.of(server["id"]) == {"r1-h1"}
    finally:
        patterns.sql(remap.format("WHERE name = 'cell1'") + where)
        patterns.delete_all()
    eventually(lambda: not patterns.held(), "the release")


@pytest.mark.parametrize(
    "left_behind",
    [
        "holistic_patterns SET status = 'PLANNING', created = created - 181",
        "holistic_holds SET is_held = 0",
    ],
    ids=["while planning", "between ending a hold and deleting it"],
)
def test_the_holds_of_a_dead_worker_go_long_before_they_expire(cloud, left_behind):
    patterns = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    doomed, other = (patterns.hold({"a": role(n)}) for n in (2, 1))
    column = "id" if "patterns" in left_behind else "pattern"

    patterns.sql(f"UPDATE {left_behind} WHERE {column} = '{doomed['id']}'")

    eventually(lambda: patterns.held() == 1, "the release")
    assert patterns.show(other)["servers"][0]["held"]
    patterns.delete_all()


class TestRaces:
    """The write, against real Placement, with Nova's records as a stand-in."""

    @pytest.fixture
    def scene(self, cloud, claims, tmp_path, monkeypatch):
        nodes = [
            SimpleNamespace(uuid=each["uuid"], hypervisor_hostname=each["name"])
            for each in cloud.providers()
        ]
        server = str(uuid.uuid4())
        locator = SimpleNamespace(
            cells_of=lambda _: {server: None}, read=lambda *_: nodes
        )
        worker = SimpleNamespace(
            placement=PlacementClient(Placement(cloud.admin.placement)),
            locator=lambda _: locator,
            host_manager=SimpleNamespace(cells={}),
            store=Database.at(f"sqlite:///{tmp_path}/store"),
        )
        #: What happens just after each reading of the history, in order.
        meanwhile = []

        def read(*_):
            if meanwhile:
                meanwhile.pop(0)()
            return History(None, vm_state="shelved_offloaded")

        monkeypatch.setattr(history, "read", read)
        claims.add(server, "r1-h1")
        return SimpleNamespace(
            server=server,
            meanwhile=meanwhile,
            attempt=lambda: (
                freeing.ClaimCleanup(worker, CONTEXT, server).attempt().name
            ),
        )

    def test_a_claim_that_is_made_after_the_history_was_read_stays(self, scene, claims):
        scene.meanwhile += [list, lambda: claims.add(scene.server, "r1-h1")]

        assert scene.attempt() == "TRY_AGAIN"
        assert claims.of(scene.server) == {"r1-h1"}
        assert scene.attempt() == "FREED" and not claims.of(scene.server)

    def test_of_two_workers_only_one_writes(self, scene):
        others = []
        scene.meanwhile += [list, lambda: others.append(scene.attempt())]

        assert (scene.attempt(), others) == ("FREED", ["TRY_AGAIN"])

    def test_a_worker_that_has_stalled_does_not_write(self, scene, claims, monkeypatch):
        clock = SimpleNamespace(monotonic=iter([0, 61]).__next__)
        monkeypatch.setattr(freeing, "time", clock)

        assert scene.attempt() == "TRY_AGAIN"
        assert claims.of(scene.server) == {"r1-h1"}
