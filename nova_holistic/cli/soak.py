"""``nova-holistic soak``."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from nova_holistic import interrupts
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.cli.sandbox import open_full_sandbox
from nova_holistic.sandbox.errors import BadInput, SandboxError

ROWS = {
    "scheduler": "Scheduler",
    "seed": "Seed",
    "operations": "Operations",
    "kinds": "Of which",
    "with_named_server": "With same_as or different_from",
    "covered": "Successes that tested a feature",
    "failed_on_first_host": "Made to fail on their first host",
    "rescheduled": "Of those, rescheduled",
    "faults": "Faults",
    "had_room": "Had room",
    "succeeded": "Succeeded",
    "share": "Share of those with room",
    "nova_policies_broken": "Nova policies broken",
    "topology_rules_broken": "Topology rules broken",
    "partitions_changed": "Partitions changed or missing",
    "hosts_overbooked": "Hosts overbooked",
    "allocations_lost": "Allocations lost",
    "allocations_leaked": "Allocations leaked",
    "claims_freed": "Stray claims freed in time",
    "slowest_freed_seconds": "Seconds for the slowest, at most",
}


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "soak",
        help="check the scheduler's guarantees under races and faults",
        description="Boot, delete, resize, migrate and evacuate servers in parallel, "
        "in a sandbox that is set up like production, and check every result. The "
        "exit status is 1 if a guarantee was not kept.",
    )
    parser.set_defaults(run=_run)
    parser.add_argument(
        "--scheduler",
        choices=("holistic", "stock", "tuned"),
        default="holistic",
        help="this one (the default), Nova's own, or Nova's own tuned against races",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1,
        help="chooses the operations and the faults (default: %(default)s)",
    )
    parser.add_argument(
        "--operations",
        type=int,
        default=1000,
        metavar="N",
        help="how many (default: %(default)s)",
    )
    parser.add_argument(
        "--faults",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="kill scheduler workers, restart Placement and stop the lock service "
        "(default: on)",
    )
    parser.add_argument(
        "--logs",
        type=Path,
        metavar="DIR",
        help="copy the services' logs to this directory at the end",
    )
    parser.add_argument("-f", "--format", choices=("table", "json"), default="table")


def _run(arguments: argparse.Namespace) -> None:
    if arguments.operations < 1:
        raise BadInput("--operations must be at least 1")
    if arguments.logs:
        try:
            arguments.logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"cannot make {arguments.logs}: {error.strerror}") from None
    with tempfile.TemporaryDirectory(prefix="nova-holistic-soak-") as directory:
        result = _soak(Path(directory), arguments)
    print(json.dumps(result, indent=2) if arguments.format == "json" else table(result))
    if not result["passed"]:
        raise SandboxError("the scheduler did not keep its guarantees")


def _soak(directory: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    sandbox = open_full_sandbox(directory)
    from keystoneauth1.exceptions import ClientException

    from nova_holistic.sandbox.soak import runner

    progress = ProgressLog()
    settings = {**runner.SETTINGS, **runner.SCHEDULERS[arguments.scheduler]}
    try:
        sandbox.up(runner.SHAPE, settings, progress, lock="redis", production=True)
        has_api = arguments.scheduler == "holistic"
        soak = runner.Soak(sandbox, arguments.seed, progress, has_api)
        soak.run(arguments.operations, arguments.faults)
    except ClientException as error:
        raise SandboxError(f"a request to the sandbox failed: {error}") from error
    finally:
        with interrupts.ignored():
            try:
                if arguments.logs and (logs := sandbox.nova_log.parent).exists():
                    shutil.copytree(logs, arguments.logs, dirs_exist_ok=True)
            finally:
                sandbox.down()
    run = {"scheduler": arguments.scheduler, "seed": arguments.seed}
    return {**run, **soak.report.as_json()}


def table(result: dict[str, Any]) -> str:
    width = max(map(len, ROWS.values()))
    lines = [f"{title:{width}}  {_cell(result[key])}" for key, title in ROWS.items()]
    return "\n".join(lines)


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {count}" for name, count in value.items()) or "none"
    return f"{value:.1%}" if isinstance(value, float) else str(value)
