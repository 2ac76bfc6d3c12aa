"""Using fewer hosts: emptying them one by one, and then repacking the servers."""

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.goals import PolicyGoal
from nova_holistic.rebalance.group_rules import ProjectLimitRule
from nova_holistic.rebalance.ordering import move_in_order
from nova_holistic.rebalance.packing import BinPacking
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline

#: Sets of destinations that are tried for the servers of one host.
_TRIES = 8
#: With more servers, repacking would cost many moves for each host that it frees.
_MOST_REPACKED = 500


class Consolidator:
    def __init__(
        self, state: PlanningState, checker: MoveChecker, deadline: Deadline
    ) -> None:
        self._state = state
        self._checker = checker
        self._deadline = deadline

    def consolidate(self, least_hosts: int) -> None:
        state, start = self._state, len(self._state.steps)
        while self._empty_hosts():
            pass
        if targets := self._repacked(least_hosts):
            emptying = state.rewind(start)
            ends = {step.server: step.destination for step in emptying} | targets
            if (
                any(self._checker.worsened(ends))
                or move_in_order(state, self._checker, ends)
                or state.moves_left < 0
            ):
                state.rewind(start)
                state.replay(emptying)

    def _empty_hosts(self) -> bool:
        """Try each host in use, the emptiest first. Return whether any was emptied."""
        state, start = self._state, len(self._state.steps)
        # The hosts on which one more server would break a policy.
        is_full = np.zeros(len(state.nodes), bool)
        order = np.lexsort((state.inventory.fill, state.server_counts))
        for row in order[state.server_counts[order] > 0].tolist():
            servers = list(state.residents[row])
            if not self._deadline.left:
                return False
            if len(servers) <= state.moves_left and all(
                map(state.mobility.can_move, servers)
            ):
                self._empty(servers, is_full)
        return len(state.steps) > start

    def _empty(self, servers: list[Server], is_full: Mask) -> None:
        state, start = self._state, len(self._state.steps)
        servers.sort(key=lambda each: -each.resources.get("MEMORY_MB", 0))
        is_tried = np.zeros(len(is_full), bool)
        for _ in range(_TRIES):
            is_open = (state.server_counts > 0) & ~is_full & ~is_tried
            is_placed = all(self._best_fit(server, is_open) for server in servers)
            targets = {step.server: step.destination for step in state.rewind(start)}
            if not is_placed:
                return
            worsened = list(self._checker.worsened(targets))
            if not worsened and not move_in_order(state, self._checker, targets):
                if state.moves_left < 0:
                    state.rewind(start)
                return
            refused = state.refused_hosts
            if any(s in refused and refused[s][row] for s, row in targets.items()):
                # The next try leaves out the hosts that the constraint refuses.
                continue
            rows = (each.row for each in worsened if isinstance(each, PolicyGoal))
            named = [value for row in rows for value in row.key]
            chosen = list(targets.values())
            is_named = state.inventory.domains(HOST).hosts_in(named)[chosen]
            is_full[chosen] |= is_named
            is_tried[chosen] |= not is_named.any()

    def _best_fit(self, server: Server, among: Mask) -> bool:
        """Move the server to the fullest host that it fits on, if there is one."""
        state = self._state
        if not (mask := among & state.inventory.has_room(server)).any():
            return False
        mask &= state.destinations(server) & (state.broken_rules(server) == 0)
        if any(wish.separates for wish in state.wishes(server)):
            # A group that wishes to be together may move whole, and is judged then.
            mask &= state.keeps_wishes(server)
        if not mask.any():
            return False
        loss = 2 * state.penalties(server) - state.inventory.fill
        state.move(server, int(np.argmin(np.where(mask, loss, np.inf))))
        return True

    def _repacked(self, least_hosts: int) -> dict[Server, int]:
        """New hosts for the servers with no rule, wish or link, if that frees any."""
        state, inventory = self._state, self._state.inventory
        loose = [
            server
            for server in state.row
            if all(isinstance(r, ProjectLimitRule) for r in state.rules_of[server])
            and server not in state.network.flows_of
            and not state.wishes(server)
            and state.mobility.can_move(server)
        ]
        if not 0 < len(loose) <= _MOST_REPACKED:
            return {}
        rows = sorted({*state.row.values(), *(state.origin[each] for each in loose)})
        bin_of = {row: nth for nth, row in enumerate(rows)}
        bins = np.array([bin_of[state.row[server]] for server in loose])
        wants = list(map(inventory.wanted, loose))
        names = sorted({name for each in wants for name in each})
        sizes = np.array([[each.get(n, 0) for n in names] for each in wants], float)
        free = np.zeros((len(rows), len(names)))
        for nth, name in enumerate(names):
            free[:, nth] = inventory.free(name)[rows]
        room = free.clip(0)
        np.add.at(room, bins, sizes)
        allowed = np.array([state.destinations(server)[rows] for server in loose])
        # No server goes to a host that is overbooked in a class that it needs.
        allowed &= ~((sizes > 0) @ (free < 0).T)
        for server, mask in zip(loose, allowed, strict=True):
            mask &= np.isin(rows, self._checker.allowed_by_plugins(server, rows))
        allowed[np.arange(len(loose)), bins] = True
        kept = state.server_counts[rows] > np.bincount(bins, minlength=len(rows))

        packing = BinPacking(sizes, room, allowed, kept)
        packed = packing.tighten(bins, least_hosts, self._deadline)
        if packed is bins:
            return {}
        origins = np.array([bin_of[state.origin[server]] for server in loose])
        packed = packing.relabel(packed, origins)
        return {s: rows[each] for s, each in zip(loose, packed.tolist(), strict=True)}
