"""A boot with the whole policy library, beside one with no policy."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import OURS, WITH_POLICIES, Bench, Figure, Goal
from nova_holistic.policy.loading import LIBRARY

_ROUNDS = 100
_MOST = 1.5
#: So that every policy of the library has work to do.
_FACTS = """
site:apart("rival", "other", "rack")
site:licence("b1a4c0de-0000-4000-8000-000000000001", 2)
site:exclusive("h0", "other")
"""


def measure(bench: Bench) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "site.dl").write_text(_FACTS)
        bench.start(WITH_POLICIES, {"holistic.policy_dir": f"{LIBRARY},{folder}"})
    for project, work in (
        ("project", "One server with the library, beside none"),
        ("rival", "The same, of a project that is kept apart"),
    ):
        seconds: dict[str, list[float]] = {OURS: [], WITH_POLICIES: []}
        for name in [OURS, WITH_POLICIES] * _ROUNDS:
            outcome = bench.place(name, bench.caller.order(project=project))
            if outcome.fault:
                raise RuntimeError(f"{name} refused: {outcome.fault}")
            seconds[name].append(outcome.seconds)
        without, ours = map(statistics.median, seconds.values())
        goal = Goal(f"{_MOST} times as long", ours <= _MOST * without)
        yield Figure(work, bench.hosts, "s", ours, without, goal)
    bench.sandbox.stop_scheduler(WITH_POLICIES)
