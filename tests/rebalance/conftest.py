import pytest

from nova_holistic.cli.options import domain
from nova_holistic.rebalance import repair
from tests.rebalance.helpers import CycleReplay, Replay, given
from tests.tools.conftest import command, save

__all__ = ["command", "save"]


@pytest.fixture(params=["whole", "by neighbourhoods"])
def either_way(request, monkeypatch):
    """Run a test on a small cloud also in the way that a large one is planned."""
    if request.param != "whole":
        monkeypatch.setattr(repair, "_SMALL", -1)


@pytest.fixture
def rebalance(command, save):
    """Plan for a cloud, under policies by their text, and replay each step."""

    def run(cloud, *words, policy=None):
        if policy:
            words += ("--policy", save(policy, "p.dl"))
        result = command(
            "rebalance", "--cloud", path := save(cloud), "-f", "json", *words
        )
        assert result.out and result.status == bool(result.json["unmended"]), result.err
        cycle = CycleReplay(path, given("--policy", words))
        drained = cycle.state.rows_in(map(domain, given("--drain", words)))
        cycle.follow(result.json["moves"], drained)
        return Replay(cloud, result.json)

    return run
