"""``simulate``."""

import uuid
from collections import Counter

import pytest

from nova_holistic.solver.solver import Solver
from tests.decision.conftest import example_plugins
from tests.tools.helpers import EXAMPLE, group, host, members, racks

__all__ = ["example_plugins"]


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
        ({"hints": {"holistic:rack:in": "R3"}}, "r3-a"),
        ({"hints": {"same_host": TARGET}}, "r2-a"),
        ({"hints": {"holistic:rack:same_as": TARGET}}, "r2-a"),
        ({"hints": {"holistic:rack": "spread"}}, "needs a server group"),
        ({"hints": {"holistic:rack": "spred"}, "group": "g"}, "Did you mean spread"),
        (
            {"hints": {"holistic:zone": "spread"}, "group": "g"},
            "differs from the group's",
        ),
        ({"hints": {"holistic:size": "21"}, "group": "g"}, "holistic:size"),
        ({"hints": {"holistic:size": "9999"}, "group": "g"}, "above this cloud"),
    ],
)
def test_a_servers_own_hints(simulate, fields, expected):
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


def test_the_hint_of_a_filter_that_is_off_does_not_count(simulate):
    target = {"name": "target", "id": TARGET, "host": "r1-a"}
    (server,) = members(None, group=None, hints={"different_host": TARGET})
    cloud = {"hosts": [host("r1-a"), host("r1-b", 4)], "servers": [target, server]}

    assert simulate(**cloud)[0] == ["r1-b"]
    assert simulate(**cloud, scheduler={"enabled_filters": ["ComputeFilter"]})[0] == [
        "r1-a"
    ]


def test_a_host_builds_no_more_of_a_batch_than_max_io_ops(simulate):
    placed, _ = simulate(
        hosts=[host("r1-a", max_io_ops=2), host("r1-b", max_io_ops=2)],
        groups=[group(policy="soft-affinity")],
        servers=members(*[None] * 4),
    )

    assert sorted(placed) == ["r1-a", "r1-a", "r1-b", "r1-b"]


def test_an_affinity_pair_cannot_be_evacuated(simulate):
    """Whichever goes first, the other is still on the failed host."""
    placed, refusals = simulate(
        "--fail",
        "r1-h1",
        hosts=racks(2),
        groups=[group(policy="affinity")],
        servers=members("r1-h1", "r1-h1"),
    )

    assert not placed
    assert [each["rules"] for each in refusals] == [["the group's affinity policy"]] * 2


def test_no_evacuation_leaves_the_only_rack_with_its_extra_spec(simulate):
    ssd = {"aggregate_instance_extra_specs:ssd": "true"}
    hosts = [host(f"r1-{n}", 4, properties={"ssd": "true"}) for n in "ab"]
    cloud = {
        "hosts": [*hosts, host("r2-a")],
        "flavors": [{"name": "fast", "vcpus": 1, "extra_specs": ssd}],
        "servers": members("r1-a", group=None, flavor="fast"),
    }

    assert simulate("--fail", "r1-a", **cloud)[0] == ["r1-b"]
    assert simulate("--fail", "rack=r1", **cloud)[0] == []


def test_an_evacuation_goes_where_the_scheduler_says_that_its_image_may(simulate):
    """A snapshot has the scheduler's answer, and not the image's required trait."""
    placed, _ = simulate(
        "--fail",
        "r1-a",
        hosts=[
            host("r1-a", host_class="avx"),
            host("r1-b", 99, host_class="plain"),
            host("r1-c", host_class="avx"),
        ],
        eligibility=[{"name": "needs-avx", "only": ["avx"]}],
        servers=members("r1-a", group=None, eligibility="needs-avx"),
    )

    assert placed == ["r1-c"]


def test_an_evacuation_keeps_different_host(simulate):
    target = {"name": "a", "id": TARGET, "host": "r1-b"}
    (server,) = members("r1-a", group=None, hints={"different_host": TARGET})
    hosts = [host("r1-a"), host("r1-b", 99), host("r1-c")]

    placed, _ = simulate("--fail", "r1-a", hosts=hosts, servers=[target, server])

    assert placed == ["r1-c"]


def test_an_evacuee_may_stay_in_a_rack_that_is_over_its_share(simulate):
    placed, _ = simulate(
        "--fail",
        "r1-a",
        hosts=[host("r1-a"), host("r1-b"), host("r2-a", 1)],
        groups=[group("rack=spread")],
        servers=members("r1-a", "r1-b", "r1-b", "r2-a"),
    )

    assert placed == ["r1-b"]


@pytest.mark.parametrize(
    "scheduler", [{"relax_rules_on_evacuate": True}, {"relaxed_groups": ["g"]}]
)
def test_a_rule_is_relaxed_as_the_scheduler_would(command, save, scheduler):
    cloud = {
        "hosts": racks(2, hosts=1),
        "groups": [group("rack=anti-affinity")],
        "servers": members("r1-h1", "r2-h1"),
    }
    assert command("simulate", save(cloud), "--fail", "r1-h1").status == 1

    words = ("simulate", save(cloud | {"scheduler": scheduler}), "--fail", "r1-h1")

    (placement,) = command(*words, "-f", "json").json["placements"]
    assert placement["relaxed"] == ["holistic:rack=anti-affinity"]
    assert "Relaxes" in command(*words).out


def test_a_project_keeps_to_its_racks(simulate):
    placed, (refusal,) = simulate(
        scheduler={"max_racks_per_project": 1},
        hosts=[host("r1-a", 2), host("r2-a")],
        servers=members("r1-a", None, None, group=None, project="p"),
    )

    assert placed == ["r1-a"]
    assert refusal["rules"] == ["this cloud's rack limit per project"]


@pytest.mark.usefixtures("example_plugins")
def test_a_third_partys_constraint_counts(simulate):
    due = host("r1-b", 99, properties={"maintenance": "planned"})

    placed, _ = simulate(
        "--fail",
        "r1-a",
        scheduler={"constraints": ["no_maintenance"]},
        hosts=[host("r1-a"), due, host("r1-c")],
        servers=members("r1-a", None, group=None),
    )

    assert placed == ["r1-c", "r1-c"]


def sized(*vcpus, on="r1-a", **fields):
    return [
        {"name": f"s{nth}", "host": on, "resources": {"VCPU": each}, **fields}
        for nth, each in enumerate(vcpus)
    ]


@pytest.fixture
def fail(command, save):
    def run(*words, **cloud):
        return command(
            "simulate", save(cloud), "--fail", "r1-a", "-f", "json", *words
        ).json

    return run


def test_a_large_server_goes_before_a_small_one_takes_its_room(fail, command, save):
    cloud = {
        "hosts": [host("r1-a", 16), host("r1-b", 8), host("r1-c", 4)],
        "servers": sized(4, 8),
    }

    assert fail(**cloud) == {
        "placements": [
            {"server": "s1", "from": "r1-a", "host": "r1-b"},
            {"server": "s0", "from": "r1-a", "host": "r1-c"},
        ],
        "refusals": [],
        "order": ["s1", "s0"],
        "order_status": "found",
    }
    lines = command("simulate", save(cloud), "--fail", "r1-a").out.splitlines()
    assert ["1", "s1", "r1-a", "r1-b"] in map(str.split, lines)


#: Largest first, each to the emptiest host, these do not fit in two hosts of 6.
AWKWARD = {
    "hosts": [host("r1-a", 16), host("r1-b", 6), host("r1-c", 6)],
    "servers": sized(3, 3, 2, 2, 2),
}


def test_hosts_are_named_where_the_schedulers_own_choice_would_fail(fail):
    found = fail(**AWKWARD)

    hosts = {each["server"]: each["host"] for each in found["placements"]}
    assert found["order_status"] == "found" and len(hosts) == 5
    assert hosts["s0"] == hosts["s1"]


def test_a_search_that_is_cut_short_does_not_say_that_there_is_no_order(
    fail, command, save
):
    found = fail("--time-limit", "1e-9", **AWKWARD)

    assert found["order_status"] == "cut short" and len(found["refusals"]) == 1
    out = command(
        "simulate", save(AWKWARD), "--fail", "r1-a", "--time-limit", "1e-9"
    ).out
    assert "there may be one" in out


def test_there_is_no_order_if_the_room_is_in_the_wrong_pieces(fail):
    hosts = [host("r1-a", 99), *(host(f"r2-{n}", 5) for n in range(12))]

    found = fail(hosts=hosts, servers=sized(*[3] * 13, *[2] * 8))

    assert found["order_status"] == "none"


def test_a_server_that_cannot_go_does_not_end_the_search_for_the_rest(fail):
    found = fail(
        hosts=AWKWARD["hosts"],
        groups=[group(policy="affinity")],
        servers=[*AWKWARD["servers"], *members("r1-a", "r1-a")],
    )

    assert found["order_status"] == "none"
    assert [each["server"] for each in found["refusals"]] == ["g-0", "g-1"]


@pytest.mark.parametrize("rule", ["rack=anti-affinity", "rack:min_domains=12"])
def test_a_large_group_with_too_few_racks_left_is_seen_to_have_no_order(
    command, save, rule
):
    hosts = racks(12, hosts=5)
    for each in hosts[:15]:
        each["topology"]["zone"] = "lost"
    servers = members(*(f"r{rack}-h1" for rack in range(1, 11)), *["r1-h1"] * 2)
    cloud = {"hosts": hosts, "groups": [group(rule)], "servers": servers}

    found = command("simulate", save(cloud), "--fail", "zone=lost", "-f", "json").json

    assert found["order_status"] == "none"


def test_a_group_leaves_a_full_rack_only_if_no_host_is_named(fail):
    found = fail(
        hosts=[host("r1-a"), host("r1-b", 1), host("r2-a")],
        groups=[group("rack=affinity")],
        servers=members("r1-a", "r1-a", vcpus=2),
    )

    first, second = found["placements"]
    assert first["scheduler_chooses"] and "scheduler_chooses" not in second


def test_a_group_that_leaves_its_rack_is_offered_few_hosts(fail, monkeypatch):
    sizes, solve = [], Solver.solve

    def counted(self, problem, *others):
        sizes.extend(len(each.kind.options) for each in problem.requests)
        return solve(self, problem, *others)

    monkeypatch.setattr(Solver, "solve", counted)
    spare = [host(f"r{rack}-{nth}") for rack in range(2, 32) for nth in range(10)]

    found = fail(
        hosts=[host("r1-a"), *spare],
        groups=[group("rack=affinity")],
        servers=members("r1-a", "r1-a"),
    )

    assert shape(each["host"] for each in found["placements"]) == [2]
    assert max(sizes) < 50


def test_a_step_that_breaks_another_servers_different_host_says_so(command, save):
    target, avoiding = sized(1, 1)
    avoiding["hints"] = {"different_host": "s0"}
    file = save({"hosts": [host("r1-a"), host("r1-b")], "servers": [target, avoiding]})
    words = ("simulate", file, "--fail", "r1-a")

    first, second = command(*words, "-f", "json").json["placements"]

    assert (first["server"], second["breaks_hint_of"]) == ("s1", ["s1"])
    assert "breaks_hint_of" not in first
    assert "Breaks different_host of s1." in command(*words).out


def test_what_nova_will_not_evacuate_as_it_is(fail):
    paused, with_tpm = sized(1, 1)
    paused["status"], with_tpm["extra_specs"] = "PAUSED", {"hw:tpm_version": "2.0"}

    found = fail(hosts=[host("r1-a"), host("r1-b")], servers=[paused, with_tpm])

    assert [each["needs_reset"] for each in found["placements"]] == [True]
    assert ["TPM" in each["reason"] for each in found["refusals"]] == [True]
    assert found["order_status"] == "none"


def test_a_small_cloud_weighs_no_more_hosts_than_a_large_one(simulate, monkeypatch):
    offered, solve = [], Solver.solve

    def counted(solver, problem, alternates):
        offered[-1] += sum(len(kind.options) for kind in problem.kinds)
        return solve(solver, problem, alternates)

    monkeypatch.setattr(Solver, "solve", counted)
    for count in (5, 50):
        offered.append(0)
        servers = members("r1-h1", "r1-h2", group=None)
        words = ("--fail", "rack=r1", "--policy", "memory-headroom")
        simulate(*words, hosts=racks(count, hosts=40), servers=servers)

    assert offered[0] <= offered[1]
