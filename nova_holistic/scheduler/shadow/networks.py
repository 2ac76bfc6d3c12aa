"""Routed networks, as they were when Nova decided."""

import datetime
from collections import Counter
from collections.abc import Collection
from functools import partial

from nova_holistic.model import neutron
from nova_holistic.model.networks import RoutedNetwork
from nova_holistic.scheduler.networks.state import NovaNetworks, Reading
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker

#: Neutron's times are in whole seconds, and by its own clock.
_OVERLAP = datetime.timedelta(seconds=2)


class EarlierNetworks(NovaNetworks):
    """Takes as free each address that a server may have got since Nova was asked.

    So Nova is blamed only for a segment that was full for certain. Its builds in flight
    are on no record, and are not counted.
    """

    def __init__(
        self,
        worker: Worker,
        request: NovaRequest,
        asked: datetime.datetime,
        novas_hosts: Collection[str],
    ) -> None:
        super().__init__(worker, [request])
        self._since = neutron.timestamp(asked - _OVERLAP)
        self._novas_hosts = novas_hosts

    def _read(self, key: str) -> Reading:
        if last := self._reusable_count(key):
            # It may show too few addresses, so it serves only to clear Nova.
            network = self._network(key, last.counted, ())
            if not self._short_segments(network):
                return Reading(network, reused=last)
        free = Counter(self._cache.count(key).counted)
        short = self._short_segments(self._network(key, free, ()))
        for subnet, segment in self._cache.segment_of(key).items():
            if segment in short:
                free[segment] += self._taken_since(key, subnet)
        return Reading(self._network(key, free, ()))

    def _short_segments(self, network: RoutedNetwork) -> set[str]:
        """Those of Nova's hosts, where they seem to have had too few addresses."""
        wanted = self._wanted(network.id)
        pools = map(network.segments.pool, self._novas_hosts)
        return {s for pool in pools if network.room(pool) < wanted for s in pool}

    def _taken_since(self, network: str, subnet: str) -> int:
        client = self._cache.client
        read = partial(
            client.listed,
            "ports",
            network_id=network,
            fixed_ips=f"subnet_id={subnet}",
            fields=("id", "device_owner", "updated_at"),
        )
        ports = filter(neutron.is_of_server, client.in_time(read))
        return sum(port["updated_at"] >= self._since for port in ports)
