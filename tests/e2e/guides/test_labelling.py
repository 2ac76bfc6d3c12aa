"""doc/labelling.rst: an Ansible inventory, and taking the labels away again."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nova_holistic.live.service import CloudError, Service
from tests.e2e.guides import EXAMPLES
from tests.e2e.test_tools import aggregates, feeds, sync

__all__ = ["sync"]

LIST = "host,power,failure_domain\nr1-h1,a,x\nr1-h2,a,x\nr2-h1,b,x\n"


def labels(cloud):
    return {
        name: (sorted(each["hosts"]), each["metadata"])
        for name, each in aggregates(cloud).items()
    }


def test_remove_takes_away_what_sync_made_and_nothing_else(cloud, command, sync):
    cloud.label(["r3-h1"], power="a")
    # The name alone does not make an aggregate ours.
    body = {"aggregate": {"name": "holistic-power-mine"}}
    cloud.admin.compute.post("/os-aggregates", json=body)
    before = labels(cloud)
    sync(LIST)
    labelled = labels(cloud)

    plan = command("topology", "remove")
    typo = command("topology", "remove", "--levels", "powre", "--apply")
    assert plan.status == 0 and "holistic-power-a" in plan.out
    assert "no aggregate for powre, only for failure_domain, power" in typo.err
    assert labels(cloud) == labelled

    one = command("topology", "remove", "--levels", "power", "--apply", "-f", "json")
    assert one.json["deleted"] == ["holistic-power-a", "holistic-power-b"]
    assert labels(cloud).keys() - before.keys() == {"holistic-failure_domain-x"}

    assert command("topology", "remove", "--apply").status == 0
    assert labels(cloud) == before
    assert command("topology", "remove", "--apply").out == "Nothing to remove.\n"


def test_an_aggregate_with_another_property_loses_only_its_label(cloud, command, sync):
    sync("host,power\nr1-h1,a\n")
    action = f"/os-aggregates/{aggregates(cloud)['holistic-power-a']['id']}/action"
    cloud.admin.compute.post(action, json={"set_metadata": {"metadata": {"ssd": "1"}}})

    result = command("topology", "remove", "--apply", "-f", "json")

    assert (result.status, result.json["unlabelled"]) == (0, ["holistic-power-a"])
    assert labels(cloud)["holistic-power-a"] == (["r1-h1"], {"ssd": "1"})


def test_a_host_that_nova_keeps_in_its_zone_stops_no_other(cloud, command, sync):
    action = f"/os-aggregates/{aggregates(cloud)['az1']['id']}/action"
    for host in ({"host": "r1-h1"}, {"host": "r1-h2"}):
        cloud.admin.compute.post(action, json={"remove_host": host})
        cloud.undo.callback(cloud.admin.compute.post, action, json={"add_host": host})
    sync("host,zone,power\nr1-h1,east,a\nr1-h2,east,a")
    cloud.fill("r1-h1", vcpus=1)

    result = command("topology", "remove", "--apply", "-f", "json")

    assert result.status == 1
    assert [each["subject"] for each in result.json["failures"]] == ["r1-h1"]
    assert feeds(cloud) == {None: ["r1-h1"]}


@pytest.mark.long
def test_a_removal_that_is_cut_off_after_any_write_is_finished_by_the_next(
    cloud, command, sync, monkeypatch
):
    sync("host,power\nr1-h1,a\nr1-h2,a\n")
    call, writes = Service.call, []

    def one_write_only(self, method, *args, **query):
        if method != "GET":
            if writes:
                raise CloudError("cannot reach Nova")
            writes.append(method)
        return call(self, method, *args, **query)

    monkeypatch.setattr(Service, "call", one_write_only)
    statuses = []
    for _ in range(3):
        writes.clear()
        statuses.append(command("topology", "remove", "--apply").status)

    assert statuses == [2, 2, 0]
    assert not feeds(cloud)


@pytest.fixture
def listed(tmp_path):
    """Returns the path of what the real ansible-inventory prints for an inventory."""

    def run(inventory):
        program = Path(sys.executable).with_name("ansible-inventory")
        path = tmp_path / "inventory.json"
        done = subprocess.run(
            [program, "-i", inventory, "--list"],
            env=os.environ | {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
            input=b"",
            capture_output=True,
            check=True,
        )
        path.write_bytes(done.stdout)
        return path

    return run


@pytest.mark.long
def test_ansibles_listing_of_the_example_labels_the_hosts(cloud, command, sync, listed):
    listing = listed(EXAMPLES / "inventory.ini")

    result = command("topology", "sync", listing, "--levels", "rack,power")

    assert result.status == 0
    assert feeds(cloud) == {
        "feed-a": ["r1-h1", "r1-h2", "r1-h3", "r2-h3"],
        "feed-b": ["r2-h1", "r2-h2"],
    }


@pytest.mark.long
def test_a_name_that_ansible_takes_for_a_number_works_once_quoted_as_advised(
    cloud, command, sync, listed, tmp_path
):
    def run(value):
        (tmp_path / "hosts.ini").write_text(f"r1-h1 power={value}\n")
        listing = listed(tmp_path / "hosts.ini")
        return command("topology", "sync", listing, "--levels", "power")

    advice = run("1.10").err.split("power=")[1].strip()

    assert run(advice.replace("VALUE", "1.10")).status == 0
    assert feeds(cloud) == {"1.10": ["r1-h1"]}
