"""The aggregates of every node.

Nodes that are in the same aggregates share a profile, and each profile is checked once.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.scheduler.placement.client import ListingScope
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.shortlist.arrays import UNLABELLED, Domains, Mask, Vector


class NodeAggregates:
    """The nodes' aggregates, for one NodeTable and one version of the aggregates."""

    def __init__(self, table: NodeTable, host_manager: Any) -> None:
        self.table = table
        self.version: int = host_manager.aggregates_version
        self._host_manager = host_manager
        of_host, by_id = host_manager.host_aggregates_map, dict(host_manager.aggs_by_id)
        numbers: dict[frozenset[int], int] = {}
        self._profiles = np.array(
            [
                numbers.setdefault(frozenset(of_host.get(name, ())), len(numbers))
                for name in table.names
            ],
            np.int64,
        )
        firsts = np.unique(self._profiles, return_index=True)[1]
        #: For each profile, as much of a HostState as aggregate filters look at.
        self._samples = [
            SimpleNamespace(
                host=table.names[row],
                aggregates=[by_id[each] for each in ids if each in by_id],
            )
            for row, ids in zip(firsts.tolist(), numbers, strict=True)
        ]
        self._domains = {HOST: table.hosts}
        self._multipliers: dict[object, Vector | float] = {}

    def domains(self, level: str) -> Domains:
        if level not in self._domains:
            topology = AggregateTopology(self._host_manager, [level])
            names = [topology.host(s.host).labels.get(level) for s in self._samples]
            by_name = {
                name: code
                for code, name in enumerate(dict.fromkeys(filter(None, names)), 1)
            }
            codes = np.array(
                [by_name.get(n or "", UNLABELLED) for n in names], np.int64
            )
            self._domains[level] = Domains(codes[self._profiles], by_name)
        return self._domains[level]

    def members(self, aggregates: Collection[str]) -> Mask:
        """The nodes in any of the aggregates that have these UUIDs."""
        is_member = np.zeros(len(self._samples), bool)
        for aggregate in aggregates:
            is_member[self._profiles_in.get(aggregate, [])] = True
        return is_member[self._profiles]

    def has_members(self, aggregate: str) -> bool:
        return aggregate in self._profiles_in

    def admitted(self, memberships: Iterable[tuple[Collection[str], bool]]) -> Mask:
        """The nodes in one of each wanted set of aggregates, and in no unwanted one."""
        mask = np.ones(len(self.table), bool)
        for aggregates, wanted in memberships:
            mask &= self.members(aggregates) == wanted
        return mask

    def scope(self, providers: Collection[str]) -> ListingScope:
        """Each node's smallest aggregate, unless the whole cloud is no larger."""
        whole, sizes = ListingScope(len(self.table)), {}
        for provider in providers:
            row = self.table.row_of.get(provider)
            own = () if row is None else self._samples[self._profiles[row]].aggregates
            if not own:
                return whole
            smallest = min(own, key=lambda aggregate: len(aggregate.hosts))
            sizes[smallest.uuid] = len(smallest.hosts)
        narrow = ListingScope(sum(sizes.values()), sorted(sizes))
        return narrow if narrow.size < whole.size else whole

    def passing(self, passes: Callable[[Any], bool]) -> Mask:
        """The nodes that pass a filter which looks only at aggregates."""
        return np.array(list(map(passes, self._samples)), bool)[self._profiles]

    def multiplier(self, weigher: Any) -> Vector | float:
        """A weigher's multiplier for each node, which an aggregate may override."""
        if weigher not in self._multipliers:
            usual = weigher.weight_multiplier(SimpleNamespace(aggregates=[]))
            values = np.full(len(self._samples), usual, float)
            for profile in self._overriding:
                values[profile] = weigher.weight_multiplier(self._samples[profile])
            is_even = (values == usual).all()
            self._multipliers[weigher] = usual if is_even else values[self._profiles]
        return self._multipliers[weigher]

    @cached_property
    def rows_named(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.table.names):
            rows.setdefault(name, []).append(row)
        return rows

    @cached_property
    def properties(self) -> frozenset[str]:
        """The keys that the aggregates of any node have."""
        return frozenset(
            k for s in self._samples for a in s.aggregates for k in a.metadata
        )

    @cached_property
    def _overriding(self) -> Sequence[int]:
        return [
            profile
            for profile, sample in enumerate(self._samples)
            if any("multiplier" in key for a in sample.aggregates for key in a.metadata)
        ]

    @cached_property
    def _profiles_in(self) -> dict[str, list[int]]:
        profiles: dict[str, list[int]] = {}
        for profile, sample in enumerate(self._samples):
            for aggregate in sample.aggregates:
                profiles.setdefault(aggregate.uuid, []).append(profile)
        return profiles
