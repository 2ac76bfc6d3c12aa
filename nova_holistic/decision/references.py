"""Turning the hints ``same_as``, ``different_from`` and ``in`` into sets of domains."""

from collections.abc import Collection, Iterator

from nova_holistic.decision import locations
from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.ports import CloudState
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hints import Reference
from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import RuleSource
from nova_holistic.model.typos import fold, quote_input


def bindings(
    state: CloudState, request: SchedulingRequest, hosts: Collection[str]
) -> Iterator[Binding]:
    """``hosts`` are the names of those that the request might go to."""
    for reference in request.hints.references:
        if reference.key != hints.IN:
            yield from _beside_servers(state, request, reference)
        elif request.is_boot:
            level = reference.level
            known = hosts if level == HOST else state.domains(level)
            domains = frozenset(_named(reference, known))
            yield Binding(level, domains, True, str(reference))


def binding_servers(
    state: CloudState, request: SchedulingRequest, reference: Reference
) -> Locations:
    """Those of the servers that the hint names whose places bind the request."""
    targets = _targets(state, request, reference)
    if request.is_boot:
        for uuid, server in targets.items():
            _require_host(reference, uuid, server)
        return targets
    # A server on a host that is down will have to be evacuated, so it binds no move.
    return {
        uuid: server
        for uuid, server in targets.items()
        if server.host
        and uuid not in request.servers
        and state.is_up(server.destination or server.host)
    }


def _beside_servers(
    state: CloudState, request: SchedulingRequest, reference: Reference
) -> Iterator[Binding]:
    level, inside = reference.level, reference.key == hints.SAME_AS
    places = [
        {state.host(end).domain(level) for end in (each.host, each.destination) if end}
        for each in binding_servers(state, request, reference).values()
    ]
    if places:
        # Beside a server that is moving out of its domain, no place is safe.
        certain = [ends for ends in places if len(ends) == 1 or not inside]
        yield Binding(level, frozenset().union(*certain), inside, str(reference), True)


def _targets(
    state: CloudState, request: SchedulingRequest, reference: Reference
) -> Locations:
    """The servers that it names, once none can be rescheduled out of its domain."""
    missing = ServerLocation(ServerState.GONE)
    targets = {
        uuid: server if server.project == request.project else missing
        for uuid, server in state.locate(reference.targets).items()
    }
    others = state.with_alternates(
        {uuid: each for uuid, each in targets.items() if uuid not in request.servers}
    )
    awaited = locations.may_leave_domain(others, [reference.level], state.host)
    for uuid, server in others.items():
        is_between_hosts = server.is_building and not server.host
        is_unscheduled = server.state is ServerState.WAITING
        if is_between_hosts or (request.is_boot and is_unscheduled):
            awaited.add(uuid)
    if awaited:
        raise locations.MustWait(awaited)
    return targets


def _named(reference: Reference, known: Collection[str]) -> Iterator[str]:
    level = reference.level
    for name in reference.targets:
        alike = [name] if name in known else [k for k in known if fold(k) == fold(name)]
        # A host that is no candidate may still exist, and a flavor's names are not
        # the tenant's to see.
        if not alike and level != HOST and reference.source is RuleSource.HINT:
            raise InvalidHint(f"{reference}: no {level} is named {quote_input(name)}.")
        yield from alike or [name]


def _require_host(reference: Reference, uuid: str, server: ServerLocation) -> None:
    if server.project is None:
        raise InvalidHint(f"{reference} names {uuid}, which is no server of yours.")
    if server.state is ServerState.UNKNOWN:
        raise InvalidHint(f"{reference} names {uuid}, whose place cannot be read now.")
    if not server.host:
        raise InvalidHint(f"{reference} names {uuid}, which has no host.")
