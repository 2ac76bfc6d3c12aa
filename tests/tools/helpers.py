"""Running ``nova-holistic`` in this process, and making cloud files."""

import json
from pathlib import Path
from typing import NamedTuple

from nova_holistic.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "examples/cloud.yaml"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as exit:
            status = exit.code
        return Result(status, *self._capsys.readouterr())


def host(name, vcpus=8, zone="az1", **fields):
    """The rack is the name up to its dash."""
    topology = {"zone": zone, "rack": name.partition("-")[0]}
    return {"name": name, "topology": topology, "resources": {"VCPU": vcpus}, **fields}


def racks(count, hosts=2, vcpus=8):
    return [
        host(f"r{rack}-h{nth}", vcpus)
        for rack in range(1, count + 1)
        for nth in range(1, hosts + 1)
    ]


def group(*rules, policy="soft-anti-affinity", name="g"):
    hints = dict(f"holistic:{rule}".split("=") for rule in rules)
    return {"name": name, "policy": policy, "hints": hints}


def members(*hosts, group="g", vcpus=1, **fields):
    """One on each host. None stands for a request."""
    common = {"group": group, "resources": {"VCPU": vcpus}, **fields}
    return [
        {"name": f"{group}-{nth}", "host": each, **common}
        for nth, each in enumerate(hosts)
    ]
