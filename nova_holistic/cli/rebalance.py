"""``nova-holistic rebalance``."""

import argparse
from typing import Any

from nova_holistic.cli import command_inputs, migration_options, options
from nova_holistic.model.errors import InputError
from nova_holistic.model.hints import MAX_NUMBER
from nova_holistic.rebalance.choices import Balance


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "rebalance",
        help="plan, and make, the migrations that drain, mend or even out a cloud",
        description="It changes nothing without --apply. Exit status: 0 the plan "
        "meets its goals, 1 something is left, 2 bad input.",
    )
    command_inputs.add_inputs(parser)
    options.add_format(parser, "table", "json")
    _add_goals(
        parser.add_argument_group(
            "goals",
            "With none, or with --consolidate alone, it mends. Give at most one of "
            "--consolidate, --balance, --make-room and --survive.",
        )
    )

    planning = parser.add_argument_group("planning")
    migration_options.add_planning(planning, "stopped; never if it only mends")
    planning.add_argument("--max-moves", type=options.whole, metavar="N")
    planning.add_argument(
        "--balance-gap",
        type=_percent,
        metavar="PERCENT",
        help="hosts whose fill differs by no more are even (default: 5; measured, 10)",
    )
    planning.add_argument(
        "--cool-down",
        type=options.whole,
        metavar="SECONDS",
        help="leave a server alone for so long after any migration, unless its host "
        "is drained (default: 0, or with --watch, 3600)",
    )

    migrating = parser.add_argument_group("migrating")
    migrating.add_argument("--apply", action="store_true", help="migrate the servers")
    migration_options.add_limits(migrating)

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


def _add_goals(group: Any) -> None:
    group.add_argument(
        "--drain",
        type=options.domain,
        action="append",
        default=[],
        metavar="LEVEL=NAME",
        help="empty this rack, zone or host, which --apply disables; may be repeated",
    )
    group.add_argument(
        "--mend",
        action="store_true",
        help="also repair rules, policies, uplinks and overbooked hosts",
    )
    group.add_argument(
        "--restore-wishes",
        action="store_true",
        help="spread, or gather, the groups whose soft rules are not met",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--consolidate", action="store_true", help="use as few hosts as possible")
    add("--balance", choices=list(map(str, Balance)), help="even out the hosts' fill")
    add(
        "--make-room",
        type=_flavor_and_count,
        metavar="FLAVOR=N",
        help="make the fewest moves after which N more servers of the flavor fit",
    )
    add(
        "--survive",
        type=options.name,
        metavar="LEVEL",
        help="make room to evacuate any one domain, such as a rack",
    )


def _flavor_and_count(text: str) -> tuple[str, int]:
    flavor, _, count = (part.strip() for part in text.rpartition("="))
    if not (
        flavor
        and count.isdecimal()
        and len(count) < 10
        and 0 < int(count) <= MAX_NUMBER
    ):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not FLAVOR=N, with N from 1 to {MAX_NUMBER:,}"
        )
    return flavor, int(count)


def _percent(text: str) -> float:
    if not 0 <= (value := float(text.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to 100")
    return value / 100


def _run(arguments: argparse.Namespace) -> None:
    migration_options.refuse_for_a_file(arguments, "apply", "watch", "cool_down")
    options.check_page(arguments)
    if arguments.balance_gap is not None and not arguments.balance:
        raise InputError("--balance-gap needs --balance")
    from nova_holistic.cli import rebalancing

    if arguments.watch:
        rebalancing.watch(arguments)
    elif not rebalancing.once(arguments, command_inputs.Inputs(arguments)):
        raise SystemExit(options.FINDING)
