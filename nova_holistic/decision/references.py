"""Turning ``same_as``, ``different_from`` and ``in`` into sets of domains."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hints import Reference
from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import RuleSource
from nova_holistic.model.typos import echo, fold
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.state.locator import (
    ServerLocation,
    ServerLocator,
    ServerState,
)
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.store.database import Database


@dataclass(frozen=True)
class Resolver:
    locator: ServerLocator
    topology: AggregateTopology
    store: Database

    def bindings(
        self, ticket: NovaRequest, hosts: Collection[str]
    ) -> Iterator[Binding]:
        """``hosts`` are the names of those that the ticket might go to."""
        for reference in ticket.hints.references:
            if reference.key != hints.IN:
                yield from self._beside_servers(ticket, reference)
            elif ticket.is_boot:
                domains = frozenset(self._named(reference, hosts))
                yield Binding(reference.level, domains, True, str(reference))

    def _beside_servers(
        self, ticket: NovaRequest, reference: Reference
    ) -> Iterator[Binding]:
        level, inside = reference.level, reference.key == hints.SAME_AS
        places = []
        for uuid, server in self._targets(ticket, reference).items():
            if ticket.is_boot:
                _require_host(reference, uuid, server)
            elif not server.host or not self._is_up(server) or uuid in ticket.servers:
                continue
            ends = filter(None, (server.host, server.destination))
            places.append({self.topology.host(end).domain(level) for end in ends})
        if places:
            # Beside a server that is moving out of its domain, no place is safe.
            certain = [ends for ends in places if len(ends) == 1 or not inside]
            yield Binding(
                level, frozenset().union(*certain), inside, str(reference), True
            )

    def _targets(
        self, ticket: NovaRequest, reference: Reference
    ) -> dict[str, ServerLocation]:
        """The servers that it names, once none can be rescheduled out of its domain."""
        project = ticket.spec.project_id
        targets = {
            uuid: server
            if server.project == project
            else ServerLocation(ServerState.GONE)
            for uuid, server in self.locator.locate(reference.targets).items()
        }
        if ticket.is_dry_run:
            return targets
        others = {u: s for u, s in targets.items() if u not in ticket.servers}
        others = reschedules.with_alternates(self.store, others)
        awaited = reschedules.may_leave_domain(others, [reference.level], self.topology)
        for uuid, server in others.items():
            is_between_hosts = server.is_building and not server.host
            if is_between_hosts or (
                ticket.is_boot and server.state is ServerState.WAITING
            ):
                awaited.add(uuid)
        if awaited:
            raise reschedules.MustWait(awaited)
        return targets

    def _is_up(self, server: ServerLocation) -> bool:
        host = server.destination or server.host or ""
        return self.locator.is_up(host)

    def _named(self, reference: Reference, hosts: Collection[str]) -> Iterator[str]:
        level = reference.level
        known = hosts if level == HOST else self.topology.names(level)
        for name in reference.targets:
            alike = (
                [name] if name in known else [e for e in known if fold(e) == fold(name)]
            )
            # A host that is no candidate may still exist, and a flavor's names are
            # not the tenant's to see.
            if not alike and level != HOST and reference.source is RuleSource.HINT:
                raise InvalidHint(f"{reference}: no {level} is named {echo(name)}.")
            yield from alike or [name]


def _require_host(reference: Reference, uuid: str, server: ServerLocation) -> None:
    if server.project is None:
        raise InvalidHint(f"{reference} names {uuid}, which is no server of yours.")
    if server.state is ServerState.UNKNOWN:
        raise InvalidHint(f"{reference} names {uuid}, whose place cannot be read now.")
    if not server.host:
        raise InvalidHint(f"{reference} names {uuid}, which has no host.")
