"""``maintain``, cold migration and the questions of room, on a running cloud."""

import os
import subprocess
import time

import pytest

from nova_holistic.cli import rebalancing
from nova_holistic.maintenance.running import MAINTAINED
from nova_holistic.rebalance import migrations
from nova_holistic.sandbox.client import HOST
from tests.e2e.api import ask, failed, get
from tests.e2e.harness import SHAPE, hosts
from tests.e2e.test_draining import DRAIN, actions, boot, provider_of
from tests.e2e.test_rebalance import JSON, disabled, enable_afterwards, now
from tests.metering import eventually
from tests.sandbox.helpers import SCRIPTS

__all__ = ["enable_afterwards"]

R1 = SHAPE.rack_hosts["r1"]


class Program:
    """Logs its arguments. It fails for, or waits at, a host that has such a file."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "patch it"
        self.path.write_text(
            f'#!/bin/sh\ncd "{folder}"\necho "$*" >>log\necho patching\n'
            'while [ -e "wait-$1" ]; do sleep 0.1; done\n[ ! -e "fail-$1" ]\n'
        )
        self.path.chmod(0o755)
        (folder / "log").touch()
        self.words = (
            "maintain",
            "--only",
            "rack=r1",
            "--apply",
            "--exec",
            self.path,
            *JSON,
        )

    @property
    def calls(self):
        return (self.folder / "log").read_text().splitlines()


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return Program(tmp_path)


def service(cloud, host):
    return cloud.admin.compute.get(f"/os-services?host={host}").json()["services"][0]


def test_a_run_stops_at_a_failure_and_goes_on_from_there(cloud, command, program):
    servers = boot(cloud, host="r1-h2")
    (failure := program.folder / "fail-r1-h2").touch()

    stopped = command(*program.words)

    assert stopped.status == 1 and "status 1 for r1-h2" in stopped.json["failure"]
    assert program.calls == ["r1-h1", "r1-h2"] and not stopped.json["complete"]
    assert disabled(cloud) == {"r1-h2"} == set(stopped.json["still_disabled"])
    assert service(cloud, "r1-h2")["disabled_reason"] == MAINTAINED
    assert hosts(now(cloud, servers))[0] not in R1

    preview = command("maintain", "--only", "rack=r1", *JSON).json
    assert [wave["hosts"] for wave in preview["waves"]] == [["r1-h2", "r1-h3"]]
    (record,) = program.folder.glob("nova-holistic/*/finished/*")
    os.utime(record, (time.time() - 8 * 86400,) * 2)
    assert "--resume" in command(*program.words).err
    failure.unlink()

    resumed = command(*program.words, "--resume")

    assert resumed.status == 0 and resumed.json["finished_earlier"] == ["r1-h1"]
    assert program.calls[2:] == ["r1-h2", "r1-h3"] and not disabled(cloud)
    assert command(*program.words).status == 0 and program.calls[4:] == R1


@pytest.mark.long
def test_what_is_not_ours_or_cannot_be_emptied_is_left_alone(cloud, command, program):
    cloud.set_service("r1-h1", status="disabled", disabled_reason="a bad fan")
    servers = [
        *boot(cloud, host="r1-h2", flavor=cloud.tpm_flavor()),
        *boot(cloud, host="r1-h2"),
    ]

    result = command(*program.words)

    assert result.status == 1 and program.calls == ["r1-h3"]
    assert result.err.index("r1-h2 cannot be emptied") < result.err.index("Wave 1")
    assert "vTPM" in result.json["blocked"][0]["reason"]
    assert service(cloud, "r1-h1")["disabled_reason"] == "a bad fan"
    assert disabled(cloud) == {"r1-h1"} and hosts(now(cloud, servers)) == ["r1-h2"] * 2

    result = command(*program.words, "--cold", "all")

    assert result.status == 0 and program.calls == ["r1-h3", "r1-h2"]
    assert [actions(cloud, each)[0] for each in servers] == [
        "confirmResize",
        "live-migration",
    ]


@pytest.mark.long
def test_a_program_that_outlives_a_kill_is_waited_for_and_not_repeated(
    cloud, command, program
):
    (gate := program.folder / "wait-r1-h1").touch()
    words, errors = (
        [SCRIPTS / "nova-holistic", *program.words],
        program.folder / "errors",
    )
    try:
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as first:
            try:
                eventually(lambda: program.calls, "the program's start")
                assert "another run" in command(*program.words).err
            finally:
                first.kill()
        # An operator takes over a host of the wave.
        cloud.set_service("r1-h3", status="disabled", disabled_reason="mine")
        with errors.open("w") as log:
            second = subprocess.Popen(words, stdout=log, stderr=log)
        eventually(lambda: "Waiting for a program" in errors.read_text(), "the wait")
    finally:
        gate.unlink()

    assert second.wait(120) == 0, errors.read_text()
    assert program.calls == ["r1-h1", "r1-h2"] and disabled(cloud) == {"r1-h3"}


def test_a_host_whose_service_does_not_come_up_stays_disabled(
    cloud, command, program, monkeypatch
):
    start = subprocess.Popen

    def lose_the_host(words, **options):
        cloud.lose(words[-1])
        return start(words, **options)

    monkeypatch.setattr(subprocess, "Popen", lose_the_host)

    result = command(*program.words, "--up-timeout", "1")

    # Nova would leave the trait of a disabled host on one that is enabled while down.
    cloud.set_service("r1-h1", forced_down=False)
    assert result.status == 1 and "was not up" in result.json["failure"]
    assert program.calls == ["r1-h1"] and disabled(cloud) == {"r1-h1"}


@pytest.mark.long
@pytest.mark.settings({"DEFAULT.report_interval": "2"})
def test_a_host_is_back_at_its_next_heartbeat(cloud, command, program):
    assert command(*program.words, "--parallel", "3", "--up-timeout", "60").status == 0
    assert sorted(program.calls) == R1 and not disabled(cloud)


@pytest.mark.long
def test_a_stopped_server_is_cold_migrated_and_stays_stopped(cloud, command):
    (server,) = boot(cloud)
    cloud.act(server, "os-stop")
    assert not command(*DRAIN, "--apply", "--cold", "never").json["complete"]

    result = command(*DRAIN, "--apply")

    assert (
        result.status == 0
        and result.json["complete"]
        and result.json["moves"][0]["cold"]
    )
    (server,) = now(cloud, [server])
    assert server["status"] == "SHUTOFF" and list(cloud.vcpus_used()) == [server[HOST]]
    assert server[HOST] != "r1-h1"


@pytest.mark.long
def test_a_killed_runs_cold_migration_is_confirmed_and_no_other(
    cloud, command, monkeypatch
):
    (ours,), (theirs,) = boot(cloud), boot(cloud, host="r2-h1")
    cloud.act(ours, "os-stop")
    cloud.act(theirs, "migrate", {"host": "r2-h2"})

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(migrations.Migrations, "_confirm", die)
        assert command(*DRAIN, "--apply").status == 130

    assert command(*DRAIN, "--apply").json["complete"]
    assert [each["status"] for each in now(cloud, [ours, theirs])] == [
        "SHUTOFF",
        "VERIFY_RESIZE",
    ]


def test_an_overbooked_host_is_repaired(cloud, command):
    boot(cloud, count=2, vcpus=4)
    path = f"/resource_providers/{provider_of(cloud, 'r1-h1')}/inventories/VCPU"

    def reserve(vcpus):
        stock = cloud.admin.placement.get(path).json()
        cloud.admin.placement.put(path, json=stock | {"reserved": vcpus})

    reserve(10)
    cloud.undo.callback(reserve, 0)

    result = command("rebalance", "--apply", *JSON)

    assert result.status == 0 and not result.json["failures"]
    assert cloud.vcpus_used()["r1-h1"] == 4


@pytest.mark.long
def test_room_is_counted_suggested_and_made(cloud, command):
    def fits():
        return command("capacity", "--flavor", flavor, *JSON).json["flavors"][0]

    def suggested(found):
        return [
            each["text"] for each in found["suggestions"] if each["key"] == "make_room"
        ]

    flavor = cloud.flavor(12)
    cloud.only("r1")
    cloud.fill(*R1, vcpus=5)
    refused = failed(cloud, flavor=flavor)
    assert fits() == {"name": flavor, "fits": 0, "exact": True, "limit": "VCPU"}
    assert not suggested(get(cloud, "demo", f"servers/{refused}/explanation"))
    assert not suggested(ask(cloud, "explanations", flavor=flavor, count=3))

    (text,) = suggested(get(cloud, "admin", f"servers/{refused}/explanation"))

    result = command(*text.partition("nova-holistic ")[2].split(), "--apply", *JSON)
    assert result.status == 0 and len(result.json["moves"]) == 1 == fits()["fits"]
    cloud.boot(flavor=flavor)


@pytest.mark.long
def test_as_many_boot_as_capacity_says_and_survival_sees_a_rule(cloud, command):
    words = (
        "--flavor",
        flavor := cloud.flavor(6),
        "--hint",
        "holistic:rack:max_servers=1",
    )
    cloud.fill("r1-h1", "r1-h2", "r1-h3", vcpus=11)
    assert command("capacity", *words, *JSON).json["flavors"][0]["fits"] == 3
    assert "cannot-survive" not in command("audit", "--survive", "rack", *JSON).out

    cloud.refused("rack:max_servers=1", flavor=flavor, group=cloud.group(), count=4)
    cloud.boot("rack:max_servers=1", flavor=flavor, group=cloud.group(), count=3)

    found = command("audit", "--survive", "rack", *JSON).json["findings"]
    at_risk = [each["subject"] for each in found if each["check"] == "cannot-survive"]
    assert at_risk == ["rack r2", "rack r3", "rack r4"]


@pytest.mark.long
def test_a_watcher_evens_the_cloud_and_then_keeps_still(
    cloud, command, monkeypatch, program
):
    boot(cloud, count=4, vcpus=2)
    rounds, once = [], rebalancing.once

    def three_rounds(*args):
        once(*args)
        rounds.append(cloud.vcpus_used())
        if len(rounds) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(rebalancing, "once", three_rounds)

    command(
        "rebalance",
        "--balance",
        "vcpu",
        "--apply",
        "--watch",
        "0.01",
        "--cool-down",
        "0",
    )

    assert list(rounds[0].values()) == [2] * 4 and rounds == rounds[:1] * 3
