"""Hard rules count the alternates that members have been given; wishes do not."""

from dataclasses import replace

import pytest

from nova_holistic.model.groups import Member
from nova_holistic.model.problem import Preference, Request
from tests.solver.clouds import Cloud, hosts_of, solver

SOLVER = solver(time_limit=120)


def with_member(cloud, group, host, *alternates):
    member = Member(
        cloud.hosts[host], alternates=tuple(map(cloud.hosts.get, alternates))
    )
    return replace(group, members=(*group.members, member))


def offered(assignment):
    return [option.host.name for option in assignment.in_order]


def in_order(cloud):
    return Preference({host: -n for n, host in enumerate(cloud.hosts.values())})


@pytest.mark.parametrize(
    ("rules", "policy"),
    [((), "anti-affinity"), (("host:max_servers=1",), "soft-affinity")],
)
def test_neither_a_server_nor_its_alternates_use_a_members_alternate(rules, policy):
    cloud = Cloud(a=[4] * 5)
    group = with_member(cloud, cloud.group(*rules, policy=policy), "a1", "a2", "a4")
    request = Request(cloud.kind(group, preference=in_order(cloud)))

    (assignment,) = SOLVER.solve(cloud.problem(request), alternates=2).placed[request]

    assert offered(assignment) == ["a3", "a5"]


def test_a_wish_takes_a_members_alternate_to_be_free():
    cloud = Cloud(a=[4, 4])
    group = with_member(cloud, cloud.group("rack=affinity"), "a1", "a2")
    request = Request(cloud.kind(group, preference=in_order(cloud)))

    assert hosts_of(SOLVER.solve(cloud.problem(request))) == ["a2"]


def test_alternates_are_dropped_where_a_racer_is_or_may_go():
    cloud = Cloud(a=[4] * 4)
    group = cloud.group(policy="anti-affinity")
    request = Request(cloud.kind(group, preference=in_order(cloud)))
    (assignment,) = SOLVER.solve(cloud.problem(request), alternates=3).placed[request]
    raced = Request(replace(request.kind, group=with_member(cloud, group, "a2", "a4")))

    kept = SOLVER.keep_safe_alternates(cloud.problem(raced), {raced: [assignment]})

    assert offered(assignment) == ["a1", "a2", "a3", "a4"]
    assert offered(kept[raced][0]) == ["a1", "a3"]


def test_a_first_member_of_an_affinity_group_loses_its_alternates_to_a_racer():
    cloud = Cloud(a=[4] * 3)
    group = cloud.group(policy="affinity")
    request = Request(cloud.kind(group, preference=in_order(cloud)))
    (assignment,) = SOLVER.solve(cloud.problem(request), alternates=2).placed[request]
    raced = Request(replace(request.kind, group=with_member(cloud, group, "a1")))

    kept = SOLVER.keep_safe_alternates(cloud.problem(raced), {raced: [assignment]})

    assert len(assignment.alternates) == 2 and offered(kept[raced][0]) == ["a1"]
