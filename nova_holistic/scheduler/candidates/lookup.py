"""Placement's candidates for the hosts of a shortlist, by the cheapest safe way.

There are three ways. For a flat request the candidates are *estimated* from the index;
a chosen host's traits and aggregates are confirmed, and the claim checks its room. For
any other request, Placement is *asked* about each host. If that gets too slow, Nova's
*whole* query is sent.
"""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from functools import cache, partial
from typing import Any

import numpy as np
from nova.scheduler.client import report
from oslo_log import log as logging

from nova_holistic.model.hosts import BASIC
from nova_holistic.scheduler.candidates.host_queries import Answer, HostQueries
from nova_holistic.scheduler.candidates.room_check import (
    IsEnough,
    RoomCheck,
    most_questions,
)
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.concurrency import each, in_background
from nova_holistic.scheduler.index import fallback_query
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.scheduler.placement.client import PlacementClient, inventories_of
from nova_holistic.scheduler.placement.query import NOT_DISABLED, Query, Term
from nova_holistic.shortlist.arrays import UNLIMITED, Integers, Mask, resized

LOG = logging.getLogger(__name__)

#: After so many hosts have failed, the providers that meet the failed conditions are
#: listed. After the second number, the index is no longer believed.
_MISSES_TO_LIST = 16
_MISSES_TO_GIVE_UP = 64
#: So many providers are listed in the time that three hosts' traits are read.
_FEW_DISABLED = 100


def estimate(table: NodeTable, query: Query, root: str) -> Answer:
    """A flat query's one candidate on a node, with the index's figures."""
    resources = {
        name: {"capacity": capacity, "used": used}
        for name, (capacity, used) in table.inventories(table.row_of[root]).items()
    }
    allocations = {root: {"resources": dict(query.amounts)}}
    candidate = {"allocations": allocations, "mappings": {"": [root]}}
    return Answer([candidate], {root: {"resources": resources}})


def as_candidates(answers: dict[str, Answer]) -> Candidates:
    """``answers`` is by each host's root provider."""
    return Candidates(
        {root: answer.offered for root, answer in answers.items()},
        {p: s for answer in answers.values() for p, s in answer.summaries.items()},
        report.SAME_SUBTREE_VERSION,
    )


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
        self._hosts = HostQueries(placement, index.sharing, context)
        self._check = RoomCheck(index, placement, context, queries)
        self._users = cache(self._find_users)
        self._has_met_pools = False
        self._questions = 0
        self._misses = 0
        self._listed: set[Term] = set()
        self._whole: Candidates | None = None
        #: The most servers that Placement has room for on each node, if it has said.
        self._ceilings = np.zeros(0, np.int64)
        #: The nodes whose ceilings are as low as a check can bring them.
        self._checked: Mask | None = None
        #: The nodes for which the ceiling is used, in place of the index's guess.
        self._exact: Mask | None = None
        #: The providers whose candidates were estimated from the index.
        self.estimated: set[str] = set()
        self._confirmed: set[str] = set()
        self._ahead: Future[Any] | None = None
        #: The index has been wrong too often.
        self.wants_exact = False
        #: Too many hosts would have to be asked about.
        self.wants_whole = False
        # Most requests name no other trait, and to read a host's traits is slow.
        self._disabled = None
        if (
            self.estimates
            and self.query.traits == [NOT_DISABLED]
            and index.listings.disabled_count < _FEW_DISABLED
        ):
            self._disabled = in_background(partial(index.listings.disabled, context))

    @property
    def generations(self) -> dict[str, int]:
        """The generation that each provider had when it was last read."""
        return self._hosts.generations

    @property
    def is_exact(self) -> bool:
        return self._exact is not None

    @property
    def needs_no_calls(self) -> bool:
        """Whether another host's candidates cost no call."""
        return (self.estimates and not self._has_met_pools) or self._whole is not None

    @property
    def _reads_labels(self) -> bool:
        return bool(self.query.memberships or not self._disabled)

    @property
    def has_missed(self) -> bool:
        return self._misses > 0

    @property
    def found_nothing(self) -> bool:
        """Whether Placement has shown that it has no candidate anywhere."""
        return not self.ceilings(self._index.labels).any()

    @property
    def most(self) -> int:
        """The servers that all nodes together cannot exceed."""
        return self._check.most

    def ceilings(self, labels: NodeAggregates) -> Integers:
        """The servers that each node cannot exceed. The index has no say in these."""
        return resized(
            self._ceilings, len(labels.table), 0 if self._whole else UNLIMITED
        )

    def room(self, labels: NodeAggregates) -> Integers:
        """How many servers each node may have room for."""
        if self._whole:
            return self.ceilings(labels).copy()
        room = self._guess(labels)
        if self._exact is not None:
            room[resized(self._exact, len(room), False)] = UNLIMITED
        return np.minimum(room, self.ceilings(labels)) if len(self._ceilings) else room

    def can_afford(self, hosts: int) -> bool:
        """Whether to ask about so many more is cheaper than the whole query."""
        return self._questions + hosts <= most_questions(len(self._index.labels.table))

    def is_exact_for(self, nodes: Mask) -> bool:
        return bool(self._whole) or _covers(self._exact, nodes)

    def check_room(
        self, labels: NodeAggregates, nodes: Mask, is_enough: IsEnough
    ) -> None:
        """Have Placement lower the ceilings of these nodes."""
        self.wants_exact, self._misses, self._questions = False, min(self._misses, 1), 0
        if _covers(self._checked, nodes) or is_enough(self.ceilings(labels)):
            return
        known = self.ceilings(labels)
        found = self._check.ceilings(
            labels, nodes & (known > 0), lambda each: is_enough(np.minimum(known, each))
        )
        self._ceilings = np.minimum(known, found)
        if not is_enough(self._ceilings):
            self._checked = nodes
        # The check may have learnt of new sharing providers.
        self._users.cache_clear()

    def make_exact(self, nodes: Mask) -> None:
        """From now on, miss no room that these nodes have."""
        self.estimated.clear()
        self.estimates = False
        if self._exact is not None:
            nodes = nodes | resized(self._exact, len(nodes), False)
        self._exact = nodes
        if self.wants_whole:
            self._ask_whole()

    def read_ahead(self, rows: Sequence[int]) -> None:
        """Start on what ``confirm`` will need, while Nova reads these hosts."""
        table = self._index.labels.table
        if self._reads_labels and self.estimates:
            roots = [table.uuids[row] for row in rows]
            self._ahead = in_background(partial(each, self._meets_query, roots))

    def candidates(self, rows: Sequence[int]) -> Candidates | None:
        """None if so many questions are not worth asking."""
        labels = self._index.labels
        table = labels.table
        if self._whole:
            return fallback_query.narrowed(self._whole, [table.uuids[r] for r in rows])
        asked = [r for r in rows if table.differs_in_placement[r] or not self.estimates]
        if not self.can_afford(len(asked)):
            # If hosts keep failing, a check of the room may spare the whole query.
            may_check = not self.is_exact and len(asked) <= most_questions(len(table))
            self.wants_exact, self.wants_whole = may_check, not may_check
            return None
        users = self._users(labels, None)
        shared = {row for row in set(rows).difference(asked) if users[row]}
        self._has_met_pools |= bool(shared)
        answers = each(self._estimate_with_pools, shared)
        asked += (row for row in shared if not answers[row].offered)
        for row in set(rows).difference(asked, shared):
            answers[row] = estimate(table, self.query, table.uuids[row])
        self.estimated.update(table.uuids[row] for row in set(rows).difference(asked))

        self._questions += len(asked)
        answers |= each(partial(self._ask, users), asked)
        for row in (row for row in asked if answers[row].offered):
            self._learn([row], answers[row].summaries)
        self._missed([row for row in asked if not answers[row].offered])
        return as_candidates({table.uuids[row]: each for row, each in answers.items()})

    def confirm(self, providers: Collection[str]) -> set[str]:
        """Of these, the estimated ones that lack a trait or an aggregate after all."""
        unsure = self.estimated.intersection(providers) - self._confirmed
        failed = unsure.intersection(self._disabled.result() if self._disabled else ())
        if failed:
            self._hosts.failed_terms.update(self.query.terms)
        if self._ahead:
            self._ahead.result()
        if self._reads_labels:
            failed |= self._failing(unsure - failed)
        self._confirmed |= unsure - failed
        self._missed(self._index.labels.table.rows_of(failed))
        return failed

    def _failing(self, providers: set[str]) -> set[str]:
        scope = self._index.labels.scope(providers)
        if scope.is_cheaper_than(len(providers)):
            listed = self._placement.generations(
                self._context, scope, self.query.of_providers()
            )
            self.generations.update(listed)
            self._confirmed.update(listed)
            if providers - listed.keys():
                self._hosts.failed_terms.update(self.query.terms)
            return providers - listed.keys()
        meets = each(self._meets_query, providers)
        return {uuid for uuid in providers if not meets[uuid]}

    def _meets_query(self, root: str) -> bool:
        has_traits = self._disabled or self._hosts.has_traits(self.query, root)
        return bool(has_traits) and self._hosts.is_member(self.query, root, [root])

    def _guess(self, labels: NodeAggregates) -> Integers:
        table, listings, query = labels.table, self._index.listings, self.query
        shared = self._index.sharing.classes.intersection(query.amounts, BASIC)
        room = table.room(query.amounts, {c: self._users(labels, c) for c in shared})
        if query.memberships:
            room *= labels.admitted(query.memberships)
        for term, wanted in query.terms.items():
            if (mask := listings.may_meet(term, wanted, len(table))) is not None:
                room *= mask | self._users(labels, term.name) if wanted else mask
        room[listings.absent(query, len(table))] = 0
        return room

    def _find_users(self, labels: NodeAggregates, name: str | None) -> Mask:
        """The nodes that may get this class or trait from a sharing provider.

        With no name, those that may get any part of the request from one.
        """
        names = {name} if name else {c for q in self._queries for c in q.amounts}
        return self._index.sharing.users(
            labels,
            lambda p: (
                not (names.isdisjoint(p.inventories) and names.isdisjoint(p.traits))
                and self.query.may_share_from(p.aggregates)
            ),
        )

    def _estimate_with_pools(self, row: int) -> Answer:
        table, sharing, query = (
            self._index.labels.table,
            self._index.sharing,
            self.query,
        )
        root = table.uuids[row]
        pools = self._hosts.pools_of(root, through_children=False)
        parts = query.parts(sharing.classes)
        found = self._hosts.joined(query, root, parts, pools, partial(estimate, table))
        # Only the root's traits are confirmed later.
        named = {trait.lstrip("!") for trait in query.traits}
        traits = (
            t for each in found.summaries.values() for t in each.get("traits", ())
        )
        return found if parts and named.isdisjoint(traits) else Answer([], {})

    def _ask(self, users: Mask, row: int) -> Answer:
        root, classes = self._index.labels.table.uuids[row], self._index.sharing.classes
        for query in self._queries if self.is_exact else [self.query]:
            pools = []
            if (self.is_exact or users[row]) and query.parts(classes):
                pools = self._hosts.pools_of(root, through_children=self.is_exact)
            if (found := self._hosts.ask(query, root, pools)).offered:
                return found
        return Answer([], {})

    def _missed(self, rows: Sequence[int]) -> None:
        if not rows:
            return
        # A copy, since ``read_ahead`` may still be adding to them.
        listings, failed = self._index.listings, self._hosts.failed_terms.copy()
        listings.note_absent(self.query, rows)
        if self.is_exact:
            self._ceilings = self.ceilings(self._index.labels).copy()
            self._ceilings[list(rows)] = 0
            return
        listings.want(failed)
        self._misses += len(rows)
        unlisted = failed - self._listed
        if unlisted and self._misses >= _MISSES_TO_LIST:
            for term in unlisted:
                listings.holders(self._context, term)
            self._listed |= unlisted
            self._misses = 1
        self.wants_exact |= self._misses >= _MISSES_TO_GIVE_UP

    def _ask_whole(self) -> None:
        labels, queries = self._index.labels, tuple(self._queries)
        LOG.info("Asking Placement about the whole cloud")
        ask = partial(fallback_query.ask, self._placement, self._context, queries)
        whole = self._whole = self._index.fallback_queries.read(queries, ask)
        self.wants_whole = self.wants_exact = False
        table = labels.table
        found = table.rows_of(whole.by_provider)
        self._ceilings = np.zeros(len(table), np.int64)
        self._ceilings[found] = [
            fallback_query.room(whole, table.uuids[r]) for r in found
        ]
        absent = np.flatnonzero((self._guess(labels) > 0) & (self._ceilings == 0))
        self._index.listings.note_absent(self.query, absent.tolist())
        self._learn(found, whole.summaries)

    def _learn(self, rows: Sequence[int], summaries: Any) -> None:
        """Tell the index of nodes that Placement has offered."""
        table = self._index.labels.table
        for row in rows:
            table.correct(row, inventories_of(summaries[table.uuids[row]]))
        if len(self._queries) == 1:
            self._index.listings.note_present(self.query, rows)


def _covers(some: Mask | None, nodes: Mask) -> bool:
    return some is not None and not (nodes & ~resized(some, len(nodes), False)).any()
