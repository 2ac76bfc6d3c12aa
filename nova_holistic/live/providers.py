"""Reading every resource provider from Placement, in as few calls as it allows.

Placement has no list of all allocations or of all inventories. Its summaries of
providers give only sums, which are not enough. A leak and a missing allocation of one
size leave the usage as it should be, and a capacity does not show what is reserved.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

from os_traits import MISC_SHARES_VIA_AGGREGATE

from nova_holistic.live.service import CloudError, Service
from nova_holistic.model import neutron
from nova_holistic.snapshot.cloud import Amounts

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
    has_inventory: bool
    is_used: bool


class ProviderReader:
    """Reads in the background: first every provider's claims, and then the rest."""

    def __init__(self, placement: Service, pool: Executor, track: Track) -> None:
        self._placement, self._track = placement, track
        self._names: dict[str, str] = {}
        #: The UUIDs of the providers under each root, and of the root itself.
        self.trees: dict[str, list[str]] = defaultdict(list)
        #: Whether Neutron has made a provider for any segment.
        self.has_segments = False
        self._list()
        self._summaries = self._read_summaries()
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
        return {
            uuid: ProviderData(uuid, name, totals, traits, self._claims.get(uuid, {}))
            for (uuid, name), (totals, traits) in zip(
                self._names.items(), details, strict=True
            )
        }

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

    def _read_summaries(self) -> dict[str, _Summary]:
        """Those of the trees that have any memory free, which is nearly all.

        This costs Placement what one boot does under Nova's own scheduler. Any
        provider that it leaves out is asked for everything.
        """
        try:
            found = self._placement.get(
                "/allocation_candidates", resources="MEMORY_MB:1"
            )
        except CloudError:
            # It may be too large for a proxy's time limit, or forbidden by policy.
            return {}
        return {
            uuid: _Summary(
                _traits(each["traits"]),
                bool(each["resources"]),
                any(amounts["used"] for amounts in each["resources"].values()),
            )
            for uuid, each in found["provider_summaries"].items()
        }

    def _read_claims(self, tree: Sequence[str]) -> dict[str, dict[str, Amounts]]:
        """A tree is read in one go, so that a new server is seldom seen in part."""
        summaries = map(self._summaries.get, tree)
        if all(each and not each.is_used for each in summaries):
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
        may_have = self._may_have_inventory(uuid)
        inventories = self._read(uuid, "inventories") if may_have else {}
        if summary := self._summaries.get(uuid):
            return inventories, summary.traits
        return inventories, _traits(self._read(uuid, "traits"))

    def _may_have_inventory(self, uuid: str) -> bool:
        return uuid not in self._summaries or self._summaries[uuid].has_inventory

    def _read(self, uuid: str, what: str) -> Any:
        found = self._placement.find(f"/resource_providers/{uuid}/{what}")
        return found[what] if found else {}


def _traits(names: Iterable[str]) -> list[str]:
    """Thousands of hosts have the same dozens of traits, so each name is kept once."""
    return sorted(map(sys.intern, names))
