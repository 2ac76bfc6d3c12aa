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
from nova_holistic.patterns.pattern import Pattern, Role, RoleGroup
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.patterns import partitioning
from nova_holistic.scheduler.patterns.partitioning import Partitions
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

    def requests(dealt: Partitions) -> Iterator[RoleRequest]:
        groups: dict[RoleGroup, str | None] = {}
        for role in pattern.roles.values():
            fields = dict(found[role.name])
            networks = (each.get("network") for each in fields.pop("ports"))
            reaches = list(map(segments_of, filter(None, networks)))
            segments = _routed(pattern, role, reaches)
            for numbers in _alike(role, dealt):
                partition = dealt.get((role.name, numbers[0]))
                request = _request(worker, context, role, fields, numbers, partition)
                if role.group:
                    request.group = groups.setdefault(role.group, request.group)
                try:
                    admission.admit(worker, access, request)
                except InvalidHint as error:
                    raise pattern.fault(role.key_path, str(error)) from None
                keep_within(request.spec, segments)
                yield RoleRequest(role, request, segments)

    # Flavors and defaults state rules too, so only the requests show the partitions.
    parts = list(requests({}))
    dealt = _read_groups(worker, pattern, parts) if parts else {}
    return list(requests(dealt)) if dealt else parts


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


def _routed(
    pattern: Pattern, role: Role, reaches: Sequence[list[str] | None]
) -> list[list[str]]:
    """Of the segments of each of the role's networks, those that limit its hosts."""
    if None in reaches:
        cause = "cannot tell which hosts reach a routed network with only IPv6"
        raise pattern.fault(role.key_path, cause)
    for port, is_routed in zip(role.ports, reaches, strict=False):
        if is_routed and port.fixed_ips:
            cause = "cannot tell which hosts reach a subnet or address of this network"
            raise pattern.fault(port.key_path, cause)
    return list(filter(None, reaches))


def _alike(role: Role, dealt: Partitions) -> Iterable[list[int]]:
    """The numbers of the role's servers, by pin and partition."""
    alike = defaultdict(list)
    for nth in range(role.size):
        alike[repr(role.pin_of(nth)), dealt.get((role.name, nth))].append(nth)
    return alike.values()


def _request(
    worker: Worker,
    context: Any,
    role: Role,
    found: Mapping[str, Any],
    numbers: Sequence[int],
    partition: str | None,
) -> NovaRequest:
    pin = role.pin_of(numbers[0])
    stated = {
        **role.all_hints,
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
    if (group := role.group) and group.is_outside:
        stated["group"] = [group.name]
    elif group:
        fields["policy"] = group.policy.value
        if group.policy is Mode.ANTI_AFFINITY:
            fields["max_server_per_host"] = group.max_per_host
    request = specs.hypothetical(worker, context, fields)
    request.role, request.numbers = role.name, numbers
    # The pattern has the whole group, so no member is yet to come.
    request.hints = dataclasses.replace(
        request.hints, size=None, partition=partition or request.hints.partition
    )
    return request


def _read_groups(
    worker: Worker, pattern: Pattern, parts: Sequence[RoleRequest]
) -> Partitions:
    """Check each group's rules, and return the partitions of its servers."""
    requests = [each.request for each in parts]
    state = NovaState(worker, requests[0].context, requests)
    dealt: dict[tuple[str, int], str] = {}
    for members in read_groups(state, worker.settings, requests).values():
        # The cycle would refuse such a role too, but could not point to its line.
        for part in parts:
            if reason := members.merged.rejected.get(part.request):
                raise pattern.fault(part.role.key_path, reason)
        partitioning.share_flavors_rules(pattern, members)
        dealt |= partitioning.deal(state, pattern, members)
    return dealt
