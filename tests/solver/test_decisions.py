"""Batches, look-ahead, moves and refusals, as worked examples."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from nova_holistic.model.plan import Method, Verdict
from nova_holistic.model.problem import Binding, Kind, Preference, Request, RequestRole
from nova_holistic.solver.engine import Engine
from tests.solver.clouds import Capped, Cloud, hosts_of, racks_of, solver

SOLVER = solver(time_limit=120)


def favouring(cloud, *names):
    return Preference({cloud.hosts[name]: 100.0 for name in names})


def causes_of(plan):
    (refusal,) = plan.refused.values()
    return [cause.rule for cause in refusal.causes]


def test_a_lone_server_needs_no_solver(monkeypatch):
    monkeypatch.delattr(Engine, "run")
    cloud = Cloud(a=[4], b=[4])
    kind = cloud.kind(cloud.group("rack=spread", on=["a1"]))

    plan = SOLVER.solve(cloud.problem(Request(kind)))

    assert (hosts_of(plan), plan.method) == (["b1"], Method.ENUMERATION)


def test_mixed_flavors_are_packed_together():
    # Placed first and alone, the small server would take the only big host.
    cloud = Cloud(a=[8], b=[2])
    group = cloud.group(policy="anti-affinity")
    small = Request(cloud.kind(group, 1, preference=favouring(cloud, "a1")))
    big = Request(cloud.kind(group, 8))

    plan = SOLVER.solve(cloud.problem(small, big))

    assert (hosts_of(plan, small), hosts_of(plan, big)) == (["b1"], ["a1"])


def test_where_not_all_fit_the_older_are_placed():
    cloud = Cloud(a=[8], b=[8])
    group = cloud.group("rack=anti-affinity")
    requests = [Request(cloud.kind(group, vcpus)) for vcpus in (3, 2, 1)]

    plan = SOLVER.solve(cloud.problem(*requests))

    assert list(plan.refused) == requests[2:]
    assert causes_of(plan) == ["holistic:rack=anti-affinity"]


def test_a_waiting_member_is_planned_for_but_not_placed():
    cloud = Cloud(a=[8], b=[2])
    group = cloud.group(policy="anti-affinity")
    small = Request(cloud.kind(group, 1, preference=favouring(cloud, "a1")))
    waiting = Request(cloud.kind(group, 8), role=RequestRole.WAITING)

    assert hosts_of(SOLVER.solve(cloud.problem(small))) == ["a1"]
    assert hosts_of(SOLVER.solve(cloud.problem(small, waiting))) == ["b1"]


def test_a_waiting_member_never_costs_a_request_its_place():
    cloud = Cloud(a=[8])
    kind = cloud.kind(cloud.group(policy="anti-affinity"))

    plan = SOLVER.solve(
        cloud.problem(Request(kind), Request(kind, role=RequestRole.WAITING))
    )

    assert (hosts_of(plan), plan.refused) == (["a1"], {})


def test_a_size_takes_waiting_members_at_their_own_flavor():
    cloud = Cloud(a=[4])
    group = cloud.group()
    sized = Request(cloud.kind(group, 1), size=2)
    waiting = Request(cloud.kind(group, 4), role=RequestRole.WAITING)

    assert causes_of(SOLVER.solve(cloud.problem(sized, waiting))) == ["holistic:size"]


def test_an_impossible_size_does_not_sink_its_batch():
    cloud = Cloud(a=[4])
    kind = cloud.kind(cloud.group())
    greedy, modest = Request(kind, size=100), Request(kind, size=3)

    plan = SOLVER.solve(cloud.problem(greedy, modest))

    assert (list(plan.placed), causes_of(plan)) == ([modest], ["holistic:size"])


def test_only_the_rules_that_conflict_are_named():
    cloud = Cloud(a=[4, 4], b=[4, 4])
    group = cloud.group("rack=affinity", "zone:max_servers=9", policy="anti-affinity")

    plan = SOLVER.solve(cloud.problem(Request(cloud.kind(group), 3)))

    assert causes_of(plan) == [
        "the group's anti-affinity policy",
        "holistic:rack=affinity",
    ]


@pytest.mark.parametrize(
    ("rule", "others", "allowed"),
    [
        # The mover is on a1.
        ("rack=affinity", ["a2"], {"a2"}),
        ("rack=affinity", [], {"a2", "b1", "c1"}),
        ("rack=anti-affinity", ["b1"], {"a2", "c1"}),
        ("rack=anti-affinity", ["a2", "b1"], {"a2", "c1"}),
        ("rack=spread", ["b1", "b1"], {"a2", "c1"}),
        ("rack=anti-affinity", ["b1>c1"], {"a2"}),
        ("rack:max_domains=2", ["b1", "b1>c1"], {"a2", "b1", "c1"}),
        ("rack:min_domains=3", ["b1", "bare1"], {"a2", "c1"}),
    ],
)
def test_where_a_member_may_move(rule, others, allowed):
    cloud = Cloud(a=[4, 4], b=[4], c=[4], bare=[4])
    group = cloud.group(rule, on=others, policy="soft-affinity")

    def may_go_to(name):
        only = Binding("host", frozenset([name]), True, "test")
        kind = cloud.kind(group, source="a1", bindings=(only,))
        return bool(SOLVER.solve(cloud.problem(Request(kind))).placed)

    assert set(filter(may_go_to, cloud.hosts)) == allowed


@pytest.mark.parametrize(
    ("rule", "others", "chosen"),
    [
        # The mover is on a1. The weighers prefer a2, then b1, then c1.
        ("rack=anti-affinity", ["a2"], "b1"),
        ("rack=anti-affinity", ["c1"], "a2"),
        ("rack:max_servers=2", ["a2", "a2"], "b1"),
        ("rack:max_servers=2", ["a2"], "a2"),
        ("rack:min_domains=3", ["a2", "b1"], "c1"),
        ("rack:min_domains=2", ["a2", "b1"], "a2"),
        ("rack=affinity", ["c1"], "c1"),
        ("rack=affinity", ["a2", "b1", "c1", "c1"], "c1"),
        ("rack:max_domains=2", ["c1", "c1"], "a2"),
    ],
)
def test_a_move_mends_a_broken_rule_and_else_follows_the_weighers(rule, others, chosen):
    cloud = Cloud(a=[4, 4], b=[4], c=[4])
    group = cloud.group(rule, on=others, policy="anti-affinity")
    scores = {cloud.hosts["a2"]: 2.0, cloud.hosts["b1"]: 1.0}
    group = replace(group, max_per_host=9)
    kind = cloud.kind(group, source="a1", preference=Preference(scores))

    assert hosts_of(SOLVER.solve(cloud.problem(Request(kind)))) == [chosen]


@pytest.mark.parametrize(("cross_az_attach", "chosen"), [(True, "b1"), (False, "a2")])
def test_mending_changes_zone_only_if_volumes_may_follow(cross_az_attach, chosen):
    cloud = Cloud(a=[4, 4], b=[4])
    for name, host in cloud.hosts.items():
        host.labels["zone"] = name[0]
    group = cloud.group("zone=spread", on=["a2"], policy="soft-affinity")
    problem = cloud.problem(Request(cloud.kind(group, source="a1")))

    assert hosts_of(solver(cross_az_attach=cross_az_attach).solve(problem)) == [chosen]


@pytest.mark.parametrize(
    ("rules", "policy"), [(["rack=affinity"], "soft-affinity"), ([], "affinity")]
)
def test_two_racers_in_a_new_domain_do_not_excuse_each_other(rules, policy):
    cloud = Cloud(a=[4], b=[4])
    group = cloud.group(*rules, on=["a1", "b1"], policy=policy)

    def violation(group):
        request = Request(cloud.kind(group))
        return SOLVER.violation(
            cloud.problem(request), {request: request.kind.options[1:]}
        )

    racing = tuple(member._replace(may_vanish=True) for member in group.members)
    assert violation(replace(group, members=racing))
    assert not violation(group), "a rule that is broken for good gets no worse"


@pytest.fixture
def runs(monkeypatch):
    runs = Counter()
    run = Engine.run
    monkeypatch.setattr(Engine, "run", lambda *args: runs.update("n") or run(*args))
    return runs


def test_a_hosts_limit_is_learnt_once_for_all_its_options(runs):
    cloud = Cloud(a=[50] * 3)
    options = [replace(each) for each in cloud.kind().options for _ in range(8)]
    request = Request(Kind(options=tuple(options)), 7)

    plan = SOLVER.solve(cloud.problem(request, new_trial=partial(Capped, 2)))

    assert plan.refused[request].verdict is Verdict.NO_ROOM
    assert runs["n"] <= 5


def test_a_wish_orders_alternates_but_withholds_none():
    cloud = Cloud(a=[4, 4], b=[4])
    preference = Preference({cloud.hosts["a1"]: 2.0, cloud.hosts["b1"]: 1.0})
    request = Request(
        cloud.kind(cloud.group("rack=soft-spread"), preference=preference)
    )

    (assignment,) = SOLVER.solve(cloud.problem(request), alternates=2).placed[request]

    assert [option.host.name for option in assignment.alternates] == ["a2", "b1"]


def test_many_hosts_with_an_instance_cap_need_few_solves(runs):
    cloud = Cloud(a=[50] * 60)
    stacking = Preference({h: -n for n, h in enumerate(cloud.hosts.values())})
    request = Request(cloud.kind(preference=stacking), 50)

    plan = SOLVER.solve(cloud.problem(request, new_trial=partial(Capped, 1)))

    assert len(set(hosts_of(plan))) == 50
    assert runs["n"] <= 4


def test_evenness_is_exact_where_few_racks_take_most_servers():
    cloud = Cloud(a=[90], b=[90], **{rack: [1] for rack in "cdefghijkl"})
    kind = cloud.kind(
        cloud.group("rack=soft-spread"), preference=favouring(cloud, "a1")
    )

    racks = racks_of(SOLVER.solve(cloud.problem(Request(kind, 70))))

    assert (racks["a"], racks["b"]) == (30, 30)


def test_alternates_are_in_the_primarys_rack_and_cell_and_are_not_shared():
    cloud = Cloud(a=[4] * 6, b=[4] * 6)
    cloud.add("a7", 4, labels={"rack": "a"}, cell="other")
    group = cloud.group("rack=spread", policy="anti-affinity")
    kind = cloud.kind(group, preference=Preference({cloud.hosts["a7"]: -1.0}))
    request = Request(kind, 4)

    assignments = SOLVER.solve(cloud.problem(request), alternates=5).placed[request]

    offers = [[o.host for o in (a.option, *a.alternates)] for a in assignments]
    assert [len(hosts) for hosts in offers] == [3] * 4
    assert all(len({host.domain("rack") for host in hosts}) == 1 for hosts in offers)
    assert {host.name for hosts in offers for host in hosts} == set(cloud.hosts) - {
        "a7"
    }


def test_out_of_time_falls_back_on_a_greedy_plan():
    cloud = Cloud(a=[1], b=[4, 4], c=[4])
    group = cloud.group("rack=affinity", policy="anti-affinity")
    request = Request(cloud.kind(group, preference=favouring(cloud, "a1")), 2)

    plan = solver(time_limit=0).solve(cloud.problem(request))

    assert (hosts_of(plan), plan.method) == (["b1", "b2"], Method.GREEDY)


def test_out_of_time_is_never_reported_as_lack_of_room():
    # Both fit, but not in the order in which a greedy search tries them.
    cloud = Cloud(a=[4], b=[4])
    group = cloud.group()
    requests = [Request(cloud.kind(group, 2), 2), Request(cloud.kind(group, 4))]

    hurried = solver(time_limit=0).solve(cloud.problem(*requests))

    assert [each.verdict for each in hurried.refused.values()] == [Verdict.OUT_OF_TIME]
    assert not SOLVER.solve(cloud.problem(*requests)).refused


def test_a_wrong_answer_from_the_solver_is_caught(monkeypatch):
    run = Engine.run

    def all_at_their_bounds(engine, program, deadline):
        status = run(engine, program, deadline)
        for unknown in program.variables():
            unknown.varValue = unknown.upBound
        return status

    monkeypatch.setattr(Engine, "run", all_at_their_bounds)
    cloud = Cloud(a=[4, 4], b=[4])
    request = Request(cloud.kind(cloud.group("rack=anti-affinity")), 2)

    plan = SOLVER.solve(cloud.problem(request))

    assert (hosts_of(plan), plan.method) == (["a1", "b1"], Method.GREEDY)
