"""Without its data. tests/e2e gives it Nova's."""

import json
import subprocess
import sys

from tests.tools.helpers import EXAMPLE

SCRIPT = EXAMPLE.parents[1] / "guest/hadoop_topology.py"


def run(source, *names):
    command, env = (
        [sys.executable, SCRIPT, *names],
        {"HOLISTIC_VENDORDATA": str(source)},
    )
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_addresses_and_names_map_to_paths_of_one_depth(save):
    member = {
        "hostname": "dn",
        "addresses": ["10.0.0.5"],
        "locality": {"zone": "z", "rack": None},
    }
    source = save(json.dumps({"holistic": {"members": [member]}}), "vendor_data2.json")

    paths = run(source, "10.0.0.5", "DN.novalocal", "10.0.0.6").stdout.split()

    assert paths == ["/z/default-rack"] * 2 + ["/default-zone/default-rack"]


def test_without_data_it_fails_rather_than_guess(save):
    result = run(save('{"holistic": {}}', "vendor_data2.json"), "dn")

    assert (result.returncode, result.stdout) == (1, "")
