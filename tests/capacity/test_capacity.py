"""``nova-holistic capacity``, and ``rebalance --make-room``."""

from types import SimpleNamespace

import pytest

from nova_holistic.capacity.survival import SurvivalCheck
from nova_holistic.solver import clock
from nova_holistic.solver.engine import Engine, SolveStatus
from tests.rebalance.helpers import host, hosts, members, server
from tests.tools.helpers import group

SIX = hosts(*(f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)))
SMALL, LARGE = {"name": "small", "ram": 250}, {"name": "large", "ram": 900}
EMPTY = {"hosts": SIX, "flavors": [SMALL]}
UUID = "00000000-0000-4000-8000-000000000001"


@pytest.fixture
def count(command, save):
    def run(cloud, *words):
        result = command("capacity", "--cloud", save(cloud), "-f", "json", *words)
        assert result.status == 0, result.err
        return result.json["flavors"][0]

    return run


def test_each_flavor_is_counted_alone(command, save):
    node = host("r1-h1") | {"resources": {"VCPU": 4, "MEMORY_MB": 1000}}
    node |= {"allocation_ratios": {"VCPU": 2}, "reserved": {"MEMORY_MB": 100}}
    flavors = [SMALL | {"vcpus": 1}, {"name": "busy", "vcpus": 3, "ram": 1}]
    flavors.append({"name": "wide", "vcpus": 5, "ram": 1})
    path = save(
        {"hosts": [node], "flavors": flavors, "servers": [server("s", "r1-h1")]}
    )

    assert command("capacity", "--cloud", path, "-f", "json").json == {
        "flavors": [
            {"name": "small", "fits": 3, "exact": True, "limit": "MEMORY_MB"},
            {"name": "busy", "fits": 2, "exact": True, "limit": "VCPU"},
            {
                "name": "wide",
                "fits": 0,
                "exact": True,
                "limit": "no host in service suits it",
            },
        ]
    }
    table = command("capacity", "--cloud", path, "--flavor", "busy", "--by", "rack").out
    assert "busy, by rack" in table and "small" not in table


@pytest.mark.parametrize(
    ("words", "fits", "limit"),
    [
        ("", 24, "MEMORY_MB"),
        ("--hint holistic:rack=anti-affinity", 3, "holistic:rack=anti-affinity"),
        ("--hint holistic:rack=affinity", 8, "holistic:rack=affinity"),
        ("--hint holistic:rack=spread", 24, "MEMORY_MB"),
        ("--hint holistic:rack:in=r1,r2", 16, "holistic:rack:in"),
        ("--group-policy anti-affinity", 6, "the group's anti-affinity policy"),
        ("--hint holistic:rack=affinity --hint holistic:size=9", 0, "holistic:size"),
        ("--survive rack", 16, "the room to lose rack r1"),
        ("--survive host", 20, "the room to lose host r1-h1"),
        ("--survive rack --hint holistic:rack=anti-affinity", 2, None),
        ("--survive rack --hint holistic:rack=affinity", 8, None),
    ],
)
def test_rules_and_failover_room_lower_the_count(count, words, fits, limit):
    found = count(EMPTY, *words.split())

    assert (found["fits"], found["exact"]) == (fits, True)
    assert limit in (None, found["limit"])


def test_an_existing_group_and_a_named_server_count(count):
    servers = members("r1-h1", id=UUID, project="shop")
    cloud = EMPTY | {"groups": [group("rack=anti-affinity")], "servers": servers}

    assert count(cloud, "--hint", "group=g")["fits"] == 2
    assert count(cloud, "--hint", f"holistic:rack:same_as={UUID}")["fits"] == 7
    assert count(cloud, "--hint", f"different_host={UUID}")["fits"] == 20


def test_the_schedulers_settings_and_policies_count(count, save):
    crowded = """
        error(h) :- holistic:inventories(h, _, _),
            count { s : nova:servers(id=s, host_id=h) } > 3
    """

    assert count(EMPTY | {"scheduler": {"max_racks_per_project": 2}})["fits"] == 16
    found = count(EMPTY, "--policy", save(crowded, "p.dl"))
    assert (found["fits"], found["exact"]) == (18, True) and "policy" in found["limit"]


@pytest.mark.parametrize(
    "fields",
    [{"enabled": False}, {"up": False}, {"cell_disabled": True}, {"max_instances": 0}],
)
def test_a_host_that_takes_no_boot_adds_nothing(count, fields):
    assert count(EMPTY | {"hosts": [host("a"), host("b", **fields)]})["fits"] == 4


def test_what_was_not_judged_makes_an_upper_bound(count):
    numa = SMALL | {"extra_specs": {"hw:numa_nodes": "2"}}
    shared = [host("a", hypervisor_type="QEMU")]
    own_too = [host("a", shares_disk=True)]
    own_too[0]["resources"] = own_too[0]["resources"] | {"DISK_GB": 10}

    for cloud in (
        EMPTY | {"flavors": [numa]},
        EMPTY | {"scheduler": {"constraints": ["not_installed"]}},
        {"hosts": shared, "flavors": [SMALL | {"disk": 10}]},
        {"hosts": own_too, "flavors": [SMALL | {"disk": 10}]},
    ):
        found = count(cloud)
        assert found["bound"] == "upper" and found["fits"] and not found["exact"]


def test_a_search_that_is_cut_short_makes_a_lower_bound(count, monkeypatch):
    monkeypatch.setattr(Engine, "run", lambda *_: SolveStatus.UNKNOWN)

    found = count(EMPTY, "--hint", "holistic:rack=affinity")

    assert found["bound"] == "lower" and found["fits"] <= 8 <= found["at_most"]


def test_nothing_fits_while_a_rack_cannot_be_lost(count):
    cloud = EMPTY | {
        "groups": [group(policy="affinity")],
        "servers": members("r2-h1", "r2-h1"),
    }

    found = count(cloud, "--survive", "rack")

    assert (found["fits"], found["limit"]) == (0, "rack r2 cannot be lost even now")


def test_the_check_of_a_large_group_ends_at_the_time_limit(count, monkeypatch):
    """The clock is the number of evacuations: each takes a second."""
    evacuations, evacuate = [], SurvivalCheck.evacuate

    def counted(check, server, **keywords):
        evacuations.append(server)
        return evacuate(check, server, **keywords)

    monkeypatch.setattr(SurvivalCheck, "evacuate", counted)
    fake_time = SimpleNamespace(monotonic=evacuations.__len__, sleep=lambda _: None)
    monkeypatch.setattr(clock, "time", fake_time)
    cloud = EMPTY | {"flavors": [{"name": "tiny", "ram": 20}]}

    found = count(
        cloud, "--survive", "rack", "--hint", "holistic:rack=spread", "--time-limit", 90
    )

    assert len(evacuations) <= 91
    assert found["bound"] == "lower" and 0 < found["fits"] < 200 == found["at_most"]


def test_no_bare_metal_server_survives(count):
    node = {"resources": {"CUSTOM_IRON": 1}}
    nodes = [host(f"r{n % 3}-h1", node=f"n{n}") | node for n in range(6)]
    flavor = {"name": "iron", "extra_specs": {"resources:CUSTOM_IRON": "1"}}

    found = count({"hosts": nodes, "flavors": [flavor]}, "--survive", "rack")

    assert found["fits"] == 0 and "bare metal" in found["limit"]


def test_servers_can_follow_the_one_that_same_host_names(count):
    cloud = EMPTY | {"servers": [server("s", "r1-h1", id=UUID)]}

    found = count(cloud, "--survive", "rack", "--hint", f"same_host={UUID}")

    assert (found["fits"], found["exact"]) == (3, True)


def test_failover_room_is_kept_for_a_server_whose_numa_fit_is_unknown(count):
    numa = server("s", "r1-h1", 250, extra_specs={"hw:numa_nodes": "2"})

    found = count(EMPTY | {"servers": [numa]}, "--survive", "rack")

    assert (found["fits"], found["bound"]) == (15, "upper")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("capacity --flavor smal", "did you mean 'small'"),
        ("capacity --hint holistic:rack=sprad", "Did you mean spread"),
        ("capacity --hint holistic:rack:in=r9", "no rack is named"),
        (
            "capacity --hint holistic:rack=spread --group-policy affinity",
            "contradiction",
        ),
        ("capacity --hint group=none", "0 groups"),
        ("capacity --by rak", "did you mean rack"),
        ("rebalance --make-room small", "FLAVOR=N"),
        ("rebalance --make-room small=0", "FLAVOR=N"),
        ("rebalance --make-room big=1", "no flavor"),
        ("rebalance --make-room small=1 --consolidate", "not allowed with"),
    ],
)
def test_bad_input(command, save, words, message):
    result = command(*words.split(), "--cloud", save(EMPTY))

    assert result.status == 2 and message in result.err and not result.out


def scattered(racks):
    names = [f"r{n}-h1" for n in range(racks)]
    servers = [server(f"s{n}", on, 300) for n, on in enumerate(names)]
    return {"hosts": hosts(*names), "flavors": [LARGE], "servers": servers}


@pytest.mark.parametrize("size", [6, 300])
def test_room_is_made_in_the_fewest_moves(rebalance, count, size):
    done = rebalance(scattered(size), "--make-room", "large=4")

    assert count(scattered(size))["fits"] == 0 and count(done.cloud)["fits"] == 4
    assert done.plan["mending_moves"] == {"reached": 4, "bound": 4}
    assert not rebalance(done.cloud, "--make-room", "large=4").moves


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["large=5"], "they need 4,500 MEMORY_MB, and the cloud has 4,200 free"),
        (["large=3", "--max-moves", "2"], "the moves that were found make it 2"),
    ],
)
def test_nothing_moves_unless_all_then_fit(rebalance, either_way, words, reason):
    done = rebalance(scattered(6), "--make-room", *words)

    assert not done.moves and reason in done.reasons["large"]


def test_no_room_is_made_where_a_policy_forbids_the_flavor(rebalance, either_way):
    policy = (
        'error(s) :- nova:servers(id=s, flavor_id="large", host_id=h), h != "r4-h1"'
    )

    done = rebalance(scattered(6), "--make-room", "large=1", policy=policy)

    assert [name for name, *_ in done.moves] == ["s4"]
