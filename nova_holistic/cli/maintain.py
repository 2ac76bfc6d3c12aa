"""``nova-holistic maintain``."""

import argparse
import shutil
from pathlib import Path
from typing import Any

from nova_holistic.cli import command_inputs, migration_options, options
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import quoted


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "maintain",
        help="empty every host once, in waves, and run a program for each",
        description="It changes nothing without --apply. Exit status: 0 every host "
        "has its wave, 1 a host cannot be emptied or the run failed, 2 bad input.",
    )
    command_inputs.add_inputs(parser)
    options.add_format(parser, "table", "json")

    planning = parser.add_argument_group("planning")
    planning.add_argument(
        "--only",
        type=options.domain,
        action="append",
        default=[],
        metavar="LEVEL=NAME",
        help="only this rack, zone or host; may be repeated",
    )
    planning.add_argument(
        "--max-hosts", type=options.positive, metavar="N", help="in one wave"
    )
    migration_options.add_planning(planning, "stopped")

    running = parser.add_argument_group("running")
    add = running.add_argument
    add("--apply", action="store_true", help="carry out the waves; needs --exec")
    add(
        "--exec",
        metavar="PROGRAM",
        help="to run for each emptied host, with its name as the one argument",
    )
    add(
        "--parallel",
        type=options.positive,
        default=1,
        metavar="N",
        help="hosts of a wave for which it runs at once (default: 1)",
    )
    add(
        "--up-timeout",
        type=options.seconds,
        default=1800.0,
        metavar="SECONDS",
        help="to wait for a host's service after the program (default: 1800)",
    )
    migration_options.add_limits(running)

    resuming = parser.add_argument_group("after a run that did not finish")
    resuming.add_argument(
        "--state",
        type=Path,
        metavar="DIR",
        help="where finished hosts are recorded (default: under XDG_STATE_HOME)",
    )
    add = resuming.add_mutually_exclusive_group().add_argument
    add("--restart", action="store_true", help="give finished hosts a wave again")
    add(
        "--resume",
        action="store_true",
        help="skip finished hosts, even after a day or with another program",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    migration_options.refuse_for_a_file(
        arguments, "apply", "state", "restart", "resume"
    )
    options.check_page(arguments)
    if arguments.apply and not arguments.exec:
        raise InputError("--apply needs --exec PROGRAM")
    if arguments.exec and not shutil.which(arguments.exec):
        raise InputError(
            f"--exec: {quoted(arguments.exec)} is not an executable file, or is not on "
            "PATH. It is run with no shell, so it can have no arguments of its own."
        )
    from nova_holistic.cli import maintaining

    if not maintaining.run(arguments):
        raise SystemExit(options.FINDING)
