"""A pattern's roles as the requests that Nova would make of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from nova_holistic.access import NAME_DOMAIN, PolicyEnforcer
from nova_holistic.decision.admission import FORBIDDEN
from nova_holistic.decision.groups import read_groups
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.rules import IN, Mode, hint_name
from nova_holistic.patterns.pattern import Pattern, Role, RoleGroup
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.patterns import partitioning
from nova_holistic.scheduler.patterns.partitioning import Partitions
from nova_holistic.scheduler.patterns.role_ports import RolePorts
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


def build(
    worker: Worker,
    access: PolicyEnforcer,
    context: Any,
    pattern: Pattern,
    found: Mapping[str, Any],
) -> list[RoleRequest]:
    """``found`` has each role's flavor, image and ports, as the API found them."""
    has_pins = any(role.pin or role.pins for role in pattern.roles.values()) or any(
        volume.pin for _, volume in pattern.volumes()
    )
    if has_pins and not access.allows(NAME_DOMAIN, context, context.project_id):
        raise RequestError(HTTPStatus.FORBIDDEN, f"{FORBIDDEN} pin.")
    ports = RolePorts(worker.networks, access, context, pattern)

    def requests(dealt: Partitions) -> Iterator[RoleRequest]:
        groups: dict[RoleGroup, str | None] = {}
        for role in pattern.roles.values():
            fields = dict(found[role.name])
            its_ports = fields.pop("ports")
            for numbers in _alike(role, dealt):
                partition = dealt.get((role.name, numbers[0]))
                request = _request(worker, context, role, fields, numbers, partition)
                ports.add_to(request, role, its_ports)
                if role.group:
                    request.group = groups.setdefault(role.group, request.group)
                try:
                    admission.admit(worker, access, request)
                except InvalidHint as error:
                    raise pattern.fault(role.key_path, str(error)) from None
                yield RoleRequest(role, request)

    # Flavors and defaults state rules too, so only the requests show the partitions.
    parts = list(requests({}))
    dealt = _read_groups(worker, pattern, parts) if parts else {}
    return list(requests(dealt)) if dealt else parts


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
