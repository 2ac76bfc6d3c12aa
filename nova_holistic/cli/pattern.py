"""``nova-holistic pattern``."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import options, output
from nova_holistic.model.settings import DEFAULTS, Settings
from nova_holistic.patterns.sending.options import add_output_dir, add_values

if TYPE_CHECKING:
    from nova_holistic.patterns.pattern import Pattern
    from nova_holistic.patterns.sending.gathering import Gathered


def add_to(commands: Any) -> None:
    parser = commands.add_parser("pattern", help="try out a pattern, with no cloud")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    render = _add_action(actions, "render", _render, "print it as a Heat template")
    options.add_format(render, "yaml", "json")
    add_output_dir(render)
    graph = _add_action(actions, "graph", _graph, "draw what its components wait for")
    options.add_format(graph, "text", "dot", "json")


def _add_action(actions: Any, name: str, run: Any, summary: str) -> Any:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--levels",
        type=options.levels,
        default=DEFAULTS.topology_levels,
        metavar="LEVEL,...",
        help="the cloud's topology levels (default: rack)",
    )
    add_values(parser)
    parser.set_defaults(run=run)
    return parser


def _read(
    arguments: argparse.Namespace, needs_values: bool = True
) -> tuple["Pattern", "Gathered"]:
    from nova_holistic.patterns import checking, reading
    from nova_holistic.patterns.pattern import not_held_line
    from nova_holistic.patterns.sending import gathering

    found = gathering.gather(arguments.file, arguments)
    source = reading.source_of(Path(found.file), found.text)
    source.name = arguments.file
    pattern = reading.read(
        source, found.parameters, found.inputs, needs_values=needs_values
    )
    levels = Settings(topology_levels=tuple(arguments.levels)).levels
    checking.resolve_levels(pattern, levels)
    for each in pattern.not_held:
        output.warn(f"not held: {not_held_line(each.as_answer())}")
    return pattern, found


def _render(arguments: argparse.Namespace) -> None:
    from nova_holistic.patterns import rendering
    from nova_holistic.patterns.sending import exporting

    pattern, found = _read(arguments)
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
    stack = rendering.render_stack(pattern, rendering.Tokens())
    template = rendering.as_yaml(stack.template)
    if arguments.output_dir:
        environment = stack.environment | found.given_values()
        exporting.write(arguments.output_dir, template, stack.files, environment)
        return
    if names := list(pattern.unstored_parameters):
        output.warn(f"this template lacks the values of {', '.join(names)}")
    if stack.files or stack.environment.keys() - {"parameters"}:
        output.warn("this template needs other files; --output-dir writes them all")
    if arguments.format == "json":
        output.print_json(stack.template)
    else:
        print(template, end="")


def _graph(arguments: argparse.Namespace) -> None:
    from nova_holistic.cli import graphs

    pattern, _ = _read(arguments, needs_values=False)
    getattr(graphs, f"as_{arguments.format}")(pattern)
