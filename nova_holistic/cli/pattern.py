"""``nova-holistic pattern``."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import options, output
from nova_holistic.model.settings import DEFAULTS, Settings

if TYPE_CHECKING:
    from nova_holistic.patterns.pattern import Pattern


def add_to(commands: Any) -> None:
    parser = commands.add_parser("pattern", help="try out a pattern, with no cloud")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    render = _add_action(actions, "render", _render, "print it as one Heat template")
    options.add_format(render, "yaml", "json")
    graph = _add_action(actions, "graph", _graph, "draw what its components wait for")
    options.add_format(graph, "text", "dot", "json")


def _add_action(actions: Any, name: str, run: Any, summary: str) -> Any:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "--levels",
        type=options.levels,
        default=DEFAULTS.topology_levels,
        metavar="LEVEL,...",
        help="the cloud's topology levels (default: rack)",
    )
    parser.add_argument(
        "--parameter",
        type=options.pair,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for a Heat template; may be repeated",
    )
    parser.set_defaults(run=run)
    return parser


def _read(arguments: argparse.Namespace) -> "Pattern":
    from nova_holistic.patterns import checking, reading

    source = reading.source_of(arguments.file)
    pattern = reading.read(source, dict(arguments.parameter))
    levels = Settings(topology_levels=tuple(arguments.levels)).levels
    checking.resolve_levels(pattern, levels)
    return pattern


def _render(arguments: argparse.Namespace) -> None:
    from nova_holistic.patterns import rendering

    pattern = _read(arguments)
    lost = {
        "rules across roles": pattern.ties,
        "links": pattern.links,
        "pins": any(role.pin or role.pins for role in pattern.roles.values()),
        "rules for volumes": any(pattern.has_pool_rule(*x) for x in pattern.volumes()),
    }
    if names := [name for name, stated in lost.items() if stated]:
        output.warn(
            f"with no holds, this template does not keep the {', '.join(names)}. "
            "For those, use: openstack holistic pattern deploy"
        )
    template = rendering.render(pattern, rendering.Tokens())
    if arguments.format == "json":
        output.print_json(template)
    else:
        print(rendering.as_yaml(template), end="")


def _graph(arguments: argparse.Namespace) -> None:
    from nova_holistic.cli import graphs

    getattr(graphs, f"as_{arguments.format}")(_read(arguments))
