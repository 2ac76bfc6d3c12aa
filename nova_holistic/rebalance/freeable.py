"""The room that moves could free on each host."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from nova_holistic.capacity.obstacles import suitable_hosts
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Mask, Vector
from nova_holistic.snapshot.cloud import Server


class FreeableRoom:
    """What leaves each host, if every server that has somewhere to go does so.

    It ignores rules, and that two servers may need the same room. So it may be too
    much, but is never too little.
    """

    def __init__(
        self, state: PlanningState, earlier: "FreeableRoom | None" = None
    ) -> None:
        """A server may go to room that is free now, or that is in ``earlier``."""
        self._inventory = inventory = state.inventory
        self.servers: list[Server] = []
        self._total: Mapping[str, Vector] = defaultdict(self._zeros)
        #: By resource class, the most that one server frees.
        self.largest: Mapping[str, Vector] = defaultdict(self._zeros)
        could_take = earlier.could_take if earlier else inventory.has_room
        places: dict[object, list[int]] = {}
        for server, row in state.row.items():
            if (kind := (inventory.kind(server), state.nodes[row].cell)) not in places:
                hosts = suitable_hosts(state, server) & could_take(server)
                places[kind] = np.flatnonzero(hosts)[:2].tolist()
            if places[kind] not in ([], [row]) and state.mobility.can_move(server):
                self.servers.append(server)
                for name, amount in inventory.wanted(server).items():
                    self._total[name][row] += amount
                    self.largest[name][row] = max(self.largest[name][row], amount)

    def _zeros(self) -> Vector:
        return np.zeros(len(self._inventory.nodes))

    def could_take(self, server: Server) -> Mask:
        mask = np.ones(len(self._inventory.nodes), bool)
        for name, amount in self._inventory.wanted(server).items():
            mask &= self._inventory.free(name) + self._total[name] >= amount
        return mask
