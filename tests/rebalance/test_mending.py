"""``nova-holistic rebalance --cloud``, on small clouds and by neighbourhoods."""

from pathlib import Path

import pytest

from tests.rebalance.helpers import HEADROOM, host, hosts, members, rack, server
from tests.tools.helpers import EXAMPLE, group

SPECIAL_ZONE = EXAMPLE.with_name("special-zone.dl")
THREE_RACKS = hosts(*(f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)))

pytestmark = pytest.mark.usefixtures("either_way")


def test_the_example_runs_as_written_and_the_file_stays(command):
    before = EXAMPLE.read_bytes()

    result = command("rebalance", "--cloud", EXAMPLE, "--policy", SPECIAL_ZONE)

    assert result.status == 0 and "Moves: 1. Not mended: 0." in result.out
    assert "missing or stale for 1 of 2 servers: db-1" in result.err
    assert EXAMPLE.read_bytes() == before


def test_the_cheapest_server_that_clears_a_warning_moves_and_then_none(rebalance):
    cloud = {
        "hosts": [*hosts("r1-h1", "r1-h2"), host("r2-h1", zone="az2")],
        "servers": [
            server("tiny", "r1-h1", 100, used=10),
            server("enough", "r1-h1", 300, used=300),
            server("large", "r1-h1", 600, used=550),
            server("elsewhere", "r2-h1", 900, used=900),
        ],
    }

    first = rebalance(cloud, "--policy", SPECIAL_ZONE)

    assert first.moves == [("enough", "r1-h1", "r1-h2")]
    assert first.plan["mended"] == ['special-zone: warning("r1-h1")']
    assert rebalance(first.cloud, "--policy", SPECIAL_ZONE).moves == []


def test_a_warning_is_not_mended_by_making_another(rebalance):
    servers = [server(f"s{n}", f"r1-h{1 + n // 2}", 400, used=400) for n in range(3)]

    done = rebalance({"hosts": THREE_RACKS[:2], "servers": servers}, *HEADROOM)

    assert done.moves == [] and "no moves" in done.reasons["memory-headroom"]


@pytest.mark.parametrize(
    ("readings", "moved"),
    [
        ((None, None, None), []),
        ((380, 360, None), []),
        ((380, 390, None), ["s0"]),
    ],
)
def test_a_missing_reading_causes_no_move(rebalance, readings, moved):
    sizes = (500, 510, 490)
    servers = [
        server(f"s{n}", "r1-h1", sizes[n], used) for n, used in enumerate(readings)
    ]
    cloud = {"hosts": hosts("r1-h1", "r1-h2", "r1-h3"), "servers": servers}
    cloud["hosts"][0]["allocation_ratios"] = {"MEMORY_MB": 1.5}

    done = rebalance(cloud, *HEADROOM)

    assert [name for name, *_ in done.moves] == moved
    assert done.reasons == {"memory-headroom": "it rests on a missing reading"}


@pytest.mark.parametrize(
    ("rule", "places", "moves", "shape"),
    [
        ("rack=spread", "r1-h1 r1-h1 r1-h2 r1-h2", 2, 2),
        ("rack=anti-affinity", "r1-h1 r1-h2 r2-h1", 1, 1),
        ("rack=affinity", "r1-h1 r1-h2 r2-h1", 1, 3),
        ("rack:max_servers=2", "r1-h1 r1-h1 r1-h2 r1-h2 r1-h2", 3, 2),
        ("rack:min_domains=3", "r1-h1 r1-h2 r2-h1", 1, 1),
    ],
)
def test_a_broken_rule_takes_the_fewest_moves(rebalance, rule, places, moves, shape):
    cloud = {
        "hosts": THREE_RACKS,
        "groups": [group(rule)],
        "servers": members(*places.split()),
    }

    done = rebalance(cloud)

    assert len(done.moves) == moves and max(done.racks().values()) == shape
    assert done.plan["mending_moves"] == {"reached": moves, "bound": moves}


def test_an_error_outranks_a_warning_and_the_price_is_named(rebalance):
    servers = [server("a", "r1-h1", 400, 400), server("b", "r1-h2", 400, 400)]
    policy = 'error(s) :- nova:servers(id=s, host_id="r1-h1")'

    done = rebalance(
        {"hosts": THREE_RACKS[:2], "servers": servers}, *HEADROOM, policy=policy
    )

    assert done.moves == [("a", "r1-h1", "r1-h2")]
    assert "price" in done.reasons["memory-headroom"]


def test_a_licence_is_met_by_gathering_the_image(rebalance):
    places = ["r1-h1", "r1-h1", "r1-h2", "r2-h1", "r3-h1", "r3-h1"]
    cloud = {"hosts": THREE_RACKS, "servers": members(*places, group=None, image="db")}

    done = rebalance(
        cloud, "--policy", "licensed-image", policy='site:licence("db", 2)'
    )

    assert len(done.moves) == 2 and set(done.end.values()) == {"r1-h1", "r3-h1"}


def test_the_smaller_project_leaves_a_shared_rack(rebalance):
    servers = [
        server(f"big{n}", f"r1-h{1 + n % 2}", 10, project="big") for n in range(40)
    ]
    servers += [server(f"small{n}", "r1-h1", 10, project="small") for n in range(2)]
    facts = 'site:apart("big", "small", "rack")'

    done = rebalance(
        {"hosts": THREE_RACKS, "servers": servers},
        "--policy",
        "projects-apart",
        policy=facts,
    )

    assert sorted(name for name, *_ in done.moves) == ["small0", "small1"]
    assert "r1" not in done.racks("small")


def test_a_drain_keeps_every_rule_at_each_step(rebalance):
    cloud = {
        "hosts": [*THREE_RACKS, *hosts("r4-h1")],
        "groups": [
            group("rack=anti-affinity", name="apart"),
            group("rack=affinity", name="near", policy="anti-affinity"),
            group(name="stuck", policy="affinity"),
        ],
        "servers": [
            *members("r1-h1", "r2-h1", "r3-h1", group="apart"),
            *members("r3-h1", "r3-h2", group="near"),
            *members("r3-h2", "r3-h2", group="stuck"),
        ],
    }

    done = rebalance(cloud, "--drain", "rack=r3")

    assert len(done.moves) == 3 and done.end["apart2"] == "r4-h1"
    assert done.racks("near") in ({"r1": 2}, {"r2": 2})
    assert done.end["near0"] != done.end["near1"]
    assert done.reasons == {
        s: f"{s} is in a host-affinity group" for s in ("stuck0", "stuck1")
    }


def test_a_rack_affinity_group_is_not_left_split(rebalance):
    servers = members("r1-h1", "r1-h2")
    servers[1]["immovable"] = "locked"
    cloud = {
        "hosts": THREE_RACKS,
        "groups": [group("rack=affinity")],
        "servers": servers,
    }

    done = rebalance(cloud, "--drain", "rack=r1")

    assert done.moves == [] and done.reasons["g1"] == "g1 is locked"


def test_a_server_follows_the_one_that_its_hint_names(rebalance):
    uuid = "00000000-0000-4000-8000-000000000001"
    servers = [
        server("follower", "r1-h1", hints={"holistic:rack:same_as": uuid}),
        server("leader", "r1-h2", id=uuid),
    ]

    done = rebalance({"hosts": THREE_RACKS, "servers": servers}, "--drain", "rack=r1")

    assert [name for name, *_ in done.moves] == ["leader", "follower"]
    assert rack(done.end["leader"]) == rack(done.end["follower"]) != "r1"


def test_room_is_made_first(rebalance):
    cloud = {
        "hosts": [*hosts("r1-h1", "r2-h1"), host("r2-h2", 400)],
        "servers": [server("large", "r1-h1", 900), server("small", "r2-h1", 300)],
    }

    done = rebalance(cloud, "--drain", "r1-h1")

    assert done.moves == [("small", "r2-h1", "r2-h2"), ("large", "r1-h1", "r2-h1")]


SWAP = """
home("a", "r1-h2") home("b", "r1-h1")
warning(s) :- home(s, home), nova:servers(id=s, host_id=h), h != home
"""


@pytest.mark.parametrize("spare", [1, 0])
def test_a_cycle_is_broken_through_a_spare_host(rebalance, request, spare):
    servers = [server("a", "r1-h1", 900), server("b", "r1-h2", 800)]

    done = rebalance(
        {"hosts": THREE_RACKS[: 2 + spare], "servers": servers}, policy=SWAP
    )

    assert len(done.moves) == 3 * spare
    assert (done.end == {"a": "r1-h2", "b": "r1-h1"}) == bool(spare)


@pytest.mark.parametrize(
    ("field", "others", "words"),
    [
        ({"zone": "az1"}, {"zone": "az2"}, ()),
        ({}, {"zone": "az2"}, ("--keep-zone",)),
        ({}, {"cell": "other"}, ()),
        ({}, {"enabled": False}, ()),
        ({}, {"up": False}, ()),
        ({}, {"properties": {"ram_allocation_ratio": "0.05"}}, ()),
        ({"extra_specs": {"trait:CUSTOM_GPU": "required"}}, {}, ()),
        ({"status": "SHUTOFF"}, {}, ("--cold", "never")),
        ({"status": "SUSPENDED"}, {}, ("--cold", "all")),
        ({}, {}, ("--max-moves", "0")),
    ],
)
def test_what_nova_would_refuse_is_not_planned(rebalance, field, others, words):
    def drain(field, others, words):
        cloud = {
            "hosts": [host("r1-h1"), host("r2-h1", **others)],
            "servers": [server("s", "r1-h1", **field)],
        }
        return rebalance(cloud, "--drain", "host=r1-h1", *words)

    assert drain({}, {}, ()).moves
    assert list(drain(field, others, words).reasons) == ["s"]


def test_a_limit_on_moves_goes_to_the_gravest(rebalance):
    servers = [server(f"s{n}", "r3-h1", 400, 400) for n in range(2)]
    servers += members("r1-h1", "r1-h2", used=1)
    cloud = {"hosts": THREE_RACKS, "groups": [group("rack=spread")], "servers": servers}

    done = rebalance(cloud, *HEADROOM, "--max-moves", "1")

    assert len(done.racks()) == 2 and len(done.moves) == 1
    assert "within the limit of 1" in done.reasons["memory-headroom"]


def test_soft_anti_affinity_picks_the_destination(rebalance):
    servers = [*members("r1-h1", "r1-h1", "r2-h1"), server("ballast", "r3-h1", 700)]
    cloud = {"hosts": THREE_RACKS[:5], "groups": [group()], "servers": servers}

    done = rebalance(cloud, "--drain", "rack=r1")

    assert {done.end[f"g{n}"] for n in range(3)} == {"r2-h1", "r2-h2", "r3-h1"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--apply"], "--apply is for a live cloud"),
        (["--watch"], "--watch is for a live cloud"),
        (["--drain", "rack=r9"], "no rack is named 'r9'"),
        (["--drain", "rak=r1"], "did you mean rack?"),
        (["--max-moves", "-1"], "--max-moves"),
        (["--policy", Path("absent.dl")], "absent.dl: cannot read it"),
    ],
)
def test_bad_input(command, words, message):
    result = command("rebalance", "--cloud", EXAMPLE, *words)

    assert result.status == 2 and message in result.err and not result.out


def test_a_projects_policy_moves_only_its_own_servers(rebalance):
    cloud = {
        "hosts": hosts("r1-h1", "r2-h1"),
        "servers": [
            server("mine", "r1-h1", 500, 500, project="a"),
            server("theirs", "r1-h1", 300, 300, project="b"),
        ],
    }
    policy = """
        holistic:project("a")
        warning(h) :- holistic:host_usage(h, "memory", used), used > 750
    """

    assert rebalance(cloud, policy=policy).moves == [("mine", "r1-h1", "r2-h1")]


def test_a_rule_that_joins_servers_to_servers_is_mended_in_parts(rebalance):
    names = [f"r{n}-h1" for n in range(8)]
    servers = [
        server(f"s{n}", names[n % 8], 10, project=f"p{n % 2}") for n in range(80)
    ]
    servers[0]["project"] = "p1"
    policy = """
        error(a, b) :- nova:servers(id=a, host_id=h, tenant_id=p),
            nova:servers(id=b, host_id=h, tenant_id=q), p != q
    """

    done = rebalance({"hosts": hosts(*names), "servers": servers}, policy=policy)

    assert [name for name, *_ in done.moves] == ["s0"] and not done.reasons
