"""Saying why a server stays on a host that was to be emptied."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nova_holistic.capacity import obstacles
from nova_holistic.capacity.obstacles import Obstacle
from nova_holistic.decision.request import Operation
from nova_holistic.model.text import some
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.goals import RuleGoal
from nova_holistic.rebalance.group_rules import MaxDomainsRule
from nova_holistic.rebalance.mobility import RESTART
from nova_holistic.rebalance.plan import StuckServer
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server

#: The hosts on which a move is tried, to learn what it would break.
_MOST_TRIED = 20


def explain(
    state: PlanningState, checker: MoveChecker, servers: Iterable[Server]
) -> list[StuckServer]:
    return [
        StuckServer(
            each,
            state.node_of(each).name,
            fixed_obstacle(state, each) or _obstacle(state, checker, each),
        )
        for each in servers
    ]


def fixed_obstacle(state: PlanningState, server: Server) -> Obstacle | None:
    """Why the server cannot move, wherever the other servers are."""
    if found := state.mobility.obstacle(server):
        return found
    if (is_compatible := _compatible_hosts(state, server)).all():
        return None
    is_eligible = state.eligible_hosts(server)
    if is_eligible.any() and not (is_eligible & is_compatible).any():
        return _confined(state, server, _other_hypervisor(state, server, is_eligible))
    return None


def failed_moves(state: PlanningState, servers: Iterable[Server]) -> str:
    failures = (
        f"{server.name} did not move to {host}: {why}"
        for server in servers
        for host, why in state.options.failed_hosts.get(state.key[server], {}).items()
    )
    return some(failures, 3)


def confinements(state: PlanningState, servers: Iterable[Server]) -> str:
    """Which of the servers must stay on which segments."""
    names = defaultdict(list)
    for server in servers:
        if where := obstacles.confinement(state, server):
            names[where].append(server.name)
    return some((f"{some(n, 3)} must stay on {at}" for at, n in names.items()), 3)


def _compatible_hosts(state: PlanningState, server: Server) -> Mask:
    """By any method that the server may use."""
    if state.mobility.may_restart(server):
        return state.hypervisors.of_same_type(state.row[server])
    return state.compatible_hosts(server)


def _other_hypervisor(state: PlanningState, server: Server, hosts: Mask) -> Obstacle:
    """``hosts`` are those that only their hypervisors rule out."""
    remedy = "upgrade, enable or free a host like its own"
    is_older = hosts & state.hypervisors.of_same_type(state.row[server])
    if is_older.any() and state.mobility.is_helped_by_cold_all(server):
        remedy += f"; or {RESTART}"
    reason = f"{server.name} could go only to an older or another hypervisor"
    return Obstacle(reason, remedy)


def _obstacle(state: PlanningState, checker: MoveChecker, server: Server) -> Obstacle:
    """Each step leaves fewer hosts, and the first that leaves no room is to blame."""
    hosts = obstacles.suitable_hosts(state, server)
    if found := obstacles.lack_of_hosts(state, server, hosts):
        return found
    hosts &= state.inventory.has_room(server)
    if found := _lack_of_eligible_hosts(state, server, hosts):
        return _confined(state, server, found)
    if found := obstacles.refusal_by_rule(checker.scheduler, server, Operation.MOVE):
        return found
    hosts &= _compatible_hosts(state, server) & state.eligible_hosts(server)
    found = _harm(state, checker, server, hosts) or _split_group(state, server, hosts)
    return _confined(state, server, found) if found else _limit(state)


def _confined(state: PlanningState, server: Server, obstacle: Obstacle) -> Obstacle:
    reason = obstacles.with_confinement(state, server, obstacle.reason)
    return obstacle._replace(reason=reason)


def _lack_of_eligible_hosts(
    state: PlanningState, server: Server, hosts: Mask
) -> Obstacle | None:
    """``hosts`` are those that suit the server and have room."""
    if not (hosts := hosts & state.zone_hosts(server)).any():
        option = "--keep-zone" if state.options.keep_zone else "cross_az_attach"
        return Obstacle(
            f"{option} keeps {server.name} in its zone, where no host has room",
            "free or add a host in that zone",
        )
    if not (compatible := hosts & _compatible_hosts(state, server)).any():
        return _other_hypervisor(state, server, hosts)
    if not (compatible & state.eligible_hosts(server)).any():
        reason = failed_moves(state, [server]) or "the hosts with room keep failing"
        return Obstacle(reason, "remove that cause, or free another host")
    return None


def _harm(
    state: PlanningState, checker: MoveChecker, server: Server, hosts: Mask
) -> Obstacle | None:
    """What the planner will not break, though the scheduler might let it."""
    if (harmless := hosts & state.keeps_rules(server)).any():
        hosts = harmless
    harms = [
        [goal for goal in checker.worsened({server: row}) if goal.is_grave]
        for row in np.flatnonzero(hosts)[:_MOST_TRIED].tolist()
    ]
    if not all(harms):
        return None
    goal, remedy = harms[0][0], "enable, add or free a host that the rule allows"
    if isinstance(goal, RuleGoal) and isinstance(goal.rule, MaxDomainsRule):
        level = goal.rule.level
        remedy = (
            f"free a host in its {level}; or let all those servers leave together, "
            f"with rebalance --drain {level}={state.domain(state.row[server], level)}"
        )
    subject, problem = goal.name
    return Obstacle(f"moving {server.name} would break {problem} ({subject})", remedy)


def _split_group(state: PlanningState, server: Server, hosts: Mask) -> Obstacle | None:
    """A server that is apart from its partners may move only to join them."""
    for rule in state.rules_of[server]:
        is_kept = hosts & state.keeps_rule(rule, server)
        if isinstance(rule, MaxDomainsRule) and not is_kept.any():
            return Obstacle(
                f"{rule.name} ({rule.subject}) rules out each host with room for "
                f"{server.name}",
                f"enable, add or free a host in a {rule.level} that those servers use",
            )
    return None


def _limit(state: PlanningState) -> Obstacle:
    if (most := state.options.max_moves) is not None:
        reason = f"no moves were found within the limit of {most}"
        return Obstacle(reason, "raise --max-moves")
    return Obstacle("no moves were found in time", "raise --time-limit")
