"""Reading every resource provider from Placement, in as few calls as it allows.

Placement has no list of all allocations or of all inventories. Its summaries of
providers give only sums, which are not enough. A leak and a missing allocation of one
size leave the usage as it should be, and a capacity does not show what is reserved.

But a provider need not be read again while it has not changed. Placement raises its
generation with each change to its inventories, and with each allocation that it gains
or that grows. Anything else lowers its usage.
"""

import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

from os_traits import MISC_SHARES_VIA_AGGREGATE

from nova_holistic.live.provider_cache import CachedProvider, ProviderCache
from nova_holistic.live.service import CloudError, Service
from nova_holistic.model import neutron
from nova_holistic.model.hosts import Inventory
from nova_holistic.snapshot.cloud import Amounts

LOG = logging.getLogger(__name__)

#: Wraps an iterator, given its length and a title, to show a progress bar.
Track = Callable[[Iterator[Any], int, str], Iterator[Any]]


class ProviderData(NamedTuple):
    uuid: str
    name: str
    inventories: Mapping[str, Any]
    traits: list[str]
    #: By consumer.
    claims: Mapping[str, Amounts]


class _Summary(NamedTuple):
    traits: list[str]
    #: By resource class.
    stocks: Mapping[str, Inventory]


class ProviderReader:
    """Reads in the background: first every provider's claims, and then the rest."""

    def __init__(
        self, placement: Service, cache: ProviderCache, pool: Executor, track: Track
    ) -> None:
        self._placement, self._cache, self._track = placement, cache, track
        self._started = time.time()
        self._names: dict[str, str] = {}
        self._generations: dict[str, int] = {}
        #: The UUIDs of the providers under each root, and of the root itself.
        self.trees: dict[str, list[str]] = defaultdict(list)
        #: Whether Neutron has made a provider for any segment.
        self.has_segments = False
        # Before the generations. Otherwise one allocation could replace another of the
        # same size between the two calls, and neither call would show it.
        self._summaries = self._read_summaries()
        self._list()
        self._unchanged = {
            uuid: cached
            for uuid, cached in cache.load().items()
            if self._is_unchanged(uuid, cached)
        }
        self._claims: dict[str, Mapping[str, Amounts]] = {}
        self._coming_claims = pool.map(self._read_claims, self.trees.values())
        self._coming_details = pool.map(self._read_details, self._names)

    def consumers(self) -> set[str]:
        """Waits until every claim has been read."""
        count = len(self.trees)
        for of_tree in self._track(self._coming_claims, count, "Reading allocations"):
            self._claims |= of_tree
        return set[str]().union(*self._claims.values())

    def providers(self) -> dict[str, ProviderData]:
        """Waits for the rest. Call ``consumers`` first."""
        details = self._track(self._coming_details, len(self._names), "Reading hosts")
        found = {
            uuid: ProviderData(uuid, name, totals, traits, self._claims.get(uuid, {}))
            for (uuid, name), (totals, traits) in zip(
                self._names.items(), details, strict=True
            )
        }
        self._cache.save({uuid: self._to_cache(each) for uuid, each in found.items()})
        return found

    def roots_sharing(self, providers: Iterable[ProviderData]) -> set[str]:
        """The trees to which any of these providers offers its resources."""
        aggregates = {
            aggregate
            for each in providers
            if MISC_SHARES_VIA_AGGREGATE in each.traits
            for aggregate in self._read(each.uuid, "aggregates")
        }
        members = (self._providers(member_of=each) for each in aggregates)
        return {each["root_provider_uuid"] for listed in members for each in listed}

    def _providers(self, **filters: str) -> Any:
        found = self._placement.get("/resource_providers", **filters)
        return found["resource_providers"]

    def _list(self) -> None:
        for each in self._providers():
            # Neutron names a segment's provider as it does its aggregate. No server
            # has a claim there, and each would cost four calls.
            if neutron.segment_of_aggregate(each["name"]):
                self.has_segments = True
            else:
                self.trees[each["root_provider_uuid"]].append(each["uuid"])
                self._names[each["uuid"]] = each["name"]
                self._generations[each["uuid"]] = each["generation"]

    def _read_summaries(self) -> dict[str, _Summary]:
        """Those of the trees that have any memory free, which is nearly all.

        This costs Placement what one boot does under Nova's own scheduler. Any
        provider that it leaves out is asked for everything.
        """
        try:
            found = self._placement.get(
                "/allocation_candidates", resources="MEMORY_MB:1"
            )
        except CloudError as error:
            # It may be too large for a proxy's time limit, or forbidden by policy.
            LOG.warning("%s. Asking about each provider, which takes longer.", error)
            return {}
        return {
            uuid: _Summary(
                _traits(each["traits"]),
                {
                    c: Inventory(e["capacity"], e["used"])
                    for c, e in each["resources"].items()
                },
            )
            for uuid, each in found["provider_summaries"].items()
        }

    def _is_unchanged(self, uuid: str, cached: CachedProvider) -> bool:
        summary = self._summaries.get(uuid)
        if not summary or cached.generation != self._generations.get(uuid):
            return False
        used = Counter[str]()
        for amounts in cached.claims.values():
            used.update(amounts)
        # Capacities too, since a provider that is made again starts at generation 0.
        return summary.stocks == {
            name: Inventory(int(capacity_of(each)), used[name])
            for name, each in cached.inventories.items()
        }

    def _to_cache(self, provider: ProviderData) -> CachedProvider:
        return self._unchanged.get(provider.uuid) or CachedProvider(
            self._generations[provider.uuid],
            self._started,
            provider.inventories,
            provider.claims,
        )

    def _read_claims(self, tree: Sequence[str]) -> dict[str, Mapping[str, Amounts]]:
        """A tree is read in one go, so that a new server is seldom seen in part."""
        if all(uuid in self._unchanged for uuid in tree):
            return {uuid: self._unchanged[uuid].claims for uuid in tree}
        summaries = map(self._summaries.get, tree)
        if all(
            each and not any(s.used for s in each.stocks.values()) for each in summaries
        ):
            return {}
        return {
            uuid: {
                consumer: held["resources"]
                for consumer, held in self._read(uuid, "allocations").items()
            }
            for uuid in filter(self._may_have_inventory, tree)
        }

    def _read_details(self, uuid: str) -> tuple[Mapping[str, Any], list[str]]:
        """Returns the provider's inventories and its traits."""
        inventories: Mapping[str, Any] = {}
        if cached := self._unchanged.get(uuid):
            inventories = cached.inventories
        elif self._may_have_inventory(uuid):
            inventories = self._read(uuid, "inventories")
        if summary := self._summaries.get(uuid):
            return inventories, summary.traits
        return inventories, _traits(self._read(uuid, "traits"))

    def _may_have_inventory(self, uuid: str) -> bool:
        return uuid not in self._summaries or bool(self._summaries[uuid].stocks)

    def _read(self, uuid: str, what: str) -> Any:
        found = self._placement.find(f"/resource_providers/{uuid}/{what}")
        return found[what] if found else {}


def capacity_of(inventory: Mapping[str, Any]) -> float:
    physical = inventory["total"] - inventory["reserved"]
    return float(physical * inventory["allocation_ratio"])


def _traits(names: Iterable[str]) -> list[str]:
    """Thousands of hosts have the same dozens of traits, so each name is kept once."""
    return sorted(map(sys.intern, names))
