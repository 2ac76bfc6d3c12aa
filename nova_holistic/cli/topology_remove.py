"""``nova-holistic topology remove``."""

import argparse

from nova_holistic.cli import options, output
from nova_holistic.labelling import removal
from nova_holistic.labelling.applying import FailedChange
from nova_holistic.labelling.removal import Removal
from nova_holistic.live.connection import Connection
from nova_holistic.model.text import some


def run(arguments: argparse.Namespace) -> None:
    connection = Connection(arguments.os_cloud)
    aggregates = connection.aggregates()
    removals = removal.plan(aggregates, arguments.levels)
    # Such a level is misspelt, or else an earlier run has removed it.
    levels = {each.level for each in removal.plan(aggregates)}
    if levels and (absent := sorted(set(arguments.levels) - levels)):
        output.warn(
            f"topology sync has no aggregate for {some(absent)}, "
            f"only for {some(sorted(levels))}"
        )
    if arguments.format == "table" and removals:
        rows = [(each.name, f"{len(each.hosts):,}", _action(each)) for each in removals]
        output.print_table("Aggregates", ["Name", "Hosts", "Action"], rows)

    failures: list[FailedChange] = []
    if arguments.apply:
        tracked = output.tracked(iter(removals), len(removals), "Removing labels")
        failures = removal.apply(connection.compute, tracked)
    for failure in failures:
        output.warn(f"{failure.subject}: {failure.reason}")

    if arguments.format == "json":
        output.print_json(
            {
                "applied": arguments.apply,
                "deleted": [r.name for r in removals if not r.other_properties],
                "unlabelled": [r.name for r in removals if r.other_properties],
                "failures": [each._asdict() for each in failures],
            }
        )
    elif not removals:
        print("Nothing to remove.")
    elif arguments.apply:
        print(f"Aggregates: {len(removals):,}. Failures: {len(failures):,}.")
    else:
        print(
            "Nothing was changed; --apply does that. A host without a label takes no "
            "server that has a hard rule at that level."
        )
    if failures:
        raise SystemExit(options.FINDING)


def _action(each: Removal) -> str:
    if each.other_properties:
        return f"remove the label; keep it for {some(each.other_properties)}"
    return "delete"
