"""Moving one server at a time to the best host that takes it, with no MILP."""

from collections.abc import Iterator

import numpy as np

from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask, Vector
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline

#: So many hosts are tried even if the time is up. After so many on which a move would
#: cause a warning or harm a wish, the best of those is taken.
_FEW = 8
#: Above this fill, hosts are packed tightly, so that large servers still find room.
_TIGHT = 0.75


class Mover:
    """Breaks no rule. It accepts a warning or a worse wish only if it must."""

    def __init__(
        self, state: PlanningState, checker: MoveChecker, deadline: Deadline
    ) -> None:
        self.state, self.checker, self.deadline = state, checker, deadline
        #: Whether the fullest host is preferred to the emptiest.
        self.packs = state.load() > _TIGHT

    def move(self, server: Server, among: Mask | None = None) -> bool:
        """Return whether one of the hosts has taken the server."""
        state = self.state
        hosts = state.inventory.has_room(server)
        if among is not None:
            hosts &= among
        if state.moves_left <= 0 or not hosts.any():
            return False
        hosts &= state.destinations(server) & state.keeps_rules(server)
        for row in self._harmless_first(server, hosts):
            if self.checker.accepts(server, row):
                state.move(server, row)
                return True
        return False

    def _harmless_first(self, server: Server, hosts: Mask) -> Iterator[int]:
        refused, harmful = self.state.refused_hosts, list[int]()
        for nth, row in enumerate(lowest_first(self._loss(server), hosts)):
            if nth >= _FEW and not self.deadline.left:
                break
            if server in refused and refused[server][row]:
                continue
            if not (worsened := list(self.checker.worsened({server: row}))):
                yield row
            elif not any(goal.is_grave for goal in worsened):
                harmful.append(row)
            if len(harmful) == _FEW:
                yield from harmful
                harmful.clear()
        yield from harmful

    def _loss(self, server: Server) -> Vector:
        """Penalties differ by at least a half, and so outweigh the fill."""
        fill = self.state.inventory.fill
        loss: Vector = 4 * self.state.penalties(server) + (
            -fill if self.packs else fill
        )
        return loss


def lowest_first(values: Vector, among: Mask) -> Iterator[int]:
    """The rows by their values. The first is usually enough, so it needs no sort."""
    if not among.any():
        return
    yield int(np.where(among, values, np.inf).argmin())
    rows = np.flatnonzero(among)
    yield from rows[np.argsort(values[rows], kind="stable")[1:]].tolist()
