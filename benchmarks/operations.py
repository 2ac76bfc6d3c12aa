"""Timing the day-to-day commands as whole processes, and replaying their plans."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import operated_clouds, peers, tools
from benchmarks.bench import Figure, Goal
from benchmarks.operated_clouds import HOSTS_PER_RACK, Replay
from nova_holistic.snapshot import writing
from nova_holistic.snapshot.cloud import Cloud

_FULL, _UNEVEN = (0.6, 0.8), (0.2, 0.8)
_MOVES = 300
_PEER_SECONDS = 60
_LARGE = 10_000
#: At that size, the goal of every command: seconds and MB.
_LARGE_GOALS = (120, 2000)


def measure() -> Iterator[Figure]:
    yield from _waves_beside_peers(operated_clouds.cloud(8 * HOSTS_PER_RACK, *_FULL))
    yield from _balance(
        operated_clouds.cloud(1000, *_UNEVEN), (10, 1000), with_peers=True
    )
    with _CloudFile(operated_clouds.cloud(2000, *_FULL)) as file:
        yield from _room(file, (30, 1000))
        yield from _drain(file, (5, 1000))
    with _CloudFile(operated_clouds.cloud(_LARGE, *_FULL)) as file:
        yield from _room(file, _LARGE_GOALS)
        yield from _drain(file, _LARGE_GOALS)
        yield from _waves(file, _LARGE_GOALS)
    # The same number of servers, on hosts from 45 to 95% full.
    yield from _balance(operated_clouds.cloud(_LARGE, 0.45, 0.95), _LARGE_GOALS)


class _CloudFile(tempfile.TemporaryDirectory[str]):
    def __init__(self, cloud: Cloud) -> None:
        super().__init__()
        self.cloud, self.hosts = cloud, len(cloud.hosts)
        self._path = Path(self.name, "cloud.json")
        self._path.write_text(writing.as_json(cloud))

    def __enter__(self) -> "_CloudFile":
        return self

    def run(
        self, work: str, goals: tuple[int, int], *words: str
    ) -> tuple[Any, list[Figure]]:
        """The command's JSON, and its time and memory."""
        run = tools.run(*words, "--cloud", self._path, "-f", "json")
        return json.loads(run.output), [
            Figure.under(goals[0], work, self.hosts, "s", run.seconds),
            Figure.under(goals[1], f"{work}, memory", self.hosts, "MB", run.megabytes),
        ]


def _at_most(
    most: float,
    work: str,
    hosts: int,
    unit: str,
    ours: float,
    peer: float | None = None,
) -> Figure:
    return Figure(
        work, hosts, unit, ours, peer, Goal(f"at most {most:.4g}", ours <= most)
    )


def _waves(
    file: _CloudFile, goals: tuple[int, int], peer: tuple[int, Replay] | None = None
) -> Iterator[Figure]:
    plan, figures = file.run("Waves", goals, "maintain")
    yield from figures
    replay = Replay(file.cloud)
    for wave in plan["waves"]:
        replay.follow(wave["moves"], wave["hosts"])
    if sorted(h for wave in plan["waves"] for h in wave["hosts"]) != sorted(
        replay.racks
    ):
        raise RuntimeError("the waves do not have each host once")
    theirs = _wave_figures(*peer) if peer else {}
    name = "Waves, beside greedy" if peer else "Waves"
    ours = _wave_figures(len(plan["waves"]), replay)
    for (unit, value), most in zip(ours.items(), (4, 1.3, 0), strict=True):
        yield _at_most(most, name, file.hosts, unit, value, theirs.get(unit))


def _wave_figures(waves: int, replay: Replay) -> dict[str, float]:
    each = replay.moves / len(replay.servers)
    return {"waves": waves, "moves a server": each, "rules broken": replay.rules_broken}


def _waves_beside_peers(cloud: Cloud) -> Iterator[Figure]:
    with _CloudFile(cloud) as file:
        yield from _waves(file, (30, 1000), peers.greedy_waves(cloud))
    if shutil.which("hroller") and (found := peers.hroller(cloud, _PEER_SECONDS)):
        for unit, value in _wave_figures(*found).items():
            yield Figure("Waves by hroller", file.hosts, unit, value)


def _balance(
    cloud: Cloud, goals: tuple[int, int], with_peers: bool = False
) -> Iterator[Figure]:
    work, hosts, replay = f"Balance in {_MOVES} moves", len(cloud.hosts), Replay(cloud)
    words = ("rebalance", "--balance", "memory", "--max-moves", str(_MOVES))
    with _CloudFile(cloud) as file:
        plan, figures = file.run(work, goals, *words)
    yield from figures
    yield Figure(f"{work}, deviation before", hosts, "%", replay.deviation)
    replay.follow(plan["moves"])
    yield _at_most(0, work, hosts, "rules broken", replay.rules_broken)
    if not with_peers:
        yield Figure(f"{work}, deviation", hosts, "%", replay.deviation)
        return
    greedy = peers.greedy_balance(cloud, _MOVES).deviation
    name = f"{work}, deviation beside greedy"
    yield _at_most(greedy, name, hosts, "%", replay.deviation, greedy)
    if shutil.which("hbal"):
        found = peers.hbal(cloud, _MOVES, _PEER_SECONDS)
        name = f"{work} by hbal, within {_PEER_SECONDS} s"
        yield Figure(name, hosts, "moves", found[1].moves if found else 0)


def _room(file: _CloudFile, goals: tuple[int, int]) -> Iterator[Figure]:
    work = "Survival of every rack"
    audit, figures = file.run(work, goals, "audit", "--survive", "rack")
    yield from figures
    unknown = sum(each["check"] == "survival-unknown" for each in audit["findings"])
    yield _at_most(0, work, file.hosts, "unknown", unknown)
    for work, hints in (
        ("Capacity for 20 flavors", ()),
        ("Capacity for 20 flavors, under spread", ("--hint", "holistic:rack=spread")),
        (
            "Capacity for 20 flavors, one a rack",
            ("--hint", "holistic:rack=anti-affinity"),
        ),
    ):
        report, figures = file.run(work, goals, "capacity", *hints)
        yield from figures
        bounds = sum(not each["exact"] for each in report["flavors"])
        yield _at_most(0, work, file.hosts, "not exact", bounds)


def _drain(file: _CloudFile, goals: tuple[int, int]) -> Iterator[Figure]:
    plan, figures = file.run("Draining one host", goals, "rebalance", "--drain", "h0")
    yield from figures
    Replay(file.cloud).follow(plan["moves"], ["h0"])
