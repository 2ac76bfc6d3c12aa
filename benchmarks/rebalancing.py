"""Timing the rebalancer as a whole process, and checking each plan by replaying it."""

import csv
import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import tools
from benchmarks.bench import Figure, Goal
from benchmarks.bulk.nodes import CLASSES
from nova_holistic.snapshot import writing
from nova_holistic.snapshot.cloud import Cloud, Node, Server

OPTIMA = "optima.csv"

_HOSTS = 1000
_LEAST_OPTIMAL = 38
_HEADROOM = ("--policy", "memory-headroom")


def measure() -> Iterator[Figure]:
    cloud = drifted(_HOSTS)
    rack = cloud.hosts[0].topology["rack"]
    for work, words in (
        ("Plan to mend 10,000 servers", _HEADROOM),
        (
            "Plan to mend and drain a rack",
            (*_HEADROOM, "--mend", "--drain", f"rack={rack}"),
        ),
        ("Plan to mend and consolidate", (*_HEADROOM, "--consolidate")),
    ):
        plan, run = _plan(cloud, *words)
        yield Figure.under(30, work, _HOSTS, "s", run.seconds)
        yield Figure.under(2000, f"{work}, memory", _HOSTS, "MB", run.megabytes)
        for unit in ("mended", "unmended"):
            yield Figure(f"{work}, {unit}", _HOSTS, "findings", len(plan[unit]))
        unit = "hosts" if "--consolidate" in words else "mending_moves"
        reached, bound = plan[unit]["reached"], plan[unit]["bound"]
        yield Figure(
            f"{work}, beside a bound", _HOSTS, unit.split("_")[-1], reached, bound
        )


def drifted(hosts: int) -> Cloud:
    """The audit's cloud, with no host overbooked, and a reading for each server."""
    cloud, generator = tools.cloud(hosts), random.Random(1)
    used = {node.name: Counter[str]() for node in cloud.hosts}
    size = Counter(cloud.hosts[0].resources)
    for server in cloud.servers:
        while not used[server.host or ""] + Counter(server.resources) <= size:
            server.host = generator.choice(cloud.hosts).name
        used[server.host or ""].update(server.resources)
        server.usage = {
            "memory": generator.uniform(0.6, 1) * server.resources["MEMORY_MB"]
        }
    return cloud


def measure_packing(folder: Path, say: Callable[[str], object]) -> Iterator[Figure]:
    with (folder / OPTIMA).open() as file:
        instances = list(csv.DictReader(file))
    ours = published = 0
    slowest = 0.0
    for each in instances:
        cloud = _instance(folder / f"{each['instance']}.vbp")
        plan, run = _plan(cloud, "--consolidate", "--time-limit", "30")
        hosts = plan["hosts"]["reached"]
        say(f"{each['instance']}: {hosts} for {each['optimum']}, {run.seconds:.0f} s")
        ours += hosts == int(each["optimum"])
        published += each["best_published_heuristic"] == each["optimum"]
        slowest = max(slowest, run.seconds)
    work = f"Optimal of {len(instances)} packings, beside the best published heuristic"
    goal = Goal(f"at least {_LEAST_OPTIMAL}", ours >= _LEAST_OPTIMAL)
    yield Figure(work, 0, "instances", ours, published, goal)
    yield Figure.under(30, "The slowest packing", 0, "s", slowest)


def _instance(path: Path) -> Cloud:
    """Each item is a server, alone on a host."""
    _, capacity, _, *items = (
        list(map(int, line.split())) for line in path.read_text().strip().splitlines()
    )
    sizes = [size for *size, count in items for _ in range(count)]
    room = dict(zip(CLASSES, capacity, strict=True))
    return Cloud(
        hosts=[Node(f"h{nth}", resources=room) for nth in range(len(sizes))],
        servers=[
            Server(
                f"s{n}", host=f"h{n}", resources=dict(zip(CLASSES, size, strict=True))
            )
            for n, size in enumerate(sizes)
        ],
    )


def _plan(cloud: Cloud, *words: str) -> tuple[Any, tools.Run]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cloud.json")
        path.write_text(writing.as_json(cloud))
        run = tools.run("rebalance", "--cloud", path, "-f", "json", *words)
    plan = json.loads(run.output)
    _replay(cloud, plan)
    return plan, run


def _replay(cloud: Cloud, plan: Any) -> None:
    """Each step must fit, and the count of hosts must be true."""
    free = {node.name: Counter(node.resources) for node in cloud.hosts}
    sizes = {server.name: server.resources for server in cloud.servers}
    places = {server.name: server.host or "" for server in cloud.servers}
    for name, host in places.items():
        free[host].subtract(sizes[name])
    for move in plan["moves"]:
        name = move["server"]
        free[move["to"]].subtract(sizes[name])
        if places[name] != move["from"] or min(free[move["to"]].values()) < 0:
            raise RuntimeError(f"{move} cannot be made")
        free[move["from"]].update(sizes[name])
        places[name] = move["to"]
    if len(set(places.values())) != plan["hosts"]["reached"]:
        raise RuntimeError("the plan miscounts its hosts")
