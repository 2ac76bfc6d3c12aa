"""What each software component waits for."""

from typing import NamedTuple

import networkx as nx

from nova_holistic.patterns.pattern import Output, Pattern


class CriticalPath(NamedTuple):
    components: list[str]
    seconds: float


def graph(pattern: Pattern) -> "nx.DiGraph[str]":
    """An edge leads to the component that waits, and has the ``values`` it takes."""
    found: nx.DiGraph[str] = nx.DiGraph()
    found.add_nodes_from(pattern.components)
    for name, component in pattern.components.items():
        for earlier in component.after:
            found.add_edge(earlier, name, values={})
        for key, source in component.inputs.items():
            if isinstance(source, Output):
                if not found.has_edge(source.component, name):
                    found.add_edge(source.component, name, values={})
                found.edges[source.component, name]["values"][key] = source.name
    return found


def cycle(pattern: Pattern) -> list[str]:
    """Return components that wait for each other in a cycle, or an empty list."""
    try:
        return [edge[0] for edge in nx.find_cycle(graph(pattern).reverse())]
    except nx.NetworkXNoCycle:
        return []


def critical_path(pattern: Pattern) -> CriticalPath:
    """Return the slowest chain of components, which sets the total time."""
    waits = graph(pattern)
    longest: dict[str, CriticalPath] = {}

    def best(names: list[str]) -> CriticalPath:
        paths = (longest[name] for name in names)
        return max(paths, key=lambda path: path.seconds, default=CriticalPath([], 0))

    for name in nx.topological_sort(waits):
        chain, seconds = best(list(waits.predecessors(name)))
        longest[name] = CriticalPath(
            [*chain, name], seconds + pattern.components[name].seconds
        )
    return best(list(longest))
