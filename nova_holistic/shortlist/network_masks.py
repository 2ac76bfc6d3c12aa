"""What a routed network means for one kind of server, as arrays over all the hosts."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nova_holistic.model.networks import NO_POOL, NetworkNeed, Pool, Segments
from nova_holistic.shortlist.arrays import UNLIMITED, Domains, Mask


class _Pools(NamedTuple):
    #: The hosts that the arrays were made for.
    hosts: Domains
    #: Each pool as a domain. The hosts that are on no segment are unlabelled.
    domains: Domains
    by_code: list[Pool]


#: To make the arrays takes a loop over the hosts, which no request should pay for.
_LATEST: WeakKeyDictionary[Segments, _Pools] = WeakKeyDictionary()


class NetworkMasks:
    def __init__(self, need: NetworkNeed, hosts: Domains) -> None:
        self.need = need
        _, self.pools, by_code = _pools(need.network.segments, hosts)
        codes = self.pools.codes
        #: The hosts where the server's ports can bind, addresses aside.
        self.can_bind: Mask = np.array(list(map(need.can_bind, by_code)))[codes]
        #: For each pool, how many servers it has addresses for.
        self.room = np.full(len(by_code), UNLIMITED, np.int64)
        if need.addresses:
            free = np.array(list(map(need.network.room, by_code)), np.int64)
            self.room = free // need.addresses
        self.has_addresses: Mask = (self.room > 0)[codes]


def _pools(segments: Segments, hosts: Domains) -> _Pools:
    if (found := _LATEST.get(segments)) and found.hosts is hosts:
        return found
    by_code = [NO_POOL, *segments.rivals]
    code_of = {pool: code for code, pool in enumerate(by_code)}
    codes = hosts.counts({h: code_of[pool] for h, pool in segments.pools.items()})
    by_name = {",".join(sorted(pool)): code_of[pool] for pool in segments.rivals}
    found = _Pools(hosts, Domains(codes[hosts.codes], by_name), by_code)
    _LATEST[segments] = found
    return found
