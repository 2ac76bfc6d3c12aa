"""``nova-holistic audit``."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import command_inputs, options, output
from nova_holistic.cli.progress import ProgressLog

if TYPE_CHECKING:
    from nova_holistic.audit.checks import Audit
    from nova_holistic.policy.policy_set import PolicySet


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "audit",
        help="find broken rules and policies, label gaps, overbooking, leaks and "
        "full segments",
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
    parser.add_argument(
        "--survive",
        type=options.name,
        metavar="LEVEL",
        help="also find the domains, such as racks, that could not be evacuated",
    )
    parser.add_argument(
        "--nearly-full",
        type=percentage,
        default=90,
        metavar="PERCENT",
        help="report a segment once this share of its addresses is in use, rounded "
        "down to whole addresses (default: 90)",
    )
    options.add_time_limit(parser, "for the searches that --survive and --html need")
    options.add_format(parser, "table", "json", "csv")
    parser.set_defaults(run=_run)


def percentage(text: str) -> int:
    if not 1 <= (value := int(text.strip().removesuffix("%"))) <= 100:
        raise ValueError
    return value


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.audit.checks import Audit
    from nova_holistic.snapshot.reading import without_gc

    options.check_page(arguments)
    inputs = command_inputs.Inputs(arguments)
    places_servers = arguments.survive or arguments.html
    cloud = inputs.cloud() if places_servers else inputs.cloud_to_inspect()
    with without_gc():
        audit = Audit(cloud, arguments.level, inputs.policy_set, arguments.nearly_full)
    if places_servers:
        _check_room(arguments, audit, inputs.policy_set)

    findings = [finding[:3] for finding in audit.findings]
    if arguments.format == "json":
        segments = [each._asdict() for each in audit.segments]
        output.print_json(
            {
                "findings": [
                    {"check": c, "subject": s, "message": m, "hosts": hosts}
                    for c, s, m, hosts, _ in audit.findings
                ],
                "level": audit.level,
                "exposures": [each._asdict() for each in audit.exposures],
                **({"segments": segments} if segments else {}),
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
        if audit.segments:
            output.print_table(
                "Segments",
                ["Network", "Segment", "Hosts", "Free addresses"],
                [(e.network, e.segment, e.hosts, e.in_words) for e in audit.segments],
            )
        summary = f"Hosts: {len(audit.usage):,}. Findings: {len(findings):,}."
        output.print_summary(summary, audit.left_out)
    if findings:
        raise SystemExit(options.FINDING)


def _check_room(
    arguments: argparse.Namespace, audit: "Audit", policy_set: "PolicySet"
) -> None:
    """The page always shows survival, but only ``--survive`` makes findings of it."""
    from nova_holistic.capacity import new_servers
    from nova_holistic.capacity.flavor_counts import CapacityQuestion, CapacityReport
    from nova_holistic.capacity.survival import SurvivalCheck
    from nova_holistic.pages import audit_page
    from nova_holistic.snapshot.scheduler import SnapshotScheduler

    cloud, progress = audit.state.cloud, ProgressLog().now_and_then
    scheduler = SnapshotScheduler(audit.state, policy_set)
    check = SurvivalCheck(scheduler, arguments.survive or audit.level)
    domains = check.check_all(arguments.time_limit, progress)
    if arguments.survive:
        audit.add_survival(domains)
    if arguments.html:
        capacity = None
        if flavors := new_servers.sized_flavors(cloud):
            question = CapacityQuestion(time_limit=arguments.time_limit)
            capacity = CapacityReport(cloud, policy_set, flavors, question, progress)
        output.write(
            arguments.html, audit_page.render(audit, check.level, domains, capacity)
        )
