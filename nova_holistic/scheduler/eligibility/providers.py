"""Which compute nodes have the traits and the aggregates that a query asks for.

Allocation candidates would leave out the hosts that are full. So this lists resource
providers instead, once for each trait and for each set of aggregates.
"""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any
from urllib import parse

import os_traits

from nova_holistic.scheduler.placement.client import ListingScope, PlacementClient
from nova_holistic.scheduler.placement.query import NOT_DISABLED, Query

#: A disabled host may be enabled again, and every compute node is Nova's.
_LEFT_ASIDE = (NOT_DISABLED, os_traits.OWNER_NOVA)


class ProviderListings:
    """Keeps each listing, for the kinds of one question."""

    def __init__(self, placement: PlacementClient, context: Any) -> None:
        self._placement = placement
        self._context = context
        self._having = cache(self._list_having)
        self._members = cache(self._list_members)

    def matching(self, query: Query, roots: Collection[str]) -> set[str]:
        """Those of the root providers whose trees could satisfy the query."""
        matching = set(roots)
        for aggregates, is_wanted in query.memberships:
            members = self._members(aggregates)
            matching = matching & members if is_wanted else matching - members
        for key, traits in _traits(query):
            if key not in ("required", "root_required"):
                # One provider has to serve the whole of a named request group.
                matching &= set(self._having(",".join(traits)).values())
                continue
            for trait in traits:
                if trait.startswith("!"):
                    matching.difference_update(self._having(trait[1:]))
                elif key == "root_required":
                    matching.intersection_update(self._having(trait))
                else:
                    matching &= self._served_by(trait)
        return matching

    def is_exact(self, query: Query) -> bool:
        """False if the verdict depends on which provider of a tree or pool is used."""
        return not any(
            provider != root or provider in self._sharing
            for key, traits in _traits(query)
            if key == "required"
            for trait in traits
            for provider, root in self._having(trait.lstrip("!")).items()
        )

    @property
    def _sharing(self) -> Collection[str]:
        return self._having(os_traits.MISC_SHARES_VIA_AGGREGATE)

    def _served_by(self, trait: str) -> set[str]:
        """The roots that have the trait in their tree, or share a pool that has it."""
        providers = self._having(trait)
        roots = set(providers.values())
        for pool in filter(providers.__contains__, self._sharing):
            shared = self._placement.labels(self._context, pool, "aggregates").names
            roots |= self._members(shared) if shared else set()
        return roots

    def _list_having(self, traits: str) -> dict[str, str]:
        """Maps each provider that has these traits to its root."""
        filters = parse.urlencode({"required": traits})
        listed = self._placement.providers(self._context, filters)
        return {uuid: provider.root for uuid, provider in listed.items()}

    def _list_members(self, aggregates: frozenset[str]) -> set[str]:
        scope = ListingScope(0, sorted(aggregates))
        return set(self._placement.generations(self._context, scope))


def _traits(query: Query) -> Iterator[tuple[str, list[str]]]:
    """Yields each parameter that names traits. A forbidden trait starts with "!"."""
    for key, value in query.parameters:
        traits = [each for each in value.split(",") if each and each not in _LEFT_ASIDE]
        if traits and key.startswith(("required", "root_required")):
            yield key, traits
