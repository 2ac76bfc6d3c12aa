"""A stand-in for Neutron: a cloud without networks. Nova cannot do without one."""

import json
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import application_uri


def application(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    answer = _answer(environ) if environ["REQUEST_METHOD"] == "GET" else None
    status = "200 OK"
    if answer is None:
        status = "404 Not Found"
        error = {"type": "NotFound", "message": "The sandbox has no networks."}
        answer = {"NeutronError": {**error, "detail": ""}}
    body = json.dumps(answer).encode()
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    respond(status, list(headers.items()))
    return [body]


def _answer(environ: WSGIEnvironment) -> dict[str, Any] | None:
    match environ["PATH_INFO"].strip("/").split("/"):
        case [""] | ["v2.0"]:
            link = {"rel": "self", "href": f"{application_uri(environ)}v2.0/"}
            return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [link]}]}
        case ["v2.0", "quotas", _]:
            return {"quota": {"port": -1}}
        case ["v2.0", "auto-allocated-topology", _]:
            # The openstack client asks for an automatic network unless told not to.
            return {"auto_allocated_topology": {"dry-run": "pass"}}
        case ["v2.0", collection]:
            return {collection.replace("-", "_"): []}
    return None
