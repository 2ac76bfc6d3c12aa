"""``simulate``."""

import uuid
from collections import Counter

import pytest

from tests.tools.helpers import EXAMPLE, group, host, members, racks


@pytest.fixture
def simulate(command, save):
    def run(*words, **cloud):
        result = command("simulate", save(cloud), "-f", "json", *words)
        assert result.status == bool(result.json["refusals"])
        hosts = [each["host"] for each in result.json["placements"]]
        return hosts, result.json["refusals"]

    return run


def shape(hosts):
    return sorted(Counter(name.partition("-")[0] for name in hosts).values())


def test_the_example(command):
    assert command("simulate", EXAMPLE, "-f", "json").json == {
        "placements": [{"server": "db-2", "host": "h3"}],
        "refusals": [],
    }
    assert "h3 [#####.....]  50% + db-2" in command("simulate", EXAMPLE).out


def test_a_group_is_one_batch(simulate):
    """One by one, the small member would take the only host for the large one."""
    small, large = members(None, None)
    large["resources"] = {"VCPU": 8}
    hosts = [host("r1-big"), host("r2-small", 2)]

    placed, _ = simulate(
        hosts=hosts, groups=[group(policy="anti-affinity")], servers=[small, large]
    )

    assert placed == ["r2-small", "r1-big"]


def test_those_that_do_not_fit_are_refused_with_the_rule(simulate):
    groups = [group("rack=anti-affinity")]

    placed, refusals = simulate(
        hosts=racks(2), groups=groups, servers=members(*[None] * 3)
    )

    assert shape(placed) == [1, 1]
    assert [(r["server"], r["rules"]) for r in refusals] == [
        ("g-2", ["holistic:rack=anti-affinity"])
    ]


def test_lone_servers_go_to_the_emptiest_host_until_none_has_room(simulate):
    hosts = [
        host("r1-a", 4),
        host("r1-b", 6),
        host("r1-c", enabled=False),
        host("r1-d", up=False),
    ]

    placed, (refusal,) = simulate(
        hosts=hosts, servers=members(*[None] * 4, group=None, vcpus=3)
    )

    assert placed == ["r1-b", "r1-a", "r1-b"]
    assert refusal["reason"] == "There are not enough hosts available."


def test_a_failed_racks_servers_are_placed_again(simulate, command):
    cloud = {"hosts": racks(3), "servers": members("r1-h1", "r2-h1", "r3-h1")}

    placed, _ = simulate(
        "--fail",
        "rack=r3",
        "--disable",
        "r1-h2",
        **cloud,
        groups=[group("rack=spread")],
    )
    assert placed == ["r2-h2"]

    # Kubernetes 115320.
    _, (refusal,) = simulate(
        "--fail", "rack=r3", **cloud, groups=[group("rack:min_domains=3")]
    )
    assert (refusal["from"], refusal["rules"]) == (
        "r3-h1",
        ["holistic:rack:min_domains=3"],
    )

    for typo, message in (
        ("rak=r1", "did you mean rack"),
        ("rack=r9", "no rack is named"),
    ):
        status, _, err = command("simulate", EXAMPLE, "--fail", typo)
        assert status == 2 and message in err


TARGET = str(uuid.uuid4())


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"zone": "az2"}, "r2-a"),
        ({"extra_specs": {"trait:CUSTOM_X": "required"}}, "r3-a"),
        ({"hints": {"holistic:rack:in": "r3"}}, "r3-a"),
        ({"hints": {"holistic:rack:same_as": TARGET}}, "r2-a"),
        ({"hints": {"holistic:rack": "spread"}}, "needs a server group"),
        ({"hints": {"holistic:rack": "spred"}, "group": "g"}, "Did you mean spread"),
        (
            {"hints": {"holistic:zone": "spread"}, "group": "g"},
            "differs from the group's",
        ),
        ({"hints": {"holistic:size": "21"}, "group": "g"}, "holistic:size"),
        ({"hints": {"holistic:size": "9999"}, "group": "g"}, "above the limit"),
    ],
)
def test_a_servers_own_wishes(simulate, fields, expected):
    hosts = [
        host("r1-a", 16),
        host("r2-a", 4, "az2"),
        host("r3-a", 4, traits=["CUSTOM_X"]),
    ]
    target = {"name": "target", "id": TARGET, "host": "r2-a"}
    server = {"name": "s", "resources": {"VCPU": 1}, **fields}

    placed, refusals = simulate(
        hosts=hosts, groups=[group("zone=affinity")], servers=[target, server]
    )

    assert expected in [*placed, *(each["reason"] for each in refusals)][0]


def test_evacuees_keep_to_their_cell_and_to_the_servers_that_they_name(simulate):
    hosts = [host(name, cell="one") for name in ("r1-a", "r2-a", "r3-a")]
    follower, leader = members("r1-a", "r1-a")
    follower["hints"], leader["id"] = {"holistic:rack:same_as": TARGET}, TARGET

    placed, _ = simulate(
        "--fail",
        "rack=r1",
        hosts=[*hosts, host("r4-a", 99, cell="two")],
        groups=[group()],
        servers=[follower, leader],
    )

    assert placed == ["r2-a", "r2-a"]


def test_a_large_cloud_is_searched_past_its_shortlist(simulate):
    """The index of room knows nothing of an aggregate's ratio."""
    hosts = racks(30, hosts=10)
    for each in hosts[:-20]:
        each["properties"] = {"cpu_allocation_ratio": "0.1"}
    groups = [group("rack=spread", policy="anti-affinity")]

    placed, refusals = simulate(
        hosts=hosts, groups=groups, servers=members(*[None] * 6)
    )

    assert not refusals and shape(placed) == [3, 3]
