"""The rules of one kind of server, as arrays over all the hosts of a cloud.

The constraints check every plan, so these arrays may allow too much. But a request can
be refused on ``allowed`` and ``max_placeable`` alone, so those two must never
rule out what the constraints accept.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nova_holistic.model import faults, rules, traffic
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import HOST, ZONE, Host
from nova_holistic.model.limits import Limit, project_limits
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Binding, Kind
from nova_holistic.model.settings import Settings
from nova_holistic.shortlist.arrays import (
    UNLABELLED,
    Domains,
    Integers,
    Levels,
    Mask,
    sum_before,
)
from nova_holistic.shortlist.network_masks import NetworkMasks


class DomainNumbers(NamedTuple):
    """A number for each domain of a level."""

    level: str
    domains: Domains
    numbers: Integers

    def at(self, host: Host) -> int:
        """The number for the host's domain."""
        code = self.domains.by_name.get(host.domain(self.level), UNLABELLED)
        return int(self.numbers[code])


class DomainAffinity(NamedTuple):
    """A rule, hard or soft, that keeps servers in few domains of one level."""

    #: The servers that each domain holds.
    held: DomainNumbers
    #: How many more domains may come into use; None for a soft rule.
    spare: int | None
    #: How many partitions the servers are in. Each needs a domain of its own.
    partitions: int = 1


class RuleMasks:
    def __init__(
        self,
        kind: Kind,
        servers: int,
        other_servers: int,
        levels: Levels,
        settings: Settings,
        project_occupancy: Callable[[str, str], Occupancy],
        *,
        has_unseen_members: bool = False,
    ) -> None:
        """``servers`` counts all the decision's servers, and members yet to come.

        At most ``other_servers`` of them are of another kind. Unseen members get the
        kind's hosts, but are not tied to the segments of its addresses.
        """
        self.kind = kind
        self.servers = servers
        self._other_servers = other_servers
        self.levels = levels
        self._settings = settings
        group = kind.group
        limits = project_limits(settings, kind.project, project_occupancy)
        self._limits = [
            _with_fixed_cap(limit, servers)
            for limit in (*(group.limits if group else ()), *limits)
        ]

        #: How many more servers each domain may take, finest level first.
        self.caps = [
            self._room_under(limit)
            for limit in sorted(self._limits, key=lambda each: -self.depth(each.level))
            if limit.key == rules.MAX_SERVERS
        ]
        hosts = levels(HOST)
        self._networks = [
            NetworkMasks(
                need.of_another_server() if has_unseen_members else need, hosts
            )
            for need in kind.networks
        ]
        self._address_caps = [
            DomainNumbers(HOST, each.pools, each.room)
            for each in self._networks
            if ((each.room > 0) & (each.room < servers)).any()
        ]
        self.caps += self._address_caps
        wishes = group.wishes(settings.levels) if group else []
        held = {
            level: self._members_by_domain(level, group.occupancy(level))
            for level, _ in wishes
            if group
        }
        #: The members in each domain, for each soft anti-affinity; strongest first.
        self.anti_affinities = [held[level] for level, separates in wishes if separates]
        affinities = {
            level: DomainAffinity(held[level], None, self._partitions_at(level))
            for level, separates in wishes
            if not separates
        }
        for _, level, number, occupancy, _ in self._limits_of(rules.MAX_DOMAINS):
            spare = max(0, number - max(map(len, occupancy.outcomes)))
            affinities.setdefault(
                level, DomainAffinity(self._members_by_domain(level, occupancy), spare)
            )
        #: Coarsest level first.
        self.affinities = [
            affinities[each] for each in sorted(affinities, key=self.depth)
        ]

    def depth(self, level: str) -> int:
        return self._settings.levels.index(level)

    @cached_property
    def unmet_min_domains(self) -> list[DomainNumbers]:
        """The members in each domain, at each level where ``min_domains`` is unmet."""
        return [
            self._members_by_domain(level, occupancy)
            for _, level, number, occupancy, _ in self._limits_of(rules.MIN_DOMAINS)
            if min(map(len, occupancy.outcomes)) < number
        ]

    @cached_property
    def ruled_levels(self) -> list[str]:
        """The levels at which an alternate should share its primary host's domain."""
        levels = self.kind.group.levels if self.kind.group else set()
        levels |= {each.level for each in self._limits}
        levels |= {binding.level for binding in self.kind.bindings}
        return sorted(levels - {HOST})

    @property
    def shared_with_alternates(self) -> list[Domains]:
        """The domains of ``ruled_levels``, and the pools that give addresses."""
        pools = (each.pools for each in self._networks if each.need.addresses)
        return [*map(self.levels, self.ruled_levels), *pools]

    @property
    def hard_rules(self) -> list[Limit | Binding | Cause]:
        """In the order of ``allowed_by_rule``."""
        causes = (cause for cause, _ in self._network_rules())
        return [*self._limits, *self.kind.bindings, *causes]

    def _network_rules(self) -> Iterator[tuple[Cause, Mask]]:
        for each in self._networks:
            yield faults.out_of_reach(each.need), each.can_bind
            if each.need.addresses:
                yield faults.out_of_addresses(each.need.network), each.has_addresses

    @cached_property
    def allowed_by_rule(self) -> list[Mask]:
        """For each hard rule, the hosts that it does not rule out for certain."""
        masks = [(limit.level, self._allowed_by(limit)) for limit in self._limits]
        for binding in self.kind.bindings:
            inside = self.levels(binding.level).hosts_in(binding.domains)
            masks.append((binding.level, inside == binding.inside))
        return [
            mask & (self.levels(level).codes != UNLABELLED)
            | self._in_source_domain(level)
            for level, mask in masks
        ] + [mask for _, mask in self._network_rules()]

    @cached_property
    def allowed(self) -> Mask:
        allowed = np.ones(len(self.levels(HOST).codes), bool)
        for mask in self.allowed_by_rule:
            allowed &= mask
        return allowed

    def must_offer(self) -> Iterator[Mask]:
        """Sets of hosts that the shortlist must take some of.

        A rule or a cost may favour these hosts even though their scores are poor.
        """
        for _, level, _, occupancy, _ in self._limits_of(rules.PARTITION):
            for name in sorted(self.kind.partitions):
                own = (d for d, parts in occupancy.partitions.items() if name in parts)
                yield self.levels(level).hosts_in(own)
        for level in self._settings.levels if self.kind.partners else ():
            if level != HOST:
                busiest = traffic.by_domain(self.kind.partners, level).most_common(3)
                yield from (self.levels(level).hosts_in([name]) for name, _ in busiest)
        for need, used in zip(self.kind.networks, self._networks, strict=True):
            if need != used.need:
                yield NetworkMasks(need, self.levels(HOST)).can_bind
        if not self.kind.source:
            return
        levels = {limit.level for limit in self._limits}
        if not self._settings.cross_az_attach and levels:
            levels.add(ZONE)
        for level in sorted(levels):
            yield self._in_source_domain(level)
            yield ~self._in_source_domain(level)
        for _, level, number, occupancy, _ in self._limits_of(rules.MAX_DOMAINS):
            fullest = (name for name, _ in occupancy.counts.most_common(number))
            yield self.levels(level).hosts_in(fullest)

    def max_placeable(self, room: Integers) -> int:
        """An upper bound on the servers of this kind that fit, given hosts' room."""
        rows = np.flatnonzero(self.allowed & (room > 0))
        room = np.minimum(room[rows], self.servers)
        if self.kind.source:
            return int(room.sum())
        for cap in (each for each in self.caps if each.level == HOST):
            room = np.minimum(room, cap.numbers[cap.domains.codes[rows]])
        bounds = [room.sum()]
        for _, pools, most in self._address_caps:
            bounds.append(np.minimum(pools.sums(rows, room), most).sum())
        for limit in self._limits:
            domains = self.levels(limit.level)
            sums = _capped_sums(domains, rows, room, self.caps)
            bounds.append(sums.sum())
            for used in limit.occupancy.outcomes:
                is_used = domains.counts(dict.fromkeys(used, 1)).astype(bool)
                new, spare = sums[~is_used], max(0, limit.number - len(used))
                if limit.key == rules.MAX_DOMAINS:
                    bounds.append(sums[is_used].sum() - np.sort(-new)[:spare].sum())
                elif (
                    limit.key == rules.MIN_DOMAINS
                    and np.count_nonzero(new) + self._other_servers < spare
                ):
                    bounds.append(np.count_nonzero(new))
        return int(min(bounds))

    def room_for_members(self, domains: Domains, room: Integers) -> Integers:
        """How many such members each domain could come to take, given hosts' room."""
        rows = np.flatnonzero(self.allowed & (room > 0))
        room, caps = room[rows], []
        # An even share is not among these limits, since it rises as the group grows.
        for limit in self.kind.group.limits if self.kind.group else ():
            if limit.key == rules.MAX_SERVERS:
                cap = self._room_under(limit)
                room = np.minimum(room, cap.numbers[cap.domains.codes[rows]])
                if cap.level != HOST:
                    caps.append(cap)
        return _capped_sums(domains, rows, room, caps)

    def _partitions_at(self, level: str) -> int:
        group = self.kind.group
        if not group or level not in rules.partition_levels(group.rules):
            return 1
        coming = Counter(group.partitions.values())
        coming -= Counter(filter(None, (each.partition for each in group.members)))
        return max(len(coming), len(self.kind.partitions))

    def _limits_of(self, key: str) -> Iterator[Limit]:
        return (limit for limit in self._limits if limit.key == key)

    def _members_by_domain(self, level: str, occupancy: Occupancy) -> DomainNumbers:
        domains = self.levels(level)
        return DomainNumbers(level, domains, domains.counts(occupancy.counts))

    def _room_under(self, limit: Limit) -> DomainNumbers:
        held = self._members_by_domain(limit.level, limit.occupancy)
        return held._replace(numbers=np.maximum(0, limit.number - held.numbers))

    def _allowed_by(self, limit: Limit) -> Mask:
        domains = self.levels(limit.level)
        if limit.key == rules.MAX_SERVERS:
            return (self._room_under(limit).numbers > 0)[domains.codes]
        if limit.key == rules.IN and limit.rule:
            return domains.hosts_in(limit.rule.domains)
        if limit.key == rules.PARTITION and self.kind.partitions:
            source = self.kind.source.domain(limit.level) if self.kind.source else None
            closed = (
                limit.occupancy.closed_to(p, source) for p in self.kind.partitions
            )
            return ~domains.hosts_in(frozenset.intersection(*closed))
        allowed = np.ones(len(domains.codes), bool)
        for used in limit.occupancy.outcomes:
            spare = limit.number - len(used)
            if limit.key == rules.MAX_DOMAINS and spare <= 0:
                allowed &= domains.hosts_in(used)
            elif limit.key == rules.MIN_DOMAINS and spare >= self.servers:
                allowed &= ~domains.hosts_in(used)
        return allowed

    def _in_source_domain(self, level: str) -> Mask:
        """The hosts in a moving server's own domain. Rules of that level allow them."""
        hosts, source = self.levels(HOST), self.kind.source
        if not source:
            return np.zeros(len(hosts.codes), bool)
        same_domain = self.levels(level).hosts_in([source.domain(level)])
        return same_domain | hosts.hosts_in([source.name])


def _capped_sums(
    domains: Domains, rows: Integers, room: Integers, caps: Iterable[DomainNumbers]
) -> Integers:
    """For each domain, an upper bound on what these hosts can take under the caps."""
    sums = domains.sums(rows, room)
    for cap in caps:
        # Each domain on its own, since levels need not nest.
        codes = cap.domains.codes[rows]
        pairs = domains.codes[rows] * cap.domains.size + codes
        left = cap.numbers[codes] - sum_before(pairs, room)
        sums = np.minimum(sums, domains.sums(rows, np.clip(left, 0, room)))
    return sums


def _with_fixed_cap(limit: Limit, servers: int) -> Limit:
    """An even share as the ``max_servers`` that it is once all the servers join."""
    cap = limit.cap(limit.occupancy.total + servers)
    return limit if cap is None else limit._replace(key=rules.MAX_SERVERS, number=cap)
