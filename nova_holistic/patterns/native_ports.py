"""A role's ``networks`` in the pattern file format."""

import ipaddress
from collections.abc import Mapping
from typing import Any

from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid, text
from nova_holistic.model.text import quoted
from nova_holistic.patterns.fields import (
    TEXT,
    Field,
    converted,
    either,
    one_or_more,
    record,
)
from nova_holistic.patterns.pattern import FixedIp, NamedResource, Port

#: Those that Heat allows, less those that need a device profile or no compute host.
_VNIC_TYPES = ("normal", "direct", "macvtap", "direct-physical", "virtio-forwarder")


def read(role: Mapping[str, Any], key_path: KeyPath) -> list[Port]:
    """``role`` has the role's fields, with ``networks`` as ``NETWORKS`` has read it."""
    ports = [
        _port(entry, (*key_path, "networks", nth))
        for nth, entry in enumerate(role.get("networks", ()))
    ]
    if role.get("security_groups") and any(port.existing for port in ports):
        cause = "an existing port keeps its own, so leave them out"
        raise Invalid(cause, *key_path, "security_groups")
    return ports


def _port(entry: Mapping[str, str], key_path: KeyPath) -> Port:
    def named(key: str) -> NamedResource | None:
        path = (*key_path, key) if len(entry) > 1 else key_path
        return NamedResource(entry[key], path) if key in entry else None

    fixed_ip = FixedIp(named("subnet"), entry.get("fixed_ip"))
    return Port(
        key_path=key_path,
        existing=named("port"),
        network=named("network"),
        fixed_ips=[fixed_ip] if any(fixed_ip) else None,
        qos_policy=named("qos_policy"),
        vnic_type=entry.get("vnic_type", _VNIC_TYPES[0]),
        is_created_by_nova=entry.keys() == {"network"},
    )


def _entry(**entry: str) -> dict[str, str]:
    if "port" in entry and len(entry) > 1:
        raise Invalid("an existing port has its own settings, so give no other", "port")
    if not entry.keys() & {"network", "port"}:
        raise Invalid("network is missing")
    return entry


def _address(value: Any) -> str:
    try:
        return str(ipaddress.ip_address(text(value)))
    except ValueError:
        raise Invalid(f"expected an IP address, not {quoted(value)}") from None


def _vnic_type(value: Any) -> str:
    if (name := text(value)) not in _VNIC_TYPES:
        raise Invalid(f"expected one of {', '.join(_VNIC_TYPES)}, not {quoted(name)}")
    return name


_ENTRY = record(
    _entry,
    network=TEXT,
    subnet=TEXT.doc("On a routed network, it keeps the server on its segment"),
    fixed_ip=Field(_address, {"type": "string"}).doc("For a role of one server"),
    qos_policy=TEXT.doc("Its minimum bandwidth and packet rate are planned and held"),
    vnic_type=Field(_vnic_type, {"enum": list(_VNIC_TYPES)}),
    port=TEXT.doc("A port that exists, for a role of one server"),
).doc(
    "A port to create on a network, or else one that exists",
    anyOf=[
        {"required": ["network"], "not": {"required": ["port"]}},
        {"required": ["port"], "maxProperties": 1},
    ],
)
NETWORKS = one_or_more(
    either(converted(TEXT, lambda name: {"network": name}), dict, _ENTRY)
).doc("Each server gets a port for each")
