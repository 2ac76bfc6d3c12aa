"""``rebalance --balance``."""

import random
from collections import Counter

import pytest

from benchmarks import operated_clouds, peers
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.snapshot import writing
from tests.rebalance.helpers import host, hosts, members, server
from tests.tools.helpers import group

MEMORY = ("--balance", "memory")
TWO = hosts("r1-h1", "r2-h1")


def test_hosts_are_filled_in_proportion_to_their_size_and_then_nothing_moves(rebalance):
    cloud = {
        "hosts": [host("a"), host("b", 3000)],
        "servers": members(*"a" * 8, group=None),
    }

    done = rebalance(cloud, *MEMORY)

    assert Counter(done.end.values()) == {"a": 2, "b": 6}
    assert done.plan["balance"] == {"by": "memory", "before": 0.4, "after": 0}
    assert not rebalance(done.cloud, *MEMORY).moves


def test_the_move_that_gains_most_is_first(rebalance):
    servers = [server(f"s{size}", "r1-h1", size) for size in (50, 400, 150, 300)]

    done = rebalance({"hosts": TWO, "servers": servers}, *MEMORY, "--max-moves", "1")

    assert done.moves == [("s400", "r1-h1", "r2-h1")] and not done.reasons


@pytest.mark.parametrize(
    ("sizes", "words", "moves"),
    [
        ((20, 20), (), 0),
        ((20, 20), ("--balance-gap", "1"), 1),
        ((900,), (), 0),
        ((880, 10), (), 1),
    ],
)
def test_a_move_must_be_worth_making(rebalance, sizes, words, moves):
    servers = [server(f"s{n}", "r1-h1", size) for n, size in enumerate(sizes)]

    assert (
        len(rebalance({"hosts": TWO, "servers": servers}, *MEMORY, *words).moves)
        == moves
    )


@pytest.mark.parametrize(
    ("by", "moved"),
    [
        ("memory", "large"),
        ("vcpu", "wide"),
        ("measured-cpu", "busy"),
        ("measured-memory", "full"),
    ],
)
def test_each_measure_picks_its_own_server(rebalance, by, moved):
    def entry(name, vcpus=10, memory=100, cpu=1, used=10):
        amounts = {"VCPU": vcpus, "MEMORY_MB": memory}
        return server(
            name, "r1-h1", resources=amounts, usage={"cpu": cpu, "memory": used}
        )

    servers = [
        entry("large", memory=300),
        entry("wide", vcpus=30),
        entry("busy", cpu=9),
        entry("full", used=100),
    ]
    servers.append(entry("fixed", cpu=9, used=100) | {"immovable": "locked"})
    nodes = [each | {"resources": {"VCPU": 100, "MEMORY_MB": 1000}} for each in TWO]

    done = rebalance(
        {"hosts": nodes, "servers": servers}, "--balance", by, "--max-moves", "1"
    )

    assert done.moves == [(moved, "r1-h1", "r2-h1")]


def test_noise_in_the_readings_of_an_even_cloud_moves_nothing(rebalance):
    luck, names = random.Random(0), [f"h{n}" for n in range(8)]
    for _ in range(10):
        servers = [
            server(f"s{n}", names[n % 8], 90, luck.uniform(50, 70)) for n in range(80)
        ]
        cloud = {"hosts": hosts(*names), "servers": servers}

        assert not rebalance(cloud, "--balance", "measured-memory").moves


def test_a_host_with_a_missing_reading_neither_gives_nor_takes(rebalance):
    servers = [
        *members("a", "a", "a", "a", group=None, used=100),
        server("unread", "b"),
    ]

    done = rebalance(
        {"hosts": hosts("a", "b", "c"), "servers": servers},
        "--balance",
        "measured-memory",
    )

    assert [to for *_, to in done.moves] == ["c", "c"]
    assert done.reasons == {"hosts": "a missing reading leaves out b"}


def test_rules_warnings_and_closed_hosts_hold(rebalance):
    servers = members("r1-h1", "r1-h1", memory=400)
    cloud = {"hosts": TWO, "groups": [group("rack=affinity")], "servers": servers}
    assert not rebalance(cloud, *MEMORY).moves

    cloud["groups"] = [group()]
    assert rebalance(cloud, *MEMORY).moves
    assert not rebalance(
        cloud, *MEMORY, policy='warning(s) :- nova:servers(id=s, host_id="r2-h1")'
    ).moves
    assert not rebalance(
        cloud | {"hosts": [TWO[0], TWO[1] | {"enabled": False}]}, *MEMORY
    ).moves


def test_it_is_as_even_as_a_greedy_search_of_every_move(command, save):
    cloud = operated_clouds.cloud(100, 0.2, 0.8)
    path, replay = (
        save(writing.as_json(cloud), "cloud.json"),
        operated_clouds.Replay(cloud),
    )

    plan = command(
        "rebalance", "--cloud", path, *MEMORY, "--max-moves", "30", "-f", "json"
    ).json

    replay.follow(plan["moves"])
    assert replay.moves == 30 and not replay.rules_broken
    assert replay.deviation <= peers.greedy_balance(cloud, 30).deviation
    assert 100 * plan["balance"]["after"] == pytest.approx(replay.deviation)


@pytest.mark.parametrize(("gap", "small"), [("0", 100), ("10", 10)])
def test_rounding_does_not_make_a_move_worth_making(rebalance, gap, small):
    servers = [
        server("a", "r1-h1", 800 - small, immovable="locked"),
        server("small", "r1-h1", small),
        server("b", "r2-h1", 700, immovable="locked"),
    ]
    cloud = {"hosts": TWO, "servers": servers}

    assert not rebalance(cloud, *MEMORY, "--balance-gap", gap).moves


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cell": "other"}, ()),
        ({"hypervisor_version": 1}, ()),
        ({"zone": "az2"}, ("--keep-zone",)),
        ({"memory": 50}, ()),
    ],
)
def test_an_empty_host_out_of_reach_does_not_have_every_server_tried(
    rebalance, monkeypatch, fields, words
):
    tried, destinations = [], PlanningState.destinations
    monkeypatch.setattr(
        PlanningState,
        "destinations",
        lambda state, each: tried.append(each) or destinations(state, each),
    )
    names = [f"h{n}" for n in range(20)]
    cloud = {
        "hosts": [*hosts(*names, hypervisor_version=2), host("empty", **fields)],
        "servers": members(*names * 5, "h0", "h0", group=None),
    }

    assert len(rebalance(cloud, *MEMORY, *words).moves) == 1 and len(tried) < 10
