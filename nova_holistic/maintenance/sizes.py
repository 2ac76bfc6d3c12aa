"""How many hosts a wave can have, by the room that the others have to spare."""

import math
from collections.abc import Sequence

import numpy as np

from nova_holistic.model.hosts import BASIC
from nova_holistic.rebalance.planning_state import PlanningState

#: The first wave is made smaller only while the hosts in service stay below this fill.
_COMFORTABLE = 0.8


def least_waves(
    state: PlanningState, rows: Sequence[int], max_hosts: int | None
) -> int:
    """A lower bound. It holds for each cell alone, since no server leaves its cell."""
    inventory = state.inventory
    least = math.ceil(len(rows) / max_hosts) if max_hosts else int(bool(rows))
    for cell in {state.nodes[row].cell for row in rows}:
        hosts = inventory.is_open & inventory.in_cell(cell)
        ours = [row for row in rows if state.nodes[row].cell == cell]
        for name in BASIC:
            sizes = np.sort(inventory.allowed(name)[ours])
            if (spare := inventory.free(name)[hosts].clip(0).sum()) > 0:
                most_hosts = int(np.count_nonzero(sizes.cumsum() <= spare))
                by_count = math.ceil(len(ours) / max(1, most_hosts))
                least = max(least, by_count, math.ceil(sizes.sum() / spare))
    return min(least, len(rows))


def first_wave(
    state: PlanningState, hosts: int, waves: int, max_hosts: int | None
) -> int:
    """The size of the first of some waves. Its servers are those that move twice.

    It must be large enough that its hosts can take the second wave's servers.
    """
    even, share = math.ceil(hosts / waves), state.load() / _COMFORTABLE
    in_service = np.count_nonzero(state.inventory.is_open)
    later = min(max_hosts or hosts, int(in_service * (1 - share)))
    enough = math.ceil(hosts * share / (waves - 1 + share)) if waves > 1 else hosts
    return max(1, min(even, max(enough, hosts - (waves - 1) * later)))
