"""Placement's candidates for the hosts of a shortlist, by the cheapest safe way.

There are three ways. For a flat request the candidates are *estimated* from the index;
a chosen host's traits and aggregates are confirmed, and the claim checks its room. For
any other request, Placement is *asked* about each host. If that gets too slow, Nova's
*whole* query is sent.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from nova.scheduler.client import report

from nova_holistic.model.hosts import Inventory
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.concurrency import each, in_background
from nova_holistic.scheduler.index import fallback_query
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import NOT_DISABLED, Query, Term, unmet
from nova_holistic.shortlist.arrays import UNLIMITED, Integers

#: To ask about one host takes as long as the whole query takes for so many hosts.
_HOSTS_PER_QUESTION = 100
_LEAST_QUESTIONS = 16
#: After so many hosts have failed, the providers that meet the failed conditions are
#: listed. After the second number, the whole query is sent.
_MISSES_TO_LIST = 16
_MISSES_TO_GIVE_UP = 64
#: So many providers are listed in the time that three hosts' traits are read.
_FEW_DISABLED = 500

Summaries = Mapping[str, dict[str, Any]]


class CandidateLookup:
    """Finds the candidates of one kind of server, during one attempt."""

    def __init__(
        self,
        index: HostIndex,
        placement: PlacementClient,
        context: Any,
        queries: Sequence[Query],
        *,
        trusts_index: bool,
    ) -> None:
        self._index = index
        self._placement = placement
        self._context = context
        self._queries = queries
        self.query = queries[0]
        self.estimates = trusts_index and self.query.is_flat
        self._questions = 0
        self._misses = 0
        self._failed_terms: set[Term] = set()
        self._listed: set[Term] = set()
        self._whole: Candidates | None = None
        #: Once set, the room in these rows is never understated.
        self._known_room: dict[int, int] | None = None
        #: The providers whose candidates were estimated from the index.
        self.estimated: set[str] = set()
        #: The generation that each provider had when it was last read.
        self.generations: dict[str, int] = {}
        self._confirmed: set[str] = set()
        self.wants_whole = self._may_share
        # Most requests name no other trait, and to read a host's traits is slow.
        self._disabled = None
        if (
            self.estimates
            and not self.wants_whole
            and self.query.traits == [NOT_DISABLED]
            and index.listings.disabled_count < _FEW_DISABLED
        ):
            self._disabled = in_background(partial(index.listings.disabled, context))

    @property
    def is_exact(self) -> bool:
        return self._known_room is not None

    @property
    def _may_share(self) -> bool:
        classes = (each for query in self._queries for each in query.amounts)
        return not self._index.listings.shared_classes.isdisjoint(classes)

    @property
    def needs_no_calls(self) -> bool:
        """Whether another host's candidates cost no call."""
        return self.estimates or self._whole is not None

    @property
    def has_missed(self) -> bool:
        return self._misses > 0

    @property
    def found_nothing(self) -> bool:
        return self._whole is not None and not self._whole.by_provider

    def room(self, labels: NodeAggregates) -> Integers:
        """How many servers each node may have room for."""
        room = (
            np.zeros(len(labels.table), np.int64)
            if self._whole
            else self._guess(labels)
        )
        if self._known_room:
            room[list(self._known_room)] = list(self._known_room.values())
        return room

    def can_afford(self, hosts: int) -> bool:
        """Whether to ask about so many more is cheaper than the whole query."""
        budget = max(
            _LEAST_QUESTIONS, len(self._index.labels.table) // _HOSTS_PER_QUESTION
        )
        return self._questions + hosts <= budget

    def is_exact_for(self, rows: Integers) -> bool:
        known = self._known_room
        if self._whole or known is None:
            return bool(self._whole)
        return all(row in known for row in rows.tolist())

    def make_exact(self, rows: Integers) -> None:
        """From now on, miss no room that these nodes have."""
        self.estimated.clear()
        self.estimates = False
        if not self.wants_whole and self.can_afford(len(rows)):
            self._index.listings.read_sharing(self._context)
        if self.wants_whole or self._may_share or not self.can_afford(len(rows)):
            self._ask_whole()
        else:
            self._known_room = dict.fromkeys(rows.tolist(), UNLIMITED)

    def candidates(self, rows: Sequence[int]) -> Candidates | None:
        """None if it is time for the whole query instead."""
        table = self._index.labels.table
        if self._whole:
            return fallback_query.narrowed(
                self._whole, [table.uuids[row] for row in rows]
            )
        asked = [
            row for row in rows if table.differs_in_placement[row] or not self.estimates
        ]
        if not self.can_afford(len(asked)) or self.wants_whole:
            self.wants_whole = True
            return None
        by_provider: dict[str, list[dict[str, Any]]] = {}
        summaries: dict[str, dict[str, Any]] = {}
        self._questions += len(asked)
        for row, (offered, summary) in each(self._ask, asked).items():
            by_provider[table.uuids[row]] = offered
            summaries |= summary
            self._learn([row] if offered else [], summary)
        self._missed([row for row in asked if not by_provider[table.uuids[row]]])

        from_index = {table.uuids[row]: row for row in set(rows).difference(asked)}
        self.estimated.update(from_index)
        for uuid, row in from_index.items():
            inventories = table.inventories(row).items()
            summaries[uuid] = {
                "resources": {
                    c: {"capacity": capacity, "used": used}
                    for c, (capacity, used) in inventories
                }
            }
            allocations = {uuid: {"resources": dict(self.query.amounts)}}
            by_provider[uuid] = [{"allocations": allocations, "mappings": {"": [uuid]}}]
        return Candidates(by_provider, summaries, report.SAME_SUBTREE_VERSION)

    def confirm(self, providers: Collection[str]) -> set[str]:
        """Of these, the estimated ones that lack a trait or an aggregate after all."""
        unsure = self.estimated.intersection(providers) - self._confirmed
        failed = unsure.intersection(self._disabled.result() if self._disabled else ())
        if failed:
            self._failed_terms.update(self.query.terms)
        if self.query.memberships or not self._disabled:
            failed |= self._failing(unsure - failed)
        self._confirmed |= unsure - failed
        self._missed([self._index.labels.table.row_of[uuid] for uuid in failed])
        return failed

    def _failing(self, providers: set[str]) -> set[str]:
        scope = self._index.labels.scope(providers)
        if scope.is_cheaper_than(len(providers)):
            listed = self._placement.generations(
                self._context, scope, self.query.of_providers()
            )
            self.generations |= listed
            self._confirmed.update(listed)
            if providers - listed.keys():
                self._failed_terms.update(self.query.terms)
            return providers - listed.keys()
        return {
            uuid
            for uuid, meets in each(self._meets_query, providers).items()
            if not meets
        }

    def _guess(self, labels: NodeAggregates) -> Integers:
        table, listings = labels.table, self._index.listings
        room = table.room(self.query.amounts)
        for aggregates, wanted in self.query.memberships:
            room *= labels.members(aggregates) == wanted
        for term, wanted in self.query.terms.items():
            if (mask := listings.may_meet(term, wanted, len(table))) is not None:
                room *= mask
        room[listings.absent(self.query, len(table))] = 0
        return room

    def _meets_query(self, provider: str) -> bool:
        if not self._disabled:
            traits = self._read(provider, "traits")
            if lacking := unmet(self.query.traits, traits):
                self._failed_terms.update(Term("required", trait) for trait in lacking)
                return False
        return self._is_member(provider, [provider])

    def _is_member(self, root: str, providers: Collection[str]) -> bool:
        """A root's aggregates span its tree."""
        if not self.query.memberships:
            return True
        of_root = self._read(root, "aggregates")
        own = (self._read(p, "aggregates") if p != root else of_root for p in providers)
        return all(self.query.admits_members(of_root | each) for each in own)

    def _read(self, provider: str, kind: str) -> frozenset[str]:
        names, generation = self._placement.labels(self._context, provider, kind)
        if generation is not None:
            self.generations[provider] = generation
        return names

    def _ask(self, row: int) -> tuple[list[dict[str, Any]], Summaries]:
        root = self._index.labels.table.uuids[row]
        for query in self._queries if self.is_exact else [self.query]:
            offered, summaries, _ = self._placement.get_allocation_candidates(
                self._context, query.within(root)
            )
            if not offered:
                self._failed_terms.update(
                    t for t in query.terms if t.key == "resources"
                )
                continue
            fitting = [c for c in offered if query.admits_traits(root, c, summaries)]
            if not fitting:
                traits = {
                    t for summary in summaries.values() for t in summary["traits"]
                }
                self._failed_terms.update(
                    term
                    for term, wanted in query.terms.items()
                    if term.key == "required" and (term.value in traits) != wanted
                )
            groups = {id(c): frozenset(c["mappings"].get("", ())) for c in fitting}
            members = {g for g in set(groups.values()) if self._is_member(root, g)}
            if fitting := [c for c in fitting if groups[id(c)] in members]:
                return fitting, summaries
        return [], {}

    def _missed(self, rows: Sequence[int]) -> None:
        if not rows or self.is_exact:
            return
        listings = self._index.listings
        listings.note_absent(self.query, rows)
        listings.want(self._failed_terms)
        self._misses += len(rows)
        unlisted = self._failed_terms - self._listed
        if unlisted and self._misses >= _MISSES_TO_LIST:
            for term in unlisted:
                listings.read(self._context, term)
            self._listed |= unlisted
            self._misses = 1
        self.wants_whole |= self._misses >= _MISSES_TO_GIVE_UP

    def _ask_whole(self) -> None:
        labels, queries = self._index.labels, tuple(self._queries)
        guessed = np.flatnonzero(self._guess(labels))
        ask = partial(
            fallback_query.ask, self._placement, self._context, queries, labels.table
        )
        whole = self._whole = self._index.fallback_queries.read(queries, ask)
        self.wants_whole = False
        row_of = labels.table.row_of
        self._known_room = {
            row_of[root]: fallback_query.room(whole, root)
            for root in whole.by_provider
            if root in row_of
        }
        found = list(self._known_room)
        absent = np.setdiff1d(guessed, found).tolist()
        self._index.listings.note_absent(self.query, absent)
        self._learn(found, whole.summaries)

    def _learn(self, rows: Sequence[int], summaries: Summaries) -> None:
        """Tell the index of nodes that Placement has offered."""
        table = self._index.labels.table
        for row in rows:
            resources = summaries[table.uuids[row]]["resources"].items()
            table.correct(
                row, {c: Inventory(r["capacity"], r["used"]) for c, r in resources}
            )
        if len(self._queries) == 1:
            self._index.listings.note_present(self.query, rows)
