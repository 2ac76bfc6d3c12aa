"""Saying what a plan mends, what it leaves and why, and how good it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nova_holistic.model.text import some
from nova_holistic.policy.evaluator import CurrentRow
from nova_holistic.rebalance import bounds, stuck_servers
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.goals import (
    DrainGoal,
    Goal,
    PolicyGoal,
    RuleGoal,
    WishGoal,
    unmet_goals,
)
from nova_holistic.rebalance.plan import (
    BoundedCount,
    Evenness,
    GoalResult,
    MigrationPlan,
    Unmended,
)
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Server


@dataclass
class SearchRecord:
    """What the planner notes for the report, as it makes its moves."""

    is_out_of_time: bool = False
    #: Set if no plan repairs more, or as much in fewer moves.
    is_optimal: bool = False
    #: Set if the repairs' model has also found the fewest hosts.
    has_consolidated: bool = False
    #: The moves that drain and mend.
    repair_moves: int = 0
    #: All moves but those that only consolidate or balance.
    needed_moves: int = 0
    #: Of the goals that report for themselves.
    results: list[GoalResult] = field(default_factory=list)
    evenness: Evenness | None = None
    #: The servers that a goal has had to judge, besides those that move.
    judged: list[Server] = field(default_factory=list)


class PlanReporter:
    """Made before the first move. It judges each goal again after the last."""

    def __init__(
        self, state: PlanningState, checker: MoveChecker, record: SearchRecord
    ) -> None:
        self._state, self._checker, self._record = state, checker, record
        options = state.options
        problems = unmet_goals(state, state.evaluators[0].rows())
        #: What the plan is to drain and mend.
        self.goals = [g for g in problems if options.mend or isinstance(g, DrainGoal)]
        self._other_problems = set(problems).difference(self.goals)
        #: The wishes that are to be met after the plan, some of which are met now.
        self.wishes = [
            WishGoal(state, wish)
            for wishes in state.group_wishes.values()
            for wish in wishes
            if options.restore_wishes and wish.is_goal
        ]
        self._unmet_wishes = [each for each in self.wishes if not each.is_met()]
        self._unmet_before = {*self.goals, *self._unmet_wishes}
        self._move_bound = bounds.MoveBound(state, self.goals)
        self.least_hosts = bounds.least_hosts(state)
        self._hosts_before = self._hosts_in_use()

    def report(self) -> MigrationPlan:
        state, record = self._state, self._record
        rows = state.evaluators[0].rows()
        unmet = unmet_goals(state, rows)
        repairs = self._repairs(unmet, rows)
        others = [self._restored_wishes(), *record.results]
        staying = (each for row in state.drained for each in state.residents[row])
        stuck = stuck_servers.explain(state, self._checker, staying)

        results = [repairs, *others]
        unmended = [
            # These are all kept, since two servers may have one name.
            *(Unmended(s.name, f"drain of {host}", *why[:2]) for s, host, why in stuck),
            *dict.fromkeys(each for result in results for each in result.unmended),
        ]
        judged = record.judged + [each.server for each in state.steps]
        judged += (each.server for each in stuck)
        return MigrationPlan(
            moves=self._checker.describe(0),
            mended=list(dict.fromkeys(e for result in results for e in result.mended)),
            unmended=unmended,
            stuck=stuck,
            other_problems=len({g.name for g in unmet if g in self._other_problems}),
            mending=self._moves(repairs, others),
            consolidates=state.options.consolidate,
            hosts_before=self._hosts_before,
            hosts=self._hosts(),
            evenness=record.evenness,
            missing_readings=state.missing_readings,
            left_out=omissions.left_out(state.cloud, dict.fromkeys(judged)),
        )

    def _repairs(self, unmet: Sequence[Goal], rows: Sequence[CurrentRow]) -> GoalResult:
        """A drain that is not complete is reported by its servers, and not here."""
        state, record = self._state, self._record
        uncertain = [
            PolicyGoal(state, each.row).name
            for each in rows
            if state.options.mend and not each.is_certain
        ]
        unmended = [
            self._unmended(goal)
            for goal in unmet
            if not (isinstance(goal, DrainGoal) or goal in self._other_problems)
        ]
        unmended += (Unmended(*e, "it rests on a missing reading") for e in uncertain)
        # Compared by name, because one rule can be two goals, as ``spread`` is.
        left = {*(goal.name for goal in unmet), *uncertain}
        mended = [": ".join(goal.name) for goal in self.goals if goal.name not in left]
        if record.is_optimal and not record.has_consolidated:
            return GoalResult(mended, unmended, record.repair_moves)
        return GoalResult(mended, unmended, self._move_bound.least_moves(set(unmet)))

    def _restored_wishes(self) -> GoalResult:
        """Of the wishes that are not met, only each group's strongest is reported."""
        mended = [each for each in self._unmet_wishes if each.is_met()]
        left = (g for g in self.wishes if not g.wish.rank and not g.is_met())
        return GoalResult(
            [": ".join(each.name) for each in mended],
            list(map(self._unmended, left)),
            least_moves=len({each.wish.servers[0].group for each in mended}),
        )

    def _moves(self, repairs: GoalResult, others: Sequence[GoalResult]) -> BoundedCount:
        """A later goal's bound holds for the plan only if nothing moved before it."""
        record, least = self._record, repairs.least_moves
        if not record.repair_moves and sum(bool(each.mended) for each in others) == 1:
            least = max(each.least_moves for each in others)
        reached = min(record.needed_moves, len(self._state.steps))
        return BoundedCount(reached, min(least, reached))

    def _hosts(self) -> BoundedCount:
        in_use, options = self._hosts_in_use(), self._state.options
        is_fewest = self._record.has_consolidated and options.max_moves is None
        return BoundedCount(in_use, in_use if is_fewest else self.least_hosts)

    def _hosts_in_use(self) -> int:
        return int(np.count_nonzero(self._state.server_counts))

    def _unmended(self, goal: Goal) -> Unmended:
        if goal in self._unmet_before:
            reason = self._why_not_moved(goal.servers())
        elif isinstance(goal, RuleGoal):
            reason = "relaxed_groups lets the drain break it"
        else:
            reason = "it is the price of mending something graver"
        return Unmended(*goal.name, reason)

    def _why_not_moved(self, servers: Sequence[Server]) -> str:
        state, options = self._state, self._state.options
        self._record.judged += servers
        found = ((each, stuck_servers.fixed_obstacle(state, each)) for each in servers)
        stuck = {server: obstacle.reason for server, obstacle in found if obstacle}
        causes = some(stuck.values(), 3)
        if len(stuck) == len(servers):
            return causes or "no server has a part in it"
        if self._record.is_out_of_time:
            reason = "the time limit was reached"
        else:
            reason = "no moves were found that fit and break nothing"
        if options.max_moves is not None:
            reason += f", within the limit of {options.max_moves}"
        movable = [each for each in servers if each not in stuck]
        confined = stuck_servers.confinements(state, movable)
        failures = stuck_servers.failed_moves(state, movable)
        return "; ".join(filter(None, (reason, confined, causes, failures)))
