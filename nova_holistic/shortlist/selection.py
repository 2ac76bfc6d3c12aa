"""Choosing the few hosts of a large cloud that the model gets to see.

Servers are divided from the top down. A gathering rule picks zones, then domains
within them. Inside those, separating rules deal the servers round the zones, and each
zone's share round its domains. The shortlist is where they fall, and a margin.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.shortlist.arrays import (
    PLENTY,
    UNLABELLED,
    HostEstimates,
    Integers,
    Mask,
    Vector,
    sum_before,
)
from nova_holistic.shortlist.rule_masks import DomainAffinity, DomainNumbers, RuleMasks

_LEAST_MARGIN = 5
#: Domains that a gathering rule is offered beyond those that it needs.
_SPARE_DOMAINS = 2
#: Scores count as equal within this much of one weigher's range,
_NEAR = 0.05
#: as long as they stay within about twice this share of the hosts.
_ELITE = 0.005


def nudges(score: Vector, among: Mask, luck: Vector) -> Vector:
    """Additions that shuffle the best hosts by ``luck``, so that racers seldom meet."""
    rivals = score[among]
    if not len(rivals):
        return np.zeros(len(score))
    places = [max(0, len(rivals) - 1 - int(n * _ELITE * len(rivals))) for n in (2, 1)]
    outer, inner = np.partition(rivals, places)[places]
    # Never nothing, or every racer would break ties alike.
    return luck * float(min(_NEAR, max(inner - outer, 0)) + 1e-9)


class Shortlist:
    def __init__(
        self,
        outlook: HostEstimates,
        guidance: RuleMasks,
        servers: int,
        width: int = 1,
        least: int = 0,
    ) -> None:
        """``width`` multiplies the margin. Wide enough, it takes in every host."""
        self._outlook = outlook
        self._guidance = guidance
        self._servers = servers
        self._width = width
        self._margin = max(min(_LEAST_MARGIN, servers + 1), servers // 10)
        self._length = max(least, (servers + self._margin) * width)
        self._open = (outlook.room > 0) & guidance.allowed

    def hosts(self, alternates: int = 0) -> Integers:
        """The hosts to try, likeliest first, with places for their alternates."""
        guidance = self._guidance
        if np.count_nonzero(self._open) <= self._length:
            return self._best(self._open)
        parts: list[Integers] = []
        if guidance.gatherings or guidance.separations or guidance.caps:
            parts += self._within(self._ranked(self._open), guidance.gatherings)
        else:
            parts.append(self._best(self._open))
        for held in guidance.openings:
            parts.append(_dealt(self._ranked(self._open), held)[: self._length])
        parts += (self._best(self._open & haunt) for haunt in guidance.haunts())
        chosen = _union(parts)
        return _union([chosen, self._spares(chosen, alternates)])

    def witnesses(self) -> Integers:
        """Hosts that some rules forbid, which show a refusal's cause to be a rule."""
        permits, has_room = self._guidance.permits, self._outlook.room > 0
        subsets = {
            subset
            for size in (0, 1, len(permits) - 1)
            for subset in itertools.combinations(range(len(permits)), max(0, size))
        }
        masks = ([has_room, *(permits[each] for each in subset)] for subset in subsets)
        length = self._servers + self._margin
        return _union([self._best(np.all(each, axis=0), length) for each in masks])

    def _ranked(self, mask: Mask) -> Integers:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(-self._outlook.score[rows])]

    def _best(self, mask: Mask, length: int | None = None) -> Integers:
        rows, length = np.flatnonzero(mask), length or self._length
        loss = -self._outlook.score[rows]
        if len(rows) > length:
            kept = np.argpartition(loss, length)[:length]
            rows, loss = rows[kept], loss[kept]
        return rows[np.argsort(loss)]

    def _within(
        self, rows: Integers, gatherings: Sequence[DomainAffinity]
    ) -> Iterator[Integers]:
        if not gatherings:
            yield self._divided(rows)[: self._length]
            return
        held = gatherings[0].held
        codes = held.domains.codes[rows]
        chosen = self._choose_domains(rows, gatherings[0])
        if held.level == HOST:
            yield rows[np.isin(codes, chosen)][: max(self._length, len(chosen))]
            return
        for code in chosen:
            yield from self._within(rows[codes == code], gatherings[1:])

    def _divided(self, rows: Integers) -> Integers:
        """The hosts in the order that servers would be dealt to them."""
        for held in reversed(self._guidance.separations):
            rows = _dealt(rows, held)
        for cap in self._guidance.caps:
            codes = cap.domains.codes[rows]
            is_over = sum_before(codes) >= cap.numbers[codes]
            rows = np.concatenate([rows[~is_over], rows[is_over]])
        return rows

    def _choose_domains(self, rows: Integers, gathering: DomainAffinity) -> Integers:
        """Of the domains in use, and of the others, enough of the best to hold all."""
        guidance, (level, domains, held) = self._guidance, gathering.held
        outer = [
            each
            for each in (*guidance.separations, *guidance.openings)
            if guidance.depth(each.level) <= guidance.depth(level)
        ]
        # Servers that are kept apart further out reach one domain only a few at a time.
        parts = max([1, *(int(np.count_nonzero(q.domains.sums(rows))) for q in outer)])
        parts = min(parts, self._servers)
        if gathering.spare is not None:
            parts = max(1, min(self._servers, gathering.spare))
        share = -(-self._servers // parts)

        room, apart = self._room_by_domain(rows, gathering.held)
        room, apart = np.minimum(room, share), np.minimum(apart, share)
        codes = domains.codes[rows]
        rank = sum_before(codes)
        leading = rank < share
        quality = np.bincount(
            codes[leading], self._outlook.score[rows[leading]], domains.size
        ) / np.maximum(1, domains.sums(rows[leading]))

        leaders = rows[rank == 0]
        mine = domains.codes[leaders]
        keys = (-quality[mine], -apart[mine], -room[mine], mine == UNLABELLED)
        leaders = leaders[np.lexsort(keys)]
        for each in reversed(outer):
            leaders = _dealt(leaders, each)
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
        guidance, depth = self._guidance, self._guidance.depth(held.level)
        room = np.minimum(self._outlook.room[rows], self._servers)
        for cap in guidance.caps:
            if guidance.depth(cap.level) >= depth:
                codes = cap.domains.codes[rows]
                room = np.clip(cap.numbers[codes] - sum_before(codes, room), 0, room)
        total = held.domains.sums(rows, room)
        for inner in guidance.separations:
            if guidance.depth(inner.level) > depth:
                codes = inner.domains.codes[rows]
                is_new = (sum_before(codes) == 0) & (inner.numbers[codes] == 0)
                return total, held.domains.sums(rows[is_new])
        return total, total

    def _spares(self, chosen: Integers, alternates: int) -> Integers:
        """The best other hosts in the same cells and domains as the chosen ones."""
        guidance, group = self._guidance, self._guidance.kind.group
        places = self._outlook.cells
        for level in guidance.ruled_levels:
            domains = guidance.levels(level)
            places = places * domains.size + domains.codes
        known, counts = np.unique(places[chosen], return_counts=True)
        primaries = np.minimum(counts, self._servers)
        sharers = primaries if group and group.limits_hosts else 1
        missing = primaries + sharers * alternates - counts
        if (missing <= 0).all():
            return chosen[:0]
        near = self._open & np.isin(places, known)
        near[chosen] = False
        if len(known) == 1:
            return self._best(near, int(missing[0]))
        rows = self._ranked(near)
        place = np.searchsorted(known, places[rows])
        is_needed: Mask = sum_before(place) < missing[place]
        return rows[is_needed]


def _dealt(rows: Integers, held: DomainNumbers) -> Integers:
    """The hosts round by round: each round brings a domain up to one more server."""
    codes = held.domains.codes[rows]
    rounds = held.numbers[codes] + sum_before(codes)
    rounds[codes == UNLABELLED] = PLENTY
    return rows[np.argsort(rounds, kind="stable")]


def _union(parts: Sequence[Integers]) -> Integers:
    rows = np.concatenate(parts)
    return rows[np.sort(np.unique(rows, return_index=True)[1])]
