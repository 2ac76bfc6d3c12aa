"""``nova-holistic audit``."""

import argparse
from pathlib import Path
from typing import Any

from nova_holistic.cli import command_inputs, options, output
from nova_holistic.model.errors import InputError


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "audit",
        help="find broken rules and policies, label gaps, overbooking and leaks",
        description="It changes nothing. Exit status: 0 all is well, 1 there are "
        "findings, 2 bad input.",
    )
    command_inputs.add_inputs(parser)
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a page with a map"
    )
    parser.add_argument(
        "--level",
        help="the level of the map, and of the domains that fail (default: rack)",
    )
    options.add_format(parser, "table", "json", "csv")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.audit.checks import Audit
    from nova_holistic.snapshot.reading import without_gc

    path, page = arguments.cloud, arguments.html
    if path and page and path.resolve() == page.resolve():
        raise InputError("--html would overwrite the cloud file")
    inputs = command_inputs.Inputs(arguments)
    cloud = inputs.cloud_to_inspect()
    with without_gc():
        audit = Audit(cloud, arguments.level, inputs.policy_set)
    if page:
        from nova_holistic.audit.page import render

        output.write(page, render(audit))

    findings = [finding[:3] for finding in audit.findings]
    if arguments.format == "json":
        output.print_json(
            {
                "findings": [each._asdict() for each in audit.findings],
                "level": audit.level,
                "exposures": [each._asdict() for each in audit.exposures],
                **output.left_out_key(audit.left_out),
            }
        )
    elif arguments.format == "csv":
        output.print_csv(["check", "subject", "message"], findings)
        output.warn_left_out(audit.left_out)
    else:
        if findings:
            output.print_table("Findings", ["Check", "Subject", "Finding"], findings)
        if audit.exposures:
            output.print_table(
                f"If a group's worst {audit.level} fails",
                ["Group", f"Worst {audit.level}", "Members lost"],
                [
                    (e.group, e.domain, f"{e.lost} of {e.members}")
                    for e in audit.exposures
                ],
            )
        summary = f"Hosts: {len(audit.usage):,}. Findings: {len(findings):,}."
        output.print_summary(summary, audit.left_out)
    if findings:
        raise SystemExit(options.FINDING)
