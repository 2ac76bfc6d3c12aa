"""Prints the graph of a pattern's components. Their names never need quoting."""

import itertools
from collections.abc import Mapping

import networkx as nx

from nova_holistic.cli import output
from nova_holistic.model.text import plain
from nova_holistic.patterns import components
from nova_holistic.patterns.pattern import Pattern


def as_text(pattern: Pattern) -> None:
    waits, path = components.graph(pattern), components.critical_path(pattern)
    if pattern.template:
        print("Servers that would be held" if pattern.roles else "No server is held.")
        for role in pattern.roles.values():
            print(plain(f"  {role.name} ({role.size}): {role.flavor.name}"))
        return
    if not waits:
        print("The pattern has no components.")
        return
    for step, names in enumerate(nx.topological_generations(waits), 1):
        print(f"Step {step}")
        for name in names:
            role = pattern.roles[pattern.components[name].server]
            mark = "*" if name in path.components else " "
            print(f"  {mark} {name}, on {role.name} ({role.size})")
            for earlier, edge in waits.pred[name].items():
                values = edge["values"]
                print(f"      <- {earlier}{': ' if values else ''}{_named(values)}")
    print(f"Critical path (*): {' -> '.join(path.components)}, {path.seconds:g} s")


def as_dot(pattern: Pattern) -> None:
    path = components.critical_path(pattern).components
    print(f'digraph "{pattern.name}" {{\n  rankdir=LR;')
    for name, component in pattern.components.items():
        bold = ", style=bold" if name in path else ""
        print(f'  "{name}" [shape=box, label="{name}\\non {component.server}"{bold}];')
    for earlier, later, values in _edges(pattern):
        bold = ", style=bold" if (earlier, later) in itertools.pairwise(path) else ""
        print(f'  "{earlier}" -> "{later}" [label="{_named(values)}"{bold}];')
    print("}")


def as_json(pattern: Pattern) -> None:
    path = components.critical_path(pattern)
    edges = _edges(pattern)
    output.print_json(
        {
            "components": [
                {"name": name, "server": each.server, "seconds": each.seconds}
                for name, each in pattern.components.items()
            ],
            "dependencies": [{"from": a, "to": b, "values": v} for a, b, v in edges],
            "critical_path": path.components,
            "seconds": path.seconds,
            "not_held": [each.as_answer() for each in pattern.not_held],
        }
    )


def _edges(pattern: Pattern) -> list[tuple[str, str, Mapping[str, str]]]:
    edges = components.graph(pattern).edges.items()
    return [(earlier, later, edge["values"]) for (earlier, later), edge in edges]


def _named(values: Mapping[str, str]) -> str:
    return ", ".join(f"{given} as {taken}" for taken, given in values.items())
