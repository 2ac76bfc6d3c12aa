"""The DevStack plugin's rack labels."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from devstack import label_racks
from nova_holistic.labelling import reading


class Compute:
    """Stands in for openstacksdk's compute proxy, and for ``topology sync``."""

    def __init__(self):
        self.hosts = []
        self.racks = {}

    def services(self, binary):
        return [SimpleNamespace(host=host) for host in self.hosts]

    def aggregates(self):
        return [
            SimpleNamespace(metadata={"rack": rack}, hosts=hosts)
            for rack, hosts in self.racks.items()
        ]

    def sync(self, arguments):
        self.racks = {}
        for entry in reading.read(Path(arguments[-1])).hosts.values():
            rack = entry.domains["rack"]
            self.racks[rack] = self.racks.get(rack, "") + entry.host


@pytest.fixture
def compute(monkeypatch):
    cloud = SimpleNamespace(compute=Compute())
    monkeypatch.setattr(label_racks.openstack, "connect", lambda: cloud)
    monkeypatch.setattr(label_racks.cli, "main", cloud.compute.sync)
    return cloud.compute


def test_named_hosts_go_to_their_rack_and_the_rest_are_dealt(compute):
    compute.hosts = "edcba"

    label_racks.main(["r1=b,d", "r2", "r3"])

    assert compute.racks == {"r1": "bd", "r2": "ae", "r3": "c"}


def test_a_later_run_moves_no_host_and_fills_the_emptiest_rack(compute):
    compute.hosts = "bcd"
    label_racks.main(["r1", "r2"])
    compute.hosts = "abcd"

    label_racks.main(["r1", "r2"])

    assert compute.racks == {"r1": "bd", "r2": "ca"}


def test_it_fails_if_the_sync_does(compute, monkeypatch):
    compute.hosts = "a"
    monkeypatch.setattr(label_racks.cli, "main", lambda _: 2)

    with pytest.raises(SystemExit, match="2"):
        label_racks.main(["r1"])


def test_it_reports_the_hosts_that_it_could_not_label(compute, capsys):
    compute.hosts = "ab"

    label_racks.main(["r1=a,z"])

    assert capsys.readouterr().out == "a: r1\nb: no rack\nz: not registered yet\n"


def test_it_waits_for_late_hosts(compute, monkeypatch):
    late = iter("ab")
    monkeypatch.setattr(
        label_racks.time, "sleep", lambda _: compute.hosts.append(next(late))
    )

    label_racks.main(["--wait-for=2", "r1"])

    assert compute.racks == {"r1": "ab"}


def test_it_gives_up_on_hosts_that_never_come(compute, monkeypatch):
    monkeypatch.setattr(label_racks, "WAIT_SECONDS", 0)

    with pytest.raises(SystemExit, match="Only 0 of 2 compute hosts"):
        label_racks.main(["--wait-for=2", "r1"])


@pytest.mark.parametrize("racks", ["=a", "r1=", "r1=a,", "r1,r2", "r1=a r2=a"])
def test_bad_racks_are_refused_before_any_change(compute, racks):
    compute.hosts = "a"

    with pytest.raises(SystemExit, match="2"):
        label_racks.main(racks.split())

    assert not compute.racks
