"""The hard rules that tie servers together, and by how much each is broken."""

import abc
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nova_holistic.constraints import compliance, limits
from nova_holistic.model import hints
from nova_holistic.model.layout import Amount
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState

#: How many of some servers are in each domain of a level.
Counts = Callable[[Iterable[Server], str], Mapping[str, Amount]]


class Arithmetic(Protocol):
    """So that one formula serves a model and plain numbers."""

    def total(self, amounts: Iterable[Amount]) -> Amount: ...

    def over(self, amount: Amount) -> Amount: ...

    def flag(self, amount: Amount) -> Amount: ...


class Numbers:
    def total(self, amounts: Iterable[Amount]) -> Amount:
        return sum(amounts)

    def over(self, amount: Amount) -> Amount:
        return max(0, amount)

    def flag(self, amount: Amount) -> Amount:
        return int(amount > 0)


class Welcome(NamedTuple):
    """Where a server would keep a rule, if the others stayed."""

    domains: Collection[str] = ()
    inside: bool = False


@dataclass(eq=False)
class Bond(abc.ABC):
    subject: str
    rule: str
    level: str
    servers: Sequence[Server]
    number: int

    @abc.abstractmethod
    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        """0 if the rule holds. One move changes it by 1 at most."""

    @abc.abstractmethod
    def welcome(self, others: Mapping[str, int]) -> Welcome:
        """``others`` counts its ``partners``."""

    def partners(self, server: Server) -> Iterable[Server]:
        return (each for each in self.servers if each is not server)


class Cap(Bond):
    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.total(do.over(each - self.number) for each in held)

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return Welcome([domain for domain, n in others.items() if n >= self.number])


class Scattering(Bond):
    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.over(self.number - do.total(1 - do.over(1 - each) for each in held))

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return Welcome(others if len(others) < self.number else ())


class Gathering(Bond):
    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = counts(self.servers, self.level).values()
        return do.over(do.total(map(do.flag, held)) - self.number)

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return Welcome(others, inside=True) if len(others) >= self.number else Welcome()


@dataclass(eq=False)
class Tie(Bond):
    """The first server's ``same_as`` or ``different_from``, which names the rest."""

    inside: bool

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        named = counts(self.servers[1:], self.level)
        return do.total(
            do.over(here - named.get(domain, 0))
            if self.inside
            else do.over(here + do.flag(named.get(domain, 0)) - 1)
            for domain, here in counts(self.servers[:1], self.level).items()
        )

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return Welcome(others, self.inside)

    def partners(self, server: Server) -> Iterable[Server]:
        return self.servers[1:] if server is self.servers[0] else self.servers[:1]


@dataclass(eq=False)
class RoleAntiAffinity(Bond):
    """No domain holds two of a pattern's roles."""

    roles: Sequence[Sequence[Server]]

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        held = [counts(role, self.level) for role in self.roles]
        return do.total(
            do.over(do.total(do.flag(each.get(domain, 0)) for each in held) - 1)
            for domain in {domain: None for each in held for domain in each}
        )

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return Welcome(others)

    def partners(self, server: Server) -> Iterable[Server]:
        return (each for role in self.roles if server not in role for each in role)


@dataclass(eq=False)
class VolumeAffinity(Bond):
    """Its servers stay near some volumes, or away from them."""

    place: Welcome

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        domains, inside = self.place
        held = counts(self.servers, self.level).items()
        return do.total(n for domain, n in held if (domain in domains) != inside)

    def welcome(self, others: Mapping[str, int]) -> Welcome:
        return self.place


def counter(domain_of: Callable[[Server, str], str]) -> Counts:
    return lambda servers, level: Counter(domain_of(each, level) for each in servers)


def bonds_in(state: SnapshotState) -> Iterator[Bond]:
    for key, entry in state.groups.items():
        members = [each for each in state.members[key] if each.host]
        if len(members) < 2:
            continue
        group = state.group(key, state.agreement(key))
        for limit in compliance.limits_of(group):
            rule = compliance.title(group, compliance.rule_of(limit))
            about = (entry.name, rule, limit.level, members)
            if isinstance(limit, limits.MaxDomains):
                yield Gathering(*about, limit.number)
            elif isinstance(limit, limits.MinDomains):
                yield Scattering(*about, min(limit.number, len(members)))
            elif isinstance(limit, limits.EvenShare):
                yield Cap(*about, -(-len(members) // limit.number))
            else:
                yield Cap(*about, limit.number)
    for server in state.cloud.servers:
        if server.host and (server.hints or server.extra_specs):
            yield from _ties(state, server)
    yield from _of_patterns(state)


def _of_patterns(state: SnapshotState) -> Iterator[Bond]:
    for tie in state.cloud.ties:
        roles = state.parties(tie)
        servers = [server for role in roles for server in role]
        about = (tie.pattern or tie.name, tie.name, tie.level, servers)
        if servers and tie.domains:
            yield VolumeAffinity(*about, 0, Welcome(tie.domains, tie.together))
        if servers[1:]:
            yield (
                Gathering(*about, 1)
                if tie.together
                else RoleAntiAffinity(*about, 0, roles)
            )


def _ties(state: SnapshotState, server: Server) -> Iterator[Tie]:
    for reference in state.hints(server).references:
        named = state.anchors(server, reference, is_boot=False)
        others = [each for each in named if each is not server]
        if others and reference.key != hints.IN:
            about = (server.name, str(reference), reference.level, [server, *others])
            yield Tie(*about, 0, inside=reference.key == hints.SAME_AS)
