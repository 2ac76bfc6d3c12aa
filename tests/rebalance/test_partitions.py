"""The rebalancer under partitions and a stored ``in``."""

from collections import defaultdict

import pytest

from nova_holistic.rebalance import neighbourhoods
from tests.rebalance.helpers import host, hosts, members, rack, server

pytestmark = pytest.mark.usefixtures("either_way")

SIX = [f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)]
RULE = "holistic:rack=partition"


def cloud_of(places, names=SIX, policy="soft-anti-affinity", memory=1000, **rules):
    """``places`` has the partitions on each host, such as ``{"r1-h1": "aab"}``."""
    pairs = [(on, name) for on, held in places.items() for name in held]
    return {
        "hosts": hosts(*names, memory=memory),
        "groups": [
            {"name": "g", "policy": policy, "rules": {"rack": "partition", **rules}}
        ],
        "servers": [
            server(f"{name}{nth}", on, group="g", hints={"holistic:partition": name})
            for nth, (on, name) in enumerate(pairs)
        ],
    }


def layout(state):
    held = defaultdict(str)
    for name, on in sorted(state.items()):
        held[rack(on)] += name[0] if name[0] in "abc" else ""
    return {domain: names for domain, names in held.items() if names}


def is_separate(state):
    return all(len(set(names)) == 1 for names in layout(state).values())


def test_racks_that_all_have_every_partition_are_separated_with_no_spare(rebalance):
    done = rebalance(cloud_of({"r1-h1": "aabc", "r2-h1": "abbc", "r3-h1": "abcc"}))

    assert layout(done.end) == {"r1": "aaaa", "r2": "bbbb", "r3": "cccc"}
    assert done.plan["mending_moves"] == {"reached": 6, "bound": 6}
    assert done.plan["mended"] == [f"g: {RULE}"]


@pytest.mark.slow
def test_a_partition_that_is_largest_everywhere_gives_up_a_rack(rebalance):
    places = {f"r{n}-h1": "a" * 30 + "b" * 15 for n in (1, 2)}

    done = rebalance(cloud_of(places, SIX[:4], memory=5000))

    assert is_separate(done.end) and len(done.moves) == 45


@pytest.mark.slow
def test_a_large_cloud_under_host_anti_affinity(rebalance):
    names = [f"r{r}-h{h}" for r in range(6) for h in range(12)]
    places = {name: "abc"[nth % 3] for nth, name in enumerate(names) if nth % 12 < 9}

    done = rebalance(cloud_of(places, names, policy="anti-affinity"))

    assert is_separate(done.end) and len(done.moves) == 36


def test_other_servers_make_way(rebalance):
    cloud = cloud_of({"r1-h1": "aab", "r2-h1": "bb"}, ["r1-h1", "r2-h1"], memory=400)
    cloud["servers"] += [server(name, "r2-h1") for name in "xy"]

    done = rebalance(cloud)

    assert layout(done.end) == {"r1": "aa", "r2": "bbb"} and len(done.moves) == 2


def test_a_locked_member_decides_whose_rack_it_is(rebalance):
    cloud = cloud_of({"r1-h1": "baa", "r2-h1": "a"}, SIX[:4])
    cloud["servers"][0]["immovable"] = "locked"

    assert layout(rebalance(cloud).end) == {"r1": "b", "r2": "aaa"}


def test_too_few_racks_are_reported(rebalance):
    done = rebalance(cloud_of({"r1-h1": "ab", "r2-h1": "c"}, SIX[:4]))

    assert not done.moves and list(done.reasons) == ["g"]


def test_members_keep_the_partitions_that_they_were_dealt_at_the_start(rebalance):
    cloud = cloud_of({}, partitions="3")
    cloud["servers"] = members(*["r1-h1"] * 5, "r2-h1")

    done = rebalance(cloud)

    assert sorted(done.racks().values()) == [2, 2, 2] and len(done.moves) == 3


@pytest.mark.parametrize(
    "goal",
    [
        "--consolidate",
        "--balance memory",
        "--restore-wishes",
        "--make-room f=2",
        "--survive host",
        "--drain r2-h1",
    ],
)
def test_no_goal_mixes_partitions(rebalance, goal):
    names = ["r1-h1", "r1-h2", "r2-h1", "r2-h2"]
    cloud = cloud_of(
        {"r1-h1": "aaaaaa", "r1-h2": "a", "r2-h1": "bb", "r2-h2": "b"}, names
    )
    cloud["servers"].append(server("x", "r1-h2", 300))
    cloud["hosts"].append(host("r3-h1", 50))
    cloud["flavors"] = [{"name": "f", "ram": 900}]
    if "consolidate" in goal:
        cloud["groups"][0]["policy"] = "soft-affinity"
    if "survive" in goal:
        cloud["servers"].append(server("y", "r1-h2", 200))

    done = rebalance(cloud, *goal.split())

    assert done.moves and all(map(is_separate, done.states))


def test_a_drained_partition_takes_a_free_rack_or_says_why_not(rebalance):
    places = {"r1-h1": "aa", "r2-h1": "b"}
    done = rebalance(cloud_of(places), "--drain", "rack=r1")
    assert layout(done.end) == {"r2": "b", "r3": "aa"}

    done = rebalance(cloud_of(places, SIX[:4]), "--drain", "rack=r1")
    assert done.reasons["a0"] == f"{RULE} rules out each host with room for a0"


def test_restoring_wishes_neither_gathers_a_partition_nor_takes_a_new_rack(rebalance):
    names = [*SIX, "r4-h1"]
    cloud = cloud_of({"r1-h1": "a", "r1-h2": "a", "r2-h1": "a", "r3-h1": "bbb"}, names)

    done = rebalance(cloud, "--restore-wishes")

    assert [move[1:] for move in done.moves] == [("r3-h1", "r3-h2")]
    assert not done.reasons

    scattered = cloud_of({"r1-h1": "a", "r2-h1": "a", "r3-h1": "b"})
    done = rebalance(scattered, "--restore-wishes")
    assert not done.moves and not done.reasons


def test_a_groups_only_member_is_brought_inside_its_racks(rebalance):
    cloud = cloud_of({"r1-h1": "a"}, **{"rack:in": "R3,r9"})

    done = rebalance(cloud)
    assert layout(done.end) == {"r3": "a"}

    done = rebalance(done.cloud, "--drain", "rack=r3")
    assert "holistic:rack:in=r3,r9 rules out" in done.reasons["a0"]


def test_the_partitions_share_out_the_racks_of_an_in(rebalance):
    cloud = cloud_of({"r1-h1": "bb", "r1-h2": "ab"}, SIX, **{"rack:in": "r2,r3"})
    cloud["hosts"][2:] = [host("r2-h1", 300), host("r3-h1", 200)]

    assert layout(rebalance(cloud).end) == {"r2": "bbb", "r3": "a"}


@pytest.mark.slow
def test_a_group_that_no_neighbourhood_holds_is_separated_in_the_fewest_moves(
    rebalance, monkeypatch
):
    monkeypatch.setattr(neighbourhoods, "_SERVERS", 1)
    places = {f"r{n}-h1": "a" * 20 + "b" * 10 for n in (1, 2)}

    done = rebalance(cloud_of(places, SIX[:4], memory=5000))

    assert is_separate(done.end) and len(done.moves) == 30
