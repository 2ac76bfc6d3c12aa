"""Nova's safety weighers outrank every wish, and give way to every hard rule."""

import pytest

from nova_holistic.model.plan import Method
from nova_holistic.model.problem import Preference, Request
from tests.solver.clouds import Cloud, hosts_of, racks_of, solver

SOLVER = solver(time_limit=120)


def risky(cloud, **risks):
    return Preference(risks={cloud.hosts[name]: risk for name, risk in risks.items()})


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("rule", ["rack=soft-spread", "rack=soft-affinity"])
def test_a_wish_gives_way_to_the_safest_host(rule, count):
    cloud = Cloud(a=[9, 9], b=[9], c=[9])
    on = ["b1"] if "spread" in rule else ["a1"]
    preference = risky(cloud, a1=1, a2=1, c1=2)
    kind = cloud.kind(cloud.group(rule, on=on), preference=preference)

    assert hosts_of(SOLVER.solve(cloud.problem(Request(kind, count)))) == ["b1"] * count


def test_so_it_does_when_the_solver_is_out_of_time():
    cloud = Cloud(a=[9], b=[9])
    kind = cloud.kind(cloud.group(), preference=risky(cloud, b1=1))

    plan = solver(time_limit=0).solve(cloud.problem(Request(kind, 2)))

    assert (plan.method, hosts_of(plan)) == (Method.GREEDY, ["a1", "a1"])


def test_a_hard_rule_takes_as_few_and_as_small_risks_as_it_can():
    cloud = Cloud(a=[9], b=[9], c=[9])
    group = cloud.group("rack:min_domains=2")
    kind = cloud.kind(group, preference=risky(cloud, b1=2, c1=1))

    assert racks_of(SOLVER.solve(cloud.problem(Request(kind, 4)))) == {"a": 3, "c": 1}


def test_alternates_are_the_safest_first():
    cloud = Cloud(a=[9, 9], b=[9])
    group = cloud.group("rack=soft-affinity", on=["a1"], policy="soft-affinity")
    request = Request(cloud.kind(group, preference=risky(cloud, a2=1)))

    (assignment,) = SOLVER.solve(cloud.problem(request), alternates=2).placed[request]

    assert [option.host.name for option in assignment.in_order] == ["a1", "b1", "a2"]


def test_without_wishes_a_small_multiplier_can_be_outvoted_as_under_nova():
    cloud = Cloud(a=[9, 9])
    failing = cloud.hosts["a2"]
    preference = Preference({failing: 1.0}, risks={failing: 1})

    plan = SOLVER.solve(cloud.problem(Request(cloud.kind(preference=preference))))

    assert hosts_of(plan) == ["a2"]
