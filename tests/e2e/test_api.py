"""Every route of nova-holistic-api, for every kind of caller."""

import json
import uuid

import pytest
from openapi_spec_validator import validate

from tests.e2e.api import CALLERS, CONTRACT, HARDWARE, PATTERN_ROUTES, ask, failed, send

#: The status for each of the callers. ``demo`` owns everything.
ROUTES = {
    "GET /": (200, 200, 200, 200, 200),
    "GET /v1/openapi.json": (200, 200, 200, 200, 200),
    "GET /v1/servers/{server}/locality": (200, 200, 200, 404, 401),
    "GET /v1/servers/{server}/explanation": (200, 404, 200, 404, 401),
    "GET /v1/groups/{group}/locality": (200, 200, 200, 404, 401),
    "GET /v1/groups/{group}/rules": (200, 200, 200, 404, 401),
    "PATCH /v1/groups/{group}/rules": (200, 403, 200, 404, 401),
    "DELETE /v1/groups/{group}/rules": (200, 403, 200, 404, 401),
    "POST /v1/dry-runs": (200, 403, 403, 403, 401),
    "POST /v1/explanations": (200, 403, 403, 403, 401),
    "POST /v1/servers/{server}/dry-runs": (200, 403, 403, 403, 401),
    "POST /v1/eligible-hosts": (200, 200, 403, 403, 401),
    "GET /v1/hypervisors": (200, 403, 403, 403, 401),
    "GET /v1/servers": (200, 403, 403, 403, 401),
    "GET /v1/groups": (200, 403, 403, 403, 401),
    "POST /v1/vendordata": (200, 200, 403, 403, 401),
    "GET /v1/settings": (200, 200, 403, 403, 401),
}


def test_the_document_is_valid_and_has_just_these_routes():
    validate(CONTRACT.document)
    paths = CONTRACT.document["paths"].items()
    assert {f"{m.upper()} {path}" for path, methods in paths for m in methods} == {
        *ROUTES,
        *PATTERN_ROUTES,
    }


def test_each_route_for_each_caller(cloud):
    group = cloud.group()
    (server,) = cloud.boot("zone=anti-affinity", group=group)
    failure = failed(cloud, group=group, count=2)
    bodies = {
        "PATCH /v1/groups/{group}/rules": {"rules": {"rack": "spread"}},
        "POST /v1/vendordata": {"instance-id": server["id"]},
        "POST /v1/servers/{server}/dry-runs": {"host": "r1-h1"},
        "POST /v1/eligible-hosts": {"servers": [server["id"]]},
    }

    for route, expected in ROUTES.items():
        subject = failure if route.endswith("explanation") else server["id"]
        method, path = route.format(server=subject, group=group).split()
        body = bodies.get(route, {"flavor": "small"} if method == "POST" else None)
        replies = [send(cloud, user, method, path, json=body) for user in CALLERS]

        assert tuple(each.status_code for each in replies) == expected, route
        for reply in replies if "vendordata" in route else replies[2:]:
            assert not HARDWARE.search(reply.text), route
        if "{" in route:
            unknown = route.format(server=uuid.uuid4(), group=uuid.uuid4()).split()
            details = {
                each.json()["errors"][0]["detail"]
                for each in (replies[3], send(cloud, "other", *unknown, json=body))
            }
            assert len(details) == 1


@pytest.mark.long
@pytest.mark.settings({"scheduler.driver": "filter_scheduler"})
def test_a_stock_scheduler_gives_no_answer(cloud):
    reply = send(cloud, "admin", "GET", "/v1/settings")

    assert reply.status_code == 503
    assert "does not support" in reply.json()["errors"][0]["detail"]


def test_a_policy_file_opens_dry_runs_but_not_the_hardware(cloud):
    policy = cloud.sandbox.nova_conf.with_name("policy.yaml")
    policy.write_text('"holistic:dry_run": "role:member"\n"holistic:list_all": "@"')
    cloud.undo.callback(policy.write_text, "{}")
    foreign = cloud.other.create_group("affinity")

    assert send(cloud, "demo", "GET", "/v1/servers").status_code == 403
    assert ask(cloud, "dry-runs", user="demo") == {"fits": True, "reason": None}
    assert (
        "Policy does not allow"
        in ask(cloud, "dry-runs", "rack:in=r1", user="demo")["reason"]
    )
    for request, status in (
        ({"hints": {"group": foreign}}, 400),
        ({"project_id": "x"}, 403),
        ({"user_id": "x"}, 403),
    ):
        assert (
            ask(cloud, "dry-runs", user="demo", **request)["errors"][0]["status"]
            == status
        )


def test_bad_requests(cloud):
    def body(**fields):
        return json.dumps({"flavor": "small", **fields})

    for data, status, words in (
        ("{", 400, "not JSON"),
        ("[" * 50_000, 400, "nested"),
        (body(flavor="\ud800"), 400, "not JSON"),
        (body(count=10**6), 400, "count"),
        (body(colour="red"), 400, "colour"),
        (body(flavor="none"), 400, "no flavor"),
        (body(availability_zone="moon"), 400, "no availability zone"),
        (body(image_properties={"hw_numa_nodes": "many"}), 400, "cannot be used"),
        (body(hints={"a": "x" * 200_000}), 413, "large"),
    ):
        (error,) = send(cloud, "admin", "POST", "/v1/dry-runs", data=data).json()[
            "errors"
        ]
        assert error["status"] == status and words in error["detail"]
    for query in ("limit=0", "limit=1001", "marker=api:x", f"marker={uuid.uuid4()}"):
        reply = send(cloud, "admin", "GET", "/v1/servers", params=query)
        assert reply.status_code == 400, query
    assert send(cloud, "admin", "GET", "/v1/servers/x/locality").status_code == 404
    assert send(cloud, "admin", "DELETE", "/v1/settings").headers["Allow"] == "GET"
