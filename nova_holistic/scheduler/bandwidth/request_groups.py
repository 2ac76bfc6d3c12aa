"""Giving one server an allocation request that was found for another like it.

Neutron gives each port's request groups ids of their own, and Nova uses those as the
groups' suffixes. From an allocation request's ``mappings``, Nova then tells Neutron
which provider each port must bind to. So the mappings must have the ids of the very
server that gets them. Groups correspond by position: Nova lists them in the order of
the server's ports, and then its PCI devices.
"""

from collections.abc import Mapping, Sequence
from typing import Any


def of(spec: Any) -> Sequence[Any]:
    """The RequestGroups that do not come from the flavor's extra specs."""
    return ("requested_resources" in spec and spec.requested_resources) or ()


def requesters(spec: Any) -> list[str]:
    return [group.requester_id for group in of(spec)]


def port_ids(spec: Any) -> list[str]:
    networks = ("requested_networks" in spec and spec.requested_networks) or ()
    return [each.port_id for each in networks if "port_id" in each and each.port_id]


def has_guarantees(spec: Any) -> bool:
    """Whether one of its ports asks Placement for bandwidth or a packet rate."""
    return any(name.startswith("NET_") for g in of(spec) for name in g.resources)


def renamed(
    allocation_request: Mapping[str, Any], old: Sequence[str], new: Sequence[str]
) -> dict[str, Any]:
    """The same allocation request, mapped for the requesters ``new``."""
    if not old:
        return dict(allocation_request)
    names = dict(zip(old, new, strict=True))
    mappings = allocation_request["mappings"].items()
    return {**allocation_request, "mappings": {names.get(k, k): v for k, v in mappings}}
