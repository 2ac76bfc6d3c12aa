"""A server group as it is before a decision."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.limits import EVEN_SHARE, Limit
from nova_holistic.model.rules import (
    MAX_DOMAINS,
    MAX_SERVERS,
    MIN_DOMAINS,
    Bound,
    Mode,
    Rule,
    bounds,
    partition_levels,
)

_SEPARATING = (Mode.SPREAD, Mode.SOFT_ANTI_AFFINITY)
_MAX_OUTCOMES = 256


class Wish(NamedTuple):
    """A soft rule: to keep a group's members apart, or together, at one level."""

    level: str
    separates: bool


class Member(NamedTuple):
    """A server that has a host. During an unconfirmed move it may end on either."""

    host: Host
    destination: Host | None = None
    #: Only the server's claim is known so far, and that claim may yet be undone.
    may_vanish: bool = False
    #: Where Nova may send it if its build or resize fails.
    alternates: tuple[Host, ...] = ()
    #: None unless the group has partitions.
    partition: str | None = None


class Occupancy:
    """The domains of one level that some servers are in, or may end up in.

    A server that is building or moving has several possible domains. Servers on
    ``ignored`` hosts are in none. With ``allow_for_undo``, a server whose claim may be
    undone may also end up in none.
    """

    def __init__(
        self,
        members: Sequence[Member],
        level: str,
        ignored: Container[str] = (),
        *,
        allow_for_undo: bool = False,
    ) -> None:
        self.total = len(members)
        self._members = members
        self._closed: dict[tuple[str, bool], frozenset[str]] = {}
        self._ends = [
            {
                None if each.name in ignored else each.domain(level)
                for each in (host, destination, *alternates)
                if each
            }
            | ({None} if allow_for_undo and may_vanish else set())
            for host, destination, may_vanish, alternates, _ in members
        ]
        #: The most servers that each domain may come to hold.
        self.counts = Counter(d for ends in self._ends for d in ends if d is not None)

    @property
    def has_many_outcomes(self) -> bool:
        """Whether ``outcomes`` may leave some out."""
        return math.prod(map(len, self._ends)) > _MAX_OUTCOMES

    @cached_property
    def outcomes(self) -> list[frozenset[str]]:
        """The domains that may be in use once each build and each move has ended."""
        certain = {d for ends in self._ends if len(ends) == 1 for d in ends}
        outcomes = {frozenset(certain)}
        for ends in (each for each in self._ends if len(each) > 1):
            outcomes = {used | {domain} for used in outcomes for domain in ends}
            if len(outcomes) > _MAX_OUTCOMES:
                # Only the outcomes with the fewest and most domains can bind.
                by_size, half = sorted(outcomes, key=len), _MAX_OUTCOMES // 2
                outcomes = {*by_size[:half], *by_size[-half:]}
        return [frozenset(filter(None, used)) for used in outcomes]

    @cached_property
    def partitions(self) -> Mapping[str, Counter[str]]:
        """The most servers of each partition that each domain may come to hold."""
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for member, ends in zip(self._members, self._ends, strict=True):
            for domain in filter(None, ends):
                if member.partition is not None:
                    found[domain][member.partition] += 1
        return dict(found)

    def is_foreign(self, domain: str | None, partition: str) -> bool:
        """Whether the domain may hold a server of another partition."""
        return any(name != partition for name in self.partitions.get(domain or "", ()))

    def closed_to(self, partition: str, source: str | None = None) -> frozenset[str]:
        """The domains that a server of this partition may not enter, from ``source``.

        Those are the domains that have another partition. But a server that shares its
        domain with one already may join its own partition anywhere. That makes nothing
        worse, and without it a group that is mixed in every domain could not be mended.
        """
        key = (partition, self.is_foreign(source, partition))
        if key not in self._closed:
            closed = {d for d in self.partitions if self.is_foreign(d, partition)}
            for member, ends in zip(self._members, self._ends, strict=True):
                is_certain = len(ends) == 1 and not member.may_vanish
                if key[1] and is_certain and member.partition == partition:
                    closed -= ends
            self._closed[key] = frozenset(closed)
        return self._closed[key]


@dataclass(frozen=True, eq=False)
class Group:
    policy: Mode
    rules: tuple[Rule, ...] = ()
    #: Members that have a host, except any that this decision moves.
    members: tuple[Member, ...] = ()
    #: The policy's ``max_server_per_host``.
    max_per_host: int = 1
    #: Hosts that all members will leave. They do not count towards ``max_domains``.
    vacating: frozenset[str] = frozenset()
    #: Hard rules that are relaxed to wishes for this decision.
    softened: frozenset[Rule] = frozenset()
    #: The partition of each member by its id, also of those that have no host yet.
    partitions: Mapping[str, str] = field(default_factory=dict)
    #: The members whose partitions are not on record, each with whether it has booted.
    unrecorded: Mapping[str, bool] = field(default_factory=dict)
    _occupancies: dict[tuple[str, bool], Occupancy] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        """The limits that Nova's policy and the rules that are not softened set."""
        found = []
        if self.policy is Mode.AFFINITY:
            # Nova applies its policy to the members on ``vacating`` hosts too.
            members = Occupancy(self.members, HOST, allow_for_undo=True)
            found.append(Limit(MAX_DOMAINS, HOST, 1, members))
        elif self.policy is Mode.ANTI_AFFINITY:
            members = self.occupancy(HOST, with_alternates=True)
            found.append(Limit(MAX_SERVERS, HOST, self.max_per_host, members))
        binding = [rule for rule in self.rules if rule not in self.softened]
        spread = {rule.level: rule for rule in binding if rule.value is Mode.SPREAD}
        for bound in bounds(binding):
            scope = (bound.level, bound.number, self._counted_by(bound))
            found.append(Limit(bound.key, *scope, bound.rule))
            if bound.key == MIN_DOMAINS and bound.level in spread:
                found.append(Limit(EVEN_SHARE, *scope, spread[bound.level]))
        return tuple(found)

    @property
    def has_hard_rules(self) -> bool:
        """Whether the policy or any rule is hard. Softened rules count."""
        return bool(self.limits or bounds(self.rules))

    @property
    def needs_own_alternates(self) -> bool:
        """Whether two servers must not be offered the same alternate."""
        is_apart = self.policy is Mode.ANTI_AFFINITY
        return is_apart or any(rule.level == HOST for rule in self.rules)

    @property
    def levels(self) -> set[str]:
        """The levels at which it has a rule, hard or soft."""
        return {rule.level for rule in self.rules if rule.level}

    @property
    def hard_levels(self) -> set[str]:
        """The levels at which a rule or the policy can refuse a server."""
        return {limit.level for limit in self.limits}

    def to_record(self, placed: Container[str] = ()) -> dict[str, str]:
        """The partitions to put on record, once these new servers are placed."""
        return {
            server: self.partitions[server]
            for server, has_booted in self.unrecorded.items()
            if has_booted or server in placed
        }

    def occupancy(self, level: str, *, with_alternates: bool = False) -> Occupancy:
        """Hard rules count members' alternates. Wishes do not: few builds fail."""
        if (key := (level, with_alternates)) not in self._occupancies:
            members = self.members
            if not with_alternates:
                members = tuple(each._replace(alternates=()) for each in members)
            self._occupancies[key] = Occupancy(members, level)
        return self._occupancies[key]

    def _counted_by(self, bound: Bound) -> Occupancy:
        """The members that count towards one of the group's hard rules."""
        if bound.key == MAX_DOMAINS:
            # A claim that may be undone keeps no domain open. Otherwise two racing
            # requests in one new domain would each take it to be open already.
            return Occupancy(
                self.members, bound.level, self.vacating, allow_for_undo=True
            )
        return self.occupancy(bound.level, with_alternates=True)

    def wishes(self, levels: Sequence[str]) -> list[Wish]:
        """The soft rules, strongest first: apart before together, then by level.

        A wish for few domains comes with ``partition``. Above the level of hosts it is
        the strongest, or the first partitions would leave no domain for the later ones.
        """
        partitioned = partition_levels(set(self.rules) - self.softened)
        first = [Wish(x, False) for x in levels if x in partitioned and x != HOST]
        modes = {(rule.level, rule.value) for rule in self.rules}
        modes |= {(rule.level, rule.as_wish) for rule in self.softened}
        modes.add((HOST, self.policy))
        if HOST in partitioned and self.policy is not Mode.SOFT_ANTI_AFFINITY:
            modes.add((HOST, Mode.SOFT_AFFINITY))
        return first + [
            Wish(level, separates)
            for separates, wanted in (
                (True, _SEPARATING),
                (False, [Mode.SOFT_AFFINITY]),
            )
            for level in levels
            if any((level, mode) in modes for mode in wanted)
        ]
