"""What Placement holds on the providers of a claim, read no more than need be.

Each write to a provider raises its generation by one. If nothing but the claim has
done so, the claim had no racer there, and Placement's own check of capacity was sound.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from operator import call
from typing import Any

from nova_holistic.decision.ports import Conflict
from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.problem import Option
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.placement.client import (
    ListingScope,
    PlacementClient,
    ProviderInventory,
    Usages,
)


class PostClaimUsage(Mapping[Resource, Inventory]):
    """Made before the claim. After it, gives inventories as they are without it."""

    def __init__(
        self,
        placement: PlacementClient,
        context: Any,
        options: Iterable[Option],
        inventories: Mapping[Resource, Inventory],
        *,
        estimated: Collection[str],
        generations: Mapping[str, int],
        remembered: dict[str, int],
        scope: ListingScope,
    ) -> None:
        """``estimated`` are the providers whose capacity only the index has given.

        ``generations`` were read during this decision, and ``remembered`` during
        earlier ones. The generations that are read after the claim are added to that.
        """
        self._placement = placement
        self._context = context
        self._claimed = Counter[Resource]()
        for option in options:
            self._claimed.update(option.uses)
        self._inventories = inventories
        self._estimated = estimated
        self._providers = {resource.provider for resource in self._claimed}
        self._in_bulk = scope.is_cheaper_than(len(self._providers))
        self._scope = scope
        is_known = self._providers <= generations.keys()
        if self._in_bulk and not is_known:
            generations = self._list()
        # Any from before the claim will do, but an older one is less likely to match.
        older = {p: remembered[p] for p in self._providers if p in remembered}
        self._before = older | dict(generations)
        self._remembered = remembered
        self._usages: dict[str, Usages] = {}
        self._read_inventories: dict[str, Mapping[str, ProviderInventory]] = {}

    def unraced(self) -> frozenset[str]:
        """The providers to which nothing but the claim has been written."""
        known = self._providers & self._before.keys()
        if self._in_bulk:
            after = self._list()
        else:
            self._read_ahead(known, self._providers - known)
            after = {p: usage.generation for p, usage in self._usages.items()}
        self._remembered.update({p: after[p] for p in self._providers & after.keys()})
        unraced = frozenset(p for p in known if after.get(p) == self._before[p] + 1)
        self._read_ahead((), self._providers - unraced)
        return unraced

    def __getitem__(self, resource: Resource) -> Inventory:
        capacity, used = self._inventories[resource]
        if resource in self._claimed:
            provider, resource_class = resource
            used = self._usage(provider).used.get(resource_class, 0)
            used -= self._claimed[resource]
            if provider in self._estimated:
                found = self._inventories_of(provider).get(resource_class)
                capacity = found.inventory.capacity if found else 0
        return Inventory(capacity, used)

    def __iter__(self) -> Iterator[Resource]:
        return iter(self._inventories)

    def __len__(self) -> int:
        return len(self._inventories)

    def _read_ahead(self, usage_only: Collection[str], all_of: set[str]) -> None:
        usages = {*usage_only, *all_of} - self._usages.keys()
        inventories = all_of.intersection(self._estimated)
        reads = [partial(self._usage, provider) for provider in usages]
        each(
            call,
            reads
            + [partial(self._inventories_of, provider) for provider in inventories],
        )

    def _list(self) -> dict[str, int]:
        return self._placement.generations(self._context, self._scope)

    def _usage(self, provider: str) -> Usages:
        if provider not in self._usages:
            if (found := self._placement.usages(self._context, provider)) is None:
                raise Conflict(f"Provider {provider} is gone")
            self._usages[provider] = found
        return self._usages[provider]

    def _inventories_of(self, provider: str) -> Mapping[str, ProviderInventory]:
        if provider not in self._read_inventories:
            self._read_inventories[provider] = self._placement.inventories(
                self._context, provider
            )
        return self._read_inventories[provider]
