"""``nova-holistic simulate``."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import command_inputs, options, output
from nova_holistic.model.text import some

if TYPE_CHECKING:
    from nova_holistic.snapshot.evacuation_order import OrderStatus
    from nova_holistic.snapshot.simulation import ServerResult
    from nova_holistic.snapshot.state import SnapshotState

#: In characters.
_BAR_WIDTH = 10
#: In a larger cloud, only the hosts that gain servers are drawn.
_MOST_DRAWN = 100
_ADVICE = {
    "found": "All the evacuations fit in this order, one at a time, with these hosts "
    "named. In another order, or on hosts that Nova chooses, some may not.",
    "none": "There is no order in which all the evacuations fit.",
    "cut short": "The search for an order in which all the evacuations fit was cut "
    "short, so there may be one. Try a higher --time-limit.",
}


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "simulate",
        help="place a cloud file's hostless servers, with what-ifs",
        description="It needs no cloud, and leaves the file as it is. Exit status: "
        "0 all are placed, 1 some are refused, 2 bad input.",
    )
    parser.add_argument("cloud", type=Path, metavar="FILE", help="a cloud file")
    for name, effect in (
        ("fail", "goes down, and its servers are evacuated"),
        ("disable", "takes no more servers"),
    ):
        parser.add_argument(
            f"--{name}",
            type=options.domain,
            action="append",
            default=[],
            metavar="LEVEL=NAME",
            help=f"this rack, zone or host {effect}; may be repeated",
        )
    options.add_time_limit(
        parser, "for each group, and for the search for an order of evacuation"
    )
    command_inputs.add_policy(parser)
    options.add_format(parser, "table", "json")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.snapshot import omissions
    from nova_holistic.snapshot.simulation import Simulation
    from nova_holistic.snapshot.state import SnapshotState

    inputs = command_inputs.Inputs(arguments)
    state = SnapshotState(inputs.cloud())
    failed = {node for each in arguments.fail for node in state.nodes_in(*each)}
    for node in failed:
        node.up = False
    for domain in arguments.disable:
        for node in state.nodes_in(*domain):
            node.enabled = False
    simulation = Simulation(state, inputs.policy_set, arguments.time_limit)
    status = simulation.evacuate(failed) if failed else None
    simulation.boot()

    results = simulation.results
    left_out = omissions.left_out(state.cloud, [each.server for each in results])
    placed = [each for each in results if each.is_placed]
    refused = [each for each in results if not each.is_placed]
    if arguments.format == "json":
        output.print_json(
            _json(state, placed, refused, status) | output.left_out_key(left_out)
        )
    else:
        _draw(state, placed)
        _print_tables(placed, refused, status)
        summary = f"Placed: {len(placed):,}. Refused: {len(refused):,}."
        output.print_summary(summary, left_out)
    if refused:
        raise SystemExit(options.FINDING)


def _json(
    state: "SnapshotState",
    placed: Sequence["ServerResult"],
    refused: Sequence["ServerResult"],
    status: "OrderStatus | None",
) -> dict[str, Any]:
    def entry(result: "ServerResult", **fields: object) -> dict[str, Any]:
        optional = {
            "id": result.server.id,
            "from": result.source,
            "partition": result.partition,
            "relaxed": result.relaxed,
            "scheduler_chooses": result.scheduler_chooses,
            "needs_reset": result.needs_reset,
            "breaks_hint_of": result.breaks_hint_of,
        }
        present = {key: value for key, value in optional.items() if value}
        return {"server": result.server.name, **present, **fields}

    def segments(result: "ServerResult") -> dict[str, Any]:
        ports = [p for p in result.server.networks if state.segments.is_on_segment(p)]
        found = [{"network": each.network, "segment": each.segment} for each in ports]
        return {"networks": found} if found else {}

    found: dict[str, Any] = {
        "placements": [entry(e, host=e.server.host, **segments(e)) for e in placed],
        "refusals": [entry(e, reason=e.reason, rules=e.rules) for e in refused],
    }
    if status:
        found["order"] = [e.server.id or e.server.name for e in placed if e.source]
        found["order_status"] = status
    return found


def _print_tables(
    placed: Sequence["ServerResult"],
    refused: Sequence["ServerResult"],
    status: "OrderStatus | None",
) -> None:
    if evacuated := [each for each in placed if each.source]:
        steps = [
            (nth, each.server.name, each.source, each.server.host, _notes(each))
            for nth, each in enumerate(evacuated, 1)
        ]
        output.print_table(
            "Evacuations", ["Order", "Server", "From", "To", "Note"], steps
        )
    if rows := [
        (e.server.name, _notes(e)) for e in placed if e.relaxed and not e.source
    ]:
        output.print_table("Boots that relax a rule", ["Server", "Note"], rows)
    if rows := [(each.server.name, each.reason) for each in refused]:
        output.print_table("Refused", ["Server", "Reason"], rows)
    if status and (evacuated or status != "found"):
        print(_ADVICE[status])


def _notes(result: "ServerResult") -> str:
    notes = [f"Relaxes {rule}." for rule in result.relaxed]
    if result.breaks_hint_of:
        notes.append(f"Breaks different_host of {some(result.breaks_hint_of)}.")
    if result.needs_reset:
        notes.append(f"It is {result.server.status}: set it to ERROR first.")
    if result.scheduler_chooses:
        notes.append("Do not name the host.")
    return " ".join(notes)


def _draw(state: "SnapshotState", placed: Sequence["ServerResult"]) -> None:
    from rich.text import Text

    from nova_holistic.cli.trees import tree
    from nova_holistic.model.hosts import Host
    from nova_holistic.model.text import plain

    arrivals = defaultdict(list)
    for each in placed:
        partition = f" (partition {each.partition})" if each.partition else ""
        arrivals[state.node_of(each.server)].append(each.server.name + partition)
    usage, is_small = state.usage(), len(state.hosts) <= _MOST_DRAWN
    nodes = {host: n for n, host in state.hosts.items() if is_small or n in arrivals}

    def line(host: Host) -> Text:
        node = nodes[host]
        fill = node.fill(usage[node])
        bar = ("#" * round(min(1, fill) * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
        return Text.assemble(
            f"{plain(host.node)} [{bar}] {fill:4.0%}",
            (" down" if not node.up else "" if node.enabled else " disabled", "red"),
            (
                plain(f" + {some(arrivals[node])}") if node in arrivals else "",
                "green",
            ),
        )

    def lines(hosts: Sequence[Host]) -> list[Text]:
        return list(map(line, hosts))

    title = "Hosts" if is_small else "Hosts that gain servers"
    output.show(tree(title, list(nodes), state.levels[:-1], lines))
