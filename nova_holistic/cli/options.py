"""Options that several commands share."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.model.errors import ConfigurationError, InputError

if TYPE_CHECKING:
    from nova_holistic.live.connection import Connection

#: The exit status of a command that found something wrong.
FINDING = 1


def add_format(parser: argparse.ArgumentParser, *choices: str) -> None:
    parser.add_argument("-f", "--format", choices=choices, default=choices[0])


def add_connection(parser: argparse.ArgumentParser, meaning: str | None = None) -> None:
    parser.add_argument(
        "--os-cloud",
        metavar="NAME",
        help="a cloud in clouds.yaml (default: OS_CLOUD, or the other OS_* variables)",
    )
    parser.add_argument(
        "--levels",
        type=levels,
        default=[],
        metavar="LEVEL,...",
        help=meaning or "the topology levels (default: the scheduler's, from its API)",
    )


def add_cloud(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cloud",
        type=Path,
        metavar="FILE",
        help="a cloud file (default: the live cloud)",
    )


def add_time_limit(parser: Any, meaning: str) -> None:
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=30.0,
        metavar="SECONDS",
        help=f"{meaning} (default: 30)",
    )


def check_page(arguments: argparse.Namespace) -> None:
    path, page = arguments.cloud, arguments.html
    if path and page and path.resolve() == page.resolve():
        raise InputError("--html would overwrite the cloud file")


def name(text: str) -> str:
    """An empty one, as from a variable that is not set, would turn its option off."""
    if not text.strip():
        raise ValueError
    return text.strip()


def domain(text: str) -> tuple[str, str]:
    """``LEVEL=NAME``, or the name of a host."""
    level, equals, name = text.partition("=")
    return (level.strip(), name.strip()) if equals else ("host", text.strip())


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError
    return value


def levels(text: str) -> list[str]:
    from nova_holistic.model import option_parsing

    names = [each.strip() for each in text.split(",") if each.strip()]
    try:
        option_parsing.check_levels([level for level in names if level != "zone"])
    except ConfigurationError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return names


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value


def whole(text: str) -> int:
    if (value := int(text)) < 0:
        raise ValueError
    return value


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError
    return value


def scheduler_settings(
    connection: "Connection", levels: Sequence[str], migrates: bool = False
) -> dict[str, Any]:
    """Ask the API for the scheduler's settings, and add the levels that were typed.

    A cloud without our API gets the defaults, with a warning. So does one with a stock
    scheduler, unless the command ``migrates``. Any other failure is raised: there may
    be rules and policies, and a verdict without them could be a false all-clear.
    """
    from nova_holistic import wire
    from nova_holistic.cli.output import warn
    from nova_holistic.live.service import CloudError, NotInCatalog
    from nova_holistic.model.settings import DEFAULTS

    given = [level for level in levels if level != "zone"]
    try:
        settings = connection.settings()
    except CloudError as error:
        is_stock = error.reason == wire.UNSUPPORTED
        if not (isinstance(error, NotInCatalog) or (is_stock and not migrates)):
            raise
        given = given or list(DEFAULTS.topology_levels)
        warn(
            f"{error}. Assuming the levels {','.join(given)}, with no default rules "
            "and none of the scheduler's policies."
        )
        return {"levels": given, "default_rules": [], "unavailable": str(error)}
    return settings | {"levels": list(dict.fromkeys([*settings["levels"], *given]))}
