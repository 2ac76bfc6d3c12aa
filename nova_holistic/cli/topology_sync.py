"""``nova-holistic topology sync``."""

import argparse
import contextlib
from collections.abc import Sequence

from rich.text import Text

from nova_holistic.cli import options, output
from nova_holistic.labelling import applying, code_page, reading
from nova_holistic.labelling.applying import FailedChange
from nova_holistic.labelling.changes import AggregateDiff, LabelChange
from nova_holistic.labelling.host_list import NAME_THE_ENCODING, HostList, from_names
from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.text import plain, some


def run(arguments: argparse.Namespace) -> None:
    # Read the file first, so that its errors are reported even without a cloud.
    host_list = None
    if arguments.file:
        host_list = reading.read(arguments.file, arguments.levels, arguments.encoding)
    connection = Connection(arguments.os_cloud)
    hosts = connection.compute_hosts()
    host_list = host_list or from_names(
        arguments.from_name, list(hosts), arguments.levels
    )
    aggregates = connection.aggregates()
    difference = AggregateDiff(host_list, hosts, aggregates, arguments.prune)
    code_page.check(host_list, difference, aggregates)
    if len(difference.unknown) == len(host_list.hosts):
        raise host_list.fault(
            f"it lists no compute host of this cloud, such as {some(hosts, 3)}",
            None,
        )
    _warn(connection, host_list, difference)

    created = [a.name for a in difference.managed if not a.is_marked]
    deleted = [aggregate.name for aggregate in difference.emptied]
    if arguments.format == "table":
        _draw(difference.changes, created, deleted)
    failures: list[FailedChange] = []
    if not arguments.dry_run:
        changes = output.tracked(
            iter(difference.changes), len(difference.changes), "Labelling"
        )
        failures = applying.apply(connection.compute, changes, difference.managed)
    for failure in failures:
        output.warn(f"{failure.subject}: {failure.reason}")

    if arguments.format == "json":
        output.print_json(
            {
                "applied": not arguments.dry_run,
                "changes": [
                    {
                        "host": c.host,
                        "level": c.level,
                        "from": _before(c),
                        "to": c.domain,
                    }
                    for c in difference.changes
                ],
                "created": created,
                "deleted": deleted,
                "unknown": difference.unknown,
                "unlisted": difference.unlisted,
                "absent": sorted(difference.absent),
                "conflicts": [each._asdict() for each in difference.conflicts],
                "failures": [each._asdict() for each in failures],
            }
        )
    elif not (difference.changes or deleted):
        print("Nothing to change.")
    elif arguments.dry_run:
        print(f"Changes: {len(difference.changes):,}. This was a dry run.")
    else:
        print(f"Changes: {len(difference.changes):,}. Failures: {len(failures):,}.")
    if failures or difference.conflicts:
        raise SystemExit(options.FINDING)


def _before(change: LabelChange) -> str | None:
    return ",".join(aggregate.domain for aggregate in change.leaves) or None


def _draw(
    changes: Sequence[LabelChange], created: Sequence[str], deleted: Sequence[str]
) -> None:
    lines = [(f"+ aggregate {name}", "green") for name in created]
    for change in changes:
        subject, before = f"{change.host}: {change.level}", _before(change)
        if before and change.domain:
            lines.append((f"~ {subject} {before} -> {change.domain}", "yellow"))
        elif before:
            lines.append((f"- {subject} {before}", "red"))
        else:
            lines.append((f"+ {subject} {change.domain}", "green"))
    lines += [(f"- aggregate {name}", "red") for name in deleted]
    if lines:
        output.show(
            Text("\n").join(Text(plain(line), colour) for line, colour in lines)
        )


def _warn(
    connection: Connection, host_list: HostList, difference: AggregateDiff
) -> None:
    unused = []
    with contextlib.suppress(CloudError):
        known = {ZONE, *connection.settings()["levels"]}
        unused = [level for level in host_list.levels if level not in known]
    for what, names in (
        ("Not taken as levels", sorted(host_list.ignored)),
        ("Levels that are not in [holistic] topology_levels", unused),
        ("Rows without a host", list(map(str, host_list.rows_without_host))),
        ("Listed, but matching no single compute host", difference.unknown),
        ("Compute hosts that are not listed", difference.unlisted),
        (
            "Keeping labels that the list lacks, which --prune removes",
            sorted(difference.absent),
        ),
    ):
        if names:
            output.warn(f"{what}: {some(names)}")
    if guessed := code_page.guessed(host_list):
        output.warn(
            f"The file is not UTF-8, and was read as Western text: {some(guessed)}. "
            f"If that is wrong, {NAME_THE_ENCODING}"
        )
    for host, level, domain, aggregate in difference.conflicts[: output.MAX_ROWS]:
        output.warn(
            f"{host} cannot get the {level} {domain}: the aggregate {aggregate}, "
            "which this command does not manage, gives it another"
        )
