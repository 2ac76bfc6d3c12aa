"""A stand-in for Neutron, which Nova cannot do without. Servers get no ports.

It remembers the networks and subnets that it is given, for patterns to name.
"""

import uuid
from typing import Any

import webob
import webob.dec

_stored: dict[str, dict[str, dict[str, Any]]] = {"networks": {}, "subnets": {}}


@webob.dec.wsgify  # type: ignore[untyped-decorator]  # WebOb has no types.
def application(request: Any) -> Any:
    if (answer := _answer(request)) is None:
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
            for key in {"id", "name", "network_id"}.intersection(request.GET):
                listed = [x for x in listed if x.get(key) in request.GET.getall(key)]
            return {kind.replace("-", "_"): listed}
        case ("GET", "v2.0", kind, key) if key in _stored.get(kind, ()):
            return {kind[:-1]: _stored[kind][key]}
        case ("POST", "v2.0", kind) if kind in _stored:
            entry = {**request.json[kind[:-1]], "id": str(uuid.uuid4()), "subnets": []}
            _stored[kind][entry["id"]] = entry
            if network := _stored["networks"].get(entry.get("network_id", "")):
                network["subnets"].append(entry["id"])
            return {kind[:-1]: entry}
        case ("DELETE", "v2.0", kind, key) if key in _stored.get(kind, ()):
            return _stored[kind].pop(key)
    return None
