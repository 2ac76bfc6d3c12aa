import pytest

from nova_holistic.rebalance import repair
from tests.rebalance.helpers import Replay
from tests.tools.conftest import command, save

__all__ = ["command", "save"]


@pytest.fixture(params=["whole", "by neighbourhoods"])
def either_way(request, monkeypatch):
    """Run a test on a small cloud also in the way that a large one is planned."""
    if request.param != "whole":
        monkeypatch.setattr(repair, "_SMALL", -1)


@pytest.fixture
def rebalance(command, save):
    """Plan for a cloud, under policies by their text, and check that each step fits."""

    def run(cloud, *words, policy=None):
        if policy:
            words += ("--policy", save(policy, "p.dl"))
        result = command("rebalance", "--cloud", save(cloud), "-f", "json", *words)
        assert result.status == bool(result.json["unmended"]), result.err
        return Replay(cloud, result.json)

    return run
