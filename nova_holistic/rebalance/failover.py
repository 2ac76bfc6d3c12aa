"""The moves after which more domains survive their loss."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from nova_holistic.capacity import obstacles
from nova_holistic.capacity.survival import (
    CANNOT_SURVIVE,
    Outcome,
    Survival,
    SurvivalCheck,
)
from nova_holistic.rebalance import neighbourhoods
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.plan import GoalResult, Unmended
from nova_holistic.rebalance.stepping_aside import RoomMaker
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.evacuation_order import EvacuationPlanner
from nova_holistic.solver.clock import Deadline

#: A repair for one domain may undo another's, so they are made in several rounds.
_ROUNDS = 4
#: With at most this many possible moves, short sequences of them are tried too.
_TINY = 150
_LONGEST_SEQUENCE, _MOST_SEQUENCES = 3, 3000
_MENDABLE = (Outcome.FAILS, Outcome.CUT_SHORT)


class FailoverRepairer:
    """Keeps moves only if a domain's servers fit by them, and no other's stop fitting.

    No move can settle what was left out of the cloud, so that is only reported.
    """

    def __init__(self, mover: Mover, level: str) -> None:
        self._mover, self._state = mover, mover.state
        self._check = SurvivalCheck(mover.checker.scheduler, level)
        # Fuller hosts have less room to lose.
        mover.packs = True
        self._room_maker = RoomMaker(mover)

    def repair(self) -> GoalResult:
        state, time_limit = self._state, self._state.options.time_limit
        before = at_risk = self._at_risk()
        # A check of every domain is not cut short, so it does not use up the time.
        self._mover.deadline = Deadline(time_limit)
        if any(each.outcome in _MENDABLE for each in at_risk):
            at_risk = self._make_room(at_risk)
        while any(each.outcome in _MENDABLE for each in at_risk) and self._search(
            at_risk
        ):
            at_risk = self._at_risk()
        mended = sorted(_unfit(before) - _unfit(at_risk))
        return GoalResult(
            [f"{subject}: {CANNOT_SURVIVE}" for subject in mended],
            [self._unmended(each) for each in at_risk],
            least_moves=int(bool(mended and state.steps)),
        )

    def _at_risk(self) -> list[Survival]:
        options = self._state.options
        found = self._check.check_all(options.time_limit / 4, options.progress)
        return [each for each in found if not each.survives]

    def _make_room(self, at_risk: list[Survival]) -> list[Survival]:
        """Return the domains that are at risk afterwards."""
        state = self._state
        best, length = at_risk, len(state.steps)
        for _ in range(_ROUNDS):
            start = len(state.steps)
            for each in at_risk:
                if each.outcome in _MENDABLE and self._mover.deadline.left:
                    state.options.progress(
                        f"Making room for the loss of {each.subject}"
                    )
                    self._make_room_for(each)
            if len(state.steps) == start:
                break
            if _unfit(at_risk := self._at_risk()) < _unfit(best):
                best, length = at_risk, len(state.steps)
        state.rewind(length)
        return best

    def _make_room_for(self, domain: Survival) -> None:
        """Evacuate the domain, and make for real the moves aside that this needs."""
        state, start = self._state, len(self._state.steps)
        if self._check.check(domain.subject, 0).fits:
            return
        evacuees = self._check.servers(domain.subject)
        with state.failed(domain.rows), self._without_max_moves():
            planner = EvacuationPlanner(self._mover.checker.scheduler, evacuees)
            if planner.evacuate_in_turn(self._evacuate, 1):
                return
            steps = state.steps[start:]
        aside = {step.server: step.destination for step in steps}
        for server in evacuees:
            aside.pop(server, None)
        checker = self._mover.checker
        if not any(goal.is_grave for goal in checker.worsened(aside)):
            move_in_order(state, checker, aside)
        if state.moves_left < 0 or not self._fits(domain.subject):
            state.rewind(start)

    @contextlib.contextmanager
    def _without_max_moves(self) -> Iterator[None]:
        """The state would count the evacuations as moves of the plan."""
        options = self._state.options
        self._state.options = dataclasses.replace(options, max_moves=None)
        try:
            yield
        finally:
            self._state.options = options

    def _evacuate(self, server: Server) -> bool:
        if self._check.evacuate(server):
            return True
        hosts = obstacles.suitable_hosts(self._state, server)
        return self._room_maker.make_way(
            server, hosts, lambda _: self._check.evacuate(server)
        )

    def _fits(self, subject: str) -> bool:
        return self._check.check(subject, self._mover.deadline.left / 4).fits

    def _search(self, at_risk: Sequence[Survival]) -> bool:
        """In a tiny cloud, find the shortest sequence of moves that saves a domain."""
        state, start = self._state, len(self._state.steps)
        if neighbourhoods.whole_cloud(state, _TINY) is None:
            return False
        mendable = [each.subject for each in at_risk if each.outcome in _MENDABLE]
        safe = [each for each in self._check.domains if each not in _unfit(at_risk)]
        seen = {frozenset(state.row.items())}
        for length in range(1, int(min(_LONGEST_SEQUENCE, state.moves_left)) + 1):
            for _ in self._sequences(length):
                if len(seen) > _MOST_SEQUENCES or not self._mover.deadline.left:
                    state.rewind(start)
                    return False
                if (position := frozenset(state.row.items())) not in seen:
                    seen.add(position)
                    if any(map(self._fits, mendable)) and all(map(self._fits, safe)):
                        return True
        return False

    def _sequences(self, length: int) -> Iterator[None]:
        """Make each sequence of so many moves, and undo it when asked for another."""
        state, checker, start = self._state, self._mover.checker, len(self._state.steps)
        if not length:
            yield
            return
        for server in list(filter(state.mobility.can_move, state.row)):
            hosts = state.destinations(server) & state.inventory.has_room(server)
            for row in np.flatnonzero(hosts & state.keeps_rules(server)).tolist():
                is_harmless = not any(
                    g.is_grave for g in checker.worsened({server: row})
                )
                if is_harmless and checker.accepts(server, row):
                    state.move(server, row)
                    yield from self._sequences(length - 1)
                    state.rewind(start)

    def _unmended(self, domain: Survival) -> Unmended:
        state, servers = self._state, self._check.servers(domain.subject)
        is_confined = any(obstacles.confinement(state, each) for each in servers)
        where = "outside it, on its servers' segments" if is_confined else "outside it"
        remedy = {
            Outcome.CUT_SHORT: "raise --time-limit",
            Outcome.UNJUDGED: "supply what was left out, or try dry runs",
        }.get(domain.outcome, f"add hosts {where}, or delete servers")
        has_limit = self._state.options.max_moves is not None
        if domain.outcome is Outcome.FAILS and has_limit:
            remedy = f"raise --max-moves, {remedy}"
        return Unmended(domain.subject, domain.problem, domain.reason, remedy)


def _unfit(domains: Collection[Survival]) -> set[str]:
    return {each.subject for each in domains if not each.fits}
