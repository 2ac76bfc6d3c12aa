"""Run the holistic scheduler beside Nova's own, over RPC, on bulk-loaded clouds."""

import argparse
import contextlib
import multiprocessing
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich.console import Console

from benchmarks import (
    adoption,
    live_audit,
    networks,
    operations,
    patterns,
    quality,
    rebalancing,
    replay,
    report,
    tenants,
    tools,
)
from benchmarks.bench import Bench, Figure
from benchmarks.bulk.control import BulkSandbox
from benchmarks.speed import parts as speed
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.shape import Shape

# MariaDB takes it only as the rows arrive; 100,000 hosts fill most of it.
_CACHE_MB = 6000
#: These share one sandbox, whose hosts are rows.
_ON_BENCH = (*speed.PARTS, "networks", "adoption", "replay", "quality")
_PARTS = (
    "tools",
    "operations",
    "packing",
    "tenants",
    "patterns",
    "live-audit",
    *_ON_BENCH,
)
#: Each of these needs the option of the same name.
_WITH_DATA = ("packing", "replay")
#: Names for several parts.
_SETS = {"speed": (*speed.MAIN_PARTS, "live-audit")}


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--parts",
        nargs="+",
        choices=[*_PARTS, *_SETS],
        metavar="PART",
        help=f"run only these: {', '.join(_PARTS)}; or speed, which stands for "
        f"{', '.join(_SETS['speed'])}",
    )
    add(
        "--large-hosts",
        type=int,
        default=speed.LARGE,
        metavar="N",
        help="the size of the large cloud (default: %(default)s)",
    )
    add(
        "--adoption-rounds",
        type=int,
        default=adoption.ROUNDS,
        metavar="N",
        help="rounds for shadow mode and stored rules (default: %(default)s)",
    )
    add(
        "--segments",
        type=int,
        default=networks.SEGMENTS,
        metavar="N",
        help="segments of the routed network, each of 40 hosts (default: %(default)s)",
    )
    add(
        "--packing",
        type=Path,
        metavar="FOLDER",
        help="consolidate the vector packing instances in this folder",
    )
    add(
        "--replay",
        type=Path,
        metavar="FOLDER",
        help="replay the Huawei topology data in this folder",
    )
    add(
        "--replay-sequence",
        nargs="+",
        choices=replay.SEQUENCES,
        default=replay.SEQUENCES,
        help="the sequences to replay (default: all)",
    )
    add(
        "--replay-stacking",
        action="store_true",
        help="replay with weighers that fill one host before the next",
    )
    add(
        "--stock-calls",
        type=int,
        metavar="N",
        help="stop stock's replay after so many calls (default: all, for hours)",
    )
    add(
        "--output",
        type=Path,
        default=Path("build/benchmarks"),
        metavar="FOLDER",
        help="for figures.json and one-server.png (default: %(default)s)",
    )
    arguments = parser.parse_args(argv)
    given = {part for part in _WITH_DATA if getattr(arguments, part)}
    named = arguments.parts or set(_PARTS).difference(_WITH_DATA)
    arguments.parts = given.union(*(_SETS.get(name, [name]) for name in named))
    for part in sorted(arguments.parts.intersection(_WITH_DATA) - given):
        parser.error(f"the part {part} needs --{part} FOLDER")
    for name in replay.FILES if arguments.replay else ():
        if not (arguments.replay / name).is_file():
            parser.error(f"{arguments.replay} has no {name}")
    if arguments.packing and not (arguments.packing / rebalancing.OPTIMA).is_file():
        parser.error(f"{arguments.packing} has no {rebalancing.OPTIMA}")
    if arguments.large_hosts < speed.SMALLEST_LARGE:
        parser.error(f"--large-hosts must be at least {speed.SMALLEST_LARGE}")
    if arguments.stock_calls is not None and arguments.stock_calls < 0:
        parser.error("--stock-calls cannot be negative")
    if arguments.adoption_rounds < 1:
        parser.error("--adoption-rounds must be at least 1")
    if not 1 <= arguments.segments <= networks.MOST_SEGMENTS:
        parser.error(f"--segments must be from 1 to {networks.MOST_SEGMENTS}")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {arguments.output}: {error.strerror}")
    return arguments


def _measure_patterns() -> list[Figure]:
    return list(patterns.measure(print))


def measure(
    arguments: argparse.Namespace, progress: Callable[[str], object]
) -> Iterator[Figure]:
    parts = arguments.parts
    if "tools" in parts:
        yield from tools.measure()
        yield from rebalancing.measure()
    if "operations" in parts:
        yield from operations.measure()
    if "packing" in parts:
        yield from rebalancing.measure_packing(arguments.packing, progress)
    if "tenants" in parts:
        yield from tenants.measure(progress)
    if "live-audit" in parts:
        yield from live_audit.measure(progress)
    if "patterns" in parts:
        # In a process of its own, since Nova can be set up for one sandbox only.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            yield from pool.submit(_measure_patterns).result()
    if parts.isdisjoint(_ON_BENCH):
        return
    with _bench(["neutron"] if "networks" in parts else [], progress) as bench:
        yield from speed.measure(bench, parts, arguments.large_hosts)
        if "networks" in parts:
            yield from networks.measure(bench, arguments.segments)
        if "adoption" in parts:
            yield from adoption.measure(bench, arguments.adoption_rounds)
        for sequence in arguments.replay_sequence if "replay" in parts else ():
            yield from replay.measure(
                bench,
                arguments.replay,
                sequence,
                arguments.stock_calls,
                stacking=arguments.replay_stacking,
            )
        if "quality" in parts:
            yield from quality.measure(bench)


@contextlib.contextmanager
def _bench(extras: Sequence[str], progress: Callable[[str], object]) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        sandbox = BulkSandbox(folder, _CACHE_MB)
        try:
            sandbox.up(Shape(), progress=progress, lock="file", extras=extras)
            bench = Bench(sandbox, progress)
            yield bench
            bench.caller.close()
        except SandboxError as error:
            raise SystemExit(f"Error: {error}") from None
        finally:
            sandbox.down()


def main() -> int:
    arguments, console = parse(), Console(markup=False)
    # So that the sandbox is taken down.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    figures: list[Figure] = []
    with contextlib.closing(measure(arguments, console.print)) as measured:
        for figure in measured:
            console.print(" | ".join(report.cells(figure)), soft_wrap=True)
            figures.append(figure)
            # At once, since a run takes long and may be cut short.
            report.write_json(figures, arguments.output / "figures.json")
            report.draw(figures, arguments.output / "one-server.png")
    console.print(report.table(figures))
    return int(any(each.goal and not each.goal.is_met for each in figures))


if __name__ == "__main__":
    raise SystemExit(main())
