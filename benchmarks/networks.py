"""A boot on a routed network with a segment in each rack, beside a plain boot."""

import statistics
import time
from collections.abc import Iterator, Sequence

from benchmarks.bench import OURS, Bench, Figure, Goal
from benchmarks.bulk import network_rows, nodes
from nova_holistic.sandbox.client import Client

SEGMENTS = 250
#: Each rack takes a /22 out of a /8.
MOST_SEGMENTS = 2**14
_ROUNDS = 200
_MOST = 2
#: Longer than the scheduler trusts its count of a network's addresses.
_QUIET_SECONDS = 65
_NONE, _PLAIN, _ROUTED = "no network", "a plain network", "a routed network"


def measure(bench: Bench, segments: int) -> Iterator[Figure]:
    cloud = nodes.uneven(segments * nodes.HOSTS_PER_RACK)
    full = _racks_to_fill(cloud, segments // 10)
    bench.load(cloud)
    bench.progress(f"Loading {segments:,} segments")
    admin = Client(bench.sandbox.env())
    routed = network_rows.RoutedNetwork(admin, bench.rows)
    routed.fill(cloud, full)
    choices = {
        _NONE: ["none"],
        _PLAIN: [network_rows.add_plain(admin)],
        _ROUTED: [routed.id],
    }
    bench.start(OURS)
    rack_of = {node.name: node.rack for node in cloud}
    on_full_segments = []

    def boot(choice: str) -> float:
        outcome = bench.place(OURS, bench.caller.order(networks=choices[choice]))
        if outcome.fault:
            raise RuntimeError(f"A boot on {choice} was refused: {outcome.fault}")
        if choice == _ROUTED and rack_of[outcome.hosts[0]] in full:
            on_full_segments.append(outcome.hosts)
        return outcome.seconds

    since = bench.log_position
    first = {choice: boot(choice) for choice in choices}
    seconds: dict[str, list[float]] = {choice: [] for choice in choices}
    for choice in [*choices] * _ROUNDS:
        seconds[choice].append(boot(choice))
    time.sleep(_QUIET_SECONDS)
    late = {choice: boot(choice) for choice in choices}

    work = f"One server on {segments} segments"
    ours = statistics.median(seconds[_ROUTED])
    for choice in (_PLAIN, _NONE):
        plain = statistics.median(seconds[choice])
        goal = Goal(f"{_MOST} times as long", ours <= _MOST * plain)
        yield Figure(f"{work}, beside {choice}", bench.hosts, "s", ours, plain, goal)
    # The median would hide the boots that wait for Neutron.
    for name, summary in (("mean", statistics.fmean), ("slowest", max)):
        ours, plain = (summary(seconds[choice]) for choice in (_ROUTED, _PLAIN))
        yield Figure(f"{work}, {name}", bench.hosts, "s", ours, plain)
    for name, once in (("first", first), ("after a quiet minute", late)):
        yield Figure(f"{work}, {name}", bench.hosts, "s", once[_ROUTED], once[_PLAIN])
    # A scheduler that had given up on Neutron would be quick, and wrong.
    warnings = bench.logged("Neutron does not answer.*", since)
    # The log goes with the sandbox.
    for warning in dict.fromkeys(warnings):
        bench.progress(warning)
    for name, found in (
        ("sent to a full segment", on_full_segments),
        ("decided without Neutron", warnings),
    ):
        goal = Goal("none", not found)
        yield Figure(f"{work}, {name}", bench.hosts, "calls", len(found), None, goal)


def _racks_to_fill(cloud: Sequence[nodes.BulkNode], count: int) -> set[str]:
    """Return the racks of the emptiest hosts, which a plain boot would choose."""
    emptiest_first = sorted(cloud, key=lambda node: node.used.memory_mb)
    return set([*dict.fromkeys(node.rack for node in emptiest_first)][:count])
