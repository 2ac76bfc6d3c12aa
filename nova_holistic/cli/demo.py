"""``nova-holistic demo``."""

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic import interrupts
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.cli.sandbox import command_line, open_sandbox
from nova_holistic.sandbox.errors import SandboxError

if TYPE_CHECKING:
    from nova_holistic.sandbox.control import Sandbox


def add_to(commands: Any) -> None:
    commands.add_parser(
        "demo",
        help="compare Nova's own scheduler with this one",
        description="Boot the same server groups under Nova's own scheduler and under "
        "this one, in a temporary sandbox, and draw the racks side by side.",
    ).set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from keystoneauth1.exceptions import ClientException

    with tempfile.TemporaryDirectory(prefix="nova-holistic-demo-") as directory:
        sandbox = open_sandbox(Path(directory))
        try:
            _compare(sandbox)
        except ClientException as error:
            raise SandboxError(f"a request to the sandbox failed: {error}") from error
        finally:
            with interrupts.ignored():
                sandbox.down()


def _compare(sandbox: "Sandbox") -> None:
    from rich.console import Console

    from nova_holistic.cli import demo_output
    from nova_holistic.sandbox import scenarios

    progress = ProgressLog()
    sandbox.up(scenarios.SHAPE, {"scheduler.driver": "filter_scheduler"}, progress)
    runner = scenarios.ScenarioRunner(sandbox)
    progress("Half filling the older racks with another project's servers")
    runner.fill_older_racks()
    stock = []
    for scenario in scenarios.SCENARIOS:
        progress(f"Stock scheduler: {scenario.title}")
        stock.append(runner.run(scenario))
    progress("Restarting Nova with [scheduler] driver = holistic")
    sandbox.restart_nova({"scheduler.driver": "holistic"})

    console = Console()
    console.width = min(console.width, demo_output.WIDTH)
    console.print(demo_output.legend())
    missed = []
    for scenario, before in zip(scenarios.SCENARIOS, stock, strict=True):
        after = runner.run(scenario)
        console.print(demo_output.comparison(scenario, before, after))
        if not scenario.is_met(after):
            missed.append(scenario.title)
    if missed:
        raise SandboxError(
            f"the holistic driver missed its aim in: {'; '.join(missed)}"
        )
    print(f"\nTo try it yourself: {command_line()} up")
