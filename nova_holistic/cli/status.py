"""``nova-holistic status``."""

import argparse
import json
import sys
from typing import Any

from nova_holistic.cli import options

#: oslo.upgradecheck's status for checks that could not be run at all.
UNEXPECTED = 255


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "status",
        help="check that a cloud's schedulers can keep their rules",
        description="Run it on a scheduler node, as the scheduler's user. Exit status: "
        "0 all is well, 1 a warning, 2 a failure, 255 the checks could not run.",
    )
    for option, meaning in (
        ("file", "nova.conf"),
        ("dir", "a directory of .conf files"),
    ):
        parser.add_argument(
            f"--config-{option}",
            action="append",
            default=[],
            dest="config",
            type=f"--config-{option}={{}}".format,
            metavar="PATH",
            help=f"{meaning}, as the scheduler is given it; may be repeated",
        )
    options.add_format(parser, "table", "json")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.scheduler import launcher

    try:
        # Nova 34 reads the command line's files as it is imported.
        launcher.import_nova()
        from nova_holistic.scheduler import status

        status.configure(arguments.config)
    except Exception as error:
        print(f"nova-holistic: error: {error}", file=sys.stderr)
        raise SystemExit(UNEXPECTED) from None

    checks = status.StatusChecks()
    results = checks.results()
    if arguments.format == "json":
        rows = [
            {"check": name, "result": result.code, "details": result.details}
            for name, result in results
        ]
        print(json.dumps({"name": checks.display_title, "checks": rows}))
    else:
        checks.show(results)
    raise SystemExit(int(max(result.code for _, result in results)))
