"""Meeting goals: all at once in a small cloud, and otherwise one at a time."""

import contextlib
import itertools
from collections.abc import Collection, Sequence

from nova_holistic.policy.errors import PolicyError
from nova_holistic.rebalance import neighbourhoods, partitions
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.goals import Goal, unmet_goals
from nova_holistic.rebalance.model import Choices, MoveModel
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import Step
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine

#: The number of possible moves up to which one model covers the whole cloud.
_SMALL = 2000
#: The number up to which that model consolidates too.
_TINY = 400
#: The sizes of neighbourhood that are tried in turn.
_WIDTHS = (1, 3, 9)
#: After this many solutions that cannot be ordered, one is sought that needs no order.
_TRIES = 4


class Repairer:
    """Makes moves in the state until the goals are met, or no better state is found."""

    def __init__(
        self, state: PlanningState, checker: MoveChecker, deadline: Deadline
    ) -> None:
        self._state = state
        self._checker = checker
        self._engine = Engine("highs")
        self._deadline = deadline
        #: Set if no plan can do better, or do as well with fewer moves.
        self.is_optimal = False
        self.has_consolidated = False

    def solve_whole_cloud(
        self, goals: Sequence[Goal], consolidates: bool = False
    ) -> None:
        """Does nothing in a large cloud."""
        has_work = goals or consolidates
        choices = neighbourhoods.whole_cloud(self._state, _SMALL) if has_work else {}
        if choices is None:
            return
        consolidates = consolidates and sum(map(len, choices.values())) <= _TINY
        if (goals or consolidates) and any(choices.values()):
            half = Deadline(self._deadline.left / 2)
            with contextlib.suppress(PolicyError):
                self.is_optimal = self._solve(choices, goals, half, consolidates)
        else:
            self.is_optimal = True
        self.has_consolidated = self.is_optimal and consolidates

    def solve_in_turn(self, goals: Sequence[Goal]) -> None:
        state = self._state
        unmet = set(self.solve_in_neighbourhoods(goals))
        is_mending = state.options.mend and state.policy_set.warns
        if is_mending and state.steps and self._deadline.left:
            # A move for one goal may have caused a warning that another can clear.
            now = unmet_goals(state, state.evaluators[0].rows())
            self.solve_in_neighbourhoods([each for each in now if each not in unmet])

    def solve(self, goals: Sequence[Goal]) -> None:
        """Work on these goals and on no other."""
        self.solve_whole_cloud(goals)
        if not self.is_optimal:
            self.solve_in_neighbourhoods(goals)

    def solve_in_neighbourhoods(self, goals: Sequence[Goal]) -> Sequence[Goal]:
        """Solve ever wider neighbourhoods of each goal. Return those still unmet."""
        state, near = self._state, neighbourhoods.Neighbourhoods(self._state)
        for width in _WIDTHS:
            # A constraint may allow a host now that it refused before some moves.
            state.refused_hosts.clear()
            while goals := [each for each in goals if not each.is_met()]:
                before = len(state.steps), len(state.refused_hosts)
                self._solve_each(goals, near, width)
                if (len(state.steps), len(state.refused_hosts)) == before:
                    break
        return goals

    def _solve_each(
        self, goals: Sequence[Goal], near: neighbourhoods.Neighbourhoods, width: int
    ) -> None:
        for nth, goal in enumerate(goals):
            left = self._deadline.left
            if not left or self._state.moves_left <= 0:
                return
            if not goal.is_met():
                self._state.options.progress(f"Planning for {': '.join(goal.name)}")
                share = min(left, max(width / 2, left / (len(goals) - nth)))
                for rule in partitions.rules_for(goal):
                    mover = Mover(self._state, self._checker, self._deadline)
                    partitions.separate(mover, rule, Deadline(share))
                    if goal.is_met():
                        break
                else:
                    self._solve_one(near.around(goal, width), goal, share)

    def _solve_one(self, choices: Choices, goal: Goal, seconds: float) -> None:
        """Halve the servers for as long as a policy makes the model too large."""
        while choices and self._deadline.left:
            with contextlib.suppress(PolicyError):
                self._solve(choices, [goal], Deadline(seconds))
                return
            choices = dict(itertools.islice(choices.items(), len(choices) // 2))

    def _solve(
        self,
        choices: Choices,
        goals: Collection[Goal],
        deadline: Deadline,
        consolidates: bool = False,
    ) -> bool:
        """Make the best moves that can be ordered. Return whether they are optimal."""
        state, start = self._state, len(self._state.steps)
        budget = state.moves_left
        best: tuple[list[float], list[Step]] | None = None
        is_optimal, banned = False, set[tuple[Server, int]]()
        for attempt in range(_TRIES + 1):
            model = MoveModel(state, choices, banned, needs_no_order=attempt == _TRIES)
            for goal in goals:
                goal.add_objectives(model)
            proposal = model.solve(self._engine, deadline, budget, consolidates)
            if not proposal or (best and proposal.objectives > best[0]):
                break
            stuck = move_in_order(state, self._checker, proposal.targets)
            steps = state.rewind(start)
            if not stuck and len(steps) <= budget:
                found = (proposal.objectives, steps)
                best = min(best or found, found, key=lambda e: (e[0], len(e[1])))
            # A move through a spare host is one more than the model has counted.
            detours = [s for s, _, row, _ in steps if row != proposal.targets[s]]
            if not (awkward := stuck or detours):
                is_optimal = proposal.is_optimal and attempt == 0
                break
            banned.add((awkward[0], proposal.targets[awkward[0]]))
            for server in choices.keys() & state.refused_hosts.keys():
                refused = state.refused_hosts[server]
                banned.update((server, r) for r in choices[server] if refused[r])
        if best:
            state.replay(best[1])
        return is_optimal
