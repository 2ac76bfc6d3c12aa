"""The NetworkState port, over Neutron and the record of promised addresses.

A reading takes the promises first, and Neutron's count second. An address that Neutron
gives out between the two is then counted twice, and none is missed.

A large network is not counted for each request, since that takes Neutron far longer
than the decision. An earlier count serves, as long as the chosen segments had more free
addresses than can have gone since. Only a new count can show that they have run out.
"""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from oslo_log import log as logging

from nova_holistic.decision.ports import Conflict, NetworkState
from nova_holistic.model.networks import NetworkNeed, Nic, RoutedNetwork
from nova_holistic.model.plan import Plan
from nova_holistic.scheduler.networks import nics, promises
from nova_holistic.scheduler.networks.cache import FreeAddresses
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.addresses import Promise

LOG = logging.getLogger(__name__)

#: How many addresses one segment is taken to lose: at once, and then in each second.
_BURST, _PER_SECOND = 10, 10
#: In seconds. Until a count is renewed, it hides the addresses that have been freed.
_RENEW_AFTER, _OLDEST_COUNT = 600, 3600
_MOST_REREADS = 4


class Reading(NamedTuple):
    network: RoutedNetwork
    #: The promises that were read, and those of them that count.
    seen: Sequence[Promise] = ()
    counted: Sequence[Promise] = ()
    #: Set if the count was made for an earlier request.
    reused: FreeAddresses | None = None
    #: A port was bound during the reading, and so may have been counted twice.
    is_unsteady: bool = False


class NovaNetworks(NetworkState[NovaRequest]):
    """Serves one attempt."""

    def __init__(self, worker: Worker, requests: Sequence[NovaRequest]) -> None:
        self._worker, self._cache = worker, worker.networks
        self._requests = requests
        self._may_reuse = True
        self._own = {server for each in requests for server in each.servers}
        self._holds = {each.hold_taken for each in requests if each.hold_taken}
        self._readings: dict[str, Reading] = {}
        self._rereads = 0
        #: The networks whose last addresses another decision has raced this one for.
        self.contended: set[str] = set()

    def needs(self, request: NovaRequest) -> tuple[NetworkNeed, ...]:
        if not request.nics or nics.is_bare_metal(request.spec):
            return ()
        by_network = defaultdict(list)
        for nic in request.nics:
            by_network[nic.network].append(nic)
        needs = (self._need(request, *each) for each in by_network.items())
        return tuple(filter(None, needs))

    def reread(self, plan: Plan) -> bool:
        doubtful = [
            key for key, each in self._readings.items() if self._doubts(each, plan)
        ]
        if not doubtful:
            return False
        self._rereads += 1
        if self._rereads > _MOST_REREADS:
            raise Conflict("Ports kept being bound while addresses were counted")
        self._may_reuse = False
        for key in doubtful:
            del self._readings[key]
        return True

    def after_claim(self, network: RoutedNetwork) -> RoutedNetwork:
        if not (reading := self._readings.get(network.id)):
            return network
        seen = set(reading.seen)
        new = [each for each in self._promises(network.id) if each not in seen]
        promised = promises.by_host([*reading.counted, *new], network.segments)
        now = dataclasses.replace(network, promised=promised)
        wanted = self._wanted(network.id)
        if any(now.room(now.segments.pool(each.host)) < wanted for each in new):
            self.contended.add(network.id)
        return now

    def _need(
        self, request: NovaRequest, key: str, its: Sequence[Nic]
    ) -> NetworkNeed | None:
        cache, server = self._cache, request.servers[0]
        try:
            if not cache.segment_of(key):
                return None
            tied = nics.segments_of(cache, key, its)
        except NeutronUnavailable as error:
            nics.warn(error, f"the segments of network {key}", server)
            return None
        if tied is None:
            LOG.warning(
                "No aggregate lists the hosts of its segment of network %s, so the "
                "server is placed as stock Nova would",
                key,
                instance_uuid=server,
            )
            return None
        if not (addresses := sum(nic.needs_address for nic in its)):
            return NetworkNeed(RoutedNetwork(key, cache.segments(key)), 0, tied)
        if key not in self._readings:
            try:
                self._readings[key] = self._read(key)
            except NeutronUnavailable as error:
                nics.warn(error, f"the free addresses of network {key}", server)
                self._readings[key] = Reading(RoutedNetwork(key, cache.segments(key)))
        return NetworkNeed(self._readings[key].network, addresses, tied)

    def _read(self, key: str) -> Reading:
        seen = self._promises(key)
        if last := self._reusable_count(key):
            return Reading(self._network(key, last.counted, seen), seen, seen, last)
        network = self._network(key, self._cache.count(key).counted, seen)
        # Elsewhere there are addresses enough, even if every promise is counted.
        wanted, pool = self._wanted(key), network.segments.pool
        tight = [each for each in seen if network.room(pool(each.host)) < wanted]
        if not tight:
            return Reading(network, seen, seen)

        client, locator = self._cache.client, self._worker.locator(self._context)
        unfinished = promises.unfinished(locator, tight)
        before = promises.bound_ports(client, unfinished)
        count = self._cache.count(key).counted
        after = promises.bound_ports(client, unfinished)
        others = set(seen).difference(tight)
        counted = [*others, *promises.outstanding(unfinished, before & after)]
        network = self._network(key, count, counted)
        # Their ports were not looked at, and may have been bound since the first count.
        is_unsteady = before != after or any(
            network.room(pool(each.host)) < wanted for each in others
        )
        return Reading(network, seen, counted, is_unsteady=is_unsteady)

    def _reusable_count(self, key: str) -> FreeAddresses | None:
        last = self._cache.last_count(key)
        if not (self._may_reuse and last and last.is_costly):
            return None
        return last if time.monotonic() - last.counted_at < _OLDEST_COUNT else None

    @property
    def _context(self) -> object:
        return self._requests[0].context

    def _promises(self, key: str) -> list[Promise]:
        found = promises.read(self._worker.store, key, self._own)
        held = sum(each.addresses for each in found if each.consumer in self._holds)
        if held and held >= self._wanted(key):
            # Its addresses were set aside beside those of the other holds. Neutron may
            # count theirs already, since Heat creates a port before its server boots.
            return [each for each in found if not each.is_held]
        return [each for each in found if each.consumer not in self._holds]

    def _network(
        self, key: str, count: Mapping[str, int], counted: Sequence[Promise]
    ) -> RoutedNetwork:
        segments = self._cache.segments(key)
        # A segment that Neutron did not count has lost its subnets, or just got them.
        free = dict.fromkeys(segments.hosts, 0) | dict(count)
        return RoutedNetwork(key, segments, free, promises.by_host(counted, segments))

    def _wanted(self, key: str) -> int:
        """The most addresses that this decision may need on the network."""
        return sum(
            max(len(request.servers), request.hints.size or 0)
            for request in self._requests
            for nic in request.nics or ()
            if nic.network == key and nic.needs_address
        )

    def _doubts(self, reading: Reading, plan: Plan) -> bool:
        network, count, now = reading.network, reading.reused, time.monotonic()
        if plan.refused and (count or reading.is_unsteady):
            # More addresses can help only if some segment has too few.
            wanted = self._wanted(network.id)
            if any(network.room(pool) < wanted for pool in network.segments.rivals):
                return True
        if not (count and (taken := network.by_pool(_ports(plan, network)))):
            return False
        spare = min(network.room(p) - network.competing(p, taken) for p in taken)
        lasts = (spare - _BURST) / _PER_SECOND
        if (age := now - count.counted_at) > lasts:
            return True
        # So that the next request need not wait for Neutron.
        if age > min(lasts / 2, _RENEW_AFTER):
            self._cache.count_soon(network.id)
        return False


def _ports(plan: Plan, network: RoutedNetwork) -> Iterator[tuple[str, int]]:
    """The host of each server that takes addresses of the network, and how many."""
    for request, assignments in plan.placed.items():
        for need in request.kind.networks:
            if need.network is network:
                yield from ((a.option.host.name, need.addresses) for a in assignments)
