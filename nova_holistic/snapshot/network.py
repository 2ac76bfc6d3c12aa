"""The traffic of a cloud file's links, where its servers are at the moment."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK
from nova_holistic.model.traffic import Flow
from nova_holistic.snapshot.cloud import Server

if TYPE_CHECKING:
    from nova_holistic.snapshot.state import SnapshotState


class Network:
    """A flow knows a server by its id or name, and a pattern's hold by its id."""

    def __init__(self, state: "SnapshotState") -> None:
        self._state = state
        links = state.cloud.links
        self.flows = [Flow(e.pattern, e.roles[0], e.roles[1], e.mbps) for e in links]
        self._held = {key: host for each in links for key, host in each.held.items()}
        #: By their keys in the flows.
        self.servers = {s.id or s.name: s for s in state.cloud.servers if links}
        self.flows_of: dict[Server, list[Flow]] = defaultdict(list)
        for flow in self.flows:
            for key in dict.fromkeys((*flow.one, *flow.other)):
                if key in self.servers:
                    self.flows_of[self.servers[key]].append(flow)
        #: The capacity of each rack's uplink, in Mbps.
        self.limits = traffic.limits(state.hosts.values()) if links else {}

    @cached_property
    def _racks(self) -> Mapping[str, str]:
        return {each.name: each.domain(RACK) for each in self._state.hosts.values()}

    def flows_of_any(self, servers: Iterable[Server]) -> list[Flow]:
        flows = (flow for each in servers for flow in self.flows_of.get(each, ()))
        return list({id(flow): flow for flow in flows}.values())

    def host_of(self, key: str) -> str | None:
        server = self.servers.get(key)
        return (server and server.host) or self._held.get(key)

    def rack_of(self, key: str) -> str | None:
        host = self.host_of(key)
        return self._racks[host] if host else None

    def loads(
        self,
        flows: Collection[Flow],
        moved: Mapping[Server, str | None] | None = None,
    ) -> dict[str, float]:
        """The Mbps on each rack's uplink, with the ``moved`` servers in new racks."""
        ends = {s.id or s.name: [r] if r else [] for s, r in (moved or {}).items()}
        return traffic.loads(flows, self._places(flows) | ends)

    @cached_property
    def load(self) -> dict[str, float]:
        """The Mbps on each rack's uplink."""
        return self.loads(self.flows)

    def load_after(self, moved: Mapping[Server, str | None]) -> dict[str, float]:
        """What ``load`` would be if these servers were in these racks."""
        flows, found = self.flows_of_any(moved), defaultdict(float, self.load)
        for sign, racks in ((-1, {}), (1, moved)):
            for rack, mbps in self.loads(flows, racks).items():
                found[rack] += sign * mbps
        return {rack: round(mbps, 6) for rack, mbps in found.items()}

    def move(self, server: Server, host: str | None) -> None:
        """Update ``load``. The server must still be on its old host."""
        if server in self.flows_of:
            host = host or self._held.get(server.id or server.name)
            self.load = self.load_after({server: host and self._racks[host]})

    def _places(self, flows: Iterable[Flow]) -> dict[str, list[str]]:
        keys = (key for flow in flows for key in (*flow.one, *flow.other))
        return {key: [rack] for key in keys if (rack := self.rack_of(key))}

    def overloads(self, loads: Mapping[str, float]) -> list[str]:
        return list(traffic.worsened({}, loads, self.limits))

    def crossing(self, rack: str) -> list[Flow]:
        """The flows that load this rack's uplink."""
        return [flow for flow in self.flows if self.loads([flow]).get(rack)]

    def members(self, flows: Iterable[Flow]) -> list[Server]:
        """The servers of these flows that have a host."""
        keys = {key: None for flow in flows for key in (*flow.one, *flow.other)}
        return [s for key in keys if (s := self.servers.get(key)) and s.host]
