"""``nova-holistic maintain --cloud``."""

import itertools
from collections import Counter

import pytest

from benchmarks import operated_clouds
from nova_holistic.snapshot import writing
from tests.capacity.brute_force import Case
from tests.rebalance.helpers import (
    CycleReplay,
    Replay,
    host,
    hosts,
    members,
    rack,
    server,
)
from tests.tools.conftest import command, save
from tests.tools.helpers import EXAMPLE, group

__all__ = ["command", "save"]

SIX = [f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)]


def half_full(servers_each=5):
    return {"hosts": hosts(*SIX), "servers": members(*SIX * servers_each, group=None)}


def replay_waves(path, plan):
    cycle = CycleReplay(path)
    for wave in plan["waves"]:
        rows = cycle.state.rows_in(("host", name) for name in wave["hosts"])
        cycle.follow(wave["moves"], rows)
        assert not any(cycle.state.residents[row] for row in rows)


@pytest.fixture
def maintain(command, save):
    """Plan, and replay the waves. The result has the plan and all its moves."""

    def run(cloud, *words):
        result = command(
            "maintain", "--cloud", path := save(cloud), "-f", "json", *words
        )
        plan = result.json
        assert result.status == bool(plan["blocked"]), result.err
        replay_waves(path, plan)
        moves = [move for wave in plan["waves"] for move in wave["moves"]]
        done = Replay(cloud, plan | {"moves": moves, "unmended": []})
        done.waves = [wave["hosts"] for wave in plan["waves"]]
        done.blocked = {each["host"]: each for each in plan["blocked"]}
        emptied = [name for wave in done.waves for name in wave]
        named = [*emptied, *done.blocked, *(each["host"] for each in plan["skipped"])]
        assert "--only" in words or sorted(named) == sorted(
            h["name"] for h in cloud["hosts"]
        )
        return done

    return run


@pytest.mark.parametrize(
    ("servers_each", "waves"), [(0, 1), (2, 2), (5, 2), (6, 3), (8, 6)]
)
def test_the_waves_are_as_few_as_the_room_allows(maintain, servers_each, waves):
    done = maintain(half_full(servers_each))

    assert len(done.waves) == waves == done.plan["least_waves"]


def test_only_the_first_waves_servers_move_twice(maintain):
    done = maintain(half_full(6))

    twice = [
        name for name, n in Counter(name for name, *_ in done.moves).items() if n > 1
    ]
    assert {done.states[0][name] for name in twice} <= set(done.waves[0])
    assert len(done.moves) <= 36 + 12


def test_the_scope_and_the_size_of_a_wave_can_be_limited(maintain):
    assert list(map(len, maintain(half_full(), "--max-hosts", "2").waves)) == [2, 2, 2]

    done = maintain(half_full(), "--only", "rack=r2", "--only", "r3-h1")

    assert done.waves == [["r2-h1", "r2-h2", "r3-h1"]] and len(done.moves) == 15


@pytest.mark.parametrize("scope", [(), ("--only", "rack=r1")])
@pytest.mark.parametrize(
    ("rule", "places", "holds"),
    [
        ("rack=anti-affinity", "r1-h1 r2-h1 r3-h1", lambda racks: len(racks) == 3),
        ("rack=affinity", "r1-h1 r1-h2 r1-h2", lambda racks: len(racks) == 1),
        (
            "rack=spread",
            "r1-h1 r1-h2 r2-h1 r2-h2",
            lambda racks: max(racks.values()) == 2,
        ),
    ],
)
def test_a_rule_holds_at_every_step(maintain, scope, rule, places, holds):
    cloud = {
        "hosts": hosts(*SIX),
        "groups": [group(rule)],
        "servers": members(*places.split()),
    }

    done = maintain(cloud | {"scheduler": {"relaxed_groups": ["g"]}}, *scope)

    assert not done.blocked and len(done.waves) <= 2
    assert all(holds(Counter(map(rack, state.values()))) for state in done.states)


def test_soft_anti_affinity_is_kept_where_a_host_allows_it(maintain):
    done = maintain(
        {"hosts": hosts(*SIX), "groups": [group()], "servers": members(*SIX[:3])}
    )

    assert all(len(set(state.values())) == 3 for state in done.states)


def test_hosts_that_cannot_be_emptied_are_named_and_keep_their_servers(
    maintain, command, save
):
    cloud = half_full(2)
    cloud["hosts"] += [
        host("r4-h1", 5000),
        host("r5-h1"),
        host("off", enabled=False),
        host("dead", up=False),
    ]
    cloud["groups"] = [group("rack=affinity")]
    cloud["servers"] += [
        server("locked", "r1-h1", immovable="locked"),
        server("huge", "r4-h1", 2000),
    ]
    cloud["servers"] += [server("beside", "r4-h1"), *members("r5-h1", "r5-h1")]

    done = maintain(cloud)

    causes = {
        h: [s["server"] for s in each["servers"]] for h, each in done.blocked.items()
    }
    assert causes == {
        "r1-h1": ["locked"],
        "r4-h1": ["huge"],
        "r5-h1": ["g0", "g1"],
        "dead": [],
    }
    assert "--drain rack=r5" in done.blocked["r5-h1"]["servers"][0]["remedy"]
    assert done.plan["skipped"] == [
        {"host": "off", "reason": "someone else has disabled it"}
    ]
    assert not {source for _, source, _ in done.moves} & done.blocked.keys()
    assert (
        "Cannot be emptied: 4. Left alone: 1."
        in command("maintain", "--cloud", save(cloud)).out
    )


def test_a_stopped_server_moves_cold(maintain):
    cloud = {
        "hosts": hosts(*SIX[:2]),
        "servers": [server("s", SIX[0], status="SHUTOFF")],
    }

    assert [move.get("cold") for move in maintain(cloud).plan["moves"]] == [True]
    assert list(maintain(cloud, "--cold", "never").blocked) == [SIX[0]]


@pytest.mark.slow
def test_random_clouds_keep_their_rules_and_block_no_host_that_a_search_can_empty(
    maintain,
):
    blocked = 0
    for seed in range(25):
        case = Case(seed)

        done = maintain(case.cloud)

        for state, (name, _, to) in zip(done.states, done.moves, strict=False):
            assert case.is_legal(state, name, to) and name not in case.locked, seed
        for each in done.blocked:
            blocked += 1
            assert not case.fewest_moves(
                lambda s, h=each: h not in s.values(), [each]
            ), seed
    assert blocked >= 5


@pytest.mark.slow
def test_eight_racks_take_four_waves(command, save):
    cloud = operated_clouds.cloud(200, 0.6, 0.8)
    path, replay = (
        save(writing.as_json(cloud), "cloud.json"),
        operated_clouds.Replay(cloud),
    )

    plan = command("maintain", "--cloud", path, "-f", "json").json

    replay_waves(path, plan)
    replay.follow(itertools.chain(*(wave["moves"] for wave in plan["waves"])))
    assert len(plan["waves"]) == 4 and not replay.rules_broken
    assert replay.moves <= 1.3 * len(cloud.servers)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--apply --exec true", "--apply is for a live cloud"),
        ("--exec ./absent", "not an executable file"),
        ("--only rack=r9", "no rack is named 'r9'"),
        ("--max-hosts 0", "--max-hosts"),
        (f"--html {EXAMPLE}", "would overwrite"),
    ],
)
def test_bad_input(command, words, message):
    result = command("maintain", "--cloud", EXAMPLE, *words.split(" ", 2))

    assert result.status == 2 and message in result.err and not result.out


@pytest.mark.parametrize("stuck", [1, 2, 3])
def test_a_host_that_cannot_be_emptied_takes_no_place_in_a_wave(maintain, stuck):
    names = [f"r1-h{n}" for n in range(12)]
    cloud = {"hosts": hosts(*names), "servers": members(*names * 5, group=None)}
    for nth in range(stuck):
        own = {f"CUSTOM_{nth}": 1}
        cloud["hosts"].append(host(f"r1-odd{nth}") | {"resources": own})
        cloud["servers"].append(server(f"s{nth}", f"r1-odd{nth}") | {"resources": own})

    done = maintain(cloud, "--max-hosts", "4", "--time-limit", "0.001")
    assert len(done.blocked) == stuck and len(done.waves) <= 4

    assert len(maintain(cloud, "--max-hosts", "4").waves) == 3


@pytest.mark.slow
def test_no_wave_mixes_partitions_that_were_dealt(maintain):
    dealt = group() | {"rules": {"rack": "partition", "partitions": "3"}}
    servers = members(*SIX)

    done = maintain({"hosts": hosts(*SIX), "groups": [dealt], "servers": servers})

    assert not done.plan["blocked"] and done.moves
    partition = {each["name"]: rack(each["host"]) for each in servers}
    for state in done.states:
        pairs = {(rack(on), partition[name]) for name, on in state.items()}
        assert len(pairs) == len(dict(pairs))
