"""Separating a group's partitions in a large cloud.

A neighbourhood has too few servers and hosts for this. Where every domain is mixed, a
move helps only if all the others agree on which partition is to keep which domain. So a
small MILP decides that first, and then the members move one at a time.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount
from nova_holistic.rebalance.goals import Goal, RuleGoal
from nova_holistic.rebalance.group_rules import (
    FixedDomainsRule,
    MaxServersRule,
    PartitionRule,
)
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.stepping_aside import RoomMaker
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine
from nova_holistic.solver.ranked import RankedProgram


def rules_for(goal: Goal) -> list[PartitionRule]:
    """The rules to separate for. To mend an ``in``, partitions may have to make way."""
    if not isinstance(goal, RuleGoal):
        return []
    rules = [goal.rule]
    if isinstance(goal.rule, FixedDomainsRule):
        rules = goal.state.rules_of_any(goal.rule.servers)
    return [each for each in rules if isinstance(each, PartitionRule)]


def separate(mover: Mover, rule: PartitionRule, deadline: Deadline) -> None:
    """Moves nothing unless that helps. ``deadline`` is for choosing the domains."""
    state, start = mover.state, len(mover.state.steps)
    if not (hosts := _hosts_by_partition(state, rule, deadline)):
        return
    rules, room_maker = [rule, *_fixed_rules(state, rule)], RoomMaker(mover)

    def excess() -> int:
        return sum(map(state.excess, rules))

    def move(server: Server) -> bool:
        return mover.move(server, hosts[rule.partitions[server]])

    def make_way(server: Server) -> bool:
        among = hosts[rule.partitions[server]] & state.destinations(server)
        rows = np.arange(len(among))
        return room_maker.make_way(
            server,
            among & state.keeps_rules(server),
            lambda row: mover.move(server, rows == row),
        )

    before = excess()
    # A move may free the room, or the domain, that another one needs.
    for _ in rule.servers:
        strays = [
            server
            for server, name in rule.partitions.items()
            if not hosts[name][state.row[server]] and state.mobility.can_move(server)
        ]
        needed = (s for s in strays if excess() and mover.deadline.left)
        if not sum(map(move, needed)) and not (excess() and any(map(make_way, strays))):
            break
    # If --max-moves has cut it short, the next run goes on from here.
    if excess() >= before and state.moves_left > 0:
        state.rewind(start)


def _fixed_rules(state: PlanningState, rule: PartitionRule) -> list[FixedDomainsRule]:
    rules = state.rules_of[rule.servers[0]]
    return [each for each in rules if isinstance(each, FixedDomainsRule)]


def _hosts_by_partition(
    state: PlanningState, rule: PartitionRule, deadline: Deadline
) -> dict[str, Mask] | None:
    """y[p, d] is 1 if partition p gets domain d.

    The aims are the fewest members that lack room in their partition's domains, then
    the fewest that have to move, and then the fewest domains.
    """
    milp, domains = RankedProgram(), state.inventory.domains(rule.level)
    allowed = ~np.isin(np.arange(len(state.nodes)), list(state.drained))
    for fixed in _fixed_rules(state, rule):
        named, inside = fixed.place
        allowed &= state.inventory.domains(fixed.level).hosts_in(named) == inside
    y: dict[tuple[str, str], Amount] = {}
    claims, lacking, leaving = defaultdict(list), list[Amount](), list[Amount]()
    for name, servers in rule.by_partition.items():
        places, room = _places(state, rule, name, allowed), []
        for domain, count in places.items():
            y[name, domain] = milp.number(0, 1)
            claims[domain].append(y[name, domain])
            room.append(count * y[name, domain])
        lacking.append(milp.positive_part(len(servers) - milp.total(room)))
        for server in servers:
            row = state.row[server]
            leaves = 1 - int(allowed[row]) * y[name, state.domain(row, rule.level)]
            (leaving if state.mobility.can_move(server) else lacking).append(leaves)
    for each in claims.values():
        milp.require(milp.total(each) <= 1)
    rest = [milp.total(leaving), milp.total(y.values())]
    found = milp.solve(
        [milp.total(lacking)], rest, list(y.values()), Engine("highs"), deadline
    )
    if not found:
        return None
    chosen = [key for key, is_chosen in zip(y, found.watched, strict=True) if is_chosen]
    return {
        name: allowed & domains.hosts_in([d for owner, d in chosen if owner == name])
        for name in rule.by_partition
    }


def _places(
    state: PlanningState, rule: PartitionRule, name: str, allowed: Mask
) -> Mapping[str, int]:
    """About how many members of a partition each domain would hold, if it had no other.

    Of the domains that the group does not use, only the roomiest are given.
    """
    inventory, servers = state.inventory, rule.by_partition[name]
    largest = max(servers, key=lambda each: each.resources.get("MEMORY_MB", 0))
    takes = np.any([state.destinations(each) for each in servers], axis=0)
    room = inventory.room(largest).clip(0, len(servers)) * takes
    for server, its in rule.partitions.items():
        row = state.row[server]
        room[row] += its == name or takes[row]
    room *= allowed
    most = len(servers)
    for cap in state.rules_of[largest]:
        if isinstance(cap, MaxServersRule) and cap.level == HOST:
            room = np.minimum(room, cap.number)
        if isinstance(cap, MaxServersRule) and cap.level == rule.level:
            most = min(most, cap.number)

    by_domain: dict[str, int] = defaultdict(int)
    for row in np.flatnonzero(room).tolist():
        by_domain[state.domain(row, rule.level)] += int(room[row])
    used = state.counts(rule.servers, rule.level)
    spare = sorted((d for d in by_domain if d not in used), key=lambda d: -by_domain[d])
    offered = (*used, *spare[: len(rule.servers)])
    return {domain: min(most, by_domain[domain]) for domain in offered}
