"""A wish that can be met perfectly costs no solve of its own."""

import pytest

from nova_holistic.model.problem import Preference, Request
from nova_holistic.solver.convex_cost import cheapest_split
from nova_holistic.solver.engine import Engine
from tests.solver.clouds import Cloud, hosts_of, solver


def test_the_cheapest_shares_allow_for_room_and_for_what_is_held():
    held, room = {"a": 0, "b": 0, "c": 1, "d": 5}, {"a": 1, "b": 9, "c": 9, "d": 9}

    cost, counts = cheapest_split(3, room, lambda key, nth: held[key] + nth)

    assert cost == 1
    assert counts == {"a": range(1, 2), "b": range(1, 3), "c": range(2), "d": range(1)}
    assert cheapest_split(29, room, lambda key, nth: nth) is None


@pytest.mark.parametrize(
    ("rules", "solves", "hosts"),
    [
        ([], 1, ["a0", "a1", "b0", "b1"]),
        # The rule dashes the hope of a host each.
        (["rack=affinity"], 3, ["a0", "a0", "a1", "a1"]),
    ],
)
def test_solves(monkeypatch, rules, solves, hosts):
    cloud, runs, run = Cloud(), [], Engine.run
    for name in ("a0", "a1", "b0", "b1", "c0"):
        cloud.add(name, 4, 0, {"rack": name[0]})
    scores = {host: -nth for nth, host in enumerate(cloud.hosts.values())}
    group = cloud.group(*rules, policy="soft-anti-affinity")
    request = Request(cloud.kind(group, preference=Preference(scores)), 4)
    monkeypatch.setattr(Engine, "run", lambda *args: runs.append(1) or run(*args))

    plan = solver().solve(cloud.problem(request))

    assert (len(runs), sorted(hosts_of(plan))) == (solves, hosts)
