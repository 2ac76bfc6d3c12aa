"""What one worker remembers of networks: their subnets, hosts and free addresses."""

import threading
import time
from collections.abc import Collection, Mapping, MutableMapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from cachetools import LRUCache
from oslo_log import log as logging

from nova_holistic.model import neutron
from nova_holistic.model.networks import Segments
from nova_holistic.model.neutron import Json
from nova_holistic.model.text import some
from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.networks.client import NeutronClient, start
from nova_holistic.scheduler.networks.subnets import Subnets

LOG = logging.getLogger(__name__)

_REMEMBERED = 10_000
_READS_AT_ONCE = 8
#: To count, Neutron loads every subnet and every address in use.
_MANY_SUBNETS, _MANY_ADDRESSES = 32, 3000
#: In seconds. Only a whole list shows a change to a subnet's service types.
_LIST_AGAIN_AFTER = 600

SegmentHosts = Mapping[str, frozenset[str]]


class FreeAddresses(NamedTuple):
    #: By segment.
    counted: Mapping[str, int]
    #: By ``time.monotonic``, just before Neutron was asked.
    counted_at: float
    #: The count takes Neutron too long to be repeated for each request.
    is_costly: bool


@dataclass
class _Network:
    subnets: Subnets
    #: The segments that had an aggregate just before the subnets were asked for.
    listed_with: frozenset[str] | None = None
    segments: tuple[SegmentHosts, object, Segments] | None = None
    free: FreeAddresses | None = None
    refreshing: Future[Any] | None = None


class NetworkCache:
    """Each method that has to ask Neutron may raise NeutronUnavailable."""

    def __init__(self, host_manager: Any, client: NeutronClient) -> None:
        self._host_manager, self.client = host_manager, client
        self._lock = threading.Lock()
        self._networks: MutableMapping[str, _Network] = LRUCache(_REMEMBERED)
        self._counts = SharedReads(_READS_AT_ONCE)
        self._hosts: tuple[int, SegmentHosts] = (-1, {})

    @property
    def segment_hosts(self) -> SegmentHosts:
        """From the aggregates in memory. Empty if the cloud has no routed network."""
        version = self._host_manager.aggregates_version
        if self._hosts[0] != version:
            aggregates = list(self._host_manager.aggs_by_id.values())
            self._hosts = version, neutron.segment_hosts(aggregates)
        return self._hosts[1]

    def segment_of(
        self, network: str, subnets: Collection[str] = ()
    ) -> Mapping[str, str]:
        """The segment of each subnet, among them these. Empty for a plain network.

        A subnet never changes its segment, and a network cannot gain a segment that
        we could use unless an aggregate appears. Until then there is no need to ask.
        """
        known = self._network(network)
        segments, its = self.segment_hosts.keys(), known.subnets
        unknown = set(subnets) - its.by_id.keys() if its.segment_of else set()
        if unknown or known.listed_with != frozenset(segments):
            new = segments - (known.listed_with or set())
            self.client.in_time(partial(its.add, new, unknown))
            known.listed_with = frozenset(segments)
        return its.segment_of

    def subnet_with(self, network: str, address: str) -> Json | None:
        subnets = self._network(network).subnets
        return self.client.in_time(partial(subnets.with_address, address))

    def segments(self, network: str) -> Segments:
        """Those of the subnets that were last listed, if their hosts are known."""
        known, hosts = self._network(network), self.segment_hosts
        made, segment_of = known.segments, known.subnets.segment_of
        if not (made and made[0] is hosts and made[1] == segment_of):
            its = {s: hosts[s] for s in segment_of.values() if s in hosts}
            if unknown := sorted(set(segment_of.values()) - its.keys()):
                LOG.warning(
                    "No aggregate lists the hosts of these segments of network %s: %s",
                    network,
                    some(unknown),
                )
            made = known.segments = hosts, segment_of, Segments(its)
        return made[2]

    def last_count(self, network: str) -> FreeAddresses | None:
        return self._network(network).free

    def count(self, network: str) -> FreeAddresses:
        """By a call to Neutron that begins after this one."""
        return self.client.in_time(partial(self._count, network), (network, "count"))

    def count_soon(self, network: str) -> None:
        """Renew ``last_count`` in the background. A failure leaves it to grow old."""
        known = self._network(network)
        with self._lock:
            if not known.refreshing or known.refreshing.done():
                known.refreshing = start(partial(self._count, network))

    def _network(self, network: str) -> _Network:
        with self._lock:
            if network not in self._networks:
                self._networks[network] = _Network(Subnets(self.client, network))
            return self._networks[network]

    def _count(self, network: str) -> FreeAddresses:
        def read() -> FreeAddresses:
            known, began = self._network(network), time.monotonic()
            subnets, before = known.subnets, known.subnets.by_id.keys()
            listing = None if subnets.are_many else start(subnets.list_all)
            availability = self.client.availability(network)
            if listing:
                listing.result()
            else:
                counts = availability["subnet_ip_availability"]
                subnets.match({each["subnet_id"] for each in counts}, before)
            found = neutron.addresses(subnets.by_id.values(), availability)
            free = known.free = FreeAddresses(
                {segment: each.free for segment, each in found.items()},
                began,
                len(subnets.by_id) > _MANY_SUBNETS
                or availability["used_ips"] > _MANY_ADDRESSES,
            )
            if began - subnets.listed_at > _LIST_AGAIN_AFTER:
                # At once, so that the next count does not start another list.
                subnets.listed_at = began
                start(subnets.list_all)
            return free

        return self._counts.read(network, read)
