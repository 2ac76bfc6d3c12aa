"""The words that the cycle gives for a decision's line in the log."""

import pytest

from nova_holistic.solver import solver
from tests.decision.clouds import SmallCloud


@pytest.fixture
def slow_solver(monkeypatch):
    def run_out_of_time(self, task):
        raise solver.OutOfTime

    monkeypatch.setattr(solver.Solver, "_solve_exactly", run_out_of_time)


def boot(cloud, hints, count):
    servers = [cloud.add(None, hints) for _ in range(count)]
    (outcome,) = cloud.schedule([servers])
    return outcome, [server.host for server in servers]


def test_a_placement_names_its_hosts_and_its_method():
    outcome, hosts = boot(SmallCloud(), "rack=spread", 2)

    assert outcome.detail == f"Placed on {', '.join(hosts)} by MILP, in a batch of 1."


@pytest.mark.usefixtures("slow_solver")
def test_a_solver_out_of_time_falls_back_and_keeps_the_rule():
    outcome, hosts = boot(SmallCloud(), "rack=anti-affinity", 4)

    assert "by greedy fallback" in outcome.detail
    assert sorted(host[:2] for host in hosts) == ["r1", "r2", "r3", "r4"]


@pytest.mark.usefixtures("slow_solver")
def test_a_solver_out_of_time_does_not_blame_a_rule_or_a_lack_of_room():
    outcome, hosts = boot(SmallCloud(), "rack=anti-affinity", 5)

    assert outcome.reason.startswith("The scheduler ran out of time")
    assert hosts == [None] * 5
