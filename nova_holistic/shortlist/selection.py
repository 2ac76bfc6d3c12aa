"""Choosing the few hosts of a large cloud that the solver sees.

The servers are divided from the top level down. Affinity rules pick zones, then domains
within those zones. Inside them, anti-affinity rules assign the servers to the zones
round-robin, and each zone's share to its domains. The shortlist is the hosts that get a
server in this way, plus a margin.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.shortlist import growth
from nova_holistic.shortlist.arrays import (
    UNLABELLED,
    UNLIMITED,
    HostEstimates,
    Integers,
    Mask,
    Vector,
    sum_before,
)
from nova_holistic.shortlist.rule_masks import DomainAffinity, DomainNumbers, RuleMasks

_MIN_MARGIN = 5
#: How many domains an affinity rule is offered beyond those that it needs.
_SPARE_DOMAINS = 2
#: Jitter is at most this share of one weigher's range.
_MAX_JITTER = 0.05
#: It is also kept small enough to shuffle only about twice this share of the hosts.
_TOP_SHARE = 0.005


def jitter(score: Vector, among: Mask, noise: Vector) -> Vector:
    """Additions to the scores that shuffle the best hosts, by ``noise`` in [0, 1).

    Parallel requests then seldom choose the same host.
    """
    scores = score[among]
    if not (size := len(scores)):
        return np.zeros(len(score))
    places = [max(0, size - 1 - int(n * _TOP_SHARE * size)) for n in (2, 1)]
    outer, inner = np.partition(scores, places)[places]
    # Never zero, or parallel requests would all break ties in the same way.
    return noise * float(min(_MAX_JITTER, max(inner - outer, 0)) + 1e-9)


class Shortlist:
    """The hosts to offer the solver for one kind of server, as rows of the arrays."""

    def __init__(
        self,
        estimates: HostEstimates,
        masks: RuleMasks,
        servers: int,
        width: int = 1,
        least: int = 0,
    ) -> None:
        """``width`` multiplies the list's length. A wide enough list has every host."""
        self._estimates = estimates
        self._masks = masks
        self._servers = servers
        self._width, self._least = width, least
        self._margin = max(min(_MIN_MARGIN, servers + 1), servers // 10)
        self._length = max(least, (servers + self._margin) * width)
        # A domain takes the servers of only one partition.
        partitions = max((each.partitions for each in masks.affinities), default=1)
        share = -(-servers // max(1, min(partitions, servers)))
        self._length_in_domain = max(least, (share + self._margin) * width)
        self._usable = (estimates.room > 0) & masks.allowed

    def hosts(self, alternates: int = 0) -> Integers:
        """The hosts to try, best first, followed by hosts for their alternates."""
        masks = self._masks
        if np.count_nonzero(self._usable) <= self._length:
            return self._best(self._usable)
        parts: list[Integers] = []
        if masks.affinities or masks.anti_affinities or masks.caps:
            parts += self._within(self._ranked(self._usable), masks.affinities)
            parts += self._with_room_to_grow(_union(parts))
        elif self._servers == self._width == 1 and self._least <= 1:
            # Its spares are then its alternates too, so fewer hosts must be read.
            cells = self._estimates.cells
            home = cells[self._best(self._usable, 1)]
            parts.append(self._best(self._usable & (cells == home)))
        else:
            parts.append(self._best(self._usable))
        for held in masks.unmet_min_domains:
            parts.append(_round_robin(self._ranked(self._usable), held)[: self._length])
        parts += (self._best(self._usable & hosts) for hosts in masks.must_offer())
        chosen = _union(parts)
        return _union([chosen, self._hosts_for_alternates(chosen, alternates)])

    def forbidden_hosts(self) -> Integers:
        """Hosts that have room, but that some rules forbid.

        With these on the list, the solver can tell that a refusal is due to a rule.
        """
        by_rule, has_room = self._masks.allowed_by_rule, self._estimates.room > 0
        subsets = {
            subset
            for size in (0, 1, len(by_rule) - 1)
            for subset in itertools.combinations(range(len(by_rule)), max(0, size))
        }
        combined = ([has_room, *(by_rule[n] for n in subset)] for subset in subsets)
        length = self._servers + self._margin
        return _union([self._best(np.all(each, axis=0), length) for each in combined])

    def weighers_choice(self) -> Integers:
        """The best host, rules and wishes aside. It shows whether those had a say."""
        return self._best(self._estimates.room > 0, 1)

    def _ranked(self, mask: Mask) -> Integers:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(-self._estimates.score[rows])]

    def _best(self, mask: Mask, length: int | None = None) -> Integers:
        rows, length = np.flatnonzero(mask), length or self._length
        loss = -self._estimates.score[rows]
        if len(rows) > length:
            kept = np.argpartition(loss, length)[:length]
            rows, loss = rows[kept], loss[kept]
        return rows[np.argsort(loss)]

    def _within(
        self, rows: Integers, affinities: Sequence[DomainAffinity]
    ) -> Iterator[Integers]:
        if not affinities:
            yield self._in_assignment_order(rows)[: self._length_in_domain]
            return
        held = affinities[0].held
        codes = held.domains.codes[rows]
        chosen = self._choose_domains(rows, affinities[0])
        if held.level == HOST:
            yield rows[np.isin(codes, chosen)][: max(self._length, len(chosen))]
            return
        for code in chosen:
            yield from self._within(rows[codes == code], affinities[1:])

    def _with_room_to_grow(self, chosen: Integers) -> Iterator[Integers]:
        """The best domains with room to grow, unless all the chosen ones have it.

        The chosen ones stay on the list, since a wish may be met better there.
        """
        if short := growth.shortfalls(self._masks, self._estimates.room):
            has_enough = (short.numbers == 0)[short.domains.codes]
            if not has_enough[chosen].all():
                rows = self._ranked(self._usable & has_enough)
                yield from self._within(rows, self._masks.affinities)

    def _in_assignment_order(self, rows: Integers) -> Integers:
        """The hosts in the order that a round-robin would give servers to them."""
        for held in reversed(self._masks.anti_affinities):
            rows = _round_robin(rows, held)
        for cap in self._masks.caps:
            codes = cap.domains.codes[rows]
            is_over = sum_before(codes) >= cap.numbers[codes]
            rows = np.concatenate([rows[~is_over], rows[is_over]])
        return rows

    def _choose_domains(self, rows: Integers, affinity: DomainAffinity) -> Integers:
        """Enough of the best used domains to hold all servers, and of the unused."""
        masks, (level, domains, held) = self._masks, affinity.held
        outer = [
            each
            for each in (*masks.anti_affinities, *masks.unmet_min_domains)
            if masks.depth(each.level) <= masks.depth(level)
        ]
        # Anti-affinity at an outer level sends only some of the servers to each domain.
        parts = max([1, *(int(np.count_nonzero(q.domains.sums(rows))) for q in outer)])
        parts = min(max(parts, affinity.partitions), self._servers)
        if affinity.spare is not None:
            parts = max(1, min(self._servers, affinity.spare))
        share = -(-self._servers // parts)

        room, apart = self._room_by_domain(rows, affinity.held)
        room, apart = np.minimum(room, share), np.minimum(apart, share)
        codes = domains.codes[rows]
        rank = sum_before(codes)
        leading = rank < share
        quality = np.bincount(
            codes[leading], self._estimates.score[rows[leading]], domains.size
        ) / np.maximum(1, domains.sums(rows[leading]))

        leaders = rows[rank == 0]
        mine = domains.codes[leaders]
        keys = (-quality[mine], -apart[mine], -room[mine], mine == UNLABELLED)
        leaders = leaders[np.lexsort(keys)]
        for each in reversed(outer):
            leaders = _round_robin(leaders, each)
        ordered = domains.codes[leaders]

        chosen = []
        spare = _SPARE_DOMAINS if level != HOST else self._margin
        for some in (ordered[held[ordered] > 0], ordered[held[ordered] == 0]):
            taken = np.maximum(1, np.minimum(room, apart)[some])
            enough = int(np.searchsorted(np.cumsum(taken), self._servers)) + 1
            chosen.append(some[: (enough + spare) * self._width])
        return np.concatenate(chosen)

    def _room_by_domain(
        self, rows: Integers, held: DomainNumbers
    ) -> tuple[Integers, Integers]:
        """What each domain can take, and how many of those it can keep apart."""
        masks, depth = self._masks, self._masks.depth(held.level)
        room = np.minimum(self._estimates.room[rows], self._servers)
        for cap in masks.caps:
            if masks.depth(cap.level) >= depth:
                codes = cap.domains.codes[rows]
                room = np.clip(cap.numbers[codes] - sum_before(codes, room), 0, room)
        total = held.domains.sums(rows, room)
        for inner in masks.anti_affinities:
            if masks.depth(inner.level) > depth:
                codes = inner.domains.codes[rows]
                is_new = (sum_before(codes) == 0) & (inner.numbers[codes] == 0)
                return total, held.domains.sums(rows[is_new])
        return total, total

    def _hosts_for_alternates(self, chosen: Integers, alternates: int) -> Integers:
        """The best other hosts in the same cells and domains as the chosen ones."""
        masks, group = self._masks, self._masks.kind.group
        places = self._estimates.cells
        for domains in masks.shared_with_alternates:
            places = places * domains.size + domains.codes
        known, counts = np.unique(places[chosen], return_counts=True)
        primaries = np.minimum(counts, self._servers)
        sharers = primaries if group and group.needs_own_alternates else 1
        missing = primaries + sharers * alternates - counts
        if (missing <= 0).all():
            return chosen[:0]
        near = self._usable & np.isin(places, known)
        near[chosen] = False
        if len(known) == 1:
            return self._best(near, int(missing[0]))
        rows = self._ranked(near)
        place = np.searchsorted(known, places[rows])
        is_needed: Mask = sum_before(place) < missing[place]
        return rows[is_needed]


def _round_robin(rows: Integers, held: DomainNumbers) -> Integers:
    """Order the hosts so that the domain with the fewest members is always next."""
    codes = held.domains.codes[rows]
    rounds = held.numbers[codes] + sum_before(codes)
    rounds[codes == UNLABELLED] = UNLIMITED
    return rows[np.argsort(rounds, kind="stable")]


def _union(parts: Sequence[Integers]) -> Integers:
    rows = np.concatenate(parts)
    return rows[np.sort(np.unique(rows, return_index=True)[1])]
