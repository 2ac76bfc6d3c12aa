"""doc/partitions.rst."""

import subprocess
import sys
from collections import Counter

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.guides import EXAMPLES
from tests.e2e.harness import LIVE, rack_of
from tests.e2e.test_locality import FETCH


def read_part(vendordata):
    script = [sys.executable, EXAMPLES / "partitions/part.py"]
    return subprocess.run(script, input=vendordata, capture_output=True, text=True)


def part_of(cloud, server):
    fetch = [sys.executable, "-c", FETCH, cloud.sandbox.directory, server["id"]]
    done = read_part(subprocess.check_output(fetch, text=True))
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.long
def test_each_guest_reads_its_part_and_keeps_it_in_another_rack(cloud, example):
    with cloud.only("r1", "r2", "r3"):
        example("partitions/boot.sh")
        servers = cloud.admin.wait(each["id"] for each in cloud.demo.servers())

    parts = [part_of(cloud, server) for server in servers]

    assert Counter(parts) == {"1": 2, "2": 2, "3": 2}
    racks = [rack_of(server[HOST]) for server in servers]
    assert len(set(zip(parts, racks, strict=True))) == len(set(racks)) == 3

    moved = cloud.act(servers[0], "os-migrateLive", LIVE | {"host": "r4-h1"})

    assert (moved[HOST], part_of(cloud, moved)) == ("r4-h1", parts[0])


@pytest.mark.parametrize("vendordata", ["{}", '{"holistic": {"partition": null}}'])
def test_a_guest_that_is_told_no_part_does_not_guess(vendordata):
    done = read_part(vendordata)

    assert (done.returncode, done.stdout) == (1, "")
    assert "names no part" in done.stderr
