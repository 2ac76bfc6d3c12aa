"""``nova-holistic capacity``."""

import argparse
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import command_inputs, options, output
from nova_holistic.cli.progress import ProgressLog
from nova_holistic.model.rules import POLICIES, Mode

if TYPE_CHECKING:
    from nova_holistic.capacity.flavor_counts import CapacityReport, FlavorCount


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "capacity",
        help="count how many more servers of each flavor fit",
        description="It changes nothing. Each flavor is counted alone. Exit status: 0, "
        "or 2 for bad input.",
    )
    command_inputs.add_inputs(parser)
    add = parser.add_argument
    add(
        "--flavor",
        action="append",
        default=[],
        metavar="NAME",
        help="may be repeated (default: every flavor)",
    )
    add(
        "--network",
        type=options.name,
        action="append",
        default=[],
        metavar="NAME",
        help="give each server a port on this network, by name or id; may be repeated",
    )
    add(
        "--hint",
        type=options.pair,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a scheduler hint; with a group's rule, the servers are one new group",
    )
    add(
        "--group-policy",
        choices=list(map(str, POLICIES)),
        help="the Nova policy of that group (default: soft-anti-affinity)",
    )
    add("--by", type=options.name, metavar="LEVEL", help="also count by domain")
    add(
        "--survive",
        type=options.name,
        metavar="LEVEL",
        help="keep the room to evacuate any one domain, such as a rack",
    )
    options.add_time_limit(parser, "for all the searches together")
    options.add_format(parser, "table", "json")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.capacity import new_servers
    from nova_holistic.capacity.flavor_counts import CapacityQuestion, CapacityReport

    hints = defaultdict(list)
    for key, value in arguments.hint:
        hints[key].append(value)
    policy = arguments.group_policy and Mode(arguments.group_policy)
    boot = new_servers.BootOptions(dict(hints), policy, arguments.network)
    question = CapacityQuestion(
        boot, arguments.by, arguments.survive, arguments.time_limit
    )
    inputs, log = command_inputs.Inputs(arguments), ProgressLog()
    cloud = inputs.cloud()
    flavors = new_servers.flavors_named(cloud, arguments.flavor)
    report = CapacityReport(
        cloud, inputs.policy_set, flavors, question, log.now_and_then
    )
    if arguments.format == "json":
        counts = [_keys(each, report) for each in report.counts]
        output.print_json({"flavors": counts, **output.left_out_key(report.left_out)})
    else:
        _print_tables(report)


def _keys(count: "FlavorCount", report: "CapacityReport") -> dict[str, Any]:
    return {
        "name": count.name,
        "fits": count.fits,
        "exact": not count.bound,
        **({"bound": count.bound, "at_most": count.at_most} if count.bound else {}),
        "limit": count.limit,
        **({"by": count.by_domain} if report.by else {}),
    }


def _print_tables(report: "CapacityReport") -> None:
    title = "More servers that fit"
    if report.networks:
        title += f" on {' and '.join(report.networks)}"
    if report.survive:
        title += f", with room to lose any {report.survive}"
    rows = [(each.name, each.in_words, each.limit) for each in report.counts]
    output.print_table(title, ["Flavor", "Fit", "What runs out first"], rows)
    for each in report.counts if report.by else ():
        header = [str(report.by).capitalize(), "Fit"]
        by_domain = [(domain, f"{n:,}") for domain, n in each.by_domain.items()]
        output.print_table(f"{each.name}, by {report.by}", header, by_domain)
    bounds = sum(bool(each.bound) for each in report.counts)
    summary = f"Flavors: {len(rows):,}, each counted alone. Not exact: {bounds:,}."
    output.print_summary(summary, report.left_out)
