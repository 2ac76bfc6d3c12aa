"""The hard rules that involve several servers, and by how much each is broken.

The scheduler judges one move at a time. The planner also needs a formula for the state
after many moves, which these classes give. The numbers come from ``model.limits``.
"""

import abc
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

from nova_holistic.constraints import compliance
from nova_holistic.model import hints
from nova_holistic.model.groups import Group, Member, Occupancy
from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount
from nova_holistic.model.limits import project_limits
from nova_holistic.model.rules import IN, MAX_DOMAINS, PARTITION
from nova_holistic.model.settings import Settings
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState

#: Counts some servers by their domain at a level.
Counts = Callable[[Iterable[Server], str], Mapping[str, Amount]]


class Arithmetic(Protocol):
    """Operations that let one formula work on a MILP's variables and on numbers."""

    def total(self, amounts: Iterable[Amount]) -> Amount:
        """The sum."""

    def positive_part(self, amount: Amount) -> Amount:
        """max(0, amount)."""

    def is_positive(self, amount: Amount) -> Amount:
        """1 if the amount is above 0, else 0."""

    def all_but_largest(self, lists: Sequence[Sequence[Amount]]) -> Amount:
        """The sum of lists of zeros and ones, less that of the largest list."""


class PlainArithmetic:
    def total(self, amounts: Iterable[Amount]) -> Amount:
        return sum(amounts)

    def positive_part(self, amount: Amount) -> Amount:
        return max(0, amount)

    def is_positive(self, amount: Amount) -> Amount:
        return int(amount > 0)

    def all_but_largest(self, lists: Sequence[Sequence[Amount]]) -> Amount:
        sums = list(map(sum, lists))
        return sum(sums) - max(sums)


class AllowedDomains(NamedTuple):
    """Only these domains if ``inside``, and otherwise all but these."""

    domains: Collection[str] = ()
    inside: bool = False


@dataclass(eq=False)
class HardRule(abc.ABC):
    #: The name of the group, server, pattern or project that has the rule.
    subject: str
    name: str
    level: str
    servers: Sequence[Server]
    number: int
    #: False if a plan keeps the rule, but moves nothing to restore it.
    is_goal: ClassVar[bool] = True
    #: Whether its servers may leave, one by one, a domain that is wholly drained.
    can_vacate: ClassVar[bool] = False

    @property
    def least_domains(self) -> int:
        """The fewest domains that its servers can be in."""
        return 1

    @abc.abstractmethod
    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        """By how much the rule is broken. One move changes this by 1 at most."""

    @abc.abstractmethod
    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        """Where one server keeps the rule, given its partners in each domain."""

    def partners(self, server: Server) -> Iterable[Server]:
        """The servers whose places decide where this one may go."""
        return (each for each in self.servers if each is not server)


class MaxServersRule(HardRule):
    @property
    def least_domains(self) -> int:
        return -(-len(self.servers) // self.number)

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.total(do.positive_part(each - self.number) for each in held)

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return AllowedDomains([d for d, n in partners.items() if n >= self.number])


class MinDomainsRule(HardRule):
    @property
    def least_domains(self) -> int:
        return self.number

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.positive_part(
            self.number - do.total(1 - do.positive_part(1 - each) for each in held)
        )

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return AllowedDomains(partners if len(partners) < self.number else ())


class MaxDomainsRule(HardRule):
    can_vacate = True

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.positive_part(do.total(map(do.is_positive, held)) - self.number)

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        if len(partners) < self.number:
            return AllowedDomains()
        return AllowedDomains(partners, inside=True)


class AffinityPolicyRule(MaxDomainsRule):
    """Nova's ``affinity`` policy."""

    can_vacate = False


class ProjectLimitRule(MaxDomainsRule):
    """``max_racks_per_project``."""

    can_vacate = False
    is_goal = False


@dataclass(eq=False)
class ReferenceRule(HardRule):
    """The first server's ``same_as`` or ``different_from``, which names the rest."""

    inside: bool

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        named = counts(self.servers[1:], self.level)
        return do.total(
            do.positive_part(here - named.get(domain, 0))
            if self.inside
            else do.positive_part(here + do.is_positive(named.get(domain, 0)) - 1)
            for domain, here in counts(self.servers[:1], self.level).items()
        )

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return AllowedDomains(partners, self.inside)

    def partners(self, server: Server) -> Iterable[Server]:
        return self.servers[1:] if server is self.servers[0] else self.servers[:1]


class HostHintRule(ReferenceRule):
    """Nova's ``same_host`` or ``different_host``."""

    is_goal = False


@dataclass(eq=False)
class RoleAntiAffinity(HardRule):
    """No domain holds servers of two of a pattern's roles."""

    roles: Sequence[Sequence[Server]]

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = [counts(role, self.level) for role in self.roles]
        return do.total(
            do.positive_part(
                do.total(do.is_positive(each.get(domain, 0)) for each in held) - 1
            )
            for domain in {domain: None for each in held for domain in each}
        )

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return AllowedDomains(partners)

    def partners(self, server: Server) -> Iterable[Server]:
        return (each for role in self.roles if server not in role for each in role)


@dataclass(eq=False)
class FixedDomainsRule(HardRule):
    """The servers stay in some domains, or out of them.

    The domains are those of a pattern's volumes, or of a group's stored ``in``.
    """

    place: AllowedDomains

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        domains, inside = self.place
        held = counts(self.servers, self.level).items()
        return do.total(n for domain, n in held if (domain in domains) != inside)

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return self.place

    def partners(self, server: Server) -> Iterable[Server]:
        return ()


@dataclass(eq=False)
class PartitionRule(HardRule):
    """No domain holds members of two partitions."""

    #: The partition of each of the servers.
    partitions: Mapping[Server, str]

    @cached_property
    def by_partition(self) -> Mapping[str, Sequence[Server]]:
        found = defaultdict(list)
        for server in self.servers:
            found[self.partitions[server]].append(server)
        return dict(found)

    @property
    def least_domains(self) -> int:
        return len(self.by_partition)

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        """The members that are not in the largest partition of their domain."""
        held: dict[str, dict[str, list[Amount]]] = defaultdict(dict)
        for server in self.servers:
            for domain, is_there in counts([server], self.level).items():
                held[domain].setdefault(self.partitions[server], []).append(is_there)
        shared = (list(parts.values()) for parts in held.values() if len(parts) > 1)
        return do.total(map(do.all_but_largest, shared))

    def allowed(self, partners: Mapping[str, int]) -> AllowedDomains:
        return AllowedDomains(partners)

    def partners(self, server: Server) -> Iterable[Server]:
        own = self.partitions[server]
        return (each for each in self.servers if self.partitions[each] != own)

    def closed_to(self, server: Server, state: SnapshotState) -> Collection[str]:
        """The domains that the scheduler would not let the server enter now."""
        members = {
            each: Member(state.hosts[state.node_of(each)], partition=name)
            for each, name in self.partitions.items()
        }
        source = members.pop(server).host.domain(self.level)
        others = Occupancy(list(members.values()), self.level)
        return others.closed_to(self.partitions[server], source)


def counter(domain_of: Callable[[Server, str], str]) -> Counts:
    return lambda servers, level: Counter(domain_of(each, level) for each in servers)


def of_group(state: SnapshotState, key: str, group: Group) -> Iterator[HardRule]:
    members = [each for each in state.members[key] if each.host]
    for limit in group.limits if members else ():
        name = compliance.title(group, limit.rule)
        about = (state.groups[key].name, name, limit.level, members)
        if limit.key == IN and limit.rule:
            yield FixedDomainsRule(*about, 0, AllowedDomains(limit.rule.domains, True))
        elif len(members) == 1:
            continue
        elif limit.key == PARTITION:
            names = {each: group.partitions[state.key[each]] for each in members}
            yield PartitionRule(*about, 0, names)
        elif (cap := limit.cap(len(members))) is not None:
            yield MaxServersRule(*about, cap)
        elif limit.key == MAX_DOMAINS:
            rule = MaxDomainsRule if limit.rule else AffinityPolicyRule
            yield rule(*about, limit.number)
        else:
            yield MinDomainsRule(*about, min(limit.number, len(members)))


def of_references(state: SnapshotState) -> Iterator[HardRule]:
    for server in (each for each in state.row if each.hints or each.extra_specs):
        for reference in state.hints(server).references:
            named = state.anchors(server, reference)
            others = [each for each in named if each is not server]
            about = (server.name, str(reference), reference.level)
            if others and reference.key == hints.SAME_AS:
                yield ReferenceRule(*about, [server, *others], 0, True)
            elif reference.key == hints.DIFFERENT_FROM:
                # One for each, so that a second may not join the server after a first.
                for other in others:
                    yield ReferenceRule(*about, [server, other], 0, False)


def of_host_hints(state: SnapshotState) -> Iterator[HardRule]:
    for server in (each for each in state.row if each.hints):
        for hint in state.host_hints(server):
            if others := [e for e in hint.targets if e.host and e is not server]:
                servers = [server, *others]
                yield HostHintRule(
                    server.name, hint.name, HOST, servers, 0, hint.inside
                )


def of_patterns(state: SnapshotState) -> Iterator[HardRule]:
    for tie in state.cloud.ties:
        roles = state.parties(tie)
        servers = [server for role in roles for server in role]
        about = (tie.pattern or tie.name, tie.name, tie.level, servers)
        if servers and tie.domains:
            yield FixedDomainsRule(*about, 0, AllowedDomains(tie.domains, tie.together))
        if servers[1:] and tie.together:
            yield MaxDomainsRule(*about, 1)
        elif servers[1:]:
            yield RoleAntiAffinity(*about, 0, roles)


def of_projects(state: SnapshotState, settings: Settings) -> Iterator[HardRule]:
    projects = defaultdict(list)
    for server in state.row:
        projects[server.project].append(server)
    for project, servers in projects.items():
        for limit in project_limits(settings, project, lambda _, at: Occupancy((), at)):
            name = "max_racks_per_project"
            yield ProjectLimitRule(project, name, limit.level, servers, limit.number)
