"""The constraints for the types of ``Limit`` that count servers in domains.

Below, e[d] is the number of servers that domain d holds, a[d] the number added to
it, and U the set of domains in use. A rule that is broken already blocks only what
would make it worse.
"""

import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.layout import Amount, Layout, Placement, Slot
from nova_holistic.model.limits import even_share
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import AlternateScope, Constraint, Model, Row
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import Rule

Added = dict[str, Amount]


@dataclass
class LimitConstraint(Constraint):
    """Applies a limit to the new servers of some kinds, and to the existing ones."""

    level: str
    number: int
    kinds: frozenset[Kind]
    occupancy: Occupancy
    cause: Cause | None
    rule: Rule | None = None

    @abc.abstractmethod
    def fewest_moves(self, members: Occupancy) -> int:
        """How many of these members would have to move, at least, to keep the limit."""

    @abc.abstractmethod
    def _rows(self, model: Model, added: Added) -> Iterator[Row]: ...

    @abc.abstractmethod
    def _violations(self, added: Added) -> Iterator[str]: ...

    @abc.abstractmethod
    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool: ...

    def rows(self, model: Model) -> Iterator[Row]:
        added, unlabelled = self._added(model)
        yield model.total(slot.servers for slot in unlabelled) == 0
        yield from self._rows(model, added)

    def violations(self, placement: Placement) -> Iterator[str]:
        added, unlabelled = self._added(placement)
        for slot in unlabelled:
            yield f"{slot.host.name} has no {self.level}"
        yield from self._violations(added)

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        if self.level == HOST:
            return self._allows_other_host(placement, alternate)
        return primary.domain(self.level) == alternate.domain(self.level)

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.PLAN if self.level == HOST else AlternateScope.NOTHING

    def _added(self, layout: Layout) -> tuple[Added, list[Slot]]:
        """The servers that enter each domain, and the slots on unlabelled hosts."""
        level, slots = self.level, self._entering(layout)
        added = layout.tally(
            (slot.host.domain(level), slot.servers)
            for slot in slots
            if slot.host.is_labelled(level)
        )
        return added, [slot for slot in slots if not slot.host.is_labelled(level)]

    def _entering(self, layout: Layout) -> list[Slot]:
        """The slots, less those of a move within a domain, which changes nothing."""
        return [
            slot
            for slot in layout.slots_of(self.kinds)
            if not slot.kind.source
            or slot.kind.source.domain(self.level) != slot.host.domain(self.level)
        ]

    def _has_no_member(self, placement: Placement, host: Host) -> bool:
        added = placement.eventual.added(HOST, self.kinds)
        return host.name not in added and host.name not in self.occupancy.counts


class MaxServers(LimitConstraint):
    """For each d: a[d] <= max(0, N - e[d])."""

    def alternate_scope(self) -> AlternateScope:
        is_host = self.level == HOST
        return AlternateScope.NEIGHBOURS if is_host else AlternateScope.NOTHING

    def fewest_moves(self, members: Occupancy) -> int:
        return _excess(members, self.number)

    def _room(self, domain: str) -> int:
        return max(0, self.number - self.occupancy.counts[domain])

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        for domain, servers in added.items():
            yield servers <= self._room(domain)

    def _violations(self, added: Added) -> Iterator[str]:
        for domain, servers in added.items():
            if servers > self._room(domain):
                yield f"{self.level} {domain} would hold over {self.number}"

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        # Under a cap no two servers share an alternate, so the one swap that is checked
        # anyway is the worst case.
        return True


class MaxDomains(LimitConstraint):
    """The number of d outside U with a[d] > 0 is at most max(0, N - |U|)."""

    def fewest_moves(self, members: Occupancy) -> int:
        return sum(held for _, held in members.counts.most_common()[self.number :])

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        for used in self.occupancy.outcomes:
            opened = model.total(model.any(added[d]) for d in added if d not in used)
            yield opened <= max(0, self.number - len(used))

    def _violations(self, added: Added) -> Iterator[str]:
        for used in self.occupancy.outcomes:
            if len(added.keys() - used) > max(0, self.number - len(used)):
                yield f"more than {self.number} of {self.level} would be in use"

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        slots = placement.eventual.slots_of(self.kinds)
        servers: int = self.occupancy.total + sum(slot.servers for slot in slots)
        return servers <= self.number


class MinDomains(LimitConstraint):
    """The number of d outside U with a[d] > 0 is at least min(N - |U|, sum of a)."""

    def fewest_moves(self, members: Occupancy) -> int:
        return max(0, min(self.number, members.counts.total()) - len(members.counts))

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        servers = model.total(added.values())
        most = model.most(servers)
        for used in self.occupancy.outcomes:
            missing = min(self.number - len(used), most)
            if missing > 0:
                new = [d for d in added if d not in used]
                opened = model.total(model.any(added[d]) for d in new)
                enough = model.binary()
                yield opened >= missing * enough
                yield opened >= servers - most * enough

    def _violations(self, added: Added) -> Iterator[str]:
        for used in self.occupancy.outcomes:
            missing = min(self.number - len(used), sum(added.values()))
            if len(added.keys() - used) < missing:
                yield f"fewer than {self.number} of {self.level} would be in use"

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        return self._has_no_member(placement, alternate)


class EvenShare(LimitConstraint):
    """For each d with a[d] > 0: e[d] + a[d] <= ceil(n / N), for n members in all.

    In whole numbers that is N * (e[d] + a[d]) <= n + N - 1, which is linear.
    """

    def fewest_moves(self, members: Occupancy) -> int:
        return _excess(members, even_share(members.counts.total(), self.number))

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        slack = self.occupancy.total + self.number - 1
        # Written over requests, not slots, to keep each row short.
        joining = model.total(
            request.count * model.admitted(request)
            for request in model.requests
            if request.kind in self.kinds
        )
        for domain, servers in added.items():
            held: Amount = self.number * self.occupancy.counts[domain]
            if held > slack:
                held *= model.any(servers)
            yield held + self.number * servers <= slack + joining

    def _violations(self, added: Added) -> Iterator[str]:
        members = self.occupancy.total + sum(added.values())
        cap = even_share(members, self.number)
        for domain, servers in added.items():
            if self.occupancy.counts[domain] + servers > cap:
                yield f"{self.level} {domain} would hold over {cap} of {members}"

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        return self._has_no_member(placement, alternate)


class InDomains(LimitConstraint):
    """a[d] = 0 for each d that the group's stored ``in`` does not name."""

    def fewest_moves(self, members: Occupancy) -> int:
        return sum(members.counts[domain] for domain in self._outside(members.counts))

    def _outside(self, domains: Iterable[str]) -> list[str]:
        named = self.rule.domains if self.rule else ()
        return [domain for domain in domains if domain not in named]

    def _rows(self, model: Model, added: Added) -> Iterator[Row]:
        yield model.total(added[domain] for domain in self._outside(added)) == 0

    def _violations(self, added: Added) -> Iterator[str]:
        for domain in self._outside(added):
            yield f"{self.level} {domain} is not among the group's"

    def _allows_other_host(self, placement: Placement, alternate: Host) -> bool:
        return True


def _excess(members: Occupancy, cap: int) -> int:
    return sum(max(0, held - cap) for held in members.counts.values())
