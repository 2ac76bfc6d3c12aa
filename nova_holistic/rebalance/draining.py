"""Emptying hosts one server at a time."""

from collections.abc import Iterable

from nova_holistic.model.hosts import BASIC
from nova_holistic.rebalance.goals import RuleGoal
from nova_holistic.rebalance.group_rules import MaxDomainsRule
from nova_holistic.rebalance.moving import Mover, lowest_first
from nova_holistic.rebalance.stepping_aside import RoomMaker
from nova_holistic.snapshot.cloud import Server


class Drainer:
    def __init__(self, mover: Mover) -> None:
        self._mover, self._state, self._checker = mover, mover.state, mover.checker
        self._room = RoomMaker(mover)

    def servers(self, rows: Iterable[int]) -> list[Server]:
        """Those that can move. Those with rules come first, and then the largest."""
        state = self._state

        def ease(server: Server) -> tuple[object, ...]:
            sizes = (-server.resources.get(name, 0) for name in ("MEMORY_MB", *BASIC))
            return not state.rules_of[server], *sizes

        servers = (each for row in rows for each in state.residents[row])
        return sorted(filter(state.mobility.can_move, servers), key=ease)

    def move(self, server: Server) -> bool:
        """Move the server under its rules, and others aside if it needs their room."""
        return self._room.move(server)

    def restart(self, server: Server) -> bool:
        """Move a running server cold, if that is allowed and opens more hosts to it."""
        state, mobility = self._state, self._state.mobility
        if not mobility.may_restart(server):
            return False
        live = state.destinations(server)
        mobility.restarted.add(server)
        if (state.destinations(server) & ~live).any() and self.move(server):
            return True
        mobility.restarted.remove(server)
        return False

    def begin(self) -> bool:
        """Move the servers that need not move with others. Return whether all could."""
        state, has_moved_all = self._state, True
        for server in self.servers(state.drained):
            state.options.progress(f"Draining: {len(state.steps):,} moves")
            if server not in state.network.flows_of and not any(
                isinstance(rule, MaxDomainsRule) for rule in state.rules_of[server]
            ):
                has_moved_all &= self.move(server)
        return has_moved_all

    def finish(self) -> None:
        """A server is restarted, or breaks a rule, only if it has no other way out."""
        state = self._state
        state.refused_hosts.clear()
        for way in (self.move, self.restart, self._relax):
            for server in self.servers(state.drained):
                way(server)

    def _relax(self, server: Server) -> bool:
        """Move a member of one of the ``relaxed_groups`` against its rules."""
        state, checker = self._state, self._checker
        if not (state.options.may_break_rules and checker.may_relax(server)):
            return False
        hosts = state.eligible_hosts(server) & state.compatible_hosts(server)
        hosts &= state.inventory.has_room(server)
        loss = 100 * state.broken_rules(server) + 4 * state.penalties(server)
        ranked = list(lowest_first(loss + state.inventory.fill, hosts))
        breakable = state.own_rules(server)
        for row in checker.allowed_by_plugins(server, ranked):
            if state.moves_left <= 0 or not self._mover.deadline.left:
                break
            is_allowed = all(
                not goal.is_grave
                or (isinstance(goal, RuleGoal) and goal.rule in breakable)
                for goal in checker.worsened({server: row})
            )
            if is_allowed and checker.accepts(server, row, may_relax=True):
                state.move(server, row)
                return True
        return False
