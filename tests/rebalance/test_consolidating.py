import json
import random
from pathlib import Path

import pytest

from nova_holistic.rebalance import repair
from tests.rebalance.helpers import HEADROOM, hosts, members, server
from tests.tools.helpers import group

SIX = hosts(*(f"r{r}-h{h}" for r in (1, 2, 3) for h in (1, 2)))


@pytest.fixture(params=["whole", "host by host"])
def either(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(repair, "_TINY", -1)


def test_the_fewest_hosts_by_the_fewest_moves_and_then_none(rebalance, either):
    places = ["r1-h1"] * 5 + ["r1-h2"] * 2 + ["r2-h1"] * 6 + ["r3-h1"]
    cloud = {"hosts": SIX, "servers": members(*places, group=None)}

    done = rebalance(cloud, "--consolidate")

    assert set(done.end.values()) == {"r1-h1", "r2-h1"} and len(done.moves) == 3
    assert done.plan["hosts"] == {"before": 4, "reached": 2, "bound": 2}
    assert rebalance(done.cloud, "--consolidate").moves == []
    assert rebalance(cloud).moves == []


def test_rules_and_locks_keep_hosts_in_use(rebalance, either):
    servers = [*members("r1-h1", "r2-h1"), server("loose", "r1-h2")]
    servers.append(server("locked", "r3-h1", immovable="locked"))
    cloud = {"hosts": SIX, "groups": [group("rack=anti-affinity")], "servers": servers}

    done = rebalance(cloud, "--consolidate")

    assert len(set(done.end.values())) == 2 == len(done.racks())
    assert done.end["locked"] == "r3-h1"


def test_it_makes_no_warning(rebalance, either):
    servers = [server(f"s{n}", SIX[n]["name"], 300, used=300) for n in range(6)]
    cloud = {"hosts": SIX, "servers": servers}

    assert len(set(rebalance(cloud, "--consolidate").end.values())) == 2
    assert len(set(rebalance(cloud, "--consolidate", *HEADROOM).end.values())) == 3


def test_a_limit_on_moves_holds(rebalance, either):
    cloud = {"hosts": SIX, "servers": members(*(h["name"] for h in SIX), group=None)}

    done = rebalance(cloud, "--consolidate", "--max-moves", "2")

    assert len(done.moves) == 2 and len(set(done.end.values())) == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_perfect_packing_is_found_again(rebalance, seed):
    """Eight hosts are cut into three servers each, which start on a host apiece."""
    luck, sizes = random.Random(seed), []
    for _ in range(8):
        first, second = luck.randrange(260, 400), luck.randrange(260, 340)
        sizes += [first, second, 1000 - first - second]
    luck.shuffle(sizes)
    names = [f"r1-h{n}" for n in range(len(sizes))]
    servers = [server(f"s{n}", names[n], size) for n, size in enumerate(sizes)]

    done = rebalance({"hosts": hosts(*names), "servers": servers}, "--consolidate")

    assert len(set(done.end.values())) == 8 and len(done.moves) == 16


def test_a_rule_that_cannot_be_mended_costs_no_moves_or_hosts(rebalance):
    cloud = json.loads(Path(__file__).with_name("unmendable.json").read_text())

    done = rebalance(cloud, *HEADROOM, "--drain", "r2-h0", "--mend", "--consolidate")

    assert done.reasons and (len(done.moves), done.plan["hosts"]["reached"]) == (5, 4)
