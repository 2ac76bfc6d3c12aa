"""Making a plan for a cloud: drain and repair, work on the other goals, and report."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nova_holistic.capacity import new_servers
from nova_holistic.model.text import some
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import bounds, stuck_servers
from nova_holistic.rebalance.balancing import Balancer
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.consolidating import Consolidator
from nova_holistic.rebalance.draining import Drainer
from nova_holistic.rebalance.failover import FailoverRepairer
from nova_holistic.rebalance.goals import (
    DrainGoal,
    Goal,
    PolicyGoal,
    RuleGoal,
    WishGoal,
    unmet_goals,
)
from nova_holistic.rebalance.making_room import FlavorRoomPlanner
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.plan import (
    BoundedCount,
    Evenness,
    GoalResult,
    MigrationPlan,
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
#: The share of that which repairs may take, if other goals are to follow.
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
        #: For ``make_room``, a hostless server of the flavor.
        self._new: list[Server] = []
        if options.make_room:
            flavors = new_servers.flavors_named(cloud, options.make_room[:1])
            cloud, self._new = new_servers.add_to(
                cloud, flavors, new_servers.BootOptions()
            )
        self._deadline = Deadline(_SEARCH * options.time_limit)
        self._state = PlanningState(cloud, policy_set, options)
        self._checker = MoveChecker(self._state)
        self._is_out_of_time = False
        #: Set if no plan repairs more, or as much in fewer moves.
        self._is_optimal = False
        self._has_consolidated = False
        self._evenness: Evenness | None = None
        #: The servers that a goal has had to judge, besides those that move.
        self._judged: list[Server] = []

    def plan(self) -> MigrationPlan:
        state, options = self._state, self._state.options
        problems = unmet_goals(state, state.evaluators[0].rows())
        goals = [g for g in problems if options.mend or isinstance(g, DrainGoal)]
        move_bound = bounds.MoveBound(state, goals)
        least_hosts = bounds.least_hosts(state)
        hosts_before = int(np.count_nonzero(state.server_counts))

        self._repair(goals)
        repairs = len(state.steps) if goals else 0
        results = [self._restore_wishes(), self._keep_room()]
        needed = len(state.steps) if not self._has_consolidated else repairs
        results.append(self._balance())
        if options.consolidate and not self._has_consolidated:
            Consolidator(state, self._checker, self._deadline).consolidate(least_hosts)
            self._shorten()

        rows = state.evaluators[0].rows()
        unmet = unmet_goals(state, rows)
        ignored = set(problems).difference(goals).intersection(unmet)
        uncertain = [
            PolicyGoal(state, each.row).name
            for each in rows
            if options.mend and not each.is_certain
        ]
        staying = (each for row in state.drained for each in state.residents[row])
        stuck = stuck_servers.explain(state, self._checker, staying)
        unmended = [
            *(Unmended(s.name, f"drain of {host}", *why[:2]) for s, host, why in stuck),
            *self._report([each for each in unmet if each not in ignored], set(goals)),
            *(Unmended(*name, "it rests on a missing reading") for name in uncertain),
            *(each for result in results for each in result.unmended),
        ]
        # Compared by name, because one rule can be two goals, as ``spread`` is.
        left = {*(goal.name for goal in unmet), *uncertain}
        mended = [": ".join(goal.name) for goal in goals if goal.name not in left]
        mended += (each for result in results for each in result.mended)
        hosts = int(np.count_nonzero(state.server_counts))
        if self._has_consolidated and options.max_moves is None:
            least_hosts = hosts
        least_moves = move_bound.least_moves(set(unmet))
        if self._is_optimal and not self._has_consolidated:
            least_moves = repairs
        if not repairs and sum(bool(each.mended) for each in results) == 1:
            least_moves = max(each.least_moves for each in results)
        self._judged += [e.server for e in state.steps] + [e.server for e in stuck]
        return MigrationPlan(
            moves=self._checker.describe(0),
            mended=list(dict.fromkeys(mended)),
            unmended=list(dict.fromkeys(unmended)),
            stuck=stuck,
            other_problems=len({goal.name for goal in ignored}),
            mending=BoundedCount(min(needed, len(state.steps)), least_moves),
            consolidates=options.consolidate,
            hosts_before=hosts_before,
            hosts=BoundedCount(hosts, least_hosts),
            evenness=self._evenness,
            missing_readings=state.missing_readings,
            left_out=omissions.left_out(state.cloud, dict.fromkeys(self._judged)),
        )

    def _repair(self, goals: Sequence[Goal]) -> None:
        state, checker, options = self._state, self._checker, self._state.options
        has_more = options.restore_wishes or options.consolidate or options.balance
        share = _REPAIR if has_more or options.make_room else 1
        deadline = Deadline(self._deadline.left * share)
        repairer = Repairer(state, checker, deadline)
        repairer.solve_whole_cloud(
            goals, options.consolidate and not options.restore_wishes
        )
        if not repairer.is_optimal:
            Drainer(Mover(state, checker, deadline)).begin()
            repairer.solve_in_turn(goals)
        self._is_out_of_time = not deadline.left
        solved = len(state.steps)
        deadline = Deadline(deadline.left + _DRAIN * options.time_limit)
        Drainer(Mover(state, checker, deadline)).finish()
        self._is_optimal = repairer.is_optimal and len(state.steps) == solved
        self._has_consolidated = self._is_optimal and repairer.has_consolidated
        self._shorten()

    def _restore_wishes(self) -> GoalResult:
        """Each group's strongest wish goes first, and only that one is reported."""
        state = self._state
        if not state.options.restore_wishes:
            return GoalResult()
        goals = [
            WishGoal(state, w) for each in state.group_wishes.values() for w in each
        ]
        unmet = [each for each in goals if not each.is_met()]
        for rank in sorted({each.wish.rank for each in goals}):
            of_rank = [g for g in goals if g.wish.rank == rank and not g.is_met()]
            Repairer(state, self._checker, self._deadline).solve(of_rank)
        self._is_out_of_time |= not self._deadline.left
        mended = [each for each in unmet if each.is_met()]
        left = (
            each for each in unmet if not each.wish.rank and each not in set(mended)
        )
        return GoalResult(
            [": ".join(each.name) for each in mended],
            [
                Unmended(*each.name, self._why_not_moved(each.servers()))
                for each in left
            ],
            least_moves=len({each.wish.servers[0].group for each in mended}),
        )

    def _keep_room(self) -> GoalResult:
        state, options = self._state, self._state.options
        mover = Mover(state, self._checker, self._deadline)
        if options.survive:
            self._judged += state.row
            return FailoverRepairer(mover, options.survive).repair()
        if options.make_room:
            self._judged += new_servers.as_answered(self._new)
            return FlavorRoomPlanner(
                mover, self._new[0], options.make_room[1]
            ).make_room()
        return GoalResult()

    def _balance(self) -> GoalResult:
        if not (by := self._state.options.balance):
            return GoalResult()
        balancer = Balancer(self._state, self._checker, by, self._deadline)
        result = balancer.balance()
        self._evenness = balancer.evenness
        return result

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

    def _report(self, unmet: Sequence[Goal], before: set[Goal]) -> list[Unmended]:
        def reason(goal: Goal) -> str:
            if goal in before:
                return self._why_not_moved(goal.servers())
            if isinstance(goal, RuleGoal):
                return "relaxed_groups lets the drain break it"
            return "it is the price of mending something graver"

        return [
            Unmended(*g.name, reason(g)) for g in unmet if not isinstance(g, DrainGoal)
        ]

    def _why_not_moved(self, servers: Sequence[Server]) -> str:
        state, options = self._state, self._state.options
        self._judged += servers
        found = ((each, stuck_servers.fixed_obstacle(state, each)) for each in servers)
        stuck = {server: obstacle.reason for server, obstacle in found if obstacle}
        causes = some(stuck.values(), 3)
        if len(stuck) == len(servers):
            return causes or "no server has a part in it"
        if self._is_out_of_time:
            reason = "the time limit was reached"
        else:
            reason = "no moves were found that fit and break nothing"
        if options.max_moves is not None:
            reason += f", within the limit of {options.max_moves}"
        movable = (each for each in servers if each not in stuck)
        failures = stuck_servers.failed_moves(state, movable)
        return "; ".join(filter(None, (reason, causes, failures)))
