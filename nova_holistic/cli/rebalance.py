"""``nova-holistic rebalance``."""

import argparse
from typing import Any

from nova_holistic.cli import command_inputs, options
from nova_holistic.model.errors import InputError


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "rebalance",
        help="plan, and make, the migrations that mend rules and policies",
        description="It changes nothing without --apply. Exit status: 0 the plan "
        "mends everything, 1 something is left, 2 bad input.",
    )
    command_inputs.add_inputs(parser)
    options.add_format(parser, "table", "json")

    add = parser.add_argument_group("planning").add_argument
    add(
        "--drain",
        type=options.domain,
        action="append",
        default=[],
        metavar="LEVEL=NAME",
        help="empty this rack, zone or host, which --apply disables; may be repeated",
    )
    add("--consolidate", action="store_true", help="use as few hosts as possible")
    add("--keep-zone", action="store_true", help="move no server to another zone")
    add("--max-moves", type=options.whole, metavar="N")
    add(
        "--time-limit",
        type=options.seconds,
        default=30.0,
        metavar="SECONDS",
        help="for each plan (default: 30)",
    )
    add(
        "--cool-down",
        type=options.whole,
        metavar="SECONDS",
        help="leave a server alone for so long after any migration, unless its host "
        "is drained (default: 0, or with --watch, 3600)",
    )

    add = parser.add_argument_group("migrating").add_argument
    add("--apply", action="store_true", help="live-migrate the servers")
    add(
        "--concurrency",
        type=options.positive,
        default=2,
        metavar="N",
        help="migrations at once (default: 2)",
    )
    add(
        "--per-host",
        type=options.positive,
        default=1,
        metavar="N",
        help="of those, to or from one host (default: 1)",
    )
    add(
        "--move-timeout",
        type=options.seconds,
        default=3600.0,
        metavar="SECONDS",
        help="after which a migration is no longer waited for (default: 3600)",
    )

    add = parser.add_argument_group("as a service").add_argument
    add(
        "--watch",
        type=options.seconds,
        nargs="?",
        const=300.0,
        metavar="SECONDS",
        help="repeat for ever, with this pause (default: 300)",
    )
    add(
        "--coordination-url",
        metavar="URL",
        help="the tooz backend through which watchers choose a leader (default: "
        "NOVA_HOLISTIC_COORDINATION_URL, or else a file of this user's)",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    for name in ("apply", "watch", "cool_down") if arguments.cloud else ():
        if getattr(arguments, name):
            raise InputError(
                f"--{name.replace('_', '-')} is for a live cloud, not a file"
            )
    from nova_holistic.cli import rebalancing

    if arguments.watch:
        rebalancing.watch(arguments)
    elif not rebalancing.once(arguments, command_inputs.Inputs(arguments)):
        raise SystemExit(options.FINDING)
