"""Using fewer hosts: emptying them one by one, and then repacking the servers."""

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.policy.evaluator import PolicyRow
from nova_holistic.rebalance.checks import Checks
from nova_holistic.rebalance.ordering import carry_out
from nova_holistic.rebalance.packing import Packing
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline

_TRIES = 8
#: In a larger cloud, repacking would cost many moves for each host that it frees.
_MOST_REPACKED = 500


class Consolidator:
    def __init__(
        self,
        scene: PlanningState,
        checks: Checks,
        most_moves: float,
        deadline: Deadline,
    ) -> None:
        self._scene = scene
        self._checks = checks
        self._most_moves = most_moves
        self._deadline = deadline

    def consolidate(self, least_hosts: int) -> None:
        scene, start = self._scene, len(self._scene.steps)
        while self._empty_hosts():
            pass
        if targets := self._repacked(least_hosts):
            emptying = scene.rewind(start)
            ends = {step.server: step.destination for step in emptying} | targets
            is_harmless = not any(self._checks.harms(ends))
            is_made = is_harmless and not carry_out(scene, self._checks, ends)
            if not is_made or len(scene.steps) > self._most_moves:
                scene.rewind(start)
                scene.replay(emptying)

    def _empty_hosts(self) -> bool:
        scene, start = self._scene, len(self._scene.steps)
        #: Hosts at which a policy has drawn the line.
        is_shut = np.zeros(len(scene.nodes), bool)
        order = np.lexsort((scene.fill(), scene.population))
        for row in order[scene.population[order] > 0].tolist():
            servers = list(scene.residents[row])
            if not self._deadline.left:
                return False
            if len(scene.steps) + len(servers) <= self._most_moves and not any(
                map(scene.why_fixed, servers)
            ):
                self._empty(servers, is_shut)
        return len(scene.steps) > start

    def _empty(self, servers: list[Server], is_shut: Mask) -> None:
        scene, start = self._scene, len(self._scene.steps)
        servers.sort(key=lambda each: -each.resources.get("MEMORY_MB", 0))
        is_tried = np.zeros(len(is_shut), bool)
        for _ in range(_TRIES):
            is_open = (scene.population > 0) & ~is_shut & ~is_tried
            is_placed = all(self._best_fit(server, is_open) for server in servers)
            targets = {step.server: step.destination for step in scene.rewind(start)}
            if not is_placed:
                return
            harms = list(self._checks.harms(targets))
            if not harms and not carry_out(scene, self._checks, targets):
                if len(scene.steps) > self._most_moves:
                    scene.rewind(start)
                return
            named = [v for row in harms if isinstance(row, PolicyRow) for v in row.key]
            chosen = list(targets.values())
            is_blamed = scene.stock.domains(HOST).hosts_in(named)[chosen]
            is_shut[chosen] |= is_blamed
            is_tried[chosen] |= not is_blamed.any()

    def _best_fit(self, server: Server, among: Mask) -> bool:
        scene = self._scene
        mask = among & scene.suits(server) & (scene.stock.room(server) > 0)
        if not (mask := mask & (scene.frowns(server) == 0)).any():
            return False
        loss = 2 * scene.drawbacks(server) - scene.fill()
        scene.move(server, int(np.argmin(np.where(mask, loss, np.inf))))
        return True

    def _repacked(self, least_hosts: int) -> dict[Server, int]:
        """Of the servers that have no rule or link, if that frees more hosts."""
        scene, stock = self._scene, self._scene.stock
        free = (s for s in scene.row if s not in scene.uplinks.flows_of)
        loose = [s for s in free if not (scene.bonds_of[s] or scene.why_fixed(s))]
        if not 0 < len(loose) <= _MOST_REPACKED:
            return {}
        rows = sorted({*scene.row.values(), *(scene.origin[each] for each in loose)})
        bin_of = {row: nth for nth, row in enumerate(rows)}
        bins = np.array([bin_of[scene.row[server]] for server in loose])
        wants = list(map(stock.wanted, loose))
        names = sorted({name for each in wants for name in each})
        sizes = np.array([[each.get(n, 0) for n in names] for each in wants], float)
        room = np.zeros((len(rows), len(names)))
        for nth, name in enumerate(names):
            room[:, nth] = np.maximum(0, stock.free(name)[rows])
        np.add.at(room, bins, sizes)
        allowed = np.array([scene.suits(server)[rows] for server in loose])
        allowed[np.arange(len(loose)), bins] = True
        kept = scene.population[rows] > np.bincount(bins, minlength=len(rows))

        packing = Packing(sizes, room, allowed, kept)
        packed = packing.tighten(bins, least_hosts, self._deadline)
        if packed is bins:
            return {}
        origins = np.array([bin_of[scene.origin[server]] for server in loose])
        packed = packing.relabel(packed, origins)
        return {s: rows[each] for s, each in zip(loose, packed.tolist(), strict=True)}
