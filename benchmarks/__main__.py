"""Run the holistic scheduler beside Nova's own, over RPC, on bulk-loaded clouds."""

import argparse
import contextlib
import logging
import multiprocessing
import signal
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich.console import Console

from benchmarks import (
    adoption,
    networks,
    operations,
    patterns,
    quality,
    rebalancing,
    replay,
    report,
    speed,
    tenants,
    tools,
)
from benchmarks.bench import Bench, Figure
from benchmarks.bulk.control import BulkSandbox
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.shape import Shape

# MariaDB takes it only as the rows arrive; 100,000 hosts fill most of it.
_CACHE_MB = 6000


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--hosts",
        type=int,
        nargs="*",
        choices=speed.SIZES,
        default=list(speed.SIZES),
        help="the clouds to time (default: all)",
    )
    add("--no-quality", action="store_true", help="skip the checks of the shortlist")
    add("--no-tools", action="store_true", help="skip the audit, the plans and --help")
    add(
        "--no-operations",
        action="store_true",
        help="skip waves, balance, survival, capacity and the drain",
    )
    add(
        "--adoption-rounds",
        type=int,
        default=adoption.ROUNDS,
        metavar="N",
        help="rounds for shadow mode and stored rules, or 0 (default: %(default)s)",
    )
    add("--no-patterns", action="store_true", help="skip planning and deploying them")
    add("--no-tenants", action="store_true", help="skip the flood and the 2,000 plans")
    add(
        "--segments",
        type=int,
        default=networks.SEGMENTS,
        metavar="N",
        help="segments of the routed network, each of 40 hosts, or 0 "
        "(default: %(default)s)",
    )
    add("--only-networks", action="store_true", help="time the routed network alone")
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
    add("--replay-sequence", choices=replay.SEQUENCES, default=replay.SEQUENCES[0])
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
    arguments = parser.parse_args()
    for name in replay.FILES if arguments.replay else ():
        if not (arguments.replay / name).is_file():
            parser.error(f"{arguments.replay} has no {name}")
    if arguments.packing and not (arguments.packing / rebalancing.OPTIMA).is_file():
        parser.error(f"{arguments.packing} has no {rebalancing.OPTIMA}")
    if arguments.stock_calls is not None and arguments.stock_calls < 0:
        parser.error("--stock-calls cannot be negative")
    if arguments.adoption_rounds < 0:
        parser.error("--adoption-rounds cannot be negative")
    if not 0 <= arguments.segments <= networks.MOST_SEGMENTS:
        parser.error(f"--segments must be from 0 to {networks.MOST_SEGMENTS}")
    if arguments.only_networks and not arguments.segments:
        parser.error("--only-networks needs at least one segment")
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
    if arguments.only_networks:
        with _bench(arguments, progress) as bench:
            yield from networks.measure(bench, arguments.segments)
        return
    if not arguments.no_tools:
        yield from tools.measure()
        yield from rebalancing.measure()
    if not arguments.no_operations:
        yield from operations.measure()
    if arguments.packing:
        yield from rebalancing.measure_packing(arguments.packing, progress)
    if not arguments.no_tenants:
        yield from tenants.measure(progress)
    if not arguments.no_patterns:
        # In a process of its own, since Nova can be set up for one sandbox only.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            yield from pool.submit(_measure_patterns).result()
    needs_hosts = arguments.hosts or arguments.replay or arguments.adoption_rounds
    if arguments.no_quality and not (needs_hosts or arguments.segments):
        return
    with _bench(arguments, progress) as bench:
        yield from speed.measure(bench, sorted(set(arguments.hosts)))
        if arguments.segments:
            yield from networks.measure(bench, arguments.segments)
        if arguments.adoption_rounds:
            yield from adoption.measure(bench, arguments.adoption_rounds)
        if arguments.replay:
            yield from replay.measure(
                bench,
                arguments.replay,
                arguments.replay_sequence,
                arguments.stock_calls,
            )
        if not arguments.no_quality:
            yield from quality.measure(bench)


@contextlib.contextmanager
def _bench(
    arguments: argparse.Namespace, progress: Callable[[str], object]
) -> Iterator[Bench]:
    extras = ["neutron"] if arguments.segments else []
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
    # The broker's client warns of its future defaults at each connection.
    for name in ("oslo.messaging", "oslo_messaging"):
        logging.getLogger(name).setLevel(logging.ERROR)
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
