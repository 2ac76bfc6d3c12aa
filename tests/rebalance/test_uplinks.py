"""Patterns' links and the racks' uplinks, in the rebalancer and in the audit."""

import itertools
import random
from collections import Counter

import pytest

from nova_holistic.rebalance import repair
from tests.rebalance.helpers import host, rack, server


def limited(*names, mbps=100, **fields):
    return [host(n, properties={"uplink_mbps": str(mbps)}, **fields) for n in names]


def pair(hosts, a, b, mbps=500, **fields):
    return {
        "hosts": hosts,
        "servers": [server("a", a), server("b", b, **fields)],
        "links": [{"pattern": "shop", "roles": [["a"], ["b"]], "mbps": mbps}],
    }


@pytest.mark.parametrize(("mbps", "racks"), [(100, []), (101, ["r1"])])
def test_an_overloaded_uplink_is_a_finding(command, save, mbps, racks):
    cloud = pair([*limited("r1-h1"), host("r2-h1")], "r1-h1", "r2-h1", mbps)

    result = command("audit", "--cloud", save(cloud), "-f", "json")

    assert result.status == len(racks)
    assert [tuple(each.values())[:3] for each in result.json["findings"]] == [
        (
            "overloaded-uplink",
            r,
            "The links of shop send 101 Mbps over an uplink of 100.",
        )
        for r in racks
    ]


def test_a_hold_loads_an_uplink_and_a_shelved_server_does_not(command, save):
    cloud = pair(limited("r1-h1", "r2-h1"), "r1-h1", None, status="SHELVED_OFFLOADED")
    assert command("audit", "--cloud", save(cloud)).status == 0

    cloud["links"][0] |= {"roles": [["a"], ["hold"]], "held": {"hold": "r2-h1"}}
    assert command("audit", "--cloud", save(cloud)).status == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"roles": [["a"]]}, "expected two lists"),
        ({"roles": [["a", "b"], ["b"]]}, "no server in common"),
        ({"roles": [["a"], ["c"]]}, "no server is named 'c'"),
        ({"held": {"b": "r9"}}, "no host is named 'r9'"),
    ],
)
def test_a_bad_link_is_refused(command, save, change, cause):
    cloud = pair(limited("r1-h1"), "r1-h1", "r1-h1")
    cloud["links"][0] |= change

    result = command("audit", "--cloud", save(cloud))

    assert result.status == 2 and cause in result.err


def test_an_overload_is_mended(rebalance, either_way):
    cloud = pair(limited("r1-h1", "r2-h1", "r3-h1"), "r1-h1", "r2-h1", status="SHUTOFF")

    done = rebalance(cloud)

    assert done.moves == [("a", "r1-h1", "r2-h1")] and len(done.plan["mended"]) == 2


def test_a_drain_leaves_a_server_rather_than_overload_an_uplink(rebalance, either_way):
    cloud = pair(
        [*limited("r1-h1", "r1-h2", memory=100), host("r2-h1")], "r1-h1", "r1-h2"
    )

    done = rebalance(cloud, "--drain", "r1-h1")

    assert not done.moves and "a" in done.reasons


def test_linked_servers_leave_a_drained_rack_together(rebalance, either_way):
    small = limited(*(f"r{n}-h1" for n in range(2, 21)), "r20-h2", memory=100)
    cloud = pair([*limited("r1-h1"), *small], "r1-h1", "r1-h1")

    done = rebalance(cloud, "--drain", "rack=r1")

    assert sorted(done.end.values()) == ["r20-h1", "r20-h2"]


def test_with_no_limit_a_server_still_stays_near_its_partner(rebalance, either_way):
    hosts = [host(f"r{n}-h1") for n in range(1, 20)]

    done = rebalance(pair(hosts, "r1-h1", "r12-h1"), "--drain", "r1-h1")

    assert done.end["a"] == "r12-h1"


def test_simulate_refuses_an_evacuation_that_would_overload_an_uplink(command, save):
    hosts = [*limited("r1-h1", "r1-h2", memory=100), host("r2-h1")]
    path = save(pair(hosts, "r1-h1", "r1-h2"))

    one = command("simulate", path, "--fail", "r1-h1", "-f", "json")

    assert one.json["refusals"][0]["rules"] == ["the uplinks of the racks"]
    assert command("simulate", path, "--fail", "rack=r1").status == 0


def test_consolidation_overloads_no_uplink(rebalance, either_way):
    hosts = [*limited("r1-h1", "r1-h2", memory=100), host("r2-h1")]
    cloud = pair(hosts, "r1-h1", "r1-h2", status="SHUTOFF")
    cloud["servers"].append(server("c", "r2-h1", 200))

    assert not rebalance(cloud, "--consolidate").moves


NAMES = ["r1-h1", "r1-h2", "r2-h1", "r3-h1"]
LINKS = [("ab", "cd", 400), ("cd", "cd", 200), ("e", "ab", 100)]


def loads(state):
    """Pair by pair, with none of the product's formulas."""
    found = Counter()
    for one, other, mbps in LINKS:
        pairs = [(s, t) for s in one for t in other if s != t]
        for ends in ({rack(state[s]), rack(state[t])} for s, t in pairs):
            for each in ends if len(ends) == 2 else ():
                found[each] += mbps / len(pairs)
    return found


@pytest.mark.parametrize("is_whole", [True, False])
def test_no_step_adds_to_an_overload_and_one_move_that_mends_all_is_found(
    rebalance, monkeypatch, is_whole
):
    if not is_whole:
        monkeypatch.setattr(repair, "_SMALL", -1)
    easy = 0
    for seed in range(12):
        luck = random.Random(seed)
        limits = {rack(name): luck.choice((200, 300, 500)) for name in NAMES}
        start = {name: luck.choice(NAMES) for name in "abcde"}
        done = rebalance(
            {
                "hosts": [limited(n, mbps=limits[rack(n)])[0] for n in NAMES],
                "servers": [server(*each) for each in start.items()],
                "links": [{"roles": [[*a], [*b]], "mbps": n} for a, b, n in LINKS],
            }
        )

        def over(state, limits=limits):
            return {r for r, mbps in loads(state).items() if mbps > limits[r]}

        for before, after in itertools.pairwise(done.states):
            assert all(loads(after)[r] <= loads(before)[r] for r in over(after)), seed
        assert done.reasons.keys() == over(done.end), seed
        if over(start) and any(not over(start | {s: h}) for s in start for h in NAMES):
            easy += 1
            assert not done.reasons and (len(done.moves) == 1 or not is_whole), seed
    assert easy >= 3
