"""Cloud files as people save them, and as they get them wrong."""

import json

import pytest
import yaml

from nova_holistic.model.errors import InputError
from nova_holistic.snapshot import reading, writing
from tests.tools.helpers import EXAMPLE

CLEAN = EXAMPLE.read_text()
SIZE = "{VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}"
VARIANTS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": f"# café\n{CLEAN}".replace("\n", "\r\n").encode(),
    "markers": f"---\n{CLEAN}...\n---\n",
    "numbers": CLEAN.replace("32,", "32.0,").replace("131072", "131_072"),
    "letter case": CLEAN.replace("VCPU", "vcpu")
    .replace("rack: r2", "Rack: ' r2'")
    .replace("true", "Yes")
    .replace("anti-affinity", "Anti_Affinity"),
    "anchors": f"x-size: &size {SIZE}\n" + CLEAN.replace(SIZE, "{<<: *size}"),
    "empty keys": CLEAN + "    host:\n    hints: ~\nallocations:\n",
    "JSON": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_file(save, name):
    clean = writing.as_json(reading.read(EXAMPLE))

    assert writing.as_json(reading.read(save(VARIANTS[name]))) == clean


@pytest.mark.parametrize("write", [writing.as_yaml, writing.as_json])
def test_names_stay_text_when_written_and_read_again(save, write):
    text = "hosts: [{name: 'null', up: false, topology: {rack: 010, zone: no}}]"

    (node,) = reading.read(save(write(reading.read(save(text))))).hosts

    assert (node.name, node.up) == ("null", False)
    assert node.topology == {"rack": "010", "zone": "no"}


LAUGHS = "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)
HOSTS = "hosts:\n  - name: h1\n"
FAULTS = {
    HOSTS + "    resorces: {}": "line 3: resorces: unknown key; did you mean resources",
    HOSTS + "    name: h2": "line 3: duplicate key 'name'",
    HOSTS + "  - name: h1": "line 3: hosts: 'h1' is listed twice",
    HOSTS + "  - up: true": "line 3: hosts: name is missing",
    HOSTS + "    resources:\n      VCPU: 8 cores": "line 4: VCPU: expected a number",
    HOSTS + "    resources: {VCPU: -1}": "line 3: VCPU: expected a number",
    HOSTS + "    resources: {VCPU: .5}": "line 3: VCPU: expected a whole number",
    HOSTS + "    allocation_ratios: {VCPU: nan}": "line 3: VCPU: expected a number",
    HOSTS + "    topology: {size: a}": "line 3: size: 'size' cannot be",
    HOSTS + "\tup: true": "line 3: .* indent with spaces",
    HOSTS + "servers:\n- name: s\n  host: h2": "line 5: host: no host is named 'h2'",
    HOSTS + "servers:\n- name: s\n  group: g": "line 5: group: no single group",
    HOSTS + "groups:\n- {name: g, policy: spred}": "line 4: policy: 'spred' is unknown",
    HOSTS + "groups:\n- name: g\n  policy: affinity\n  hints: {holistic:rak: spread}": (
        "line 6: hints: .*Did you mean holistic:rack"
    ),
    HOSTS + "version: 2": "line 3: version: this release reads version 1",
    HOSTS + "---\n" + HOSTS: "several YAML documents",
    '{"hosts": [\n{"name": "a"},\n{"name": "b", "name": "c"}]}': "line 3: duplicate",
    '{"hosts": [\n{"name": "a"},\n{"name": "b", "up": 7}]}': "line 3: up: expected",
    "": "expected a mapping, not nothing",
    "hosts: &a [*a]": "line 1: no anchor 'a'",
    "[" * 100_000: "line 1: .*nest",
    "hosts: " + "[" * 30 + "]" * 30: "nested more than 20 deep",
    LAUGHS: "line 7: aliases add over",
}


@pytest.mark.parametrize(("text", "message"), FAULTS.items(), ids=FAULTS.values())
def test_a_fault_is_named_with_its_line(save, text, message):
    with pytest.raises(InputError, match=message):
        reading.read(save(text))


def test_an_oversized_file_is_refused(save, command):
    path = save("")
    with path.open("wb") as file:
        file.truncate(129 * 2**20)

    status, _, err = command("simulate", path)

    assert status == 2 and "limit of 128 MiB" in err
