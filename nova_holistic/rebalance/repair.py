"""Mending troubles: all at once in a small cloud, and else one at a time."""

import contextlib
import itertools
from collections.abc import Collection, Sequence

from nova_holistic.policy.errors import PolicyError
from nova_holistic.rebalance import neighbourhoods
from nova_holistic.rebalance.checks import Checks
from nova_holistic.rebalance.model import Model
from nova_holistic.rebalance.neighbourhoods import Choices, Neighbourhoods
from nova_holistic.rebalance.ordering import carry_out
from nova_holistic.rebalance.planning_state import PlanningState, Step
from nova_holistic.rebalance.violations import Trouble, stands
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine

#: The unknowns up to which a cloud is solved whole, to mend it and to pack it too.
_SMALL, _TINY = 2000, 400
_WIDTHS = (1, 3, 9)
#: Solutions that are tried for an order, before one that needs none.
_TRIES = 4


class Mender:
    def __init__(
        self,
        scene: PlanningState,
        checks: Checks,
        most_moves: float,
        deadline: Deadline,
    ) -> None:
        self._scene = scene
        self._checks = checks
        self._engine = Engine("highs")
        self._most_moves = most_moves
        self._deadline = deadline
        #: Set if no plan can do better, or do as well with fewer moves.
        self.is_optimal = False
        self.has_packed = False

    def mend(
        self, troubles: Sequence[Trouble], drained: Collection[int], packs: bool
    ) -> None:
        scene = self._scene
        choices = neighbourhoods.whole(scene, _SMALL) if troubles or packs else {}
        if choices is not None:
            at_once = packs and sum(map(len, choices.values())) <= _TINY
            half = Deadline(self._deadline.left / 2)
            is_moot = not ((troubles or at_once) and any(choices.values()))
            with contextlib.suppress(PolicyError):
                self.is_optimal = is_moot or self._solve(
                    choices, troubles, half, at_once
                )
            self.has_packed = self.is_optimal and at_once
            if self.is_optimal:
                return
        near = Neighbourhoods(scene, drained, packs)
        for width in _WIDTHS:
            while troubles := [each for each in troubles if stands(scene, each)]:
                before = len(scene.steps)
                self._go_round(troubles, near, width)
                if len(scene.steps) == before:
                    break

    def _go_round(
        self, troubles: Sequence[Trouble], near: Neighbourhoods, width: int
    ) -> None:
        for nth, trouble in enumerate(troubles):
            left = self._deadline.left
            if not left or len(self._scene.steps) >= self._most_moves:
                return
            if stands(self._scene, trouble):
                share = min(left, max(width / 2, left / (len(troubles) - nth)))
                self._solve_some(near.around(trouble, width), trouble, share)

    def _solve_some(self, choices: Choices, trouble: Trouble, seconds: float) -> None:
        """With fewer servers, for as long as a policy's joins over them run away."""
        while choices and self._deadline.left:
            with contextlib.suppress(PolicyError):
                self._solve(choices, [trouble], Deadline(seconds))
                return
            choices = dict(itertools.islice(choices.items(), len(choices) // 2))

    def _solve(
        self,
        choices: Choices,
        troubles: Collection[Trouble],
        deadline: Deadline,
        packs: bool = False,
    ) -> bool:
        """Make the best moves that can be ordered. Say if none could be better."""
        scene, start = self._scene, len(self._scene.steps)
        budget = self._most_moves - start
        best: tuple[list[float], list[Step]] | None = None
        is_optimal, banned = False, set[tuple[Server, int]]()
        for attempt in range(_TRIES + 1):
            model = Model(scene, choices, troubles, banned, direct=attempt == _TRIES)
            proposal = model.solve(self._engine, deadline, budget, packs)
            if not proposal or (best and proposal.left > best[0]):
                break
            stuck = carry_out(scene, self._checks, proposal.targets)
            steps = scene.rewind(start)
            if not stuck and len(steps) <= budget:
                found = (proposal.left, steps)
                best = min(
                    best or found, found, key=lambda each: (each[0], len(each[1]))
                )
            # A detour is a move too, which the model has not counted.
            awkward = stuck or [s for s, _, row in steps if row != proposal.targets[s]]
            if not awkward:
                is_optimal = proposal.is_optimal and attempt == 0
                break
            banned.add((awkward[0], proposal.targets[awkward[0]]))
        if best:
            scene.replay(best[1])
        return is_optimal
