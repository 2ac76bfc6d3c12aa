"""A stand-in for Neutron, which Nova cannot do without.

It remembers networks, subnets and ports, and gives each port an address. Nothing is
connected to them.
"""

import ipaddress
import secrets
import threading
import uuid
from typing import Any

import webob
import webob.dec

Resource = dict[str, Any]

#: The fields that a resource has if its creator gives none.
_DEFAULTS: dict[str, Resource] = {
    "networks": {"name": "", "tenant_id": ""},
    "subnets": {"gateway_ip": None, "enable_dhcp": False},
    "ports": {
        "admin_state_up": True,
        "status": "ACTIVE",
        "device_id": "",
        "binding:vif_type": "ovs",
    },
}
_FILTERS = {"id", "name", "network_id", "device_id", "device_owner"}

_stored: dict[str, dict[str, Resource]] = {kind: {} for kind in _DEFAULTS}
#: Or two ports that are created at once could get one address.
_lock = threading.Lock()


@webob.dec.wsgify  # type: ignore[untyped-decorator]  # WebOb has no types.
def application(request: Any) -> Any:
    with _lock:
        answer = _answer(request)
    if answer is None:
        error = {"type": "NotFound", "message": "The sandbox has none.", "detail": ""}
        return webob.Response(json={"NeutronError": error}, status=404)
    return webob.Response(json=answer)


def _answer(request: Any) -> dict[str, Any] | None:
    match request.method, *request.path_info.strip("/").split("/"):
        case ("GET", "" | "v2.0"):
            link = {"rel": "self", "href": f"{request.application_url}/v2.0/"}
            return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [link]}]}
        case ("GET", "v2.0", "quotas", _):
            return {"quota": {"port": -1}}
        case ("GET", "v2.0", "auto-allocated-topology", _):
            # The openstack client asks for an automatic network unless told not to.
            return {"auto_allocated_topology": {"dry-run": "pass"}}
        case ("GET", "v2.0", "extensions"):
            return {"extensions": [{"alias": "segment", "name": "Segment"}]}
        case ("GET", "v2.0", kind):
            listed = list(_stored.get(kind, {}).values())
            for key in _FILTERS.intersection(request.GET):
                listed = [x for x in listed if x.get(key) in request.GET.getall(key)]
            return {kind.replace("-", "_"): listed}
        case ("GET", "v2.0", kind, key) if key in _stored.get(kind, ()):
            return {kind[:-1]: _stored[kind][key]}
        case ("POST", "v2.0", kind) if kind in _stored:
            return {kind[:-1]: _create(kind, request.json[kind[:-1]])}
        case ("PUT", "v2.0", kind, key) if key in _stored.get(kind, ()):
            _stored[kind][key] = _stored[kind][key] | request.json[kind[:-1]]
            return {kind[:-1]: _stored[kind][key]}
        case ("DELETE", "v2.0", kind, key) if key in _stored.get(kind, ()):
            return _stored[kind].pop(key)
    return None


def _create(kind: str, fields: Resource) -> Resource:
    entry = {**_DEFAULTS[kind], **fields, "id": str(uuid.uuid4()), "subnets": []}
    if network := _stored["networks"].get(entry.get("network_id", "")):
        if kind == "subnets":
            network["subnets"].append(entry["id"])
        else:
            entry["mac_address"] = "fa:16:3e:" + secrets.token_bytes(3).hex(":")
            entry["fixed_ips"] = _free_address(network)
    _stored[kind][entry["id"]] = entry
    return entry


def _free_address(network: Resource) -> list[dict[str, str]]:
    """Return a port's ``fixed_ips``: one address, or none if the network is full."""
    ports = [p for p in _stored["ports"].values() if p["network_id"] == network["id"]]
    taken = {each["ip_address"] for port in ports for each in port["fixed_ips"]}
    for key, subnet in _stored["subnets"].items():
        if key in network["subnets"] and "cidr" in subnet:
            for address in map(str, ipaddress.ip_network(subnet["cidr"]).hosts()):
                if address not in taken:
                    return [{"subnet_id": key, "ip_address": address}]
    return []
