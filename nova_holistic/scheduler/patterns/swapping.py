"""A hold as a boot's one candidate, and the write that swaps it for the server."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from nova.scheduler.client import report

from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.patterns import allocations
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.placement.undo import undo_boot
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.store.database import Row

_VERSION = report.SAME_SUBTREE_VERSION
# Many swaps at once on one host use up Placement's connections.
_TURNS = [threading.Lock() for _ in range(64)]


class Offer(NamedTuple):
    candidates: Candidates
    #: Of the hold's consumer.
    generation: int


def offer(placement: PlacementClient, ticket: NovaRequest, hold: Row) -> Offer | None:
    """Unless the hold is gone, or is not what the server asks for now."""
    context, terms = ticket.context.elevated(), hold.terms
    root, request = terms["node"], terms["request"]
    held = placement.get_allocs_for_consumer(context, hold.id)
    if not held["allocations"] or terms["flavor"] != ticket.spec.flavor.flavorid:
        return None
    amounts = {p: each["resources"] for p, each in request["allocations"].items()}
    # Placement no longer offers that room, so its other conditions are checked here.
    summaries = {
        provider: {
            "traits": placement.labels(context, provider, "traits").names,
            "resources": {
                name: {"capacity": amount, "used": 0}
                for name, amount in amounts.get(provider, {}).items()
            },
        }
        for provider in {root, *amounts}
    }
    total = sum(map(Counter, amounts.values()), Counter[str]())

    def suits(query: Query) -> bool:
        return (
            query.amounts == total
            and query.tree in (None, root)
            and request["mappings"].keys() == set(query.suffixes)
            and query.admits_traits(root, request, summaries)
            and (
                not query.memberships
                or query.admits_members(
                    placement.labels(context, root, "aggregates").names
                )
            )
        )

    if not any(map(suits, ticket.queries)):
        return None
    candidates = Candidates({root: [request]}, summaries, _VERSION)
    return Offer(candidates, held["consumer_generation"])


class Swapper(claims.Claimer):
    def __init__(
        self, context: Any, placement: Any, hold: Row, generation: int
    ) -> None:
        super().__init__(context, placement, lambda _: None)
        self._hold, self._generation = hold, generation

    def _claim_boots(self, claim: claims.Claim, version: str | None) -> None:
        emptied = allocations.entry({}, consumer_generation=self._generation)
        with _TURNS[hash(self._hold.host) % len(_TURNS)]:
            error = self._post(self._body(claim) | {self._hold.id: emptied}, version)
        if error and error.get("code") == "placement.concurrent_update":
            self._refuse_to_overwrite(claim)
            raise claims.Rejected(f"Placement rejected the swap: {error}")
        if error:
            raise claims.Full(f"Placement rejected the swap: {error}")

    def _undo_boot(self, server: str) -> bool:
        """Swap back, so that no other request can take the room meanwhile."""
        claimed: Mapping[str, Any] = self._read(server)
        if not claimed["allocations"]:
            return True
        held = self._hold.terms["request"]["allocations"]
        body = {
            server: {**claimed, "allocations": {}},
            self._hold.id: allocations.entry(held, consumer_generation=None),
        }
        is_back = self._post(body, _VERSION) is None
        return is_back or undo_boot(self._context, self._placement, server)
