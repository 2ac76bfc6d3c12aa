"""``nova-holistic topology show``, and the parser of all topology commands."""

import argparse
from pathlib import Path
from typing import Any

from nova_holistic.cli import options, output
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.model.text import some


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "topology", help="label hosts with their racks, and show them"
    )
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    sync = actions.add_parser(
        "sync",
        help="make the aggregates match a list of hosts",
        description="It changes only aggregates that it made, and can be run again at "
        "any time. Exit status: 0 done, 1 a host could not be labelled, 2 bad input.",
    )
    source = sync.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file",
        type=Path,
        nargs="?",
        metavar="FILE",
        help="CSV, xlsx or YAML with a host column and one for each level, "
        "NetBox's export of devices, or the output of ansible-inventory --list",
    )
    source.add_argument(
        "--from-name",
        metavar="REGEX",
        help="take domains from the hosts' names, as in '^(?P<rack>r[0-9]+)-'",
    )
    sync.add_argument(
        "--encoding",
        default="",
        metavar="NAME",
        help="of a CSV file, such as cp1251 (default: UTF-8, UTF-16 or Windows-1252)",
    )
    sync.add_argument(
        "--dry-run", action="store_true", help="only show what would change"
    )
    sync.add_argument(
        "--prune", action="store_true", help="unlabel hosts that the list leaves out"
    )
    options.add_connection(
        sync, "the only columns to take (default: all; NetBox and Ansible: rack)"
    )
    options.add_format(sync, "table", "json")
    sync.set_defaults(run=_sync)

    remove = actions.add_parser(
        "remove",
        help="take away the labels that sync made",
        description="It changes only aggregates that sync made, and nothing without "
        "--apply. Exit status: 0 done, 1 a label could not be removed, 2 bad input.",
    )
    remove.add_argument("--apply", action="store_true", help="carry out the plan")
    options.add_connection(remove, "the only levels to remove (default: all)")
    options.add_format(remove, "table", "json")
    remove.set_defaults(run=_remove)

    show = actions.add_parser(
        "show",
        help="draw the hosts by zone and rack, and the gaps",
        description="Exit status: 0 all are labelled, 1 there are gaps, 2 bad input.",
    )
    show.add_argument("--cloud", type=Path, metavar="FILE", help="a cloud file to draw")
    options.add_connection(show)
    options.add_format(show, "table", "json", "csv")
    show.set_defaults(run=_show)


def _sync(arguments: argparse.Namespace) -> None:
    from nova_holistic.cli import topology_sync

    topology_sync.run(arguments)


def _remove(arguments: argparse.Namespace) -> None:
    from nova_holistic.cli import topology_remove

    topology_remove.run(arguments)


def _show(arguments: argparse.Namespace) -> None:
    from rich.text import Text

    from nova_holistic.cli.trees import tree
    from nova_holistic.model.text import natural_key, plain

    hosts, levels = _hosts(arguments)
    hosts.sort(key=lambda host: natural_key(host.name))
    gaps = [
        (host.name, level, host.gap(level))
        for host in hosts
        for level in levels
        if not host.is_labelled(level)
    ]
    if arguments.format == "json":
        output.print_json(
            {
                "levels": levels,
                "hosts": [{"host": host.name, **host.labels} for host in hosts],
                "gaps": [
                    dict(zip(("host", "level", "reason"), g, strict=True)) for g in gaps
                ],
            }
        )
    elif arguments.format == "csv":
        rows = ([h.name, *(h.labels.get(level, "") for level in levels)] for h in hosts)
        output.print_csv(["host", *levels], rows)
    else:

        def names(leaves: Any) -> list[Text]:
            return [Text(plain(some((host.name for host in leaves), 50)))]

        output.show(tree(f"{len(hosts):,} hosts", hosts, levels, names))
        if gaps:
            output.print_table("Gaps", ["Host", "Has"], [gap[::2] for gap in gaps])
    if gaps:
        raise SystemExit(options.FINDING)


def _hosts(arguments: argparse.Namespace) -> tuple[list[Any], list[str]]:
    if arguments.cloud:
        from nova_holistic.snapshot.state import SnapshotState

        state = SnapshotState(Inputs(arguments).cloud(meters=()))
        by_name = {host.name: host for host in state.hosts.values()}
        return list(by_name.values()), list(state.levels[:-1])

    from nova_holistic.live.aggregates import label_hosts
    from nova_holistic.live.connection import Connection
    from nova_holistic.live.service import CloudError

    connection = Connection(arguments.os_cloud)
    try:
        levels = options.scheduler_settings(connection, arguments.levels)["levels"]
    except CloudError as error:
        if not arguments.levels:
            raise CloudError(f"{error}. Give --levels to go on without it.") from None
        levels = [level for level in arguments.levels if level != "zone"]
        output.warn(f"{error}. Showing only the levels that were given.")
    by_name = label_hosts(connection.compute_hosts(), connection.aggregates(), levels)
    return list(by_name.values()), ["zone", *levels]
