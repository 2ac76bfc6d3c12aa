"""Lower bounds on a plan's moves and hosts, which show how good the plan is."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nova_holistic.rebalance.goals import Goal, OverbookedGoal, PolicyGoal, RuleGoal
from nova_holistic.rebalance.group_rules import ReferenceRule
from nova_holistic.rebalance.planning_state import PlanningState

_MOST_COMPARED = 2000


class MoveBound:
    """Made before the first move, to note how far from met the goals are."""

    def __init__(self, state: PlanningState, goals: Sequence[Goal]) -> None:
        self._state = state
        self._excesses = {
            each.rule: state.excess(each.rule)
            for each in goals
            if isinstance(each, RuleGoal)
        }
        self._overbooked = [e for e in goals if isinstance(e, OverbookedGoal)]
        self._hosts = {e: e.hosts() for e in goals if isinstance(e, PolicyGoal)}

    def least_moves(self, unmet: set[Goal]) -> int:
        """The fewest moves in which any plan achieves as much as this one has."""
        state, has_gained = self._state, False
        by_group = Counter(
            server.group
            for server, row in state.origin.items()
            if row in state.drained and state.row[server] != row
        )
        for rule, before in self._excesses.items():
            gain = before - state.excess(rule)
            has_gained |= gain > 0
            groups = {server.group for server in rule.servers}
            if not isinstance(rule, ReferenceRule) and len(groups) == 1:
                (group,) = groups
                by_group[group] = max(by_group[group], gain)

        # Each mended policy row needs a move that starts or ends on one of its hosts.
        # So one move mends at most two of the rows that have no host in common.
        disjoint, taken = 0, set[str]()
        mended = (hosts for goal, hosts in self._hosts.items() if goal not in unmet)
        for hosts in sorted(mended, key=len):
            if hosts and taken.isdisjoint(hosts):
                disjoint += 1
                taken.update(hosts)
        relieved = sum(goal not in unmet for goal in self._overbooked)
        return max(by_group.total(), relieved, -(-disjoint // 2), int(has_gained))


def least_hosts(state: PlanningState) -> int:
    """The fewest hosts that could hold every server, if there were no rules."""
    inventory = state.inventory
    wants = list(map(inventory.wanted, state.row))
    names = sorted({name for each in wants for name in each})
    if not names:
        return int(bool(wants))
    is_kept = np.zeros(len(state.nodes), bool)
    is_kept[[row for s, row in state.row.items() if not state.mobility.can_move(s)]] = (
        True
    )
    sizes = np.array([[each.get(n, 0) for n in names] for each in wants], float)
    columns = [np.maximum(inventory.allowed(n), inventory.used(n)) for n in names]

    least = int(is_kept.sum())
    for needed, column in zip(sizes.sum(axis=0), columns, strict=True):
        largest = np.cumsum([column[is_kept].sum(), *np.sort(column[~is_kept])[::-1]])
        least = max(least, int(is_kept.sum() + np.searchsorted(largest, needed)))

    # Collect servers of which no two fit on one host.
    most, large = np.max(columns, axis=1), sizes[:0]
    for size in sizes[np.argsort(-(sizes / most).sum(axis=1))][:_MOST_COMPARED]:
        if (large + size > most).any(axis=1).all():
            large = np.vstack([large, size])
    return max(least, len(large))
