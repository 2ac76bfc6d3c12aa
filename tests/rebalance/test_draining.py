"""A drain moves only what it needs, and says what holds each server that stays."""

from unittest import mock

import pytest

from nova_holistic.rebalance import stepping_aside
from tests.rebalance.helpers import HEADROOM, host, hosts, members, server
from tests.tools.helpers import group

pytestmark = pytest.mark.usefixtures("either_way")

DRAIN = ("--drain", "r1-h1")
THREE = hosts("r1-h1", "r2-h1", "r3-h1")


def padded(cloud, count):
    """With hosts that have a little room, and a server that can go nowhere."""
    names = [f"p{nth}-h1" for nth in range(count)]
    servers = [server(f"on-{name}", name, 950) for name in names]
    return cloud | {
        "hosts": cloud["hosts"] + hosts(*names),
        "servers": cloud["servers"] + servers,
    }


@pytest.mark.parametrize("padding", [0, 50, 500])
def test_a_server_steps_aside(rebalance, padding):
    servers = [server("big", "r1-h1", 800), server("small", "r2-h1", 300)]
    cloud = {
        "hosts": THREE,
        "servers": [*servers, server("fixed", "r3-h1", 700, immovable="locked")],
    }

    done = rebalance(padded(cloud, padding), *DRAIN)

    assert done.moves == [("small", "r2-h1", "r3-h1"), ("big", "r1-h1", "r2-h1")]


@pytest.mark.parametrize("padding", [0, 500])
def test_a_chain_of_servers_steps_aside(rebalance, padding):
    cloud = {
        "hosts": [*THREE[:2], host("r3-h1", 600), host("r4-h1", 300)],
        "servers": [
            server("a", "r1-h1", 900),
            server("b", "r2-h1", 600),
            server("c", "r3-h1", 300),
        ],
    }

    assert [name for name, *_ in rebalance(padded(cloud, padding), *DRAIN).moves] == [
        *"cba"
    ]


@pytest.mark.parametrize("padding", [0, 500])
def test_a_partner_steps_aside(rebalance, padding):
    cloud = {
        "hosts": [*THREE[:2], host("r3-h1", 200)],
        "groups": [group("rack=anti-affinity")],
        "servers": [
            server("g0", "r1-h1", 500, group="g"),
            server("g1", "r2-h1", 100, group="g"),
        ],
    }

    assert [name for name, *_ in rebalance(padded(cloud, padding), *DRAIN).moves] == [
        "g1",
        "g0",
    ]


def test_other_problems_wait_for_mend(rebalance, command, save):
    cloud = {
        "hosts": [*THREE, host("r4-h1")],
        "groups": [group(policy="anti-affinity")],
        "servers": [server("s", "r1-h1"), *members("r2-h1", "r2-h1")],
    }

    done = rebalance(cloud, *DRAIN)

    assert [name for name, *_ in done.moves] == ["s"] and done.plan[
        "other_problems"
    ] == 1
    assert "--mend" in command("rebalance", "--cloud", save(cloud), *DRAIN).out
    assert len(rebalance(cloud, *DRAIN, "--mend").moves) == 2


def test_no_other_server_moves_only_to_avoid_a_warning(rebalance):
    servers = [server("s", "r1-h1", 600, 600), server("other", "r2-h1", 300, 300)]
    cloud = {"hosts": [*THREE[:2], host("r3-h1", 500)], "servers": servers}

    assert rebalance(cloud, *DRAIN, *HEADROOM).moves == [("s", "r1-h1", "r2-h1")]


def methods(done):
    return {move["server"]: move.get("cold", False) for move in done.plan["moves"]}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), {"running": False, "stopped": True}),
        (("--cold", "never"), {"running": False}),
        (
            ("--cold", "all"),
            {"running": False, "stopped": True, "tpm": True, "shared": True},
        ),
    ],
)
def test_a_migration_is_cold_only_where_it_must_be_and_may_be(
    rebalance, words, expected
):
    tpm = {"hw:tpm_version": "2.0"}
    servers = [
        server("running", "r1-h1"),
        server("stopped", "r1-h1", status="SHUTOFF"),
        server("tpm", "r1-h1", extra_specs=tpm),
        server("shared", "r1-h1", not_evacuable="it has a share"),
        server("paused", "r1-h1", extra_specs=tpm, status="PAUSED"),
        server("cyborg", "r1-h1", extra_specs={"accel:device_profile": "fpga"}),
    ]

    done = rebalance({"hosts": THREE, "servers": servers}, *DRAIN, *words)

    assert methods(done) == expected
    assert done.reasons.keys() == {each["name"] for each in servers} - expected.keys()


def test_an_older_hypervisor_takes_only_what_no_newer_one_does(rebalance):
    versions = {"r1-h1": 2, "r2-h1": 1, "r3-h1": 2}
    cloud = {
        "hosts": [host(name, hypervisor_version=n) for name, n in versions.items()],
        "servers": [
            server("a", "r1-h1", 450),
            server("b", "r1-h1", 400),
            server("c", "r3-h1", 500),
        ],
    }
    cloud["servers"][2]["immovable"] = "locked"

    (remedy,) = rebalance(cloud, *DRAIN).remedies.values()
    assert "--cold all" in remedy
    assert sorted(methods(rebalance(cloud, *DRAIN, "--cold", "all")).values()) == [
        False,
        True,
    ]


def test_plain_rebalance_restarts_nothing_and_moves_no_stopped_server(rebalance):
    servers = members("r1-h1", "r1-h1", status="SHUTOFF")
    cloud = {
        "hosts": THREE,
        "groups": [group(policy="anti-affinity")],
        "servers": servers,
    }

    assert not rebalance(cloud).moves
    assert list(methods(rebalance(cloud, "--cold", "stopped")).values()) == [True]
    for each in servers:
        each |= {"status": "ACTIVE", "extra_specs": {"hw:tpm_version": "2.0"}}
    assert not rebalance(cloud, "--cold", "all").moves


FULL = [server(f"f{n}", f"r{n}-h1", 500 + 100 * n, immovable="locked") for n in (2, 3)]


@pytest.mark.parametrize(
    ("cloud", "words", "reason", "remedy"),
    [
        (
            {
                "groups": [group(policy="anti-affinity")],
                "servers": members("r1-h1", "r2-h1", "r3-h1"),
            },
            (),
            "the group's anti-affinity policy rules out each host with room for g0",
            "add or free a host",
        ),
        (
            {
                "groups": [group("rack=anti-affinity")],
                "servers": members("r1-h1", "r2-h1", "r3-h1"),
            },
            (),
            "holistic:rack=anti-affinity",
            "relaxed_groups",
        ),
        (
            {"servers": [server("g0", "r1-h1", 450), *FULL]},
            (),
            "the nearest, r2-h1, lacks 150 MEMORY_MB",
            "free 150 MEMORY_MB on r2-h1",
        ),
        (
            {"servers": [server("g0", "r1-h1", immovable="locked")]},
            (),
            "locked",
            "unlock",
        ),
        (
            {"servers": [server("g0", "r1-h1", status="SUSPENDED")]},
            (),
            "SUSPENDED",
            "resume",
        ),
        (
            {"servers": [server("g0", "r1-h1", extra_specs={"hw:tpm_version": "2.0"})]},
            (),
            "refused by Nova: it has a vTPM",
            "--cold all",
        ),
        (
            {
                "hosts": [THREE[0], host("r2-h1", zone="az2")],
                "servers": [server("g0", "r1-h1")],
            },
            ("--keep-zone",),
            "--keep-zone",
            "in that zone",
        ),
        (
            {"servers": [server("g0", "r1-h1")]},
            ("--max-moves", "0"),
            "limit of 0",
            "--max-moves",
        ),
    ],
)
def test_a_server_that_stays_has_its_cause_and_its_remedy(
    rebalance, cloud, words, reason, remedy
):
    done = rebalance({"hosts": THREE} | cloud, *DRAIN, *words)

    assert not done.moves
    assert reason in done.reasons["g0"] and remedy in done.remedies["g0"]


def test_an_overbooked_host_is_repaired(rebalance):
    servers = [
        *members("r1-h1", "r1-h1"),
        server("x", "r2-h1", 700),
        server("y", "r2-h1", 500),
    ]
    cloud = {
        "hosts": THREE,
        "groups": [group(policy="anti-affinity")],
        "servers": servers,
    }

    done = rebalance(cloud)

    assert len(done.moves) == 2 and done.end["y"] != "r2-h1" == done.end["x"]
    assert "r2-h1: overbooked host" in done.plan["mended"]


def test_an_overbooked_host_that_cannot_be_repaired_is_reported(rebalance):
    tight = host("r1-h1", properties={"ram_allocation_ratio": "0.5"})

    done = rebalance({"hosts": [tight], "servers": [server("s", "r1-h1", 600)]})

    assert list(done.reasons) == ["r1-h1"]


def test_servers_step_aside_from_an_overbooked_host(rebalance):
    cloud = {
        "hosts": [*THREE[:2], host("r3-h1", 600), host("r4-h1", 600)],
        "servers": [
            server("big", "r1-h1", 900),
            *members("r2-h1", "r2-h1", memory=600, group=None),
        ],
    }

    done = rebalance(cloud, *DRAIN)

    assert len(done.moves) == 3 and done.end["big"] == "r2-h1"


def test_the_cloud_is_not_surveyed_again_for_each_server_that_needs_room(
    rebalance, monkeypatch
):
    surveys = mock.Mock(wraps=stepping_aside.FreeableRoom)
    monkeypatch.setattr(stepping_aside, "FreeableRoom", surveys)
    names = [f"r{n}-h1" for n in range(2, 62)]
    cloud = {
        "hosts": [host("r1-h1", 9000), *hosts(*names)],
        "servers": [
            *(server(f"big{n}", "r1-h1", 800) for n in range(10)),
            *(server(f"on-{name}", name, 300) for name in names),
        ],
    }

    done = rebalance(cloud, *DRAIN)

    assert len(done.moves) == 20 and surveys.call_count == 1


OLDER = [host("r1-h1", hypervisor_version=2), host("r2-h1", hypervisor_version=1)]


@pytest.mark.parametrize(
    ("nodes", "fields"),
    [
        (OLDER, {"status": "PAUSED"}),
        ([host(f"r{n}-h1", hypervisor_type=f"type{n}") for n in (1, 2)], {}),
        (THREE, {"extra_specs": {"accel:device_profile": "fpga"}}),
    ],
)
def test_a_restart_is_not_suggested_where_it_would_not_help(rebalance, nodes, fields):
    cloud = {"hosts": nodes, "servers": [server("s", "r1-h1", **fields)]}

    assert not rebalance(cloud, *DRAIN, "--cold", "all").moves
    assert "--cold" not in rebalance(cloud, *DRAIN).remedies["s"]


def test_the_hypervisor_is_not_blamed_if_the_server_may_be_restarted(rebalance):
    cloud = {"hosts": OLDER, "servers": [server("s", "r1-h1", 450), FULL[0]]}

    done = rebalance(cloud, *DRAIN, "--cold", "all")

    assert done.remedies["s"].startswith("free 150 MEMORY_MB on r2-h1")


def test_servers_of_one_name_are_each_listed(command, save):
    servers = [server("s", "r1-h1", id=key, immovable="locked") for key in "ab"]
    path = save({"hosts": THREE, "servers": servers})

    assert "Not mended: 2." in command("rebalance", "--cloud", path, *DRAIN).out


def test_a_drain_starts_again_if_its_first_moves_leave_no_room(rebalance):
    """There is room for all only as 400 + 300 + 300, twice."""
    sizes = (400, 400, 300, 300, 300, 300)
    cloud = {
        "hosts": [host("r1-h1", 2000), *THREE[1:]],
        "servers": [server(f"s{n}", "r1-h1", size) for n, size in enumerate(sizes)],
    }

    done = rebalance(cloud, *DRAIN)

    assert len(done.moves) == 6 and not done.reasons


def test_the_rule_of_a_group_that_is_split_already_is_named(rebalance):
    cloud = {
        "hosts": [*THREE[:2], host("r1-h2", 50), host("r3-h1", up=False)],
        "groups": [group("rack=affinity")],
        "servers": members("r1-h1", "r3-h1"),
    }

    assert "holistic:rack=affinity" in rebalance(cloud, *DRAIN).reasons["g0"]
