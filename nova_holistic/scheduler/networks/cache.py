"""What one worker remembers of networks: their subnets, hosts and free addresses."""

import datetime
import threading
from collections.abc import Collection, Mapping, MutableMapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cachetools import LRUCache
from oslo_log import log as logging

from nova_holistic.model import neutron
from nova_holistic.model.networks import Segments
from nova_holistic.model.neutron import Json
from nova_holistic.model.text import some
from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.networks.client import (
    NeutronClient,
    NeutronUnavailable,
    start,
)
from nova_holistic.scheduler.networks.counts import FreeAddresses, changes_from_now

LOG = logging.getLogger(__name__)

_REMEMBERED = 10_000
_READS_AT_ONCE = 8
#: Of a network with more subnets, only those that have changed are listed again.
_MOST_TO_LIST_AGAIN = 8

SegmentHosts = Mapping[str, frozenset[str]]


@dataclass
class _Network:
    #: These three are replaced, and never changed in place.
    subnets: Mapping[str, Json] = field(default_factory=dict)
    segment_of: Mapping[str, str] = field(default_factory=dict)
    #: The segments that had an aggregate just before the subnets were listed.
    listed_with: Collection[str] | None = None
    unseen_since: datetime.datetime | None = None
    segments: tuple[SegmentHosts, object, Segments] | None = None
    free: FreeAddresses | None = None
    refreshing: Future[FreeAddresses] | None = None


class NetworkCache:
    """Each method that has to ask Neutron may raise NeutronUnavailable."""

    def __init__(self, host_manager: Any, client: NeutronClient) -> None:
        self._host_manager, self.client = host_manager, client
        self._lock = threading.Lock()
        self._networks: MutableMapping[str, _Network] = LRUCache(_REMEMBERED)
        # Not one for both: a count lists the subnets, and could wait for its own turn.
        self._listings = SharedReads(_READS_AT_ONCE)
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
        is_current = known.listed_with == self.segment_hosts.keys()
        if not is_current or (known.segment_of and set(subnets) - set(known.subnets)):
            self.subnets(network)
        return known.segment_of

    def subnets(self, network: str) -> Collection[Json]:
        """As they are now, newest first. Some that were deleted may follow."""
        listed = self.client.in_time(partial(self._list, network))
        return list(listed.values())[::-1]

    def segments(self, network: str) -> Segments:
        """Those of the subnets that were last listed, if their hosts are known."""
        known, hosts = self._network(network), self.segment_hosts
        made, segment_of = known.segments, known.segment_of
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

    def catch_up(self, network: str) -> FreeAddresses:
        """``last_count``, brought up to date by a call that begins after this one."""
        read = partial(self._catch_up, network)
        return self.client.in_time(read, (network, "changes"))

    def in_background(self, network: str, *, count: bool) -> None:
        """Count, or else catch up. After a failure, ``last_count`` just grows old."""
        known, read = self._network(network), self._count if count else self._catch_up
        with self._lock:
            if not known.refreshing or known.refreshing.done():
                known.refreshing = start(partial(read, network))

    def _network(self, network: str) -> _Network:
        with self._lock:
            return self._networks.setdefault(network, _Network())

    def _list(self, network: str) -> Mapping[str, Json]:
        def read() -> Mapping[str, Json]:
            known, since = self._network(network), changes_from_now()
            segments, query = self.segment_hosts.keys(), {}
            # Each subnet has a route to every other, so to list hundreds takes seconds.
            if known.unseen_since and len(known.subnets) > _MOST_TO_LIST_AGAIN:
                query["changed_since"] = neutron.timestamp(known.unseen_since)
            found = self.client.listed(
                "subnets", network_id=network, fields=neutron.SUBNET_FIELDS, **query
            )
            if not all("segment_id" in each for each in found):
                raise NeutronUnavailable("The user in [neutron] may not see segments")
            kept = known.subnets if query else {}
            known.subnets = {**kept, **{each["id"]: each for each in found}}
            known.segment_of = neutron.segments_by_subnet(known.subnets.values())
            known.unseen_since, known.listed_with = since, segments
            return known.subnets

        return self._listings.read(network, read)

    def _count(self, network: str) -> FreeAddresses:
        def read() -> FreeAddresses:
            subnets = partial(self._list, network)
            free = FreeAddresses.count(self.client, network, subnets)
            self._network(network).free = free
            return free

        return self._counts.read(network, read)

    def _catch_up(self, network: str) -> FreeAddresses:
        def read() -> FreeAddresses | None:
            known, subnets = self._network(network), partial(self._list, network)
            last = known.free
            free = last and last.caught_up(self.client, subnets)
            if free and known.free is last:
                known.free = free
            return free

        return self._counts.read((network, "changes"), read) or self._count(network)
