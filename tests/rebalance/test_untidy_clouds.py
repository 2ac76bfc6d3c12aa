"""Every goal, on seeded clouds with hosts and servers in all sorts of states."""

import random

import pytest

from tests.rebalance.helpers import host, server
from tests.tools.helpers import group

GOALS = [
    "",
    "--drain h0 --cold all",
    "--drain h0 --mend --consolidate",
    "--restore-wishes --make-room f=2",
    "--restore-wishes --balance measured-memory",
    "--balance vcpu",
    "--balance memory --max-moves 2",
]
HOSTS = [
    *[{}] * 5,
    {"enabled": False},
    {"up": False},
    {"cell": "other"},
    {"topology": {}},
    {"hypervisor_version": 1},
    {"properties": {"ram_allocation_ratio": "0.5"}},
]
SERVERS = [
    *[{}] * 4,
    {"status": "SHUTOFF"},
    {"status": "ERROR"},
    {"immovable": "locked"},
    {"extra_specs": {"hw:tpm_version": "2.0"}},
    {"usage": {}},
    {"resources": {}},
]
GROUPS = [
    group(name="apart"),
    group("rack=soft-spread", policy="soft-affinity", name="near"),
    group("rack=anti-affinity", name="racks"),
    group("rack=affinity", name="together"),
]


def untidy(seed):
    luck = random.Random(seed)
    nodes = [
        host(f"r{n % 3}", hypervisor_version=2) | {"name": f"h{n}"} | luck.choice(HOSTS)
        for n in range(1 + seed % 6)
    ]
    servers = [
        server(f"s{n}", luck.choice(nodes)["name"], luck.choice((100, 300, 500)), 90)
        | {"group": luck.choice([None, None, *(each["name"] for each in GROUPS)])}
        | luck.choice(SERVERS)
        for n in range(seed % 11)
    ]
    flavors = [{"name": "f", "ram": 700}]
    return {"hosts": nodes, "groups": GROUPS, "servers": servers, "flavors": flavors}


@pytest.mark.slow
@pytest.mark.parametrize("words", GOALS)
def test_each_step_is_accepted_and_each_server_that_stays_is_explained(
    rebalance, either_way, words
):
    for seed in range(22):
        done = rebalance(untidy(seed), *words.split())

        if "--drain" in words:
            for name in (name for name, on in done.end.items() if on == "h0"):
                assert done.remedies[name] and "in time" not in done.reasons[name], seed
