"""A pattern's roles as the requests that Nova would make of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any, NamedTuple

from nova import exception, objects
from nova.network import neutron

from nova_holistic.access import NAME_DOMAIN, PolicyEnforcer
from nova_holistic.decision.admission import FORBIDDEN
from nova_holistic.decision.groups import read_groups
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.rules import IN, Mode, hint_name
from nova_holistic.patterns.pattern import Pattern, Pin, Role, RoleGroup
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import specs
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError


class RoleRequest(NamedTuple):
    """Servers of one role that are interchangeable."""

    role: Role
    #: Its servers' UUIDs are made up, and become the holds' consumers.
    request: NovaRequest
    #: For each routed network, the aggregates of the hosts that reach it.
    segments: Sequence[Sequence[str]]


def build(
    worker: Worker,
    access: PolicyEnforcer,
    context: Any,
    pattern: Pattern,
    found: Mapping[str, Any],
) -> list[RoleRequest]:
    """``found`` has each role's flavor, image and networks, as the API found them."""
    has_pins = any(role.pin or role.pins for role in pattern.roles.values()) or any(
        volume.pin for _, volume in pattern.volumes()
    )
    if has_pins and not access.allows(NAME_DOMAIN, context, context.project_id):
        raise RequestError(HTTPStatus.FORBIDDEN, f"{FORBIDDEN} pin.")
    segments_of = cache(lambda network: _segments(worker, context, network))
    parts, groups = [], dict[RoleGroup, str | None]()
    for role in pattern.roles.values():
        fields = dict(found[role.name])
        reaches = list(map(segments_of, fields.pop("networks")))
        if None in reaches:
            cause = "cannot tell which hosts reach a routed network with only IPv6"
            raise pattern.fault(role.key_path, cause)
        for network, is_routed in zip(role.networks, reaches, strict=False):
            if is_routed and network in role.addressed:
                cause = (
                    "cannot tell which hosts reach a subnet or address of this network"
                )
                raise pattern.fault(network.key_path, cause)
        segments = list(filter(None, reaches))
        for numbers, pin in _pinned(role):
            request = _request(worker, context, role, fields, numbers, pin)
            if role.group:
                request.group = groups.setdefault(role.group, request.group)
            try:
                admission.admit(worker, access, request)
            except InvalidHint as error:
                raise pattern.fault(role.key_path, str(error)) from None
            keep_within(request.spec, segments)
            parts.append(RoleRequest(role, request, segments))
    _check_groups(worker, pattern, parts)
    return parts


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


def _request(
    worker: Worker,
    context: Any,
    role: Role,
    found: Mapping[str, Any],
    numbers: Sequence[int],
    pin: Pin,
) -> NovaRequest:
    stated = {
        **role.hints,
        **{hint_name(level, IN): list(names) for level, names in pin.items()},
        # Otherwise roles that are alike would become one kind.
        "_part": [f"{role.name} {numbers[0]}"],
    }
    fields = {
        **found,
        "count": len(numbers),
        "hints": stated,
        "boot_from_volume": role.boots_from_volume,
        **({"availability_zone": role.zone} if role.zone else {}),
    }
    if group := role.group:
        fields["policy"] = group.policy.value
        if group.policy is Mode.ANTI_AFFINITY:
            fields["max_server_per_host"] = group.max_per_host
    request = specs.hypothetical(worker, context, fields)
    request.role, request.numbers = role.name, numbers
    # The pattern has the whole group, so no member is yet to come.
    request.hints = dataclasses.replace(request.hints, size=None)
    return request


def _check_groups(
    worker: Worker, pattern: Pattern, parts: Sequence[RoleRequest]
) -> None:
    """The cycle would refuse such a role too, but could not point to its line."""
    requests = [each.request for each in parts]
    state = NovaState(worker, requests[0].context, requests)
    for members in read_groups(state, worker.settings, requests).values():
        for role, request, _ in parts:
            if reason := members.merged.rejected.get(request):
                raise pattern.fault(role.key_path, reason)
