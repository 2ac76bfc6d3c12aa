"""The options that ``rebalance`` and ``maintain`` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import options
from nova_holistic.model.errors import InputError
from nova_holistic.rebalance.choices import Cold

if TYPE_CHECKING:
    from nova_holistic.rebalance.dispatch import MigrationLimits


def add_planning(group: Any, default_cold: str) -> None:
    add = group.add_argument
    add(
        "--cold",
        choices=list(map(str, Cold)),
        help="which servers may be cold-migrated; all includes a running server that "
        f"has no live way off its host (default: {default_cold})",
    )
    add("--keep-zone", action="store_true", help="move no server to another zone")
    options.add_time_limit(group, "for each plan")
    add("--html", type=Path, metavar="FILE", help="also write the plan as a page")


def add_limits(group: Any) -> None:
    for name, default, meaning in (
        ("concurrency", 2, "migrations at once"),
        ("per-host", 1, "of those, to or from one host"),
        ("per-group", 1, "of those, of one server group that has no hard rule"),
    ):
        group.add_argument(
            f"--{name}",
            type=options.positive,
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    group.add_argument(
        "--move-timeout",
        type=options.seconds,
        default=3600.0,
        metavar="SECONDS",
        help="after which a migration is no longer waited for (default: 3600)",
    )


def limits(arguments: argparse.Namespace) -> "MigrationLimits":
    from nova_holistic.rebalance.dispatch import MigrationLimits

    return MigrationLimits(
        arguments.concurrency,
        arguments.per_host,
        arguments.move_timeout,
        arguments.per_group,
    )


def refuse_for_a_file(arguments: argparse.Namespace, *names: str) -> None:
    for name in names if arguments.cloud else ():
        if getattr(arguments, name):
            option = f"--{name.replace('_', '-')}"
            raise InputError(f"{option} is for a live cloud, not a file")
