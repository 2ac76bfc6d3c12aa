"""The planner goes by the scheduler's answers, settings and plugins in a cloud file."""

import pytest

from tests.rebalance.helpers import host, hosts, members, rack, server
from tests.tools.helpers import group

pytestmark = pytest.mark.usefixtures("either_way")

#: More empty hosts than any neighbourhood has, or any number of tries would get past.
MANY = [f"r9-h{n}" for n in range(80)]
A, B = (f"00000000-0000-4000-8000-00000000000{n}" for n in (1, 2))


def test_a_groups_only_member_is_drained_past_unlabelled_hosts(rebalance):
    unlabelled = [host(name) | {"topology": {"zone": "az1"}} for name in MANY]
    cloud = {
        "hosts": [*hosts("r1-h1", "r2-h1"), *unlabelled],
        "groups": [group("rack=spread", policy="anti-affinity")],
        "servers": [*members("r1-h1"), server("x", "r2-h1", 500)],
    }

    assert rebalance(cloud, "--drain", "r1-h1").moves == [("g0", "r1-h1", "r2-h1")]


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param({"only": ["usual"]}, id="an image needs a trait"),
        pytest.param({"excluded": ["other"]}, id="the emptiest rack is isolated"),
    ],
)
def test_a_server_goes_only_where_the_scheduler_said_it_may(rebalance, answer):
    cloud = {
        "hosts": [
            *hosts("r1-h1", "r2-h1", host_class="usual"),
            *hosts(*MANY, host_class="other"),
        ],
        "eligibility": [{"name": "e", **answer}],
        "servers": [server("s", "r1-h1", eligibility="e"), server("x", "r2-h1", 800)],
    }

    done = rebalance(cloud, "--drain", "r1-h1")
    assert done.moves == [("s", "r1-h1", "r2-h1")] and "left_out" not in done.plan

    cloud["servers"][1] = server("x", "r2-h1", 950, immovable="locked")
    assert list(rebalance(cloud, "--drain", "r1-h1").reasons) == ["s"]


def test_other_aggregates_are_avoided_only_without_the_schedulers_answer(rebalance):
    unlike = host("r3-h1", host_class="c", properties={"colour": "red"})
    cloud = {
        "hosts": [*hosts("r1-h1", "r2-h1", host_class="c"), unlike],
        "servers": [server("s", "r1-h1"), server("x", "r2-h1", 800)],
    }
    assert rebalance(cloud, "--drain", "r1-h1").end["s"] == "r2-h1"

    cloud["eligibility"] = [{"name": "e"}]
    cloud["servers"][0]["eligibility"] = "e"
    assert rebalance(cloud, "--drain", "r1-h1").end["s"] == "r3-h1"


def test_a_host_takes_no_more_servers_than_nova_allows(rebalance):
    cloud = {
        "hosts": [host("r1-h1"), *hosts("r2-h1", "r2-h2", max_instances=2)],
        "servers": [*members(*["r1-h1"] * 4, group=None), server("x", "r2-h1")],
    }

    done = rebalance(cloud, "--drain", "r1-h1")

    assert len(done.moves) == 3 and len(done.reasons) == 1


def test_a_member_of_a_split_affinity_group_joins_the_others(rebalance):
    cloud = {
        "hosts": hosts("r1-h1", "r2-h1", *MANY),
        "groups": [group(policy="affinity")],
        "servers": members("r1-h1", "r2-h1"),
    }

    assert rebalance(cloud, "--drain", "rack=r1").moves == [("g0", "r1-h1", "r2-h1")]


def test_a_group_with_a_host_affinity_hint_leaves_a_drained_host_together(rebalance):
    cloud = {
        "hosts": hosts("r1-h1", *MANY),
        "groups": [group("host=affinity", policy="soft-affinity")],
        "servers": members("r1-h1", "r1-h1"),
    }

    done = rebalance(cloud, "--drain", "r1-h1")

    assert len(done.moves) == 2 and done.end["g0"] == done.end["g1"]


def test_no_server_changes_zone_if_volumes_cannot(rebalance):
    cloud = {
        "scheduler": {"cross_az_attach": False},
        "hosts": [host("r1-h1"), host("r2-h1", zone="az2")],
        "servers": [server("s", "r1-h1")],
    }

    assert list(rebalance(cloud, "--drain", "r1-h1").reasons) == ["s"]


def with_relaxed_group(rule, names, places, relaxed=("g",), **fields):
    return {
        "scheduler": {"relaxed_groups": list(relaxed)},
        "hosts": hosts(*names.split()),
        "groups": [group(*rule.split(), **fields), group(name="other")],
        "servers": members(*places.split()),
    }


@pytest.mark.parametrize(
    ("rule", "names", "places", "destination"),
    [
        ("rack=anti-affinity", "r1-h1 r2-h1 r2-h2", "r1-h1 r2-h1", "r2-h2"),
        ("rack=affinity", "r1-h1 r1-h2 r2-h1", "r1-h1 r1-h2", "r2-h1"),
    ],
)
def test_a_drain_breaks_a_relaxed_groups_rule_and_says_so(
    rebalance, command, save, rule, names, places, destination
):
    cloud = with_relaxed_group(rule, names, places, policy="anti-affinity")

    done = rebalance(cloud, "--drain", "r1-h1")
    table = command("rebalance", "--cloud", save(cloud), "--drain", "r1-h1").out

    assert done.moves == [("g0", "r1-h1", destination)]
    assert done.plan["moves"][0]["relaxed"] == [f"holistic:{rule}"]
    assert done.reasons == {"g": "relaxed_groups lets the drain break it"}
    assert f"g0 breaks holistic:{rule}, as relaxed_groups allows." in table

    cloud["scheduler"] = {"relaxed_groups": ["other"], "relax_rules_on_evacuate": True}
    assert rebalance(cloud, "--drain", "r1-h1").moves == []


def test_a_relaxed_rule_is_kept_if_another_server_can_make_room(rebalance):
    cloud = with_relaxed_group("rack=anti-affinity", "r1-h1 r2-h1 r3-h1", "r1-h1 r2-h1")
    cloud["hosts"].append(host("r2-h2"))
    cloud["servers"].append(server("x", "r3-h1", 950))

    done = rebalance(cloud, "--drain", "r1-h1")

    assert done.end["g0"] == "r3-h1" and not done.reasons
    assert not any("relaxed" in move for move in done.plan["moves"])


def test_novas_policy_is_never_relaxed(rebalance):
    cloud = with_relaxed_group(
        "rack=anti-affinity", "r1-h1 r2-h1", "r1-h1 r2-h1", policy="anti-affinity"
    )

    assert rebalance(cloud, "--drain", "r1-h1").moves == []


def test_only_a_drain_breaks_a_relaxed_rule(rebalance):
    cloud = with_relaxed_group("rack=anti-affinity", "r1-h1 r2-h1", "r1-h1 r2-h1")
    policy = 'error(s) :- nova:servers(id=s, host_id="r1-h1")'

    assert rebalance(cloud, "--consolidate").moves == []
    assert rebalance(cloud, policy=policy).moves == []


def test_a_relaxed_group_overloads_no_uplink(rebalance):
    cloud = with_relaxed_group("rack=affinity", "r2-h1", "r1-h1 r1-h2")
    limited = {"memory": 100, "properties": {"uplink_mbps": "100"}}
    cloud["hosts"] += hosts("r1-h1", "r1-h2", **limited)
    cloud["links"] = [{"roles": [["g0"], ["g1"]], "mbps": 500}]

    assert rebalance(cloud, "--drain", "r1-h1").moves == []


def with_rack_limit(most, *places):
    return {
        "scheduler": {"max_racks_per_project": most},
        "hosts": hosts("r1-h1", "r1-h2", "r2-h1", *MANY),
        "servers": members(*places, group=None, project="p"),
    }


def test_a_project_stays_within_its_racks(rebalance):
    cloud = with_rack_limit(1, "r1-h1", "r1-h2")
    cloud["servers"].append(server("x", "r1-h2", 700))

    assert rebalance(cloud, "--drain", "r1-h1").moves == [("None0", "r1-h1", "r1-h2")]


def test_a_project_that_cannot_leave_its_rack_holds_up_no_other(rebalance):
    cloud = with_rack_limit(1, "r1-h1", "r1-h1")
    cloud["servers"].append(server("x", "r1-h1"))

    done = rebalance(cloud, "--drain", "rack=r1")

    assert [name for name, *_ in done.moves] == ["x"] and len(done.reasons) == 2


def test_a_project_with_one_rack_to_spare_moves_into_one(rebalance):
    cloud = with_rack_limit(2, "r1-h1", "r1-h1", "r1-h1", "r1-h2")
    cloud["hosts"] = [host("r1-h1"), host("r1-h2", 100)]
    cloud["hosts"] += hosts(*(f"r{n}-h1" for n in range(2, 30)), memory=200)
    cloud["hosts"].append(host("r29-h2", 100))

    done = rebalance(cloud, "--drain", "r1-h1")

    assert not done.reasons and set(map(rack, done.end.values())) == {"r1", "r29"}


def test_a_project_that_is_over_its_limit_already_is_left_alone(rebalance):
    done = rebalance(with_rack_limit(1, "r1-h1", "r2-h1"))

    assert not done.moves and not done.reasons


@pytest.fixture
def third_party(tmp_path, monkeypatch):
    (info := tmp_path / "third_party-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: third-party\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[nova_holistic.constraints]\n"
        "certified = tests.rebalance.constraints:Certified\n"
        "alone = tests.rebalance.constraints:Alone\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("stevedore.extension.ExtensionManager.ENTRY_POINT_CACHE", {})


def with_certified_hosts(*servers):
    """Each project has one other host that it may use, which is the fullest."""
    projects = sorted({each["project"] for each in servers})
    certified = [host(f"r2-{p}", properties={"certified": p}) for p in projects]
    ballast = [server(e["name"], e["name"], 500, immovable="locked") for e in certified]
    return {
        "scheduler": {"constraints": ["certified"]},
        "hosts": [*hosts("r1-h1", *MANY), *certified],
        "servers": [*servers, *ballast],
    }


@pytest.mark.usefixtures("third_party")
@pytest.mark.slow
class TestAThirdPartyConstraint:
    def test_a_drain_finds_the_hosts_that_it_allows(self, rebalance):
        cloud = with_certified_hosts(*(server(p, "r1-h1", project=p) for p in "abcdef"))

        done = rebalance(cloud, "--drain", "r1-h1")

        assert sorted(done.moves) == [(p, "r1-h1", f"r2-{p}") for p in "abcdef"]

    def test_a_repair_finds_them(self, rebalance):
        cloud = with_certified_hosts(*members("r1-h1", "r1-h1", project="a"))
        cloud["groups"] = [group("rack=anti-affinity")]

        assert [to for *_, to in rebalance(cloud).moves] == ["r2-a"]

    def test_consolidation_finds_them(self, rebalance):
        cloud = with_certified_hosts(*(server(p, "r1-h1", project=p) for p in "ab"))
        cloud["servers"] += [server(n, n, 700, immovable="locked") for n in MANY[:30]]

        done = rebalance(cloud, "--consolidate")

        assert sorted(done.moves) == [(p, "r1-h1", f"r2-{p}") for p in "ab"]

    def test_a_server_that_it_allows_nowhere_holds_up_no_other(self, rebalance):
        cloud = with_certified_hosts(server("a", "r1-h1", project="a"))
        cloud["servers"].append(server("z", "r1-h1", project="z"))

        done = rebalance(cloud, "--drain", "r1-h1")

        assert done.moves == [("a", "r1-h1", "r2-a")] and list(done.reasons) == ["z"]

    def test_it_may_depend_on_the_plans_earlier_moves(self, rebalance):
        cloud = {
            "scheduler": {"constraints": ["alone"]},
            "hosts": hosts("r1-h1", *MANY[:9]),
            "servers": members(*["r1-h1"] * 9, group=None, project="p"),
        }

        assert sorted(rebalance(cloud, "--drain", "r1-h1").end.values()) == MANY[:9]


def test_novas_different_host_hint_is_kept(rebalance):
    hinted = server("a", "r1-h1", id=A, hints={"different_host": [B]})
    cloud = {
        "hosts": hosts("r1-h1", "r2-h1", "r3-h1"),
        "servers": [hinted, server("b", "r2-h1", id=B), server("x", "r3-h1", 800)],
    }
    assert rebalance(cloud, "--drain", "r1-h1").moves == [("a", "r1-h1", "r3-h1")]

    cloud["scheduler"] = {"enabled_filters": ["ComputeFilter"]}
    assert rebalance(cloud, "--drain", "r1-h1").moves == [("a", "r1-h1", "r2-h1")]


def test_novas_same_host_hint_is_kept(rebalance):
    hinted = server("a", "r1-h1", id=A, hints={"same_host": [B]})
    cloud = {
        "hosts": hosts("r1-h1", *MANY),
        "servers": [hinted, server("b", "r1-h1", id=B)],
    }

    done = rebalance(cloud, "--drain", "r1-h1")

    assert [name for name, *_ in done.moves] == ["b", "a"]
    assert done.end["a"] == done.end["b"]


@pytest.mark.parametrize("room", [1000, 1])
def test_the_plan_says_what_it_left_out(rebalance, command, save, room):
    cloud = {
        "scheduler": {"constraints": ["not_installed"]},
        "hosts": [host("r1-h1"), host("r2-h1", room)],
        "servers": [server("s", "r1-h1", extra_specs={"hw:cpu_policy": "dedicated"})],
    }

    plan = rebalance(cloud, "--drain", "r1-h1").plan
    table = command("rebalance", "--cloud", save(cloud), "--drain", "r1-h1").out

    assert [each["what"] for each in plan["left_out"]] == ["plugin", "extra-spec"]
    assert "not_installed" in table and "hw:cpu_policy" in table
    assert table.endswith("Left out: 2.\n")


def named_by_a_newer_server(*other_hosts):
    apart = {"holistic:rack:different_from": A}
    return {
        "hosts": hosts("r1-h1", "r2-h1", "r2-h2", *other_hosts),
        "servers": [
            server("old", "r1-h1", id=A),
            server("new", "r2-h1", id=B, hints=apart, immovable="locked"),
        ],
    }


def test_a_server_is_not_drained_to_beside_one_that_names_it(rebalance):
    cloud = named_by_a_newer_server("r3-h1")
    cloud["servers"].append(server("x", "r3-h1", 800, immovable="locked"))
    assert rebalance(cloud, "--drain", "r1-h1").end["old"] == "r3-h1"

    assert rebalance(named_by_a_newer_server(), "--drain", "r1-h1").reasons == {
        "old": "holistic:rack:different_from of new rules out each host with room "
        "for old"
    }


def test_a_server_is_not_evacuated_to_beside_one_that_names_it(command, save):
    path = save(named_by_a_newer_server())

    (refusal,) = command("simulate", path, "--fail", "r1-h1", "-f", "json").json[
        "refusals"
    ]
    audit = command("audit", "--cloud", path, "--survive", "rack", "-f", "json").json

    assert refusal["rules"] == ["another server's holistic:rack:different_from"]
    assert "different_from of new" in audit["findings"][0]["message"]


def test_a_stored_rule_is_mended_and_the_hint_that_it_beats_is_not(rebalance):
    cloud = {
        "hosts": hosts("r1-h1", "r2-h1"),
        "groups": [group("rack=affinity") | {"rules": {"rack": "anti-affinity"}}],
        "servers": members("r1-h1", "r1-h1"),
    }

    done = rebalance(cloud)

    assert done.plan["mended"] == ["g: holistic:rack=anti-affinity"]
    assert len(done.moves) == 1 and not done.reasons
