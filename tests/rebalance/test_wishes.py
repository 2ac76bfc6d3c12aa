"""No lesser goal makes a wish worse, and ``--restore-wishes`` meets them again."""

from collections import Counter

import pytest

from nova_holistic.rebalance import repair
from tests.rebalance.helpers import HEADROOM, host, hosts, members, server
from tests.tools.helpers import group

pytestmark = pytest.mark.usefixtures("either_way")

THREE = hosts("r1-h1", "r2-h1", "r3-h1")
SIX = hosts(*(f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)))
RESTORE = "--restore-wishes"


def shape(done):
    return sorted(
        Counter(on for name, on in done.end.items() if name[0] == "g").values()
    )


@pytest.mark.parametrize("tiny", [400, -1])
def test_consolidation_keeps_three_masters_apart(rebalance, monkeypatch, tiny):
    monkeypatch.setattr(repair, "_TINY", tiny)
    servers = [*members("r1-h1", "r2-h1", "r3-h1"), server("loose", "r1-h2")]

    done = rebalance(
        {"hosts": SIX, "groups": [group()], "servers": servers}, "--consolidate"
    )

    assert shape(done) == [1, 1, 1] and done.plan["hosts"]["reached"] == 3


@pytest.mark.parametrize("goal", [HEADROOM, ("--balance", "memory")])
@pytest.mark.parametrize("policy", ["soft-anti-affinity", "soft-affinity"])
def test_no_warning_and_no_balance_is_worth_a_wish(rebalance, goal, policy):
    other = "r2-h1" if policy == "soft-anti-affinity" else "r1-h1"
    servers = [
        server("g0", "r1-h1", 300, 300, group="g"),
        server("g1", other, 10, 10, group="g", immovable="locked"),
    ]
    servers.append(server("ballast", "r1-h1", 600, 600, immovable="locked"))
    cloud = {"hosts": THREE[:2], "groups": [group(policy=policy)], "servers": servers}

    assert not rebalance(cloud, *goal).moves
    servers[1]["group"] = None
    assert rebalance(cloud, *goal).moves == [("g0", "r1-h1", "r2-h1")]


def test_a_drain_and_a_hard_rule_outrank_a_wish(rebalance):
    cloud = {
        "hosts": THREE,
        "groups": [group()],
        "servers": members("r1-h1", "r2-h1", "r3-h1"),
    }
    policy = 'error(s) :- nova:servers(id=s, host_id="r1-h1")'

    assert shape(rebalance(cloud, "--drain", "r1-h1")) == [1, 2]
    assert shape(rebalance(cloud, "--consolidate", policy=policy)) == [1, 2]


@pytest.mark.parametrize(
    ("entry", "places", "moves", "expected"),
    [
        (group(), "r1-h1 r1-h1 r2-h1", 1, [1, 1, 1]),
        (group(), "r1-h1 " * 8, 6, [1, 1, 1, 1, 2, 2]),
        (group("rack=affinity"), "r1-h1 " * 4, 2, [2, 2]),
        (group("rack=soft-spread"), "r1-h1 r1-h2 r2-h1", 1, [1, 1, 1]),
        (group(policy="soft-affinity"), "r1-h1 r1-h1 r2-h1 r3-h1", 2, [4]),
        (group("rack=soft-spread", policy="soft-affinity"), "r1-h1 " * 3, 2, [1, 1, 1]),
        (
            group("host:max_servers=2", policy="soft-affinity"),
            "r1-h1 r2-h1 r3-h1",
            1,
            [1, 2],
        ),
    ],
)
def test_a_wish_is_restored_in_the_fewest_moves(
    rebalance, entry, places, moves, expected
):
    cloud = {"hosts": SIX, "groups": [entry], "servers": members(*places.split())}

    done = rebalance(cloud, RESTORE)

    assert (len(done.moves), shape(done), done.reasons) == (moves, expected, {})
    assert not rebalance(done.cloud, RESTORE).moves and not rebalance(cloud).moves


def test_a_wish_that_has_no_room_is_reported(rebalance):
    cloud = {
        "hosts": THREE[:2],
        "groups": [group()],
        "servers": members("r1-h1", "r1-h1"),
    }
    assert not rebalance(
        cloud | {"hosts": [THREE[0], host("r2-h1", enabled=False)]}, RESTORE
    ).reasons

    cloud["servers"].append(server("full", "r2-h1", 1000, immovable="locked"))
    assert list(rebalance(cloud, RESTORE).reasons) == ["g"]


def test_restoring_a_wish_causes_no_warning(rebalance):
    servers = [
        *members("r1-h1", "r1-h1", used=100),
        server("busy", "r2-h1", 700, 700, immovable="locked"),
    ]

    assert not rebalance(
        {"hosts": THREE[:2], "groups": [group()], "servers": servers},
        RESTORE,
        *HEADROOM,
    ).moves


def test_a_wish_that_gives_way_to_a_later_goal_is_not_called_mended(rebalance):
    cloud = {
        "hosts": THREE,
        "flavors": [{"name": "whole", "ram": 1000}],
        "groups": [group()],
        "servers": members("r1-h1", "r1-h1", "r2-h1"),
    }

    done = rebalance(cloud, RESTORE, "--make-room", "whole=1")

    assert shape(done) == [1, 2] and list(done.reasons) == ["g"]
    assert done.plan["mended"] == ["whole: room for 1 more"]


def test_a_wish_that_only_overbooking_prevents_is_reported(rebalance):
    full = server("full", "r2-h1", 1100, immovable="locked")
    servers = [*members("r1-h1", "r1-h1"), full]

    done = rebalance(
        {"hosts": THREE[:2], "groups": [group()], "servers": servers}, RESTORE
    )

    assert list(done.reasons) == ["g"]
