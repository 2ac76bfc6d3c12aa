"""Making a plan for a cloud: drain and repair, and then work on the other goals."""

from collections import Counter
from collections.abc import Sequence

from nova_holistic.capacity import new_servers
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.balancing import Balancer
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.consolidating import Consolidator
from nova_holistic.rebalance.draining import Drainer
from nova_holistic.rebalance.failover import FailoverRepairer
from nova_holistic.rebalance.goals import DrainGoal, Goal, WishGoal
from nova_holistic.rebalance.making_room import FlavorRoomPlanner
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.repair import Repairer
from nova_holistic.rebalance.reporting import PlanReporter, SearchRecord
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.solver.clock import Deadline

#: The share of the time limit that goes on searching.
_SEARCH = 0.8
#: The share of that which repairs may take, if other goals are to follow.
_REPAIR = 0.7
#: The share of the time limit that is kept for the last resort of a drain.
_DRAIN = 0.1
#: With more servers, a second try at a drain would take too long.
_MOST_PACKED = 100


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
        self._record = SearchRecord()

    def plan(self) -> MigrationPlan:
        """Each step does nothing unless the options ask for it."""
        reporter = PlanReporter(self._state, self._checker, self._record)
        self._repair(reporter.goals)
        self._restore_wishes(reporter.wishes)
        self._keep_room()
        self._balance()
        self._consolidate(reporter.least_hosts)
        return reporter.report()

    def _repair(self, goals: Sequence[Goal]) -> None:
        """Empty the drained hosts, and meet the goals of ``mend``."""
        state, checker, options = self._state, self._checker, self._state.options
        has_more = options.restore_wishes or options.consolidate or options.balance
        share = _REPAIR if has_more or options.make_room or options.survive else 1
        deadline, record = Deadline(self._deadline.left * share), self._record
        repairer = Repairer(state, checker, deadline)
        repairer.solve_whole_cloud(
            goals, options.consolidate and not options.restore_wishes
        )
        if not repairer.is_optimal:
            self._begin_drain([g for g in goals if isinstance(g, DrainGoal)], deadline)
            repairer.solve_in_turn(goals)
        record.is_out_of_time = not deadline.left
        solved = len(state.steps)
        deadline = Deadline(deadline.left + _DRAIN * options.time_limit)
        Drainer(Mover(state, checker, deadline)).finish()
        record.is_optimal = repairer.is_optimal and len(state.steps) == solved
        record.has_consolidated = record.is_optimal and repairer.has_consolidated
        self._shorten()
        record.repair_moves = record.needed_moves = len(state.steps) if goals else 0

    def _begin_drain(self, goals: Sequence[DrainGoal], deadline: Deadline) -> None:
        """Move one server at a time. If that leaves some, try to pack them together."""
        state, checker = self._state, self._checker
        drainer = Drainer(Mover(state, checker, deadline))
        count = len(drainer.servers(state.drained))
        if drainer.begin() or count > _MOST_PACKED:
            return
        if state.steps and state.moves_left > 0:
            left, first_try = len(drainer.servers(state.drained)), state.rewind(0)
            half = Deadline(deadline.left / 2)
            Repairer(state, checker, half).solve_in_neighbourhoods(goals)
            drainer.begin()
            if len(drainer.servers(state.drained)) >= left:
                state.rewind(0)
                state.replay(first_try)

    def _restore_wishes(self, goals: Sequence[WishGoal]) -> None:
        """Each group's strongest wish goes first."""
        for rank in sorted({each.wish.rank for each in goals}):
            unmet = [g for g in goals if g.wish.rank == rank and not g.is_met()]
            Repairer(self._state, self._checker, self._deadline).solve(unmet)
            self._record.is_out_of_time |= not self._deadline.left
            self._record.needed_moves = len(self._state.steps)

    def _keep_room(self) -> None:
        """Make room to survive a loss, or for more servers of a flavor."""
        state, options, record = self._state, self._state.options, self._record
        mover = Mover(state, self._checker, self._deadline)
        if options.survive:
            record.judged += state.row
            record.results.append(FailoverRepairer(mover, options.survive).repair())
        elif options.make_room:
            record.judged += new_servers.as_answered(self._new)
            planner = FlavorRoomPlanner(mover, self._new[0], options.make_room[1])
            record.results.append(planner.make_room())
        else:
            return
        self._shorten()
        record.needed_moves = len(state.steps)

    def _balance(self) -> None:
        if by := self._state.options.balance:
            balancer = Balancer(self._state, self._checker, by, self._deadline)
            self._record.results.append(balancer.balance())
            self._record.evenness = balancer.evenness

    def _consolidate(self, least_hosts: int) -> None:
        state = self._state
        if state.options.consolidate and not self._record.has_consolidated:
            Consolidator(state, self._checker, self._deadline).consolidate(least_hosts)
            self._shorten()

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
