"""Putting moves in an order in which the scheduler accepts each one."""

import networkx
import numpy as np

from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.snapshot.cloud import Server

#: How many servers are tried to break one cycle, and how many hosts for each.
_MOST_SERVERS, _MOST_HOSTS = 30, 8


def move_in_order(
    state: PlanningState, checker: MoveChecker, targets: Targets
) -> list[Server]:
    """Make all the moves. If some are never accepted, make none and return those."""
    start = len(state.steps)
    pending = {s: row for s, row in targets.items() if state.row[s] != row}
    parked: set[Server] = set()
    while pending:
        if not (
            _advance(state, checker, pending) or _park(state, checker, pending, parked)
        ):
            state.rewind(start)
            return list(pending)
    return []


def _components(state: PlanningState, pending: Targets) -> "networkx.DiGraph[int]":
    """The graph of moves between hosts, with each cycle merged into one node."""
    graph: networkx.DiGraph[int] = networkx.DiGraph()
    graph.add_edges_from((state.row[server], row) for server, row in pending.items())
    return networkx.condensation(graph)


def _advance(
    state: PlanningState, checker: MoveChecker, pending: dict[Server, int]
) -> bool:
    """Make each move that is accepted: those out of a host before those into it."""
    graph, before = _components(state, pending), len(pending)
    rank = {each: nth for nth, each in enumerate(networkx.topological_sort(graph))}
    component = graph.graph["mapping"]
    for server in sorted(pending, key=lambda s: -rank[component[state.row[s]]]):
        if checker.accepts(server, pending[server]):
            state.move(server, pending.pop(server))
    return len(pending) < before


def _park(
    state: PlanningState,
    checker: MoveChecker,
    pending: dict[Server, int],
    parked: set[Server],
) -> bool:
    """Break a cycle, by sending one server to a spare host until its own is free."""
    component = _components(state, pending).graph["mapping"]

    def is_in_cycle(server: Server) -> bool:
        return bool(component[state.row[server]] == component[pending[server]])

    # The other servers are tried too: a cycle through a rule, as when two members
    # swap racks, does not show in the graph of hosts.
    servers = sorted(
        (each for each in pending if each not in parked),
        key=lambda s: (not is_in_cycle(s), s.resources.get("MEMORY_MB", 0)),
    )
    fallback = None
    for server in servers[:_MOST_SERVERS]:
        if (spare := _spare_host(state, checker, server, pending)) is None:
            continue
        if not fallback and is_in_cycle(server):
            fallback = server, spare
        state.move(server, spare)
        if any(checker.accepts(*each) for each in pending.items()):
            parked.add(server)
            return True
        state.rewind(len(state.steps) - 1)
    if fallback:
        # It may take several small servers to make room for a large one.
        state.move(*fallback)
        parked.add(fallback[0])
    return bool(fallback)


def _spare_host(
    state: PlanningState, checker: MoveChecker, server: Server, pending: Targets
) -> int | None:
    mask = state.destinations(server) & state.inventory.has_room(server)
    # From a newer hypervisor, the server could not go on to its final host.
    rows = np.flatnonzero(mask & state.hypervisors.sources(pending[server]))
    is_needed = np.isin(rows, list(pending.values()))
    keys = (state.inventory.fill[rows], state.penalties(server)[rows], is_needed)
    ranked = rows[np.lexsort((*keys, state.broken_rules(server)[rows]))]
    best: list[int] = ranked[:_MOST_HOSTS].tolist()
    return next((row for row in best if checker.accepts(server, row)), None)
