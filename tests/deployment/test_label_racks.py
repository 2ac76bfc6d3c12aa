"""The DevStack plugin's rack labels."""

from types import SimpleNamespace

import pytest

from devstack import label_racks


class Compute:
    """The calls of openstacksdk's compute proxy that the script makes."""

    def __init__(self):
        self.hosts = []
        self.made = {}

    def services(self, binary):
        return [SimpleNamespace(host=host) for host in self.hosts]

    def aggregates(self):
        return self.made.values()

    def create_aggregate(self, name):
        assert name not in self.made
        self.made[name] = SimpleNamespace(name=name, hosts=[], metadata={})
        return self.made[name]

    def set_aggregate_metadata(self, aggregate, metadata):
        aggregate.metadata |= metadata

    def add_host_to_aggregate(self, aggregate, host):
        aggregate.hosts.append(host)

    @property
    def racks(self):
        return {a.metadata["rack"]: "".join(a.hosts) for a in self.aggregates()}


@pytest.fixture
def compute(monkeypatch):
    cloud = SimpleNamespace(compute=Compute())
    monkeypatch.setattr(label_racks.openstack, "connect", lambda: cloud)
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


def test_it_finishes_an_interrupted_run(compute):
    compute.hosts = "a"
    compute.create_aggregate("rack-r1")

    label_racks.main(["r1"])

    assert compute.racks == {"r1": "a"}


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

    assert not compute.made
