"""Reading Placement, and retrying while it is briefly out of reach."""

import contextlib
import json
import random
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keystoneauth1 import exceptions as keystone
from nova import exception
from nova.scheduler.client import report

from nova_holistic.model.hosts import Inventory
from nova_holistic.scheduler.placement.query import Query

#: Seconds for which a race or an outage is retried.
RETRY_SECONDS = 60
#: To read one provider takes as long as to list so many.
_LISTED_PER_READ = 80
#: A listing's fixed cost, in reads of one provider.
_READS_PER_LISTING = 8
#: So many UUIDs keep a URL within what web servers take.
AGGREGATES_PER_URL = 100


class PlacementFailed(Exception):
    """Placement could not be reached, or gave no usable answer."""


OUTAGES = (
    PlacementFailed,
    keystone.ClientException,
    exception.ConsumerAllocationRetrievalFailed,
)


class ProviderVersion(NamedTuple):
    root: str
    generation: int


class ProviderLabels(NamedTuple):
    names: frozenset[str]
    #: None if there is no such provider.
    generation: int | None


class Usages(NamedTuple):
    used: Mapping[str, int]
    generation: int


class ProviderInventory(NamedTuple):
    """One resource class of one provider."""

    inventory: Inventory
    #: The amounts that one allocation may have.
    units: range
    #: Total less reserved, before the allocation ratio.
    physical: int

    def admits(self, amount: int) -> bool:
        return amount in self.units


class ListingScope(NamedTuple):
    """A part of the cloud that Placement can list: some aggregates, or else all."""

    size: int
    aggregates: Sequence[str] = ()

    def is_cheaper_than(self, reads: int) -> bool:
        return reads >= max(_READS_PER_LISTING, self.size / _LISTED_PER_READ)


def inventories_of(summary: Mapping[str, Any]) -> dict[str, Inventory]:
    """By resource class, from a provider's summary."""
    resources = summary["resources"].items()
    return {name: Inventory(each["capacity"], each["used"]) for name, each in resources}


def attempts() -> Iterator[int]:
    """Count attempts, sleeping longer between each, for ``RETRY_SECONDS``."""
    yield 0
    deadline = time.monotonic() + RETRY_SECONDS
    attempt = 0
    while time.monotonic() < deadline:
        attempt += 1
        # At random, or racers who all gave way would all come back together.
        time.sleep(random.uniform(0, 0.05 * 2 ** min(attempt, 5)))
        yield attempt


def close_connections() -> None:
    """Close the connections that Nova's client keeps open. It makes new ones."""
    if report.PLACEMENTCLIENT is not None:
        with contextlib.suppress(*OUTAGES):
            # A response is the only public way to the pool of connections.
            report.PLACEMENTCLIENT.get("/").connection.close()


class PlacementClient:
    """Wraps Nova's Placement client, which would report an outage as lack of room."""

    def __init__(self, client: Any) -> None:
        self._wrapped = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def get_allocation_candidates(self, context: Any, resources: Any) -> Any:
        was_healthy = False
        for _ in attempts():
            found = self._wrapped.get_allocation_candidates(context, resources)
            # Nova gives the same three Nones for a bad query and for a proxy's 503.
            if found is not None and (found[0] is not None or was_healthy):
                return found
            was_healthy = self._is_healthy() and found is not None
        raise PlacementFailed("Placement cannot be reached")

    def read(self, context: Any, path: str, version: str | None = None) -> Any:
        """What Placement has at this path, or None if it has nothing there."""
        text = self._get(context, path, version, unknown=404)
        return json.loads(text) if text else None

    def providers(self, context: Any, filters: str) -> dict[str, ProviderVersion]:
        """By UUID. None matches a trait or resource class that does not exist."""
        path = f"/resource_providers?{filters}"
        text = self._get(context, path, report.SAME_SUBTREE_VERSION, unknown=400)
        # Each provider comes with six links, which for a whole cloud would not fit.
        return dict(json.loads(text, object_hook=_without_links)) if text else {}

    def members(
        self, context: Any, scope: ListingScope, filters: str = ""
    ) -> dict[str, ProviderVersion]:
        """The providers in the scope that match."""
        aggregates, step = scope.aggregates, AGGREGATES_PER_URL
        parts = [
            "member_of=in:" + ",".join(aggregates[first : first + step])
            for first in range(0, len(aggregates), step)
        ]
        found: dict[str, ProviderVersion] = {}
        for part in parts or [""]:
            found |= self.providers(context, "&".join(filter(None, (part, filters))))
        return found

    def generations(
        self, context: Any, scope: ListingScope, filters: str = ""
    ) -> dict[str, int]:
        """Of the providers in the scope that match."""
        members = self.members(context, scope, filters)
        return {uuid: provider.generation for uuid, provider in members.items()}

    def trees(
        self, context: Any, query: Query, traits: Collection[str]
    ) -> dict[str, dict[str, Any]]:
        """The summaries of the trees with a candidate, by root and then by provider.

        They have only the given traits, since all would not fit for a whole cloud.
        """

        def trimmed(fields: dict[str, Any]) -> Any:
            if "traits" in fields:
                fields["traits"] = [each for each in fields["traits"] if each in traits]
            return None if "allocations" in fields else fields

        path = f"/allocation_candidates?{query.to_querystring()}"
        trees: dict[str, dict[str, Any]] = {}
        if text := self._get(context, path, report.SAME_SUBTREE_VERSION, unknown=400):
            summaries = json.loads(text, object_hook=trimmed)["provider_summaries"]
            for uuid, summary in summaries.items():
                trees.setdefault(summary["root_provider_uuid"], {})[uuid] = summary
        return trees

    def labels(self, context: Any, provider: str, kind: str) -> ProviderLabels:
        """A provider's "traits" or "aggregates"."""
        path = f"/resource_providers/{provider}/{kind}"
        found = self.read(context, path, report.SAME_SUBTREE_VERSION)
        if found is None:
            return ProviderLabels(frozenset(), None)
        return ProviderLabels(
            frozenset(found[kind]), found["resource_provider_generation"]
        )

    def inventories(self, context: Any, provider: str) -> dict[str, ProviderInventory]:
        """By resource class, as if nothing were used."""
        found = self.read(context, f"/resource_providers/{provider}/inventories")
        return (
            {c: _inventory(each) for c, each in found["inventories"].items()}
            if found
            else {}
        )

    def usages(self, context: Any, provider: str) -> Usages | None:
        """None if there is no such provider."""
        found = self.read(context, f"/resource_providers/{provider}/usages")
        return found and Usages(found["usages"], found["resource_provider_generation"])

    def inventories_in_use(
        self, context: Any, provider: str
    ) -> dict[str, ProviderInventory]:
        usages = self.usages(context, provider)
        used = usages.used if usages else {}
        return {
            c: each._replace(inventory=each.inventory._replace(used=used.get(c, 0)))
            for c, each in self.inventories(context, provider).items()
        }

    def is_in_use(self, context: Any, trait: str) -> bool:
        """Whether any provider has it. Placement tells this faster than which do."""
        path = f"/traits?name=in:{trait}&associated=true"
        return bool(self.read(context, path, report.SAME_SUBTREE_VERSION)["traits"])

    def _get(self, context: Any, path: str, version: str | None, unknown: int) -> bytes:
        response = self._wrapped.get(
            path, version=version, global_request_id=context.global_id
        )
        if response.status_code == unknown:
            return b""
        if response.status_code != 200:
            raise PlacementFailed(f"{response.status_code} {response.text}")
        return bytes(response.content)

    def _is_healthy(self) -> bool:
        try:
            response = self._wrapped.get("/resource_classes/VCPU", version="1.2")
        except keystone.MissingAuthPlugin:
            # The fault is in nova.conf, so a retry cannot help.
            raise
        except keystone.ClientException:
            return False
        return bool(response.status_code == 200)


def _without_links(fields: dict[str, Any]) -> Any:
    if "uuid" in fields:
        return fields["uuid"], ProviderVersion(
            fields["root_provider_uuid"], fields["generation"]
        )
    return fields.get("resource_providers")


def _inventory(fields: dict[str, Any]) -> ProviderInventory:
    physical, step = fields["total"] - fields["reserved"], fields["step_size"]
    units = range(-(-fields["min_unit"] // step) * step, fields["max_unit"] + 1, step)
    return ProviderInventory(
        Inventory(int(physical * fields["allocation_ratio"])), units, physical
    )
