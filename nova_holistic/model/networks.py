"""Routed networks: which hosts reach them, and how many addresses are left there.

A network that is not routed reaches every host alike, and does not appear here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

#: More addresses than any decision can use. An IPv6 subnet has far more.
PLENTY = 1_000_000

#: The segments of one network that a host is on. Neutron takes the host's addresses
#: from any of them. It is usually one segment, and empty for a host that is on none.
Pool = frozenset[str]
NO_POOL: Pool = frozenset()


@dataclass(frozen=True, eq=False)
class Segments:
    """The hosts of a network's segments. Keep one for as long as those stay the same.

    What is worked out from it, such as the shortlist's arrays, is kept with it.
    """

    #: The names of each segment's hosts, by the segment's id.
    hosts: Mapping[str, frozenset[str]]

    @cached_property
    def pools(self) -> Mapping[str, Pool]:
        """By the name of each host that is on a segment."""
        found = defaultdict(list)
        for segment, names in self.hosts.items():
            for name in names:
                found[name].append(segment)
        return {name: frozenset(its) for name, its in found.items()}

    @cached_property
    def rivals(self) -> Mapping[Pool, frozenset[Pool]]:
        """For each pool, the pools that have a segment in common with it."""
        pools, having = set(self.pools.values()), defaultdict(list)
        for pool in pools:
            for segment in pool:
                having[segment].append(pool)
        return {p: frozenset(r for each in p for r in having[each]) for p in pools}

    def pool(self, host: str) -> Pool:
        return self.pools.get(host, NO_POOL)


@dataclass(frozen=True, eq=False)
class RoutedNetwork:
    """One reading of a routed network."""

    id: str
    segments: Segments
    #: For how many more ports each segment has addresses. An absent one has plenty.
    free: Mapping[str, int] = field(default_factory=dict)
    #: By host: the addresses that unfinished builds and holds have yet to take there.
    promised: Mapping[str, int] = field(default_factory=dict)

    def room(self, pool: Pool) -> int:
        """How many more ports are sure to get an address on the pool's hosts."""
        free = sum(self.free.get(segment, PLENTY) for segment in pool)
        return max(0, free - self.competing(pool, self._promised_by_pool))

    def competing(self, pool: Pool, ports: Mapping[Pool, int]) -> int:
        """How many of these ports could take an address that is in the pool."""
        return sum(ports.get(each, 0) for each in self.segments.rivals.get(pool, ()))

    def by_pool(self, ports: Iterable[tuple[str, int]]) -> Counter[Pool]:
        """Sum numbers of ports, which are given with their hosts' names."""
        total = Counter[Pool]()
        for host, count in ports:
            total[self.segments.pool(host)] += count
        return total

    @cached_property
    def _promised_by_pool(self) -> Counter[Pool]:
        return self.by_pool(self.promised.items())


class Nic(NamedTuple):
    """One port of a server, which need not exist yet. Its network may be plain."""

    network: str
    #: The subnets that it has its addresses on, or has asked for.
    subnets: frozenset[str] = frozenset()
    #: Whether it has yet to take an address from an allocation pool.
    needs_address: bool = True


class NetworkNeed(NamedTuple):
    """What all of one server's ports on one routed network need of its host."""

    network: RoutedNetwork
    #: How many of the ports have yet to get an address.
    addresses: int = 0
    #: The segments that the ports' addresses are on. The host must be on them all.
    segments: frozenset[str] = frozenset()

    def reaches(self, host: str) -> bool:
        """Whether the ports can bind there, if there are addresses enough."""
        return self.can_bind(self.network.segments.pool(host))

    def can_bind(self, pool: Pool) -> bool:
        return bool(pool) and self.segments <= pool

    def of_another_server(self) -> Self:
        """For a server like this one. Its ports may be on other segments."""
        return self._replace(segments=frozenset())
