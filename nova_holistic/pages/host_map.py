"""A map with a square for each host."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from nova_holistic.model.hosts import ZONE
from nova_holistic.model.text import natural_key
from nova_holistic.snapshot.cloud import Node
from nova_holistic.snapshot.state import SnapshotState


class Tile(NamedTuple):
    """One host's square."""

    name: str
    fill: float
    #: "down", "disabled", or empty.
    state: str
    #: The class of the mark that it has, if any.
    mark: str
    notes: list[str]


#: By zone, and then by domain. Unlabelled hosts come first, with no name.
Tiles = dict[str, dict[str, list[Tile]]]


class HostMap:
    def __init__(self, state: SnapshotState, level: str) -> None:
        placed = (
            (host.labels.get(ZONE, ""), host.labels.get(level, ""), host.node, node)
            for node, host in state.hosts.items()
        )
        self._placed = sorted(placed, key=lambda each: [*map(natural_key, each[:3])])

    def tiles(self, describe: Callable[[Node], tuple[float, str, list[str]]]) -> Tiles:
        """``describe`` gives a node's fill, mark and notes."""
        zones: Tiles = defaultdict(lambda: defaultdict(list))
        for zone, domain, name, node in self._placed:
            fill, mark, notes = describe(node)
            state = "down" if not node.up else "" if node.enabled else "disabled"
            zones[zone][domain].append(Tile(name, fill, state, mark, notes))
        return zones
