"""Which nodes have a trait, or room in a resource class that Nova's rows do not show.

Placement can tell that only by listing providers, which for a trait that every host
has costs seconds. So every node is assumed to meet a term of a query. Only after
some nodes fail it are the term's providers listed.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib import parse

import numpy as np
import os_traits
from cachetools import TTLCache

from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.scheduler.placement.client import ListingScope
from nova_holistic.scheduler.placement.query import Query, Term
from nova_holistic.shortlist.arrays import Mask, resized

_DISABLED = os_traits.COMPUTE_STATUS_DISABLED
#: Seconds between refreshes, at least.
_MIN_INTERVAL = 60
#: A listing takes up no more than this share of the time.
_MAX_TIME_SHARE = 0.02
#: Seconds after which a listing that nobody has used is dropped.
_MAX_IDLE = 3600
#: How many queries have their failures remembered.
_MAX_QUERIES = 32
#: Up to this many nodes, all generations are listed. A claim then needs no extra read.
_MAX_GENERATIONS = 5000


def next_due(started: float) -> float:
    """When to repeat a read that has just ended. Both times are ``time.monotonic``."""
    return started + max(_MIN_INTERVAL, (time.monotonic() - started) / _MAX_TIME_SHARE)


class Holders(NamedTuple):
    """The providers that meet a term."""

    #: The nodes with one in their tree.
    nodes: Mask
    #: The UUIDs of those that are not the root of a node.
    others: frozenset[str]


@dataclass
class _Listing:
    #: The nodes that meet the term. None until it is first read.
    has: Mask | None = None
    due: float = 0.0
    used: float = field(default_factory=time.monotonic)


class Listings:
    def __init__(
        self, placement: Callable[[], Any], table: Callable[[], NodeTable]
    ) -> None:
        self._placement = placement
        self._table = table
        self._listings: dict[Term, _Listing] = {}
        self._absent: MutableMapping[Query, set[int]] = TTLCache(
            _MAX_QUERIES, _MIN_INTERVAL
        )
        self._lock = threading.Lock()
        self._reads = SharedReads(at_once=8, kept=16)
        self._due = 0.0
        self.disabled_count = 0
        #: The generation at which each provider was last seen.
        self.generations: dict[str, int] = {}

    def may_meet(self, term: Term, wanted: bool, size: int) -> Mask | None:
        """The nodes that are not known to fail the term. None if it is not listed."""
        listing = self._listings.get(term)
        if listing is None or listing.has is None:
            return None
        listing.used = time.monotonic()
        return resized(listing.has == wanted, size, True)

    def absent(self, query: Query, size: int) -> list[int]:
        """The nodes that recently failed this query, for whatever reason."""
        with self._lock:
            return [row for row in self._absent.get(query, ()) if row < size]

    def note_absent(self, query: Query, rows: Sequence[int]) -> None:
        with self._lock:
            self._absent.setdefault(query, set()).update(rows)

    def note_present(self, query: Query, rows: Sequence[int]) -> None:
        with self._lock:
            self._absent.get(query, set()).difference_update(rows)
        for term, wanted in query.terms.items():
            listing = self._listings.get(term)
            if listing and (has := listing.has) is not None:
                has[[row for row in rows if row < len(has)]] = wanted

    def want(self, terms: Iterable[Term]) -> None:
        """Have these listed from the next refresh on."""
        for term in terms:
            self._listings.setdefault(term, _Listing())

    def holders(self, context: Any, term: Term, since: float | None = None) -> Holders:
        """List them, unless another request has done so after ``since``."""
        return self._reads.read(term, lambda: self._read(context, term), since)

    def disabled(self, context: Any) -> Collection[str]:
        """The providers that are marked as disabled now."""
        return self._reads.read(_DISABLED, lambda: self._read_disabled(context))

    def _read_disabled(self, context: Any) -> Collection[str]:
        placement = self._placement()
        if not (self.disabled_count or placement.is_in_use(context, _DISABLED)):
            return ()
        providers = placement.providers(context, f"required={_DISABLED}")
        self.disabled_count = len(providers)
        return set(providers)

    def refresh(self, context: Any) -> None:
        now = time.monotonic()
        if now >= self._due:
            self.disabled(context)
            if (size := len(self._table())) <= _MAX_GENERATIONS:
                self.generations |= self._placement().generations(
                    context, ListingScope(size)
                )
            self._due = next_due(now)
        for term, listing in list(self._listings.items()):
            if now - listing.used > _MAX_IDLE:
                del self._listings[term]
            elif now >= listing.due:
                self.holders(context, term)

    def _read(self, context: Any, term: Term) -> Holders:
        started, table = time.monotonic(), self._table()
        providers = self._placement().providers(context, parse.urlencode([term]))
        has = np.zeros(len(table), bool)
        has[table.rows_of(provider.root for provider in providers.values())] = True
        if listing := self._listings.get(term):
            listing.has, listing.due = has.copy(), next_due(started)
        return Holders(has, frozenset(p for p in providers if p not in table.row_of))
