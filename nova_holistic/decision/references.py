"""Turning the hints ``same_as``, ``different_from`` and ``in`` into sets of domains."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from nova_holistic.decision import locations
from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.ports import CloudState
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group
from nova_holistic.model.hints import Reference
from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import IN, RuleSource
from nova_holistic.model.typos import fold, quote_input


def to_domains(
    state: CloudState,
    request: SchedulingRequest,
    hosts: Collection[str],
    group: Group | None,
) -> Iterator[Binding]:
    """For a boot's ``in``. ``hosts`` are the names of those that it might go to."""
    stored = {rule.level for rule in group.rules if rule.key == IN} if group else ()
    for reference in request.hints.references if request.is_boot else ():
        if reference.key == IN and (level := reference.level) not in stored:
            known = hosts if level == HOST else state.domains(level)
            domains = frozenset(_named(reference, known))
            yield Binding(level, domains, True, str(reference))


def to_servers(state: CloudState, request: SchedulingRequest) -> Iterator[Binding]:
    """For ``same_as`` and ``different_from``. Raises MustWait or InvalidHint."""
    yield from to_named_servers(state, request)
    for reference in from_other_servers(state, request):
        name = f"another server's {reference}"
        yield from _beside_servers(state, request, reference, name)


def to_named_servers(
    state: CloudState, request: SchedulingRequest
) -> Iterator[Binding]:
    """For the request's own hints alone."""
    for reference in request.hints.references:
        if reference.key != IN:
            yield from _beside_servers(state, request, reference, str(reference))


def from_other_servers(
    state: CloudState, request: SchedulingRequest
) -> Iterator[Reference]:
    """Other servers' ``different_from`` that names this one, as if it named them.

    A server can only name one that exists, so these bind no boot.
    """
    if request.is_boot:
        return
    server, by_level = request.servers[0], defaultdict(list)
    for other, its in sorted(state.naming(server, request.project).items()):
        for each in its.references:
            if each.key == hints.DIFFERENT_FROM and server.lower() in each.targets:
                by_level[each.level].append(other)
    for level, others in by_level.items():
        yield Reference(level, hints.DIFFERENT_FROM, tuple(others))


def binding_servers(
    state: CloudState, request: SchedulingRequest, reference: Reference
) -> Locations:
    """Those of the servers that the hint names whose places bind the request."""
    targets = _targets(state, request, reference)
    if request.is_boot:
        for uuid, server in targets.items():
            _require_host(reference, uuid, server)
        return targets
    # A server on a host that is down will have to be evacuated, so it holds no other
    # beside it. It still keeps others away, since it may stay in its domain.
    is_apart = reference.key == hints.DIFFERENT_FROM
    return {
        uuid: server
        for uuid, server in targets.items()
        if server.host
        and uuid not in request.servers
        and (is_apart or state.is_up(server.destination or server.host))
    }


def _beside_servers(
    state: CloudState, request: SchedulingRequest, reference: Reference, name: str
) -> Iterator[Binding]:
    level, inside = reference.level, reference.key == hints.SAME_AS
    places = [
        {state.host(end).domain(level) for end in (each.host, each.destination) if end}
        for each in binding_servers(state, request, reference).values()
    ]
    if places:
        # Beside a server that is moving out of its domain, no place is safe.
        certain = [ends for ends in places if len(ends) == 1 or not inside]
        yield Binding(level, frozenset().union(*certain), inside, name, True)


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
