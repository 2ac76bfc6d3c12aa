"""A pattern's roles as the requests that Nova would make of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any, NamedTuple

from nova import exception, objects
from nova.network import neutron

from nova_holistic.access import NAME_DOMAIN, Access
from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group
from nova_holistic.model.inheritance import MemberRules, merge_rules
from nova_holistic.model.rules import Mode, spell
from nova_holistic.patterns.pattern import Pattern, Pin, Role, ServerGroup
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import specs
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError


class RoleRequest(NamedTuple):
    """Servers of one role that are interchangeable."""

    role: Role
    numbers: Sequence[int]
    #: Its servers' UUIDs are made up, and become the holds' consumers.
    ticket: NovaRequest
    group: Group | None
    #: For each routed network, the aggregates of the hosts that reach it.
    segments: Sequence[Sequence[str]]


def cast(
    worker: Worker,
    access: Access,
    context: Any,
    pattern: Pattern,
    found: Mapping[str, Any],
) -> list[RoleRequest]:
    """``found`` has each role's flavor, image and networks, as the API found them."""
    has_pins = any(role.pin or role.pins for role in pattern.roles.values()) or any(
        volume.pin for _, volume in pattern.volumes()
    )
    if has_pins and not access.allows(NAME_DOMAIN, context, context.project_id):
        raise RequestError(HTTPStatus.FORBIDDEN, f"{admission.FORBIDDEN} pin.")
    segments_of = cache(lambda network: _segments(worker, context, network))
    parts = []
    for role in pattern.roles.values():
        request = dict(found[role.name])
        reaches = list(map(segments_of, request.pop("networks")))
        if None in reaches:
            cause = "cannot tell which hosts reach a routed network with only IPv6"
            raise pattern.fault(role.trail, cause)
        for network, is_routed in zip(role.networks, reaches, strict=False):
            if is_routed and network in role.addressed:
                cause = (
                    "cannot tell which hosts reach a subnet or address of this network"
                )
                raise pattern.fault(network.trail, cause)
        segments = list(filter(None, reaches))
        for numbers, pin in _pinned(role):
            ticket = _ticket(worker, context, role, request, numbers, pin)
            try:
                admission.check_boot(worker, access, ticket)
            except InvalidHint as error:
                raise pattern.fault(role.trail, str(error)) from None
            keep_within(ticket.spec, segments)
            parts.append(RoleRequest(role, numbers, ticket, None, segments))
    groups = dict(_groups(worker, pattern, parts))
    return [part._replace(group=groups.get(part.role.group)) for part in parts]


def keep_within(spec: Any, segments: Iterable[Sequence[str]]) -> None:
    """Nova does this for a boot only if an option says so."""
    for aggregates in segments:
        if not ("requested_destination" in spec and spec.requested_destination):
            spec.requested_destination = objects.Destination()
        spec.requested_destination.require_aggregates(aggregates)


def _segments(worker: Worker, context: Any, network: str) -> list[str] | None:
    """The aggregates of its segments. None if it has several, and none is known.

    Neutron gives a segment a provider only once it has an IPv4 subnet. Nova's own
    look-up fails on any other, so here such a segment's hosts are just not used.
    """
    unknown = RequestError(
        HTTPStatus.SERVICE_UNAVAILABLE,
        "The hosts that reach a network cannot be found. Ask the operator.",
    )
    try:
        segments = set(neutron.API().get_segment_ids_for_network(context, network))
    except exception.InvalidRoutedNetworkConfiguration:
        raise unknown from None
    found = [worker.placement.labels(context, s, "aggregates") for s in segments]
    providers = [each for each in found if each.generation is not None]
    if not all(each.names for each in providers):
        raise unknown
    if len(segments) > 1 and not providers:
        return None
    return sorted(name for each in providers for name in each.names)


def _pinned(role: Role) -> Iterator[tuple[list[int], Pin]]:
    pins = [*role.pins, *[role.pin] * (role.size - len(role.pins))]
    alike = defaultdict(list)
    for nth, pin in enumerate(pins):
        alike[repr(pin)].append(nth)
    return ((numbers, pins[numbers[0]]) for numbers in alike.values())


def _ticket(
    worker: Worker,
    context: Any,
    role: Role,
    found: Mapping[str, Any],
    numbers: Sequence[int],
    pin: Pin,
) -> NovaRequest:
    stated = {
        **role.hints,
        **{spell(level, hints.IN): list(names) for level, names in pin.items()},
        # Or like roles would become one kind.
        "_part": [f"{role.name} {numbers[0]}"],
    }
    request = {
        **found,
        "count": len(numbers),
        "hints": stated,
        "boot_from_volume": role.boots_from_volume,
        **({"availability_zone": role.zone} if role.zone else {}),
    }
    if group := role.group:
        request["policy"] = group.policy.value
        if group.policy is Mode.ANTI_AFFINITY:
            request["max_server_per_host"] = group.max_per_host
    asked = specs.hypothetical(worker, context, request)
    wanted = admission.hints_of(asked.spec, worker.configuration.settings)
    # The pattern has the whole group, so no member is yet to come.
    wanted = dataclasses.replace(wanted, size=None)
    return NovaRequest(context, asked.spec, asked.servers, wanted, True, 0, None)


def _groups(
    worker: Worker, pattern: Pattern, parts: Sequence[RoleRequest]
) -> Iterator[tuple[ServerGroup | None, Group]]:
    for group in {part.role.group for part in parts if part.role.group}:
        members = [part for part in parts if part.role.group == group]
        agreement = merge_rules(
            [MemberRules(part.role, part.ticket.hints.rules) for part in members],
            worker.configuration.settings.default_rules.get(group.policy, ()),
            group.policy,
            group.max_per_host,
        )
        for part in (each for each in members if each.role in agreement.rejected):
            raise pattern.fault(part.role.trail, agreement.rejected[part.role])
        yield group, Group(group.policy, agreement.rules, (), group.max_per_host)
