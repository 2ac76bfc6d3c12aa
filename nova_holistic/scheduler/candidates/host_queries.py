"""Asking Placement about one host, in calls whose cost does not grow with the cloud.

Placement leaves sharing providers out of a query for one tree. So the parts of a
request that they could serve are taken out of the query, and are added to its answer.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from nova_holistic.scheduler.index.sharing import SharingProvider, SharingProviders
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import Part, Query, Term, unmet

Candidate = dict[str, Any]
Summaries = dict[str, dict[str, Any]]


class Answer(NamedTuple):
    """One host's candidates, and the summaries of their providers."""

    offered: list[Candidate]
    summaries: Summaries


class _Pool(NamedTuple):
    """A sharing provider, as read during this attempt."""

    uuid: str
    provider: SharingProvider
    used: Mapping[str, int]

    def can_give(self, amounts: Mapping[str, int]) -> bool:
        stocks = self.provider.inventories
        return all(
            name in stocks
            and stocks[name].admits(amount)
            and self.used.get(name, 0) + amount <= stocks[name].inventory.capacity
            for name, amount in amounts.items()
        )

    @property
    def summary(self) -> dict[str, Any]:
        resources = {
            name: {"capacity": stock.inventory.capacity, "used": self.used.get(name, 0)}
            for name, stock in self.provider.inventories.items()
        }
        return {"resources": resources, "traits": list(self.provider.traits)}


class HostQueries:
    """For one attempt at a decision, during which nothing is read twice."""

    def __init__(
        self, placement: PlacementClient, sharing: SharingProviders, context: Any
    ) -> None:
        self._placement, self._sharing, self._context = placement, sharing, context
        self._labels = cache(self._read_labels)
        self._pool = cache(self._read_pool)
        #: The generation that each provider had when it was last read.
        self.generations: dict[str, int] = {}
        #: The conditions that some host has failed.
        self.failed_terms: set[Term] = set()

    def has_traits(self, query: Query, root: str) -> bool:
        """For a flat query."""
        lacking = unmet(query.traits, self._labels(root, "traits"))
        self.failed_terms.update(Term("required", trait) for trait in lacking)
        return not lacking

    def is_member(self, query: Query, root: str, providers: Collection[str]) -> bool:
        """A root's aggregates span its tree. Its forbidden ones rule out pools too."""
        return not query.memberships or all(
            query.admits_members(self._aggregates([root, each])) for each in providers
        )

    def pools_of(self, root: str, *, through_children: bool) -> list[str]:
        """The sharing providers that have an aggregate in common with a host."""
        tree: Collection[str] = [root]
        if through_children:
            tree = self._placement.providers(self._context, f"in_tree={root}")
        aggregates = self._aggregates(tree)
        return sorted(
            uuid
            for uuid, provider in self._sharing.by_uuid.items()
            if uuid not in tree and not aggregates.isdisjoint(provider.aggregates)
        )

    def ask(self, query: Query, root: str, pools: Sequence[str] = ()) -> Answer:
        """Candidates that use a sharing provider come first."""
        parts = query.parts(self._sharing.classes)
        parts = [part for part in parts if self._serving(query, root, part, pools)]
        offered: list[Candidate] = []
        summaries: Summaries = {}
        for size in range(len(parts), -1, -1):
            for shared in itertools.combinations(parts, size):
                kept = (part for part in parts if part not in shared)
                if summaries and not _may_have(summaries, kept, besides=pools):
                    continue
                found = self.joined(query, root, shared, pools, self._ask_tree)
                offered += found.offered
                summaries |= found.summaries
        if not offered:
            self.failed_terms.update(t for t in query.terms if t.key == "resources")
            return Answer([], {})
        fitting = [c for c in offered if query.admits_traits(root, c, summaries)]
        if not fitting:
            traits = {t for summary in summaries.values() for t in summary["traits"]}
            self.failed_terms.update(
                term
                for term, wanted in query.terms.items()
                if term.key == "required" and (term.value in traits) != wanted
            )
        return Answer(
            [
                c
                for c in fitting
                if self.is_member(query, root, c["mappings"].get("", ()))
            ],
            summaries,
        )

    def joined(
        self,
        query: Query,
        root: str,
        shared: Sequence[Part],
        pools: Sequence[str],
        own: Callable[[Query, str], Answer],
    ) -> Answer:
        """The candidates that take these parts from pools, and the rest from ``own``.

        The caller must check the traits, and the aggregates of the host's own tree.
        """
        choices = [
            dict(zip(shared, chosen, strict=True))
            for chosen in itertools.product(
                *(self._serving(query, root, part, pools) for part in shared)
            )
        ]
        choices = [each for each in choices if _can_serve_together(query, each)]
        rest = query.without(shared)
        if not (choices and rest.amounts):
            return Answer([], {})
        offered, summaries = own(rest, root)
        if not offered:
            return Answer([], {})
        return Answer(
            [_with_pools(each, choice) for choice in choices for each in offered],
            summaries | {p.uuid: p.summary for each in choices for p in each.values()},
        )

    def _serving(
        self, query: Query, root: str, part: Part, pools: Sequence[str]
    ) -> list[_Pool]:
        """Placement takes a pool only if it is itself in the required aggregates."""
        return [
            pool
            for pool in filter(None, map(self._pool, pools))
            if pool.can_give(dict(part.amounts))
            and query.admits_members(pool.provider.aggregates, part.suffix)
            and self._still_shares(pool, root)
        ]

    def _still_shares(self, pool: _Pool, root: str) -> bool:
        """The pools were picked by what was known of them before they were read."""
        known = self._sharing.by_uuid.get(pool.uuid)
        return pool.provider.is_sharing and (
            not self._aggregates([root]).isdisjoint(pool.provider.aggregates)
            or (known is not None and known.aggregates <= pool.provider.aggregates)
        )

    def _ask_tree(self, query: Query, root: str) -> Answer:
        offered, summaries, _ = self._placement.get_allocation_candidates(
            self._context, query.within(root)
        )
        return Answer(offered or [], summaries or {})

    def _aggregates(self, providers: Collection[str]) -> frozenset[str]:
        return frozenset().union(*(self._labels(p, "aggregates") for p in providers))

    def _read_labels(self, provider: str, kind: str) -> frozenset[str]:
        names, generation = self._placement.labels(self._context, provider, kind)
        if generation is not None:
            self.generations[provider] = generation
        return names

    def _read_pool(self, uuid: str) -> _Pool | None:
        if not (usages := self._placement.usages(self._context, uuid)):
            return None
        self.generations[uuid] = usages.generation
        provider = self._sharing.at_generation(self._context, uuid, usages.generation)
        return _Pool(uuid, provider, usages.used)


def _may_have(
    summaries: Summaries, parts: Iterator[Part], besides: Collection[str]
) -> bool:
    """Whether the host's own tree has enough free to be worth asking about."""
    stocks = [each["resources"] for p, each in summaries.items() if p not in besides]
    return all(
        any(
            name in each and each[name]["capacity"] - each[name]["used"] >= amount
            for each in stocks
        )
        for part in parts
        for name, amount in part.amounts
    )


def _can_serve_together(query: Query, choice: Mapping[Part, _Pool]) -> bool:
    named = [pool.uuid for part, pool in choice.items() if part.suffix]
    if query.isolates_groups and len(set(named)) < len(named):
        return False
    taken = _with_pools({"allocations": {}, "mappings": {}}, choice)["allocations"]
    return all(pool.can_give(taken[pool.uuid]["resources"]) for pool in choice.values())


def _with_pools(candidate: Candidate, choice: Mapping[Part, _Pool]) -> Candidate:
    allocations, mappings = dict(candidate["allocations"]), dict(candidate["mappings"])
    for part, pool in choice.items():
        amounts = Counter(dict(part.amounts))
        amounts.update(allocations.get(pool.uuid, {}).get("resources", {}))
        allocations[pool.uuid] = {"resources": dict(amounts)}
        mappings[part.suffix] = sorted({*mappings.get(part.suffix, ()), pool.uuid})
    return {"allocations": allocations, "mappings": mappings}
