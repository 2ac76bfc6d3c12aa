"""The sharing providers, such as pools of storage, and the nodes that may use them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import os_traits

from nova_holistic.scheduler.concurrency import SharedReads, each
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.listings import next_due
from nova_holistic.scheduler.placement.client import ProviderInventory
from nova_holistic.shortlist.arrays import Mask

_SHARING = f"required={os_traits.MISC_SHARES_VIA_AGGREGATE}"
#: The aggregates of so many providers are quick to read.
_FEW = 16


class SharingProvider(NamedTuple):
    #: Each claim raises it, as does any change to the inventories or the traits. One to
    #: the aggregates does not, if it is made with a microversion before 1.19.
    generation: int
    #: By resource class, as if nothing were used.
    inventories: Mapping[str, ProviderInventory]
    traits: frozenset[str]
    aggregates: frozenset[str]

    @property
    def is_sharing(self) -> bool:
        return os_traits.MISC_SHARES_VIA_AGGREGATE in self.traits


class SharingProviders:
    def __init__(self, placement: Callable[[], Any]) -> None:
        self._placement = placement
        self._reads = SharedReads(at_once=1, kept=1)
        self._due = 0.0
        self.by_uuid: dict[str, SharingProvider] = {}
        #: Those that any of the providers has.
        self.classes: frozenset[str] = frozenset()
        self.traits: frozenset[str] = frozenset()
        #: The rows of the nodes in each aggregate that only Placement has.
        self._members: dict[str, list[int]] = {}

    def refresh(self, context: Any, labels: NodeAggregates | None = None) -> None:
        """Read the providers if that is due, and with ``labels`` their nodes too."""
        if (started := time.monotonic()) < self._due:
            return
        self._reads.read(None, partial(self._read, context, bool(labels)), started)
        if labels:
            aggregates = _aggregates(self.by_uuid.values())
            self._members = {
                aggregate: self._rows_in(context, aggregate, labels)
                for aggregate in aggregates
                if not labels.has_members(aggregate)
            }
        self._due = next_due(started)

    def expire(self) -> None:
        self._due = 0.0

    def read(self, context: Any, since: float) -> None:
        """Learn of every change that was made before this ``time.monotonic``."""
        self._reads.read(None, partial(self._read, context, False), since)

    def at_generation(
        self, context: Any, uuid: str, generation: int
    ) -> SharingProvider:
        placement, known = self._placement(), self.by_uuid.get(uuid)
        aggregates = placement.labels(context, uuid, "aggregates").names
        if known and known.generation == generation:
            return known._replace(aggregates=aggregates)
        return SharingProvider(
            generation,
            placement.inventories(context, uuid),
            placement.labels(context, uuid, "traits").names,
            aggregates,
        )

    def users(
        self, labels: NodeAggregates, suits: Callable[[SharingProvider], bool]
    ) -> Mask:
        """The nodes that were last seen to reach a provider that suits."""
        aggregates = _aggregates(filter(suits, self.by_uuid.values()))
        mask, members = labels.members(aggregates), self._members
        for aggregate in aggregates & members.keys():
            rows = np.array(members[aggregate], np.int64)
            mask[rows[rows < len(mask)]] = True
        return mask

    def aggregates_of(self, providers: Collection[str]) -> set[str]:
        return _aggregates(v for k, v in self.by_uuid.items() if k in providers)

    def _read(self, context: Any, has_time: bool) -> None:
        listed = self._placement().providers(context, _SHARING)
        trusted = {} if has_time or len(listed) <= _FEW else self.by_uuid

        def read(uuid: str) -> SharingProvider:
            known, generation = trusted.get(uuid), listed[uuid].generation
            if known and known.generation == generation:
                return known
            return self.at_generation(context, uuid, generation)

        self.by_uuid = found = each(read, listed)
        self.classes = frozenset().union(*(p.inventories for p in found.values()))
        self.traits = frozenset().union(*(p.traits for p in found.values()))

    def _rows_in(
        self, context: Any, aggregate: str, labels: NodeAggregates
    ) -> list[int]:
        members = self._placement().providers(context, f"member_of={aggregate}")
        return labels.table.rows_of(each.root for each in members.values())


def _aggregates(providers: Iterable[SharingProvider]) -> set[str]:
    return set().union(*(provider.aggregates for provider in providers))
