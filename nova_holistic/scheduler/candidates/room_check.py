"""Having Placement show which nodes have no room, before a request is refused.

Nova's query scans the cloud for each resource class and for the traits of every root.
One condition that few providers meet rules out nearly as many nodes, for one scan or
none. The index only chooses the conditions, so its errors cost nothing but time.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nova_holistic.model.hosts import BASIC
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.listings import Holders
from nova_holistic.scheduler.placement.client import (
    AGGREGATES_PER_URL,
    ListingScope,
    PlacementClient,
    inventories_of,
)
from nova_holistic.scheduler.placement.query import NOT_DISABLED, Query, Term
from nova_holistic.shortlist.arrays import UNLIMITED, Integers, Mask, resized

# The time of some calls, as a number of providers that could be listed in that time.
#: The candidates of one host.
_QUESTION = 160
#: Each host that an answer has a summary of.
_SUMMARY = 10
#: For each node in the cloud, the scan for one resource class.
_SCAN = 0.2

#: To ask about one host takes as long as the whole query takes for so many hosts.
_HOSTS_PER_QUESTION = 100
#: So many hosts are always asked about one by one.
_FEW_HOSTS = 16
#: To find the aggregates of more nodes than this takes too long.
_MOST_IN_SCOPE = 5000

IsEnough = Callable[[Integers], bool]


def most_questions(nodes: int) -> int:
    """To ask about more hosts than this, one by one, is slower than the whole query."""
    return max(_FEW_HOSTS, nodes // _HOSTS_PER_QUESTION)


class RoomCheck:
    """Gives ceilings: for each node, a number of servers that it cannot exceed.

    Requests share an answer only if it was asked for after they had arrived. So it is
    never older than the one that Nova's own query would have given them.
    """

    def __init__(
        self,
        index: HostIndex,
        placement: PlacementClient,
        context: Any,
        queries: Sequence[Query],
    ) -> None:
        self._index, self._placement, self._context = index, placement, context
        self._queries = queries
        self._since = time.monotonic()
        #: The servers that all nodes together cannot exceed.
        self.most = UNLIMITED

    def ceilings(
        self, labels: NodeAggregates, among: Mask, is_enough: IsEnough
    ) -> Integers:
        """It stops once they are enough, or leave few of ``among`` to ask about."""
        self._index.sharing.read(self._context, self._since)
        found = np.zeros(len(among), np.int64)
        for query in self._queries:
            ceilings = np.full(len(among), UNLIMITED)
            for step in self._steps(query, labels, among, is_enough):
                ceilings = np.minimum(ceilings, step)
                if is_enough(np.maximum(found, ceilings)):
                    break
            found = np.maximum(found, ceilings)
        return found

    def _steps(
        self, query: Query, labels: NodeAggregates, among: Mask, is_enough: IsEnough
    ) -> Iterator[Integers]:
        """Ceilings from one call after another, the cheapest first."""
        size, left = len(among), among.copy()
        if np.count_nonzero(left) <= _FEW_HOSTS or not query.demands:
            return
        expected = {term: self._expected(term, labels) for term in query.demands}
        scarcest = min(expected, key=lambda term: np.count_nonzero(expected[term]))
        likely, narrowing = expected[scarcest], []

        def cost_of_summaries() -> float:
            return _SCAN * size + _SUMMARY * int(np.count_nonzero(likely))

        def is_cheaper_to_ask() -> bool:
            hosts = int(np.count_nonzero(left))
            return hosts <= _FEW_HOSTS or (
                hosts <= most_questions(size)
                and hosts * _QUESTION <= cost_of_summaries()
            )

        if not query.demands[scarcest]:
            narrowing += query.of_aggregates
            likely = likely & labels.admitted(query.memberships)
        for count, term in self._rare_traits(query, size):
            if count >= cost_of_summaries() or np.count_nonzero(left) <= _FEW_HOSTS:
                break
            holders = self._holders(term)
            has = self._reaching(holders, labels)
            left &= has
            yield UNLIMITED * has
            if not (holders.others or self._sharing_among(holders, labels)):
                narrowing.append(("root_required", term.value))
                likely = likely & has

        if scope := self._scope(labels, left):
            likely = likely & labels.members(scope.aggregates)
        if is_cheaper_to_ask():
            return
        is_shared = scarcest.name in self._index.sharing.classes
        # A listing costs a tenth as much, but does not say how many servers would fit.
        is_long = not scope and cost_of_summaries() > 2 * _SCAN * size
        if is_shared or (
            is_long and is_enough(UNLIMITED * (left & expected[scarcest]))
        ):
            has = self._reaching(self._holders(scarcest), labels)
            left &= has
            yield UNLIMITED * has
            if is_shared:
                self._note_room_in_pools(scarcest, labels)
            if is_shared or is_cheaper_to_ask():
                return
        # To leave out the disabled hosts costs Placement about as much as a scan.
        disabled = np.count_nonzero(likely & ~self._index.up_and_enabled(size))
        if NOT_DISABLED in query.traits and _SUMMARY * disabled > _SCAN * size:
            narrowing.append(("root_required", NOT_DISABLED))
        yield self._from_summaries(query, labels, [scarcest, *narrowing], scope)

    def _expected(self, demand: Term, labels: NodeAggregates) -> Mask:
        """The nodes that the index expects to have this amount free."""
        name, size = demand.name, len(labels.table)
        if name in BASIC:
            has: Mask | None = labels.table.room_in(name, demand.amount) >= 1
        else:
            has = self._index.listings.may_meet(demand, True, size)
        if has is None:
            # Most hosts have no device of any one class.
            tenth: Mask = np.arange(size) % 10 == 0
            return tenth
        users = self._index.sharing.users(labels, lambda p: name in p.inventories)
        return np.logical_or(has, users)

    def _rare_traits(self, query: Query, size: int) -> list[tuple[int, Term]]:
        """The required traits that some host has lacked, with how many have each."""
        listed = (
            (self._index.listings.may_meet(term, True, size), term)
            for term, wanted in query.terms.items()
            if wanted and term.key == "required"
        )
        return sorted(
            (int(np.count_nonzero(has)), term)
            for has, term in listed
            if has is not None
        )

    def _holders(self, term: Term) -> Holders:
        return self._index.listings.holders(self._context, term, self._since)

    def _reaching(self, holders: Holders, labels: NodeAggregates) -> Mask:
        """The nodes with a holder in their tree, or with a sharing one in reach."""
        has = resized(holders.nodes, len(labels.table), True)
        sharing = self._index.sharing
        pools = {
            uuid
            for uuid, pool in sharing.by_uuid.items()
            if any(query.may_share_from(pool.aggregates) for query in self._queries)
        }.intersection(self._sharing_among(holders, labels))
        if aggregates := sorted(sharing.aggregates_of(pools)):
            has = has | self._members(ListingScope(0, aggregates), labels, trees=True)
        return has

    def _sharing_among(self, holders: Holders, labels: NodeAggregates) -> list[str]:
        nodes, row_of = (
            resized(holders.nodes, len(labels.table), True),
            labels.table.row_of,
        )
        return [
            uuid
            for uuid in self._index.sharing.by_uuid
            if uuid in holders.others or (uuid in row_of and nodes[row_of[uuid]])
        ]

    def _note_room_in_pools(self, demand: Term, labels: NodeAggregates) -> None:
        """Many nodes draw on one pool, so their ceilings do not show its limit."""
        holders = self._holders(demand)
        pools = self._sharing_among(holders, labels)
        # A holder that is no pool may be a node that the index has yet to learn of.
        has_others = holders.nodes.any() or holders.others.difference(pools)
        if has_others or len(pools) > _FEW_HOSTS or len(self._queries) > 1:
            return
        read = partial(self._placement.inventories_in_use, self._context)
        stocks = (its.get(demand.name) for its in each(read, pools).values())
        self.most = sum(s.inventory.free // demand.amount for s in stocks if s)

    def _scope(self, labels: NodeAggregates, left: Mask) -> ListingScope | None:
        """A few aggregates that hold these nodes, if those are a small part of all."""
        rows = np.flatnonzero(left)
        if len(rows) > _MOST_IN_SCOPE:
            return None
        scope = labels.scope([labels.table.uuids[row] for row in rows])
        is_small = scope.size <= min(_MOST_IN_SCOPE, len(left) / 2)
        return (
            scope
            if is_small and 0 < len(scope.aggregates) <= AGGREGATES_PER_URL
            else None
        )

    def _members(
        self, scope: ListingScope, labels: NodeAggregates, *, trees: bool
    ) -> Mask:
        """The nodes whose root is in the scope, or with ``trees`` any provider."""
        listed = self._placement.members(self._context, scope).items()
        roots = (its.root for uuid, its in listed if trees or uuid == its.root)
        is_member = np.zeros(len(labels.table), bool)
        is_member[labels.table.rows_of(roots)] = True
        return is_member

    def _from_summaries(
        self,
        query: Query,
        labels: NodeAggregates,
        parameters: Sequence[tuple[str, str]],
        scope: ListingScope | None,
    ) -> Integers:
        if scope:
            parameters = [
                *parameters,
                ("member_of", "in:" + ",".join(scope.aggregates)),
            ]
        sent = Query.of(parameters)
        read = partial(self._read_summaries, query, sent, labels)
        found = self._index.room_checks.read((query, sent), read, self._since)
        ceilings = resized(found, len(labels.table), UNLIMITED)
        if scope:
            # Nova may have failed to copy a host of an aggregate to Placement.
            is_member = self._members(scope, labels, trees=False)
            return np.where(is_member, ceilings, UNLIMITED)
        return ceilings

    def _read_summaries(
        self, query: Query, sent: Query, labels: NodeAggregates
    ) -> Integers:
        table, sharing = labels.table, self._index.sharing
        amounts = {c: n for c, n in query.amounts.items() if c not in sharing.classes}
        traits = {t.value: w for t, w in query.terms.items() if t.key == "required"}
        needed = {t for t, wanted in traits.items() if wanted} - sharing.traits
        forbidden = {t for t, wanted in traits.items() if not wanted}
        ceilings = np.zeros(len(table), np.int64)
        for root, tree in self._placement.trees(self._context, sent, traits).items():
            if (row := table.row_of.get(root)) is None or root not in tree:
                continue
            table.correct(row, inventories_of(tree[root]))
            has = {trait for summary in tree.values() for trait in summary["traits"]}
            if needed <= has and forbidden.isdisjoint(tree[root]["traits"]):
                stocks = list(map(inventories_of, tree.values()))
                ceilings[row] = min(
                    sum(max(0, its[name].free) for its in stocks if name in its) // n
                    for name, n in amounts.items()
                )
        return ceilings
