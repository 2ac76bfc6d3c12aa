"""Groups servers into kinds: those for which Nova's filters give the same hosts."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from nova_holistic.model import hints
from nova_holistic.model.networks import Nic

_DATA = "nova_object.data"
#: These hints are about other servers.
_RELATIVE_HINTS = ("group", *hints.HOST_HINTS)
#: These fields differ between servers that were asked for alike.
_OWN_FIELDS = (
    "created_at",
    "updated_at",
    "instance_uuid",
    "request_id",
    "requester_id",
)


class KindKeys:
    """Makes the key that the servers of one kind share, from their stored specs."""

    def __init__(
        self, host_manager: Any, has_out_of_tree_filter: bool, by_segment: bool
    ) -> None:
        self._has_out_of_tree_filter = has_out_of_tree_filter
        self._by_network = by_segment or has_out_of_tree_filter
        values = {
            value
            for aggregate in list(host_manager.aggs_by_id.values())
            for key, value in aggregate.metadata.items()
            if value and key.startswith("filter_tenant_id")
        }
        self._is_named = cache(lambda project: any(project in v for v in values))

    def of_boot(self, spec: Any, nics: Sequence[Nic]) -> str:
        fields = self._fields(spec.obj_to_primitive()[_DATA], spec.project_id)
        return _digest([fields, sorted({each.network for each in nics})])

    def of_move(
        self, spec: Mapping[str, Any], server: Any, ports: Any, refusal: str | None
    ) -> str:
        """``spec`` has the stored RequestSpec's fields. ``ports`` is a NetworkInfo."""
        port_kinds = {
            json.dumps([vif["vnic_type"], _subnets(vif) if self._by_network else None])
            for vif in ports
        }
        # Only Neutron knows what such ports ask for, so the server is a kind by itself.
        own = server.uuid if ports.has_port_with_allocation() else None
        fields = self._fields(spec, server.project_id)
        return _digest([fields, sorted(port_kinds), own, refusal])

    def _fields(self, spec: Mapping[str, Any], project: str) -> list[Any]:
        names = ("flavor", "image", "pci_requests", "availability_zone", "is_bfv")
        fields = [_plain(spec.get(name)) for name in names]
        fields.append(own_hints(spec.get("scheduler_hints")))
        if self._has_out_of_tree_filter:
            return [*fields, project, spec.get("user_id")]
        # Nova treats alike all the projects that no aggregate names.
        return [*fields, project if self._is_named(project) else None]


def own_hints(stored: Mapping[str, Any] | None) -> dict[str, Any]:
    """The hints that a filter may read, without those about other servers."""
    return {
        key: value
        for key, value in (stored or {}).items()
        if key not in _RELATIVE_HINTS and not hints.is_ours(key)
    }


def _subnets(vif: Any) -> list[Any]:
    network = vif["network"] or {}
    return [network.get("id"), [each["cidr"] for each in network.get("subnets", ())]]


def _plain(primitive: Any) -> Any:
    """The data of a versioned object's primitive, without its bookkeeping."""
    if isinstance(primitive, list | tuple):
        return list(map(_plain, primitive))
    if not isinstance(primitive, dict):
        return primitive
    if _DATA in primitive:
        return {
            k: _plain(v) for k, v in primitive[_DATA].items() if k not in _OWN_FIELDS
        }
    return primitive


def _digest(fields: Any) -> str:
    text = json.dumps(fields, sort_keys=True, default=sorted)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
