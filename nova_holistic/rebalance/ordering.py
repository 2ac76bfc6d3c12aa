"""Putting moves in an order in which each is accepted."""

from collections.abc import Iterator

import networkx
import numpy as np

from nova_holistic.rebalance.checks import Checks
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.snapshot.cloud import Server

#: Servers that are tried for one detour, and hosts for each of them.
_MOST_DETOURS, _MOST_SPARES = 30, 8


def carry_out(scene: PlanningState, checks: Checks, targets: Targets) -> list[Server]:
    """Make the moves in the scene or, if some are stuck, make none and return those."""
    start = len(scene.steps)
    pending = {s: row for s, row in targets.items() if scene.row[s] != row}
    parked: set[Server] = set()
    while pending:
        if not (
            _advance(scene, checks, pending) or _park(scene, checks, pending, parked)
        ):
            scene.rewind(start)
            return list(pending)
    return []


def _flows(scene: PlanningState, pending: Targets) -> "networkx.DiGraph[int]":
    """Its nodes are the sets of hosts that wait for each other, sources first."""
    graph: networkx.DiGraph[int] = networkx.DiGraph()
    graph.add_edges_from((scene.row[server], row) for server, row in pending.items())
    return networkx.condensation(graph)


def _advance(scene: PlanningState, checks: Checks, pending: dict[Server, int]) -> bool:
    """Make each move that can be made: those that leave a host before those into it."""
    flows, before = _flows(scene, pending), len(pending)
    rank = {each: nth for nth, each in enumerate(networkx.topological_sort(flows))}
    part_of = flows.graph["mapping"]
    for server in sorted(pending, key=lambda s: -rank[part_of[scene.row[s]]]):
        if checks.accepts(server, pending[server]):
            scene.move(server, pending.pop(server))
    return len(pending) < before


def _park(
    scene: PlanningState,
    checks: Checks,
    pending: dict[Server, int],
    parked: set[Server],
) -> bool:
    """Break a cycle, by sending one server to a spare host until its own is free."""
    part_of = _flows(scene, pending).graph["mapping"]

    def order(server: Server) -> tuple[bool, int]:
        # A cycle through a rule, as when two swap racks, shows in no flow of hosts.
        is_in_cycle = part_of[scene.row[server]] == part_of[pending[server]]
        return not is_in_cycle, server.resources.get("MEMORY_MB", 0)

    fallback = None
    unparked = (each for each in pending if each not in parked)
    for server in sorted(unparked, key=order)[:_MOST_DETOURS]:
        for spare in _spares(scene, checks, server, pending):
            fallback = fallback or (None if order(server)[0] else (server, spare))
            scene.move(server, spare)
            if any(checks.accepts(*each) for each in pending.items()):
                parked.add(server)
                return True
            scene.rewind(len(scene.steps) - 1)
    if fallback:
        # It may take several small servers to make room for a large one.
        scene.move(*fallback)
        parked.add(fallback[0])
    return bool(fallback)


def _spares(
    scene: PlanningState, checks: Checks, server: Server, pending: Targets
) -> Iterator[int]:
    """The best that accepts it, if any does."""
    rows = np.flatnonzero(scene.suits(server) & (scene.stock.room(server) > 0))
    # From a newer hypervisor there may be no way on to its own host.
    rows = rows[scene.leads_to(pending[server])[rows]]
    is_awaited = np.isin(rows, list(pending.values()))
    keys = (scene.fill()[rows], scene.drawbacks(server)[rows], is_awaited)
    ranked = rows[np.lexsort((*keys, scene.frowns(server)[rows]))][:_MOST_SPARES]
    for row in ranked.tolist():
        if checks.accepts(server, row):
            yield row
            return
