"""Routed networks, as they were when Nova decided."""

import datetime
from collections import Counter
from collections.abc import Collection
from functools import partial

from nova_holistic.model import neutron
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
        if self._reusable_count(key):
            # It may show too few addresses, so it serves only to clear Nova.
            last, wanted = self._cache.catch_up(key), self._wanted(key)
            network = self._network(key, last.at_least, ())
            pools = map(network.segments.pool, self._novas_hosts)
            if all(network.room(each) >= wanted for each in pools):
                return Reading(network, reused=last)
        count, client = self._cache.count(key), self._cache.client
        query = {"changed_since": self._since, "fields": neutron.PORT_FIELDS}
        ports = client.in_time(partial(client.listed, "ports", network_id=key, **query))
        free, segment_of = Counter(count.counted), self._cache.segment_of(key)
        for port in filter(neutron.is_of_server, ports):
            free.update(neutron.segments_of_port(port, segment_of))
        return Reading(self._network(key, free, ()))
