"""Making a plan for a cloud: repair, then consolidate, then report."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from nova_holistic.model import traffic
from nova_holistic.model.text import some
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import bounds
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.consolidating import Consolidator
from nova_holistic.rebalance.draining import Drainer
from nova_holistic.rebalance.goals import Goal, PolicyGoal, RuleGoal, unmet_goals
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.plan import (
    BoundedCount,
    MigrationPlan,
    Move,
    PlanOptions,
    Unmended,
)
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.repair import Repairer
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.solver.clock import Deadline

#: The share of the time limit that goes on searching.
_SEARCH = 0.8
#: The share of that which repairs may take, if consolidation is to follow.
_REPAIR = 0.7
#: The share of the time limit that is kept for the last resort of a drain.
_DRAIN = 0.1


def plan(cloud: Cloud, policy_set: PolicySet, options: PlanOptions) -> MigrationPlan:
    """Return a plan, and leave the cloud as it would be after the plan's moves."""
    return _Planner(cloud, policy_set, options).plan()


class _Planner:
    def __init__(
        self, cloud: Cloud, policy_set: PolicySet, options: PlanOptions
    ) -> None:
        self._deadline = Deadline(_SEARCH * options.time_limit)
        self._state = PlanningState(cloud, policy_set, options)
        self._checker = MoveChecker(self._state)
        self._is_out_of_time = False
        #: The servers that an unmet goal would have had to move.
        self._unmoved: list[Server] = []

    def plan(self) -> MigrationPlan:
        state, options = self._state, self._state.options
        goals = unmet_goals(state, state.evaluators[0].rows())
        move_bound = bounds.MoveBound(state, goals)
        least_hosts = bounds.least_hosts(state)
        hosts_before = int(np.count_nonzero(state.server_counts))

        share = _REPAIR if options.consolidate else 1
        deadline = Deadline(self._deadline.left * share)
        repairer = Repairer(state, self._checker, deadline)
        repairer.repair(goals)
        self._is_out_of_time = not deadline.left
        self._shorten()
        solved = len(state.steps)
        deadline = Deadline(deadline.left + _DRAIN * options.time_limit)
        Drainer(state, self._checker, deadline).drain()
        self._is_out_of_time |= not deadline.left
        is_optimal = repairer.is_optimal and len(state.steps) == solved
        has_consolidated = is_optimal and repairer.has_consolidated
        repairs = len(state.steps) if goals else 0
        if options.consolidate and not has_consolidated:
            Consolidator(state, self._checker, self._deadline).consolidate(least_hosts)
            self._shorten()
        repairs = min(repairs, len(state.steps))

        rows = state.evaluators[0].rows()
        unmet = unmet_goals(state, rows)
        uncertain = [PolicyGoal(state, e.row).name for e in rows if not e.is_certain]
        unmended = [
            *self._report(unmet, set(goals)),
            *(Unmended(*name, "it rests on a missing reading") for name in uncertain),
        ]
        # Compared by name, because one rule can be two goals, as ``spread`` is.
        left = {*(goal.name for goal in unmet), *uncertain}
        mended = {goal.name: None for goal in goals if goal.name not in left}
        hosts = int(np.count_nonzero(state.server_counts))
        least_moves = move_bound.least_moves(set(unmet))
        if has_consolidated and options.max_moves is None:
            least_hosts = hosts
        if is_optimal and not has_consolidated:
            least_moves = repairs
        tried = dict.fromkeys([*(step.server for step in state.steps), *self._unmoved])
        return MigrationPlan(
            moves=list(self._moves()),
            mended=[": ".join(name) for name in mended],
            unmended=list(dict.fromkeys(unmended)),
            mending=BoundedCount(repairs, least_moves),
            consolidates=options.consolidate,
            hosts_before=hosts_before,
            hosts=BoundedCount(hosts, least_hosts),
            missing_readings=state.missing_readings,
            left_out=omissions.left_out(state.cloud, tried),
        )

    def _shorten(self) -> None:
        """Try to send the servers that moved twice straight to their final hosts."""
        state = self._state
        counts = Counter(step.server for step in state.steps)
        twice = [nth for nth, step in enumerate(state.steps) if counts[step.server] > 1]
        if twice:
            steps = state.rewind(start := twice[0])
            targets = {step.server: step.destination for step in steps}
            stuck = move_in_order(state, self._checker, targets)
            if stuck or len(state.steps) > start + len(steps):
                state.rewind(start)
                state.replay(steps)

    def _moves(self) -> Iterator[Move]:
        state = self._state
        for server, source, destination in state.rewind(0):
            ties: list[object] = [server, *state.rules_of[server]]
            if state.network.limits and server in state.network.flows_of:
                ties.append(traffic.UPLINKS)
            yield Move(
                server,
                state.nodes[source].name,
                state.nodes[destination].name,
                frozenset(ties),
                self._checker.is_exclusive(server, destination),
                self._checker.relaxed_rules(server, destination),
            )
            state.move(server, destination)

    def _report(self, unmet: Sequence[Goal], before: set[Goal]) -> Iterator[Unmended]:
        for goal in unmet:
            if goal in before:
                yield from goal.report(self._why_not_moved)
            elif isinstance(goal, RuleGoal):
                yield Unmended(*goal.name, "relaxed_groups lets the drain break it")
            else:
                yield Unmended(
                    *goal.name, "it is the price of mending something graver"
                )

    def _why_not_moved(self, servers: Sequence[Server]) -> str:
        options = self._state.options
        self._unmoved += servers
        stuck = {s: why for s in servers if (why := self._why_stuck(s))}
        causes = some(list(stuck.values()), 3)
        if len(stuck) == len(servers):
            return causes or "no server has a part in it"
        if self._is_out_of_time:
            reason = "the time limit was reached"
        else:
            reason = "no moves were found that fit and break nothing"
        if options.max_moves is not None:
            reason += f", within the limit of {options.max_moves}"
        failures = [
            f"{server.name} did not move to {host}: {why}"
            for server in servers
            if server not in stuck
            for host, why in options.failed_hosts.get(server.id or "", {}).items()
        ]
        return "; ".join(filter(None, (reason, causes, some(failures, 3))))

    def _why_stuck(self, server: Server) -> str | None:
        """Why the server cannot move, wherever the other servers are."""
        state = self._state
        if why := state.why_immovable(server):
            return f"{server.name} is {why}"
        if (is_compatible := state.hypervisors.destinations(state.row[server])).all():
            return None
        is_eligible = state.eligible_hosts(server)
        if is_eligible.any() and not (is_eligible & is_compatible).any():
            return f"{server.name} could go only to an older or another hypervisor"
        return None
