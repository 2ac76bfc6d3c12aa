"""The ``resource_request`` that Neutron will give a port that does not exist yet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import os_resource_classes as orc
import os_traits
from oslo_utils import uuidutils

from nova_holistic.patterns.pattern import QosRule

_BANDWIDTH, _PACKET_RATE = "minimum_bandwidth", "minimum_packet_rate"
_MINIMUM = {_BANDWIDTH: "min_kbps", _PACKET_RATE: "min_kpps"}
_CLASSES = {
    (_BANDWIDTH, "egress"): orc.NET_BW_EGR_KILOBIT_PER_SEC,
    (_BANDWIDTH, "ingress"): orc.NET_BW_IGR_KILOBIT_PER_SEC,
    (_PACKET_RATE, "egress"): orc.NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC,
    (_PACKET_RATE, "ingress"): orc.NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC,
    (_PACKET_RATE, "any"): orc.NET_PACKET_RATE_KILOPACKET_PER_SEC,
}
_TUNNEL = "CUSTOM_NETWORK_TUNNEL_PROVIDER"


def rules_of(policy: Mapping[str, Any]) -> list[QosRule]:
    """Those of a policy's rules that take resources."""
    return [
        QosRule(rule["type"], rule["direction"], rule[_MINIMUM[rule["type"]]])
        for rule in policy["rules"]
        if rule["type"] in _MINIMUM
    ]


def is_valid(rule: QosRule) -> bool:
    return (rule.type, rule.direction) in _CLASSES and 0 <= rule.minimum < 2**31


def network_trait(physical_network: str | None) -> str:
    """A network on no physical network is tunnelled."""
    return _trait("PHYSNET", physical_network) if physical_network else _TUNNEL


def first_physical_network(network: Mapping[str, Any]) -> str | None:
    """Neutron takes bandwidth from the first segment's, even on a routed network."""
    first = (network.get("segments") or [network])[0]
    name: str | None = first.get("provider:physical_network")
    return name


def resource_request(
    rules: Sequence[QosRule], vnic_type: str, of_network: str | None
) -> dict[str, Any] | None:
    """``of_network`` is the ``network_trait``, if it can be known in advance."""
    if not (groups := list(_request_groups(rules, vnic_type, of_network))):
        return None
    return {"request_groups": groups, "same_subtree": [each["id"] for each in groups]}


def _request_groups(
    rules: Sequence[QosRule], vnic_type: str, of_network: str | None
) -> Iterator[dict[str, Any]]:
    # Bandwidth comes from a bridge or a device, and a packet rate from its agent.
    for kind, trait in ((_BANDWIDTH, of_network), (_PACKET_RATE, None)):
        if resources := {
            _CLASSES[rule.type, rule.direction]: rule.minimum
            for rule in rules
            if rule.type == kind
        }:
            required = filter(None, [trait, _trait("VNIC_TYPE", vnic_type)])
            yield {
                "id": uuidutils.generate_uuid(),
                "required": list(required),
                "resources": resources,
            }


def _trait(prefix: str, name: str) -> str:
    return str(os_traits.normalize_name(f"{prefix}_{name}"))
