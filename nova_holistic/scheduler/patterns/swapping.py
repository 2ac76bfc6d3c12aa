"""A hold as a boot's one candidate, and the write that swaps it for the server."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nova.scheduler.client import report

from nova_holistic.decision.ports import HostFull, Reservation
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Problem
from nova_holistic.scheduler.bandwidth import request_groups
from nova_holistic.scheduler.candidates.whole_query import WholeQueryCandidates
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.patterns import allocations
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.placement.recorded_alternates import PlacedRequests
from nova_holistic.scheduler.placement.reservers import ClaimReserver
from nova_holistic.scheduler.placement.undo import undo_boot
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.store.database import Row

_VERSION = report.SAME_SUBTREE_VERSION
# Many swaps at once on one host use up Placement's connections.
_HOST_LOCKS = [threading.Lock() for _ in range(64)]


class HeldRoom(NamedTuple):
    candidates: Candidates
    #: Of the hold's consumer.
    generation: int


def held_room(
    placement: PlacementClient, request: NovaRequest, hold: Row
) -> HeldRoom | None:
    """None if the hold is gone, or is not what the server asks for now."""
    context, terms = request.context.elevated(), hold.terms
    root, wanted = terms["node"], _as_mapped_for(request.spec, terms)
    held = placement.get_allocs_for_consumer(context, hold.id)
    is_same = terms["flavor"] == request.spec.flavor.flavorid
    if not (held["allocations"] and wanted and is_same):
        return None
    amounts = {p: each["resources"] for p, each in wanted["allocations"].items()}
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
            and wanted["mappings"].keys() == set(query.suffixes)
            and query.admits_traits(root, wanted, summaries)
            and (
                not query.memberships
                or query.admits_members(
                    placement.labels(context, root, "aggregates").names
                )
            )
        )

    if not any(map(suits, request.queries)):
        return None
    candidates = Candidates({root: [wanted]}, summaries, _VERSION)
    return HeldRoom(candidates, held["consumer_generation"])


def _as_mapped_for(spec: Any, terms: Mapping[str, Any]) -> dict[str, Any] | None:
    """The held allocation request, if the server's ports ask for what was planned."""
    # Holds of earlier releases lack the key.
    planned = terms.get("request_groups", [])
    if [dict(g.resources) for g in request_groups.of(spec)] != [r for _, r in planned]:
        return None
    made_up = [requester for requester, _ in planned]
    real = request_groups.requesters(spec)
    return request_groups.renamed(terms["request"], made_up, real)


class HeldCandidates(WholeQueryCandidates):
    """Offers only the host of the hold."""

    held: HeldRoom

    @property
    def offers_whole_cloud(self) -> bool:
        return False

    def _ask(self, request: NovaRequest) -> Candidates:
        return self.held.candidates


class SwapReserver(ClaimReserver):
    @contextlib.contextmanager
    def _claimed(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        # A swap takes no more room than its hold had, so the room is not read again.
        with self._write(requests, plan):
            yield Reservation(plan, problem, "It takes its hold.")


class Swapper(claims.Claimer):
    def __init__(
        self, context: Any, placement: Any, hold: Row, generation: int
    ) -> None:
        super().__init__(context, placement, lambda _: None)
        self._hold, self._generation = hold, generation

    def _claim_boots(self, claim: claims.Claim, version: str | None) -> None:
        emptied = allocations.entry({}, consumer_generation=self._generation)
        with _HOST_LOCKS[hash(self._hold.host) % len(_HOST_LOCKS)]:
            error = self._post(self._body(claim) | {self._hold.id: emptied}, version)
        if error and error.get("code") == "placement.concurrent_update":
            self._refuse_to_overwrite(claim)
            raise claims.Rejected(f"Placement rejected the swap: {error}")
        if error:
            raise HostFull(f"Placement rejected the swap: {error}")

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
