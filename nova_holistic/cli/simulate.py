"""``nova-holistic simulate``."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import options, output, policies
from nova_holistic.model.text import some

if TYPE_CHECKING:
    from nova_holistic.snapshot.cloud import Server
    from nova_holistic.snapshot.simulation import Simulation

_BAR = 10
#: In a larger cloud, only the hosts that gain servers are drawn.
_MOST_DRAWN = 100


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "simulate",
        help="place a cloud file's hostless servers, with what-ifs",
        description="It needs no cloud, and leaves the file as it is. Exit status: "
        "0 all are placed, 1 some are refused, 2 bad input.",
    )
    parser.add_argument("cloud", type=Path, metavar="FILE", help="a cloud file")
    for name, effect in (
        ("fail", "goes down, and its servers are placed again"),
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
    parser.add_argument(
        "--time-limit",
        type=options.seconds,
        default=30.0,
        metavar="SECONDS",
        help="for the solver, for each group (default: 30)",
    )
    policies.add_policy(parser)
    options.add_format(parser, "table", "json")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from nova_holistic.snapshot.simulation import Simulation

    inputs = policies.Inputs(arguments)
    simulation = Simulation(inputs.cloud(), arguments.time_limit, inputs.policy_set)
    for domain in arguments.fail:
        simulation.fail(simulation.state.nodes_in(*domain))
    for domain in arguments.disable:
        for node in simulation.state.nodes_in(*domain):
            node.enabled = False
    simulation.run()

    def named(server: "Server") -> dict[str, Any]:
        source = simulation.evacuees.get(server)
        extras = {"id": server.id, "from": source and source.name}
        return {"server": server.name} | {k: v for k, v in extras.items() if v}

    if arguments.format == "json":
        output.print_json(
            {
                "placements": [named(s) | {"host": s.host} for s in simulation.placed],
                "refusals": [
                    named(server) | {"reason": reason, "rules": rules}
                    for server, reason, rules in simulation.refused
                ],
            }
        )
    else:
        _draw(simulation)
    if simulation.refused:
        raise SystemExit(options.FINDING)


def _draw(simulation: "Simulation") -> None:
    from rich.text import Text

    from nova_holistic.cli.trees import tree
    from nova_holistic.model.hosts import Host
    from nova_holistic.model.text import plain

    state, arrivals = simulation.state, defaultdict(list)
    for server in simulation.placed:
        arrivals[state.node_of(server)].append(server.name)
    usage, is_small = state.usage(), len(state.hosts) <= _MOST_DRAWN
    nodes = {host: n for n, host in state.hosts.items() if is_small or n in arrivals}

    def line(host: Host) -> Text:
        node = nodes[host]
        fill = node.fill(usage[node])
        bar = ("#" * round(min(1, fill) * _BAR)).ljust(_BAR, ".")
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
    if simulation.refused:
        rows = [(each.server.name, each.reason) for each in simulation.refused]
        output.print_table("Refused", ["Server", "Reason"], rows)
    print(f"Placed: {len(simulation.placed):,}. Refused: {len(simulation.refused):,}.")
