"""The search for an order of evacuation, against trying every order and every host."""

import os
import random
from collections import Counter

import pytest

from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.request import Operation
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot import evacuation_order
from nova_holistic.snapshot.cloud import Cloud, Node, PolicyFile, Server, ServerGroup
from nova_holistic.snapshot.evacuation_order import OrderStatus
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.settings import policy_set_of
from nova_holistic.snapshot.simulation import Simulation
from nova_holistic.snapshot.state import SnapshotState
from tests.decision.clouds import id_of, ours

CLOUDS = int(os.environ.get("NOVA_HOLISTIC_ORDER_CLOUDS", 60))
RULES = (
    *("rack=affinity", "rack=anti-affinity", "rack=spread", "rack:max_servers=2"),
    *("rack:min_domains=3", "rack:max_domains=2", "host:max_servers=2", "rack=none"),
)
POLICIES = ("soft-affinity", "soft-anti-affinity", "anti-affinity")
REFERENCES = ("same_host", "different_host", "same_rack", "different_rack")
OPTIONS = ({}, {}, {}, {"relax_rules_on_evacuate": True}, {"max_racks_per_project": 2})
ONE_PROJECT_A_HOST = """error(h) :- nova:servers(host_id=h, tenant_id="p"),
    nova:servers(host_id=h, tenant_id="q")"""


def tight_cloud(luck):
    """Four servers are on failed hosts. The others have little more room than that."""
    hosts = [
        Node(f"h{n}", topology={"rack": f"r{luck.randrange(3)}"}, up=n > 1)
        for n in range(6)
    ]
    groups = [
        ServerGroup(name, luck.choice(POLICIES), hints=ours(luck.choice(RULES)))
        for name in "gh"
    ]
    servers = [
        Server(
            f"s{n}",
            id_of(f"s{n}"),
            host=luck.choice(hosts[:2] if n < 4 else hosts[2:]).name,
            group=luck.choice(["g", "g", "h", None, None]),
            project=luck.choice("ppq"),
            resources={"VCPU": luck.randint(1, 3), "MEMORY_MB": luck.randint(1, 3)},
        )
        for n in range(6)
    ]
    if luck.random() < 0.4:
        server, target = luck.sample(servers, 2)
        server.hints = {luck.choice(REFERENCES): [target.id]}
    for node in hosts:
        used = sum(
            (Counter(s.resources) for s in servers if s.host == node.name), Counter()
        )
        node.resources = {
            c: used[c] + luck.randint(1, 5) for c in ("VCPU", "MEMORY_MB")
        }
    return Cloud(
        levels=["rack"],
        scheduler=luck.choice(OPTIONS),
        hosts=hosts,
        groups=groups,
        servers=servers,
    )


def has_an_order(scheduler, servers, dead_ends):
    state = scheduler.state
    length = len(state.steps)
    if (position := frozenset(step[:3] for step in state.steps)) in dead_ends:
        return False
    for server in servers:
        for row in (None, *range(2, len(state.nodes))):
            scheduler.schedule([[server]], Operation.EVACUATION, row)
            is_found = len(state.steps) > length and has_an_order(
                scheduler, [each for each in servers if each is not server], dead_ends
            )
            state.rewind(length)
            if is_found:
                return True
    dead_ends.add(position)
    return not servers


@pytest.mark.slow
def test_an_order_is_found_whenever_there_is_one(monkeypatch):
    searches, run = [], evacuation_order._Search.run
    monkeypatch.setattr(
        evacuation_order._Search, "run", lambda self: searches.append(self) or run(self)
    )
    policy_set = policy_set_of([PolicyFile("apart.dl", ONE_PROJECT_A_HOST)])
    seen = Counter()
    for seed in range(CLOUDS):
        state = SnapshotState(tight_cloud(random.Random(seed)))
        policies = PolicySet() if seed % 5 else policy_set
        scheduler = SnapshotScheduler(state, policies)
        expected = has_an_order(scheduler, state.cloud.servers[:4], set())
        searches.clear()

        simulation = Simulation(state, policies, time_limit=600)
        status = simulation.evacuate(state.nodes[:2])

        assert status is (OrderStatus.FOUND if expected else OrderStatus.NONE), seed
        assert all(each.is_placed for each in simulation.results) == expected, seed
        # Each step works as an operator would send it.
        chosen = {r.server for r in simulation.results if r.scheduler_chooses}
        for server, _, row, _ in state.rewind(0):
            named = None if server in chosen else row
            (outcome,) = scheduler.schedule([[server]], Operation.EVACUATION, named)
            assert isinstance(outcome, Placed) and state.row[server] == row, seed
        seen[status, bool(searches)] += 1

    print(seen)
    assert seen[OrderStatus.FOUND, True] >= 3 and seen[OrderStatus.NONE, True] >= 3
