"""Each shipped policy, found by the audit and steering the solver."""

import pytest

from nova_holistic.policy.loading import LIBRARY
from tests.rebalance.helpers import hosts, server
from tests.tools.helpers import group

HOSTS = hosts("r1-h1", "r1-h2", "r2-h1")
#: Facts; a server in place; a new one; the hosts that it may then take; and a row.
CASES = {
    "memory-headroom": (
        "",
        server("old", "r1-h1", 100, used=700),
        {},
        {"r1-h2", "r2-h1"},
        'warning("r1-h1") holds.',
    ),
    "under-used-hosts": (
        "",
        server("old", "r2-h1", 500, used=300),
        {},
        {"r2-h1"},
        'warning("r1-h1") holds.',
    ),
    "projects-apart": (
        'site:apart("a", "b", "rack")',
        server("old", "r1-h2", project="a"),
        {"project": "b"},
        {"r2-h1"},
        'error("a", "b", "rack", "r1") holds.',
    ),
    "licensed-image": (
        'site:licence("db", 1)',
        server("old", "r2-h1", image="db"),
        {"image": "db"},
        {"r2-h1"},
        'error("db") holds.',
    ),
    "exclusive-host": (
        'site:exclusive("r1-h1", "a") site:exclusive("r1-h2", "a")',
        server("old", "r1-h2", project="a"),
        {"project": "b"},
        {"r2-h1"},
        'error("new", "r1-h1") holds.',
    ),
}


def test_every_policy_has_a_case():
    assert {each.stem for each in LIBRARY.iterdir()} == set(CASES)


@pytest.mark.parametrize("count", [1, 3], ids=["enumerated", "MILP"])
@pytest.mark.parametrize("name", CASES)
def test_it_steers(command, save, name, count):
    facts, old, fields, allowed, _ = CASES[name]
    ballast = [server(f"b{n}", on, 150, used=0) for n, on in enumerate(sorted(allowed))]
    new = [server(f"new{n}", None, 60, group="g", **fields) for n in range(count)]
    cloud = save(
        {
            "hosts": HOSTS,
            "groups": [group(policy="soft-affinity")],
            "servers": [old, *ballast, *new],
        }
    )

    def chosen(*words):
        placements = command("simulate", cloud, "-f", "json", *words).json["placements"]
        assert len(placements) == count
        return {each["host"] for each in placements}

    assert not chosen() <= allowed
    assert chosen("--policy", name, "--policy", save(facts, "site.dl")) <= allowed


@pytest.mark.parametrize("name", CASES)
def test_the_audit_lists_its_rows(command, save, name):
    facts, old, fields, _, row = CASES[name]
    cloud = {
        "hosts": HOSTS,
        "servers": [old, server("new", "r1-h1", used=100, **fields)],
    }
    words = ("--policy", name, "--policy", save(facts, "site.dl"), "-f", "json")

    result = command("audit", "--cloud", save(cloud), *words)

    (finding,) = result.json["findings"]
    assert (finding["subject"], finding["message"]) == (name, row)
    assert finding["check"] == f"policy-{row.partition('(')[0]}" and result.status == 1
