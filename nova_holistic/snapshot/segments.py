"""A cloud file's networks in memory: who may go where, and which addresses are free."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nova_holistic.decision.ports import NetworkState
from nova_holistic.model.hosts import HOST
from nova_holistic.model.networks import (
    PLENTY,
    NetworkNeed,
    Pool,
    RoutedNetwork,
    Segments,
)
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.shortlist.network_masks import NetworkMasks
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.cloud_state import SnapshotRequest
from nova_holistic.snapshot.network_entries import NetworkEntry, Port, Segment
from nova_holistic.snapshot.network_reading import ports_by_segment

if TYPE_CHECKING:
    from nova_holistic.snapshot.state import SnapshotState

#: Each mask has a byte for every host, and a large cloud has thousands of segments.
_MOST_MASKS = 512


class SegmentUse(NamedTuple):
    network: NetworkEntry
    segment: Segment
    #: None if its addresses cannot run out.
    free: int | None


class SegmentTable(NetworkState[SnapshotRequest]):
    """A network that is not routed counts as one segment, which has every host."""

    def __init__(self, state: "SnapshotState") -> None:
        self._state, cloud = state, state.cloud
        self.entries = {each.key: each for each in cloud.networks}
        self._segments = {
            (entry.key, each.key): each
            for entry in cloud.networks
            for each in entry.segments
        }
        used = ports_by_segment(cloud.servers if cloud.networks else ())
        everyone = frozenset(node.name for node in state.nodes)
        self._networks: dict[str, RoutedNetwork] = {}
        for key, entry in self.entries.items():
            hosts = {each.key: frozenset(each.hosts) for each in entry.segments}
            free = {
                each.key: each.addresses - each.reserved - used[key, each.key]
                for each in entry.segments
                if each.addresses is not None
            }
            if not entry.segments:
                hosts = {key: everyone}
                free = {} if entry.free is None else {key: entry.free}
            self._networks[key] = RoutedNetwork(key, Segments(hosts), free)
        #: The ports of the servers that have been booted, as they were before.
        self._as_requested: dict[Server, tuple[Port, ...]] = {}
        self._reach = lru_cache(_MOST_MASKS)(self._find_reach)

    def needs(self, request: SnapshotRequest) -> tuple[NetworkNeed, ...]:
        return self.needs_of(request.entry)

    def needs_of(self, server: Server) -> tuple[NetworkNeed, ...]:
        return tuple(self._needs(server.networks, takes_addresses=not server.host))

    def _needs(
        self, ports: Sequence[Port], takes_addresses: bool
    ) -> Iterator[NetworkNeed]:
        for key in dict.fromkeys(each.network for each in ports):
            own = [each for each in ports if each.network == key]
            yield NetworkNeed(
                self._networks[key],
                sum(each.needs_address for each in own) if takes_addresses else 0,
                frozenset(each.segment for each in own if each.segment),
            )

    def reach(self, server: Server) -> Mask:
        """The hosts where the server's ports can bind. The array is shared."""
        return self._reach(server.networks)

    def _find_reach(self, ports: tuple[Port, ...]) -> Mask:
        mask = np.ones(len(self._state.nodes), bool)
        for need in self._needs(ports, takes_addresses=False):
            mask &= self.masks(need).can_bind
        return mask

    def masks(self, need: NetworkNeed) -> NetworkMasks:
        return NetworkMasks(need, self._state.inventory.domains(HOST))

    def move(self, server: Server, host: str | None) -> None:
        """A boot takes addresses, and undoing it gives them back.

        The server must still be where it was.
        """
        if host and not server.host and server.networks:
            self._as_requested[server] = server.networks
            server.networks = tuple(self._bound(p, host) for p in server.networks)
        elif not host and (requested := self._as_requested.pop(server, None)):
            for before, after in zip(requested, server.networks, strict=True):
                if before.needs_address and after.segment:
                    self._add_free(after.network, after.segment, 1)
            server.networks = requested

    def _bound(self, port: Port, host: str) -> Port:
        if not port.needs_address:
            return port
        network = self._networks[port.network]
        # Which of several segments Neutron would choose is not known.
        pool = sorted(network.segments.pool(host))
        segment = max(pool, key=lambda each: network.free.get(each, PLENTY))
        self._add_free(port.network, segment, -1)
        return Port(port.network, segment)

    def _add_free(self, key: str, segment: str, count: int) -> None:
        if segment in (free := self._networks[key].free):
            free = {**free, segment: free[segment] + count}
            self._networks[key] = replace(self._networks[key], free=free)

    def of_host(self, name: str) -> tuple[Pool, ...]:
        """For each network, the segments that the host is on."""
        return tuple(each.segments.pool(name) for each in self._networks.values())

    def is_on_segment(self, port: Port) -> bool:
        """Whether it has an address, and its network is known to be routed."""
        is_listed = (port.network, port.segment) in self._segments
        return is_listed and not self.entries[port.network].assumed

    def uses(self) -> list[SegmentUse]:
        """Those of the routed networks' segments."""
        return [
            SegmentUse(self.entries[key], each, self._networks[key].free.get(each.key))
            for (key, _), each in self._segments.items()
        ]

    def short_of(self, server: Server) -> list[str]:
        """The segments that have too few addresses for the server, described."""
        return [
            self._describe(Port(need.network.id, segment))
            for need in self.needs_of(server)
            for segment, free in need.network.free.items()
            if free < need.addresses and self.entries[need.network.id].segments
        ]

    def describe(self, ports: Sequence[Port]) -> str:
        """Where the ports must be, such as "segment r1 of network prod".

        It is for operators alone. It is empty if none of the networks is routed.
        """
        return " and ".join(dict.fromkeys(filter(None, map(self._describe, ports))))

    def _describe(self, port: Port) -> str:
        if not (entry := self.entries[port.network]).segments:
            return ""
        if not port.segment:
            return f"network {entry.name}"
        name = self._segments[port.network, port.segment].name
        if entry.assumed:
            return f"its host's segment {name}"
        return f"segment {name} of network {entry.name}"
