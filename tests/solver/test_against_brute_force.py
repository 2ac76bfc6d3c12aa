"""Random small clouds, solved and then searched exhaustively."""

import itertools
from functools import partial

import pytest
from hypothesis import HealthCheck, event, given, seed, settings
from hypothesis import strategies as st

from nova_holistic.model.plan import Method, Verdict
from nova_holistic.model.problem import Preference, Request
from nova_holistic.solver.engine import Engine
from tests.solver.clouds import LEVELS, Capped, Cloud, solver
from tests.solver.oracle import Scenario

pytestmark = pytest.mark.slow

MODES = ["affinity", "anti-affinity", "spread", "soft-affinity", "soft-anti-affinity"]
POLICIES = [mode for mode in MODES if mode != "spread"]
SOLVERS = {name: solver(solver=name, time_limit=120) for name in ("highs", "cbc")}


def examples(count):
    def decorate(test):
        options = settings(
            max_examples=count,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        return seed(20260)(options(given(scenarios())(test)))

    return decorate


@st.composite
def scenarios(draw):
    # Hypothesis favours tiny, empty clouds, so a seeded generator draws instead.
    rng = draw(st.randoms(use_true_random=True))
    hosts = {}
    for number in range(rng.randint(2, 5)):
        labels = {"zone": rng.choice("yyz")}
        for level, names in (("rack", "abc"), ("power", "pq")):
            if rng.random() < 0.9:
                labels[level] = rng.choice(names)
        hosts[f"h{number}"] = (rng.choice([0, 1, 2, 3, 4, 6, 8, 8]), labels)
    rules = {}
    for level in rng.sample([*LEVELS, "rack"], rng.randint(0, 2)):
        rules[level] = (
            {"": rng.choice([*MODES, "spread"])} if rng.random() < 0.8 else {}
        )
        for key in ("max_servers", "min_domains", "max_domains"):
            if rng.random() < 0.2:
                rules[level][key] = rng.randint(1, 3)
    counts = rng.choice([[1], [2], [3], [5], [1, 1], [2, 1], [2, 3], [1, 1, 2]])
    return Scenario(
        hosts=hosts,
        policy=rng.choice([*POLICIES, "soft-affinity", "soft-anti-affinity"]),
        max_per_host=rng.randint(1, 3),
        rules=rules,
        members=rng.choices(list(hosts), k=rng.choice([0, 0, 1, 2, 4])),
        requests=[(rng.randint(1, 2), count) for count in counts],
        filter_cap=rng.choice([1, 2, 9, 9, 9]),
    )


def solve(scenario, name="highs", size=None):
    cloud = Cloud()
    for host, (free, labels) in scenario.hosts.items():
        cloud.add(host, free, labels=labels)
    group = cloud.group(
        *(
            f"{level}{key and ':'}{key}={value}"
            for level, keys in scenario.rules.items()
            for key, value in keys.items()
        ),
        on=scenario.members,
        policy=scenario.policy,
        max_per_host=scenario.max_per_host,
    )
    # Weighers that pull hard towards the first hosts, which wishes must outrank.
    scores = {host: -100.0 * n for n, host in enumerate(cloud.hosts.values())}
    kinds = {v: cloud.kind(group, v, preference=Preference(scores)) for v in (1, 2)}
    requests = [Request(kinds[v], count, size=size) for v, count in scenario.requests]
    problem = cloud.problem(*requests, new_trial=partial(Capped, scenario.filter_cap))
    plan = SOLVERS[name].solve(problem, alternates=2)

    assert {*plan.placed} | {*plan.refused} == {*requests}
    assert not {*plan.placed} & {*plan.refused}
    placed = [n for n, request in enumerate(requests) if request in plan.placed]
    assignments = []
    for n in placed:
        vcpus, count = scenario.requests[n]
        assert len(plan.placed[requests[n]]) == count
        assignments += [(vcpus, each) for each in plan.placed[requests[n]]]
    return plan, placed, assignments


def primaries(assignments):
    return [(vcpus, each.option.host.name) for vcpus, each in assignments]


def weigher_cost(scenario, servers):
    return sum(list(scenario.hosts).index(host) for _, host in servers)


@pytest.mark.parametrize(("name", "count"), [("highs", 1000), ("cbc", 200)])
def test_plans_are_legal_full_and_optimal(name, count):
    @examples(count)
    def check(scenario):
        plan, placed, assignments = solve(scenario, name)
        servers = primaries(assignments)
        event(f"{len(plan.refused)} refused")

        assert plan.method in (Method.MILP, Method.ENUMERATION)
        assert scenario.is_legal(servers)
        assert len(placed) == scenario.most_requests()
        assert [*scenario.regret(servers), weigher_cost(scenario, servers)] == min(
            [*scenario.regret(other), weigher_cost(scenario, other)]
            for other in scenario.legal_plans(placed)
        )

    check()


@examples(300)
def test_highs_and_cbc_agree(scenario):
    def summary(name):
        plan, placed, assignments = solve(scenario, name)
        servers = primaries(assignments)
        refusals = list(plan.refused.values())
        return (
            placed,
            refusals,
            scenario.regret(servers),
            weigher_cost(scenario, servers),
        )

    assert summary("highs") == summary("cbc")


@examples(400)
def test_a_rule_is_blamed_exactly_when_there_is_room(scenario):
    scenario.requests = scenario.requests[:1]
    plan, _, _ = solve(scenario)
    scenario.rules, scenario.policy = {}, "soft-affinity"
    expected = Verdict.RULE if scenario.most_requests() else Verdict.NO_ROOM

    assert all(refusal.verdict is expected for refusal in plan.refused.values())


@examples(400)
def test_a_size_admits_a_server_exactly_when_the_whole_group_fits(scenario):
    vcpus, missing = scenario.requests[0]
    scenario.requests = [(vcpus, 1)]
    plan, placed, assignments = solve(scenario, size=len(scenario.members) + missing)
    scenario.requests = [(vcpus, missing)]
    first_steps = {
        server
        for whole in scenario.legal_plans([0])
        for server in whole
        if scenario.is_legal([server])
    }

    assert plan.method is not Method.GREEDY
    assert bool(placed) == bool(first_steps)
    assert set(primaries(assignments)) <= first_steps


@examples(600)
def test_any_mix_of_alternates_keeps_the_rules(scenario):
    _, _, assignments = solve(scenario)
    spare = {option.host.name for _, each in assignments for option in each.alternates}
    assert not spare & {host for _, host in primaries(assignments)}
    # Room is the conductor's business: it claims an alternate before using it.
    scenario.filter_cap = 99
    scenario.hosts = {
        name: (99, labels) for name, (_, labels) in scenario.hosts.items()
    }
    choices = [
        [(vcpus, option.host.name) for option in (each.option, *each.alternates)]
        for vcpus, each in assignments
    ]

    assert all(scenario.is_legal(list(mix)) for mix in itertools.product(*choices))


def test_the_greedy_fallback_is_legal_and_claims_no_lack_of_room(monkeypatch):
    def crash(*args):
        raise MemoryError

    monkeypatch.setattr(Engine, "run", crash)

    @examples(500)
    def check(scenario):
        plan, placed, assignments = solve(scenario)

        assert scenario.is_legal(primaries(assignments))
        if not placed and len(scenario.requests) == 1 and scenario.most_requests():
            assert [r.verdict for r in plan.refused.values()] == [Verdict.SOLVER_FAILED]

    check()
