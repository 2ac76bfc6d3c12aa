"""Calling nova-holistic-api."""

import re

import requests

from nova_holistic.api.openapi import OpenApiDocument
from nova_holistic.sandbox.client import Client
from tests.e2e.harness import ours

CONTRACT = OpenApiDocument()
HARDWARE = re.compile(r"\b(r[1-4]|az[12])\b")
CALLERS = ("admin", "service", "demo", "other", None)
#: The status for each of the callers. ``demo`` owns the pattern.
PATTERN_ROUTES = {
    "GET /v1/patterns/schema": (200, 200, 200, 200, 200),
    "POST /v1/pattern-plans": (200, 200, 200, 200, 401),
    "POST /v1/patterns": (200, 200, 200, 200, 401),
    "GET /v1/patterns": (200, 200, 200, 200, 401),
    "GET /v1/patterns/{pattern}": (200, 200, 200, 404, 401),
    "DELETE /v1/patterns/{pattern}": (200, 404, 200, 404, 401),
    "POST /v1/patterns/{pattern}/deployment": (404, 404, 200, 404, 401),
}


def send(cloud, user, method, path, **options):
    """The reply must be as the OpenAPI document says."""
    if user:
        reply = getattr(cloud, user).holistic.request(
            path, method, raise_exc=False, **options
        )
    else:
        http = requests.Session()
        http.trust_env = False
        reply = http.request(
            method, cloud.admin.holistic.get_endpoint() + path, **options
        )
    route = CONTRACT.methods(path).get(method)
    responses = route.operation["responses"] if route else {}
    response = responses.get(str(reply.status_code), {"$ref": "Error"})
    if "$ref" in response:
        response = CONTRACT.document["components"]["responses"][
            response["$ref"].split("/")[-1]
        ]
    CONTRACT.validator(response["content"]["application/json"]["schema"]).validate(
        reply.json()
    )
    assert reply.headers["X-Openstack-Request-Id"].startswith("req-")
    return reply


def get(cloud, user, path):
    reply = send(cloud, user, "GET", f"/v1/{path}")
    assert reply.ok, reply.text
    return reply.json()


def set_rules(cloud, group, *rules, user="demo"):
    body = {"rules": dict(rule.split("=", 1) for rule in rules)}
    return send(cloud, user, "PATCH", f"/v1/groups/{group}/rules", json=body)


def unset_rules(cloud, group, *keys, user="demo"):
    return send(
        cloud, user, "DELETE", f"/v1/groups/{group}/rules", params={"key": keys}
    )


def stored(cloud, group):
    """The group's stored rules, as a snapshot gets them."""
    groups = get(cloud, "admin", "settings")["stored_groups"]
    return groups[group]["rules"] if group in groups else {}


def refusal(reply):
    (error,) = reply.json()["errors"]
    return error["status"], error["detail"]


def add_reader(cloud):
    """Let ``other`` read the project of ``demo``, as the caller "reader"."""
    identity = cloud.admin.identity
    base = identity.get_endpoint().removesuffix("/").removesuffix("/v3") + "/v3"
    (role,) = identity.get(f"{base}/roles?name=reader").json()["roles"]
    project, user = (
        cloud.demo.compute.get_project_id(),
        cloud.other.compute.get_user_id(),
    )
    grant = f"{base}/projects/{project}/users/{user}/roles/{role['id']}"
    identity.put(grant)
    cloud.undo.callback(identity.delete, grant)
    cloud.reader = Client(cloud.sandbox.env("other") | {"OS_PROJECT_NAME": "demo"})


def ask(cloud, path, *rules, user="admin", hints=(), **request):
    body = {"flavor": "small", "hints": ours(*rules) | dict(hints), **request}
    return send(cloud, user, "POST", f"/v1/{path}", json=body).json()


def failed(cloud, *rules, **options):
    servers = cloud.demo.wait(cloud.start(*rules, **options))
    assert servers[0]["status"] == "ERROR"
    return servers[0]["id"]
