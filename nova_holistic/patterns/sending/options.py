"""The options that both command lines have for templates. It imports quickly."""

import argparse
from pathlib import Path

TEMPLATE, ENVIRONMENT = "template.yaml", "environment.yaml"


def add_values(parser: argparse.ArgumentParser) -> None:
    for flags, metavar, text in (
        (("-e", "--environment"), "FILE", "an environment"),
        (("--parameter",), "KEY=VALUE", "a parameter's value"),
        (("--parameter-file",), "KEY=FILE", "a file that holds a parameter's value"),
    ):
        parser.add_argument(
            *flags,
            action="append",
            default=[],
            metavar=metavar,
            help=f"for a Heat template, {text}; may be repeated",
        )


def add_output_dir(parser: argparse.ArgumentParser, condition: str = "") -> None:
    parser.add_argument(
        "--output-dir",
        type=Path,
        metavar="DIR",
        help=f"{condition}write {TEMPLATE}, {ENVIRONMENT} and the files that they name "
        "to this new directory, for openstack stack create",
    )
