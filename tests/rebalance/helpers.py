"""Cloud files, and replays of a plan that share no code with the planner."""

import copy
import itertools
from collections import Counter
from pathlib import Path

from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.request import Operation
from nova_holistic.snapshot import reading
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.settings import policy_set_of
from nova_holistic.snapshot.state import SnapshotState
from tests.tools import helpers

HEADROOM = ("--policy", "memory-headroom")


def host(name, memory=1000, **fields):
    return helpers.host(name, **fields) | {"resources": {"MEMORY_MB": memory}}


def hosts(*names, **fields):
    return [host(name, **fields) for name in names]


def server(name, on, memory=100, used=None, **fields):
    usage = {} if used is None else {"usage": {"memory": used}}
    return {
        "name": name,
        "host": on,
        "resources": {"MEMORY_MB": memory},
        **usage,
        **fields,
    }


def members(*places, group="g", **fields):
    return [
        server(f"{group}{n}", on, group=group, **fields) for n, on in enumerate(places)
    ]


def rack(name):
    return name.partition("-")[0]


def given(option, words):
    return [str(value) for name, value in itertools.pairwise(words) if name == option]


class CycleReplay:
    """Asks the scheduling cycle for each move, on a fresh reading of the file."""

    def __init__(self, path, policies=()):
        cloud = reading.read(path)
        policy_set = policy_set_of(cloud.policies, list(map(Path, policies)))
        self.state = SnapshotState(cloud)
        self._scheduler = SnapshotScheduler(self.state, policy_set)

    def follow(self, moves, disabled_rows):
        state = self.state
        state.set_enabled(disabled_rows, False)
        for move in moves:
            server = state.servers[move.get("id", move["server"])]
            (row,) = state.rows_in([("host", move["to"])])
            (outcome,) = self._scheduler.schedule([[server]], Operation.MOVE, row)
            assert isinstance(outcome, Placed), (move, outcome)
            assert bool(outcome.relaxed) == ("relaxed" in move)
        state.set_enabled(disabled_rows, True)


class Replay:
    """Counts the room of each step."""

    def __init__(self, cloud, plan):
        self.plan = plan
        self.moves = [(m["server"], m["from"], m["to"]) for m in plan["moves"]]
        self.reasons = {each["subject"]: each["reason"] for each in plan["unmended"]}
        self.remedies = {e["subject"]: e.get("remedy") for e in plan["unmended"]}
        self.cloud = copy.deepcopy(cloud)
        servers = {each["name"]: each for each in self.cloud["servers"]}
        free = {each["name"]: Counter(each["resources"]) for each in cloud["hosts"]}
        for each in servers.values():
            free[each["host"]].subtract(each["resources"])
        #: Where the servers are before each step, and after the last.
        self.states = [{name: each["host"] for name, each in servers.items()}]
        for name, source, destination in self.moves:
            assert servers[name]["host"] == source != destination
            free[destination].subtract(servers[name]["resources"])
            assert min(free[destination].values()) >= 0, f"{name} does not fit"
            free[source].update(servers[name]["resources"])
            servers[name]["host"] = destination
            self.states.append(self.states[-1] | {name: destination})
        self.end = self.states[-1]

    def racks(self, group="g"):
        return Counter(
            rack(on) for name, on in self.end.items() if name.startswith(group)
        )
