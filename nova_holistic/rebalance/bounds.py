"""What no plan can beat."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nova_holistic.rebalance.group_rules import Bond, Tie
from nova_holistic.rebalance.planning_state import PlanningState

_MOST_COMPARED = 2000


def least_moves(
    scene: PlanningState,
    drained: Collection[int],
    gains: Mapping[Bond, int],
    grounds: Sequence[Collection[str]],
) -> int:
    """To mend what the plan mends.

    ``gains`` says by how much each rule's excess fell, and ``grounds`` has the hosts
    that each mended row rested on.
    """
    leavers = [
        s for s, row in scene.origin.items() if row in drained and scene.row[s] != row
    ]
    by_group = Counter(server.group for server in leavers)
    for bond, gain in gains.items():
        groups = {server.group for server in bond.servers}
        if not isinstance(bond, Tie) and len(groups) == 1:
            (group,) = groups
            by_group[group] = max(by_group[group], gain)

    # Rows with no host in common each need a move of their own to start or end there.
    apart, taken = 0, set[str]()
    for hosts in sorted(grounds, key=len):
        if hosts and taken.isdisjoint(hosts):
            apart += 1
            taken.update(hosts)
    return max(by_group.total(), -(-apart // 2), int(bool(gains)))


def least_hosts(scene: PlanningState) -> int:
    """To hold every server, whatever the rules."""
    stock, servers = scene.stock, list(scene.row)
    wants = list(map(stock.wanted, servers))
    names = sorted({name for each in wants for name in each})
    if not names:
        return int(bool(servers))
    is_held = np.zeros(len(scene.nodes), bool)
    is_held[[row for server, row in scene.row.items() if scene.why_fixed(server)]] = (
        True
    )
    sizes = np.array([[each.get(n, 0) for n in names] for each in wants], float)
    room = np.array([np.maximum(stock.allowed(n), stock.used(n)) for n in names]).T

    least = int(is_held.sum())
    for needed, column in zip(sizes.sum(axis=0), room.T, strict=True):
        largest = np.cumsum([column[is_held].sum(), *np.sort(column[~is_held])[::-1]])
        least = max(least, int(is_held.sum() + np.searchsorted(largest, needed)))

    # Servers of which no two fit on one host.
    most, rivals = room.max(axis=0), sizes[:0]
    for size in sizes[np.argsort(-(sizes / most).sum(axis=1))][:_MOST_COMPARED]:
        if (rivals + size > most).any(axis=1).all():
            rivals = np.vstack([rivals, size])
    return max(least, len(rivals))
