"""Options that several commands share."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nova_holistic.model.errors import ConfigurationError, InputError

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection
    from nova_holistic.offline.cloud import Cloud
    from nova_holistic.policy.rulebook import Rulebook

FINDING = 1


def add_format(parser: argparse.ArgumentParser, *choices: str) -> None:
    parser.add_argument("-f", "--format", choices=choices, default=choices[0])


def add_connection(parser: argparse.ArgumentParser, levels: str | None = None) -> None:
    parser.add_argument(
        "--os-cloud",
        metavar="NAME",
        help="a cloud in clouds.yaml (default: OS_CLOUD, or the other OS_* variables)",
    )
    parser.add_argument(
        "--levels",
        type=_levels,
        default=[],
        metavar="LEVEL,...",
        help=levels or "the topology levels (default: the scheduler's, from its API)",
    )


def add_cloud(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cloud",
        type=Path,
        metavar="FILE",
        help="a cloud file (default: the live cloud)",
    )


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a policy file, a directory of them, or a name in the library; "
        "may be repeated",
    )


def read_policies(paths: Sequence[Path]) -> "Rulebook":
    from nova_holistic.cli.output import warn
    from nova_holistic.policy.rulebook import Rulebook

    if not paths:
        return Rulebook()
    from nova_holistic.policy.loading import load

    rulebook = load(paths)
    if not rulebook.policies:
        raise InputError(f"no policy is in {', '.join(map(str, paths))}")
    for remark in rulebook.remarks:
        warn(remark)
    return rulebook


def domain(text: str) -> tuple[str, str]:
    """``LEVEL=NAME``, or the name of a host."""
    level, equals, name = text.partition("=")
    return (level.strip(), name.strip()) if equals else ("host", text.strip())


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError
    return value


def _levels(text: str) -> list[str]:
    from nova_holistic.model import defaults

    levels = [each.strip() for each in text.split(",") if each.strip()]
    try:
        defaults.check_levels([level for level in levels if level != "zone"])
    except ConfigurationError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return levels


def scheduler_settings(
    connection: "Connection", levels: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The topology levels, and the default rules."""
    from nova_holistic.cli.output import warn
    from nova_holistic.live.service import CloudError
    from nova_holistic.model.settings import DEFAULTS

    given = [level for level in levels if level != "zone"]
    try:
        settings = connection.settings()
    except CloudError as error:
        given = given or list(DEFAULTS.topology_levels)
        warn(f"{error}. Assuming the levels {','.join(given)}, with no default rules.")
        return given, []
    return list(dict.fromkeys([*settings["levels"], *given])), settings["default_rules"]


def read_cloud(arguments: argparse.Namespace, path: Path | None) -> "Cloud":
    """From a file, or else from the running cloud."""
    if path:
        if getattr(arguments, "levels", None):
            raise InputError("--levels is for a live cloud; a file gives its own")
        from nova_holistic.offline import reading

        return reading.read(path)

    from nova_holistic.cli.output import tracked
    from nova_holistic.live.connection import Connection
    from nova_holistic.live.snapshot import Snapshot

    connection = Connection(arguments.os_cloud)
    return Snapshot(connection, tracked).take(
        *scheduler_settings(connection, arguments.levels)
    )
