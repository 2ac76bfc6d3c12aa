"""A pattern's rules across roles, in the audit, the rebalancer and a simulation."""

import pytest

from tests.rebalance.conftest import rebalance
from tests.rebalance.helpers import hosts, rack, server

__all__ = ["rebalance"]


def cloud(rule, *places, **fields):
    return {
        "hosts": hosts("r1-h1", "r1-h2", "r2-h1", "r3-h1"),
        "servers": [server(name, on) for name, on in zip("abc", places, strict=True)],
        "ties": [
            {"name": "it", "level": "rack", "rule": rule, "roles": [["a", "b"], ["c"]]}
            | fields
        ],
    }


@pytest.mark.parametrize(
    ("tied", "end"),
    [
        (cloud("anti-affinity", "r1-h1", "r1-h1", "r1-h2"), {"r2", "r3"}),
        (cloud("affinity", "r1-h1", "r1-h1", "r2-h1"), {"r1"}),
        (
            cloud("affinity", "r1-h1", "r1-h1", "r2-h1", roles=[["c"]], domains="r3"),
            {"r3"},
        ),
    ],
)
def test_a_broken_one_is_found_and_mended(command, save, rebalance, tied, end):
    (finding,) = command("audit", "--cloud", save(tied), "-f", "json").json["findings"]
    assert finding["check"] == "broken-rule" and "it is broken" in finding["message"]

    done = rebalance(tied)

    assert [name for name, *_ in done.moves] == ["c"] and rack(done.end["c"]) in end
    assert command("audit", "--cloud", save(done.cloud)).status == 0


def test_a_drain_keeps_roles_apart(rebalance):
    done = rebalance(
        cloud("anti-affinity", "r1-h1", "r2-h1", "r3-h1"), "--drain", "r3-h1"
    )

    assert rack(done.end["a"]) == rack(done.end["b"]) != rack(done.end["c"])
    assert len(done.moves) > 1 and not done.reasons


def test_a_drain_takes_roles_that_belong_together_to_one_rack(rebalance):
    done = rebalance(cloud("affinity", "r1-h1", "r1-h1", "r1-h2"), "--drain", "rack=r1")

    assert len(set(done.end.values())) == 1 and not done.reasons


def test_an_evacuee_keeps_away_from_the_other_role(command, save):
    file = save(cloud("anti-affinity", "r1-h1", "r2-h1", "r3-h1"))

    (refusal,) = command("simulate", file, "--fail", "r3-h1", "-f", "json").json[
        "refusals"
    ]

    assert refusal["rules"] == ["it"]
