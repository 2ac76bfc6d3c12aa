"""The last resort of a drain: trying every host for each server that is left.

A model is offered only some hosts, and knows nothing of third-party constraints. Nor
does it ever break a rule, which the scheduler allows for ``relaxed_groups``.
"""

import numpy as np

from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.goals import PolicyGoal, RuleGoal
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline


class Drainer:
    def __init__(
        self, state: PlanningState, checker: MoveChecker, deadline: Deadline
    ) -> None:
        self._state = state
        self._checker = checker
        self._deadline = deadline

    def drain(self) -> None:
        """A rule is broken only for a server that has no other way to leave."""
        state = self._state
        state.refused_hosts.clear()
        for server in self._remaining():
            keeps_rules = state.broken_rules(server) == 0
            self._move(
                server, state.destinations(server) & keeps_rules, may_relax=False
            )
        for server in self._remaining():
            if self._checker.may_relax(server):
                hosts = state.hypervisors.destinations(state.row[server])
                hosts &= state.eligible_hosts(server)
                self._move(server, hosts, may_relax=True)

    def _remaining(self) -> list[Server]:
        state = self._state
        servers = (each for row in state.drained for each in state.residents[row])
        return [each for each in servers if not state.why_immovable(each)]

    def _move(self, server: Server, hosts: Mask, *, may_relax: bool) -> None:
        """Move the server to the best of the hosts that will take it, if any will."""
        state, checker = self._state, self._checker
        if state.moves_left <= 0 or not self._deadline.left:
            return
        breakable = state.own_rules(server) if may_relax else []
        rows = np.flatnonzero(hosts & state.has_room(server))
        keys = (state.fill(), state.penalties(server), state.broken_rules(server))
        ranked = rows[np.lexsort([each[rows] for each in keys])].tolist()
        for row in checker.allowed_by_plugins(server, ranked):
            if not self._deadline.left:
                return
            # A drain outranks a warning.
            is_harmless = all(
                (isinstance(goal, PolicyGoal) and not goal.row.is_error)
                or (isinstance(goal, RuleGoal) and goal.rule in breakable)
                for goal in checker.worsened({server: row})
            )
            if is_harmless and checker.accepts(server, row, may_relax=may_relax):
                state.move(server, row)
                return
