"""What moves do to the traffic of patterns' links, and so to the racks' uplinks."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK
from nova_holistic.model.layout import Amount
from nova_holistic.model.traffic import Flow
from nova_holistic.rebalance.group_rules import Arithmetic
from nova_holistic.shortlist.arrays import Vector
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.inventory import InventoryTable
from nova_holistic.snapshot.network import Network
from nova_holistic.snapshot.state import SnapshotState

#: For each server that may move, whether it ends in each rack: 0, 1 or an unknown.
Ends = Mapping[Server, Mapping[str, Amount]]


@dataclass(frozen=True)
class Overload:
    rack: str


class Uplinks(Network):
    def __init__(self, state: SnapshotState, stock: InventoryTable) -> None:
        super().__init__(state)
        self._stock = stock
        #: By rack, in Mbps.
        self.load = self.loads(self.flows)

    def will_move(self, server: Server, row: int) -> None:
        """To be called while it is still on its source."""
        if server in self.flows_of:
            self.load = self._after({server: self._rack(row)})

    def excess(self, rack: str) -> float:
        most = self.limits.get(rack, np.inf) + traffic.SLACK
        return max(0.0, self.load.get(rack, 0) - most)

    def harms(self, targets: Mapping[Server, int]) -> list[Overload]:
        """The uplinks that these moves would overload, or overload further."""
        racks = {s: self._rack(row) for s, row in targets.items() if s in self.flows_of}
        if not racks:
            return []
        worse = traffic.worsened(self.load, self._after(racks), self.limits)
        return list(map(Overload, worse))

    def partners(self, servers: Collection[Server]) -> list[Server]:
        """Those on their links, themselves included."""
        return self.members(self._flows(servers))

    def ties(self, server: Server) -> list[str]:
        """Two moves that may load the same uplink must not overlap."""
        return [traffic.UPLINKS] if self.limits and server in self.flows_of else []

    def mbps(self, server: Server) -> dict[str, float]:
        """What it sends to each rack, and gets from it."""
        found: dict[str, float] = defaultdict(float)
        flows = self.flows_of.get(server, ())
        for key, mbps in traffic.partners(server.id or server.name, flows).items():
            if rack := self.rack_of(key):
                found[rack] += mbps
        return found

    def culprits(self, rack: str) -> list[Server]:
        """Those whose traffic crosses its uplink, the heaviest first."""
        crossing = {}
        for server in self.members(self.crossing(rack)):
            mbps = self.mbps(server)
            inside = mbps.pop(rack, 0)
            is_inside = self._home(server) == rack
            crossing[server] = sum(mbps.values()) if is_inside else inside
        return sorted(filter(crossing.get, crossing), key=lambda s: -crossing[s])

    def drawbacks(self, server: Server) -> Vector:
        """For each host, the share of its traffic that would leave the rack."""
        found, mbps = np.zeros(len(self._stock.hosts)), self.mbps(server)
        if total := sum(mbps.values()):
            found += 1
            for rack, share in mbps.items():
                found -= self._stock.domains(RACK).hosts_in([rack]) * share / total
        return found

    def growth(self, ends: Ends, do: Arithmetic) -> dict[str, Amount]:
        """By how much each rack's load rises, wherever that is minimised or capped.

        Take a server of one role, with x = 1 if it is in the rack, and let b of the
        other role's B servers be there. Then |B x - b| of its pairs cross the edge.
        """
        terms: dict[str, list[Amount]] = defaultdict(list)
        for flow in self._flows(ends):
            one, other = (self._ends(each, ends) for each in (flow.one, flow.other))
            now = self.loads([flow])
            moving = (ends[s] for s in self.members([flow]) if s in ends)
            for rack in {rack: None for each in moving for rack in each}:
                there = do.total(each.get(rack, 0) for each in other)
                gaps = (len(other) * each.get(rack, 0) - there for each in one)
                # |gap| = 2 max(0, gap) - gap.
                pairs = do.total(2 * do.over(gap) - gap for gap in gaps)
                terms[rack].append(flow.pair_mbps * pairs - now.get(rack, 0))
        return {rack: do.total(each) for rack, each in terms.items()}

    def _ends(self, role: Sequence[str], ends: Ends) -> list[Mapping[str, Amount]]:
        found: list[Mapping[str, Amount]] = []
        for key in role:
            if (server := self.servers.get(key)) and server in ends:
                found.append(ends[server])
            elif rack := self.rack_of(key):
                found.append({rack: 1})
        return found

    def _flows(self, servers: Collection[Server]) -> list[Flow]:
        found = {id(f): f for each in servers for f in self.flows_of.get(each, ())}
        return list(found.values())

    def _after(self, moved: Mapping[Server, str]) -> dict[str, float]:
        flows, found = self._flows(moved), defaultdict(float, self.load)
        for sign, loads in ((-1, self.loads(flows)), (1, self.loads(flows, moved))):
            for rack, mbps in loads.items():
                found[rack] += sign * mbps
        return {rack: round(mbps, 6) for rack, mbps in found.items()}

    def _rack(self, row: int) -> str:
        return self._stock.hosts[row].domain(RACK)

    def _home(self, server: Server) -> str:
        return self.rack_of(server.id or server.name) or ""
