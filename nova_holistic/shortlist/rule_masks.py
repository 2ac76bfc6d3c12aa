"""The rules of one kind of server, restated over a whole cloud's arrays.

The constraints have the last word on every plan. But a refusal rests on ``allowed``
and ``ceiling``, so those must never rule out what the constraints accept.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nova_holistic.model import rules, traffic
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.model.limits import Limit, project_limits
from nova_holistic.model.problem import Kind
from nova_holistic.model.settings import Settings
from nova_holistic.shortlist.arrays import (
    UNLABELLED,
    Domains,
    Integers,
    Levels,
    Mask,
    sum_before,
)


class DomainNumbers(NamedTuple):
    """A number for each domain of a level."""

    level: str
    domains: Domains
    numbers: Integers


class DomainAffinity(NamedTuple):
    #: The servers that each domain holds.
    held: DomainNumbers
    #: How many more domains may be opened; None for a wish.
    spare: int | None


class RuleMasks:
    def __init__(
        self,
        kind: Kind,
        servers: int,
        rivals: int,
        levels: Levels,
        settings: Settings,
        project_occupancy: Callable[[str, str], Occupancy],
    ) -> None:
        """``servers`` counts all of the decision's, and those to come.

        No more than ``rivals`` of them are of another kind.
        """
        self.kind = kind
        self.servers = servers
        self._rivals = rivals
        self.levels = levels
        self._settings = settings
        group = kind.group
        limits = project_limits(settings, kind.project, project_occupancy)
        self._limits = [
            _with_fixed_cap(limit, servers)
            for limit in (*(group.limits if group else ()), *limits)
        ]

        #: What each domain may still take, finest level first.
        self.caps = [
            self._left(limit)
            for limit in sorted(self._limits, key=lambda each: -self.depth(each.level))
            if limit.key == rules.MAX_SERVERS
        ]
        wishes = group.wishes(settings.levels) if group else []
        held = {
            level: self._held(level, group.occupancy(level))
            for level, _ in wishes
            if group
        }
        #: What each domain holds, where servers should be apart; strongest first.
        self.separations = [held[level] for level, separates in wishes if separates]
        gatherings = {
            level: DomainAffinity(held[level], None)
            for level, separates in wishes
            if not separates
        }
        for _, level, number, occupancy, _ in self._of(rules.MAX_DOMAINS):
            spare = max(0, number - max(map(len, occupancy.outcomes)))
            gatherings.setdefault(
                level, DomainAffinity(self._held(level, occupancy), spare)
            )
        #: Coarsest first.
        self.gatherings = [
            gatherings[each] for each in sorted(gatherings, key=self.depth)
        ]

    def depth(self, level: str) -> int:
        return self._settings.levels.index(level)

    @cached_property
    def openings(self) -> list[DomainNumbers]:
        """What each domain holds, at the levels that need more domains in use."""
        return [
            self._held(level, occupancy)
            for _, level, number, occupancy, _ in self._of(rules.MIN_DOMAINS)
            if min(map(len, occupancy.outcomes)) < number
        ]

    @cached_property
    def ruled_levels(self) -> list[str]:
        """The levels at which an alternate should be beside its primary."""
        stated = self.kind.group.rules if self.kind.group else ()
        levels = {rule.level for rule in stated} | {each.level for each in self._limits}
        levels |= {binding.level for binding in self.kind.bindings}
        return sorted(levels - {HOST})

    @cached_property
    def permits(self) -> list[Mask]:
        """For each hard rule, the hosts that it does not rule out for certain."""
        masks = [(limit.level, self._permitted(limit)) for limit in self._limits]
        for binding in self.kind.bindings:
            inside = self.levels(binding.level).hosts_in(binding.domains)
            masks.append((binding.level, inside == binding.inside))
        return [
            mask & (self.levels(level).codes != UNLABELLED) | self._at_home(level)
            for level, mask in masks
        ]

    @cached_property
    def allowed(self) -> Mask:
        allowed = np.ones(len(self.levels(HOST).codes), bool)
        for mask in self.permits:
            allowed &= mask
        return allowed

    def haunts(self) -> Iterator[Mask]:
        """For a move, sets of hosts that a rule may single out: each needs a chance."""
        for level in self._settings.levels if self.kind.partners else ():
            if level != HOST:
                busiest = traffic.by_domain(self.kind.partners, level).most_common(3)
                yield from (self.levels(level).hosts_in([name]) for name, _ in busiest)
        if not self.kind.source:
            return
        levels = {limit.level for limit in self._limits}
        if not self._settings.cross_az_attach and levels:
            levels.add(ZONE)
        for level in sorted(levels):
            yield self._at_home(level)
            yield ~self._at_home(level)
        for _, level, number, occupancy, _ in self._of(rules.MAX_DOMAINS):
            fullest = (name for name, _ in occupancy.counts.most_common(number))
            yield self.levels(level).hosts_in(fullest)

    def ceiling(self, room: Integers) -> int:
        """No plan places more servers of the kind, given this much room."""
        rows = np.flatnonzero(self.allowed & (room > 0))
        room = np.minimum(room[rows], self.servers)
        if self.kind.source:
            return int(room.sum())
        for cap in (each for each in self.caps if each.level == HOST):
            room = np.minimum(room, cap.numbers[cap.domains.codes[rows]])
        bounds = [room.sum()]
        for limit in self._limits:
            domains = self.levels(limit.level)
            sums = domains.sums(rows, room)
            for cap in self.caps:
                # Each domain on its own, since levels need not nest.
                codes = cap.domains.codes[rows]
                pairs = domains.codes[rows] * cap.domains.size + codes
                left = cap.numbers[codes] - sum_before(pairs, room)
                sums = np.minimum(sums, domains.sums(rows, np.clip(left, 0, room)))
            bounds.append(sums.sum())
            for used in limit.occupancy.outcomes:
                is_used = domains.counts(dict.fromkeys(used, 1)).astype(bool)
                new, spare = sums[~is_used], max(0, limit.number - len(used))
                if limit.key == rules.MAX_DOMAINS:
                    bounds.append(sums[is_used].sum() - np.sort(-new)[:spare].sum())
                elif (
                    limit.key == rules.MIN_DOMAINS
                    and np.count_nonzero(new) + self._rivals < spare
                ):
                    bounds.append(np.count_nonzero(new))
        return int(min(bounds))

    def _of(self, key: str) -> Iterator[Limit]:
        return (limit for limit in self._limits if limit.key == key)

    def _held(self, level: str, occupancy: Occupancy) -> DomainNumbers:
        domains = self.levels(level)
        return DomainNumbers(level, domains, domains.counts(occupancy.counts))

    def _left(self, limit: Limit) -> DomainNumbers:
        held = self._held(limit.level, limit.occupancy)
        return held._replace(numbers=np.maximum(0, limit.number - held.numbers))

    def _permitted(self, limit: Limit) -> Mask:
        domains = self.levels(limit.level)
        if limit.key == rules.MAX_SERVERS:
            return (self._left(limit).numbers > 0)[domains.codes]
        permitted = np.ones(len(domains.codes), bool)
        for used in limit.occupancy.outcomes:
            spare = limit.number - len(used)
            if limit.key == rules.MAX_DOMAINS and spare <= 0:
                permitted &= domains.hosts_in(used)
            elif limit.key == rules.MIN_DOMAINS and spare >= self.servers:
                permitted &= ~domains.hosts_in(used)
        return permitted

    def _at_home(self, level: str) -> Mask:
        """The hosts in a mover's own domain, where no rule of the level binds it."""
        hosts, source = self.levels(HOST), self.kind.source
        if not source:
            return np.zeros(len(hosts.codes), bool)
        at_home = self.levels(level).hosts_in([source.domain(level)])
        return at_home | hosts.hosts_in([source.name])


def _with_fixed_cap(limit: Limit, servers: int) -> Limit:
    """An even share as the ``max_servers`` that it is once all the servers join."""
    cap = limit.cap(limit.occupancy.total + servers)
    return limit if cap is None else limit._replace(key=rules.MAX_SERVERS, number=cap)
