"""The optional constraints and costs, each shown changing a placement."""

import pytest

from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.groups import Member
from nova_holistic.model.plan import Verdict
from nova_holistic.model.problem import Preference, Request
from tests.solver.clouds import Cloud, hosts_of, racks_of, solver


@pytest.mark.parametrize(
    ("values", "fits"),
    [
        ([], 30),
        (["2"], 14),
        (["2.0", "1"], 6),
        (["16"], 30),
        (["0", "-1", "nan", "inf", "lots"], 30),
    ],
)
def test_an_aggregate_tightens_a_ratio_and_never_loosens_it(values, fits):
    cloud = Cloud()
    cloud.add("h", 32, used=2, properties={"cpu_allocation_ratio": frozenset(values)})

    def solve(count):
        request = Request(cloud.kind(), count)
        return solver().solve(cloud.problem(request, physical=lambda resource: 8))

    assert solve(fits).placed
    assert [r.verdict for r in solve(fits + 1).refused.values()] == [Verdict.NO_ROOM]


def test_a_project_is_held_to_its_racks():
    cloud = Cloud(a=[2], b=[2], c=[2], bare=[9])
    existing = {"shop": [Member(cloud.hosts["c1"])]}

    def solve(count):
        request = Request(cloud.kind(project="shop"), count)
        problem = cloud.problem(request, project_servers=existing.get)
        return solver(max_racks_per_project=2).solve(problem)

    assert racks_of(solve(4)) in ({"a": 2, "c": 2}, {"b": 2, "c": 2})
    (refusal,) = solve(5).refused.values()
    assert refusal.causes[0].rule == "this cloud's rack limit per project"


@pytest.fixture
def uneven():
    cloud = Cloud()
    for name, used in (("empty", 0), ("light", 2), ("heavy", 6)):
        cloud.add(name, 10, used)
    return cloud


@pytest.mark.parametrize(
    ("cost", "count", "expected"),
    [
        ("packing", 1, ["heavy"]),
        ("packing", 4, ["heavy"] * 4),
        ("packing", 8, ["light"] * 8),
        ("spreading", 1, ["empty"]),
        ("spreading", 6, ["empty"] * 4 + ["light"] * 2),
    ],
)
def test_packing_and_spreading(uneven, cost, count, expected):
    plan = solver(costs=(cost,)).solve(uneven.problem(Request(uneven.kind(), count)))

    assert hosts_of(plan) == expected


@pytest.mark.parametrize(("multiplier", "host"), [(1, "empty"), (5, "heavy")])
def test_multipliers_weigh_costs_against_one_another(uneven, multiplier, host):
    kind = uneven.kind(preference=Preference({uneven.hosts["empty"]: 1.0}))
    costs = {
        "costs": ("weighers", "packing"),
        "cost_multipliers": {"packing": multiplier},
    }

    assert hosts_of(solver(**costs).solve(uneven.problem(Request(kind)))) == [host]


@pytest.mark.parametrize("count", [1, 3])
def test_servers_go_near_the_rest_of_their_project(count):
    cloud = Cloud(a=[4], b=[4], c=[4, 4])
    existing = {"shop": [Member(cloud.hosts[name]) for name in ("b1", "c1", "c2")]}
    request = Request(cloud.kind(project="shop"), count)

    plan = solver(costs=("project_closeness",)).solve(
        cloud.problem(request, project_servers=existing.get)
    )

    assert racks_of(plan) == {"c": count}


def test_promises_to_tenants_cannot_be_configured_away():
    cloud = Cloud(a=[4])
    request = Request(cloud.kind(cloud.group("rack=spread")), 2)

    assert solver(constraints=()).solve(cloud.problem(request)).refused


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cost_multipliers": {"packing": 2}}, "'packing'. Valid choices: policies, w"),
        ({"cost_multipliers": {"weighers": -1}}, "must be above zero"),
        ({"solver": "GUROBI"}, "'GUROBI'. Valid choices: .*cbc, highs"),
        ({"max_racks_per_project": 1, "constraints": ()}, "needs project_rack_limit"),
        ({"max_racks_per_project": 1, "project_rack_level": "row"}, "'row'. Valid"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ConfigurationError, match=message):
        solver(**settings)
