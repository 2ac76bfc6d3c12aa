"""What moves do to the traffic of patterns' links, and so to the racks' uplinks."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK
from nova_holistic.model.layout import Amount
from nova_holistic.rebalance.group_rules import Arithmetic
from nova_holistic.shortlist.arrays import Vector
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState

#: For each server that may move, whether it ends in each rack: 0, 1 or a variable.
FinalRacks = Mapping[Server, Mapping[str, Amount]]


class Uplinks:
    def __init__(self, state: SnapshotState) -> None:
        self._network, self._inventory = state.network, state.inventory

    def overloaded_by(self, targets: Mapping[Server, int]) -> list[str]:
        """The racks whose uplinks these moves would overload, or overload further."""
        network, hosts = self._network, self._inventory.hosts
        racks = {
            server: hosts[row].domain(RACK)
            for server, row in targets.items()
            if server in network.flows_of
        }
        if not racks:
            return []
        after = network.load_after(racks)
        return list(traffic.worsened(network.load, after, network.limits))

    def partners(self, servers: Collection[Server]) -> list[Server]:
        """The servers on the links of these servers, themselves included."""
        return self._network.members(self._network.flows_of_any(servers))

    def mbps(self, server: Server) -> dict[str, float]:
        """The traffic between the server and each rack."""
        found: dict[str, float] = defaultdict(float)
        flows = self._network.flows_of.get(server, ())
        for key, mbps in traffic.partners(server.id or server.name, flows).items():
            if rack := self._network.rack_of(key):
                found[rack] += mbps
        return found

    def users(self, rack: str) -> list[Server]:
        """The servers whose traffic crosses the rack's uplink, the heaviest first."""
        network, crossing = self._network, {}
        for server in network.members(network.crossing(rack)):
            mbps = self.mbps(server)
            inside = mbps.pop(rack, 0)
            is_inside = network.rack_of(server.id or server.name) == rack
            crossing[server] = sum(mbps.values()) if is_inside else inside
        return sorted(filter(crossing.get, crossing), key=lambda s: -crossing[s])

    def penalties(self, server: Server) -> Vector:
        """For each host, the share of the server's traffic that leaves the rack."""
        found, mbps = np.zeros(len(self._inventory.hosts)), self.mbps(server)
        if total := sum(mbps.values()):
            found += 1
            for rack, share in mbps.items():
                found -= self._inventory.domains(RACK).hosts_in([rack]) * share / total
        return found

    def growth(self, ends: FinalRacks, do: Arithmetic) -> dict[str, Amount]:
        """By how much each rack's load rises. Exact where it is minimised or capped.

        Take a server of one role, with x = 1 if it is in the rack, and let b of the
        other role's B servers be there. Then |B x - b| of its pairs cross the uplink.
        """
        terms: dict[str, list[Amount]] = defaultdict(list)
        for flow in self._network.flows_of_any(ends):
            one, other = (self._racks(each, ends) for each in (flow.one, flow.other))
            now = self._network.loads([flow])
            moving = (ends[s] for s in self._network.members([flow]) if s in ends)
            for rack in {rack: None for each in moving for rack in each}:
                there = do.total(each.get(rack, 0) for each in other)
                gaps = (len(other) * each.get(rack, 0) - there for each in one)
                # |gap| = 2 max(0, gap) - gap.
                pairs = do.total(2 * do.positive_part(gap) - gap for gap in gaps)
                terms[rack].append(flow.pair_mbps * pairs - now.get(rack, 0))
        return {rack: do.total(each) for rack, each in terms.items()}

    def _racks(
        self, role: Sequence[str], ends: FinalRacks
    ) -> list[Mapping[str, Amount]]:
        found: list[Mapping[str, Amount]] = []
        for key in role:
            if (server := self._network.servers.get(key)) and server in ends:
                found.append(ends[server])
            elif rack := self._network.rack_of(key):
                found.append({rack: 1})
        return found
