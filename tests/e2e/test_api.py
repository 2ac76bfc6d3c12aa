"""Every route of nova-holistic-api, for every kind of caller."""

import json
import re
import subprocess
import sys
import uuid

import pytest
import requests
from openapi_spec_validator import validate

from nova_holistic.api.contract import Contract
from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import SHAPE, ours, rack_of
from tests.tools.test_hadoop_script import run as run_hadoop_script

CONTRACT = Contract()
HARDWARE = re.compile(r"\b(r[1-4]|az[12])\b")
CALLERS = ("admin", "service", "demo", "other", None)
#: The status for each of the callers. ``demo`` owns everything.
ROUTES = {
    "GET /": (200, 200, 200, 200, 200),
    "GET /v1/openapi.json": (200, 200, 200, 200, 200),
    "GET /v1/servers/{server}/locality": (200, 200, 200, 404, 401),
    "GET /v1/servers/{server}/explanation": (200, 404, 200, 404, 401),
    "GET /v1/groups/{group}/locality": (200, 200, 200, 404, 401),
    "GET /v1/groups/{group}/rules": (200, 200, 200, 404, 401),
    "POST /v1/dry-runs": (200, 403, 403, 403, 401),
    "POST /v1/explanations": (200, 403, 403, 403, 401),
    "POST /v1/vendordata": (200, 200, 403, 403, 401),
    "GET /v1/settings": (200, 200, 403, 403, 401),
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


def ask(cloud, path, *rules, user="admin", hints=(), **request):
    body = {"flavor": "small", "hints": ours(*rules) | dict(hints), **request}
    return send(cloud, user, "POST", f"/v1/{path}", json=body).json()


def failed(cloud, *rules, **options):
    servers = cloud.demo.wait(cloud.start(*rules, **options))
    assert servers[0]["status"] == "ERROR"
    return servers[0]["id"]


def test_the_document_is_valid_and_has_just_these_routes():
    validate(CONTRACT.document)
    paths = CONTRACT.document["paths"].items()
    assert {f"{m.upper()} {path}" for path, methods in paths for m in methods} == set(
        ROUTES
    )


def test_each_route_for_each_caller(cloud):
    group = cloud.group()
    (server,) = cloud.boot("zone=anti-affinity", group=group)
    failure = failed(cloud, group=group, count=2)
    bodies = {"vendordata": {"instance-id": server["id"]}}

    for route, expected in ROUTES.items():
        subject = failure if route.endswith("explanation") else server["id"]
        method, path = route.format(server=subject, group=group).split()
        body = (
            bodies.get(path.split("/")[-1], {"flavor": "small"})
            if method == "POST"
            else None
        )
        replies = [send(cloud, user, method, path, json=body) for user in CALLERS]

        assert tuple(each.status_code for each in replies) == expected, route
        for reply in replies if "vendordata" in route else replies[2:]:
            assert not HARDWARE.search(reply.text), route
        if "{" in route:
            unknown = route.format(server=uuid.uuid4(), group=uuid.uuid4()).split()
            details = {
                each.json()["errors"][0]["detail"]
                for each in (replies[3], send(cloud, "other", *unknown))
            }
            assert len(details) == 1


def test_ids_are_equal_exactly_when_the_domain_is_and_only_within_a_project(cloud):
    group = cloud.group("anti-affinity")
    servers = cloud.boot(
        "rack:max_servers=2", "rack:max_domains=2", group=group, count=4
    )
    (neighbour,) = cloud.admin.wait(cloud.admin.boot(host=servers[0][HOST]))
    zones = {h: zone for zone, hosts in SHAPE.zone_hosts.items() for h in hosts}

    real, opaque = (
        {
            m["server"]: m["locality"]
            for m in get(cloud, user, f"groups/{group}/locality")["members"]
        }
        for user in ("service", "demo")
    )

    for server in servers:
        host = server[HOST]
        labels = {"zone": zones[host], "rack": rack_of(host), "host": host}
        assert real[server["id"]] == labels | {"power": None, "failure_domain": None}
    pairs = {
        ((lv, real[s][lv]), opaque[s][lv])
        for s in real
        for lv in ("zone", "rack", "host")
    }
    assert len(pairs) == len(dict(pairs)) == len({each for _, each in pairs})
    own = get(cloud, "demo", f"servers/{servers[0]['id']}/locality")
    assert own["opaque"] and own["locality"] == opaque[servers[0]["id"]]
    foreign = send(
        cloud,
        "service",
        "POST",
        "/v1/vendordata",
        json={"instance-id": neighbour["id"]},
    )
    assert foreign.json()["locality"]["rack"] not in {each for _, each in pairs} | {
        None
    }


FETCH = """
import json, sys
from nova_holistic.sandbox.attach import attach
from nova_holistic.sandbox.control import Sandbox
attach(Sandbox(sys.argv[1]))
from nova import context, objects
from nova.api.metadata.vendordata_dynamic import DynamicVendorData
admin, joined = context.get_admin_context(), ["metadata", "system_metadata"]
server = objects.Instance.get_by_uuid(admin, sys.argv[2], joined)
print(json.dumps(DynamicVendorData(server).get()))
"""


@pytest.mark.long
def test_novas_vendordata_feeds_the_hadoop_script(cloud, tmp_path):
    servers = cloud.boot("rack=anti-affinity", group=cloud.group(), count=2, name="dn")
    fetch = [sys.executable, "-c", FETCH, cloud.sandbox.directory, servers[0]["id"]]
    source = tmp_path / "vendor_data2.json"
    source.write_bytes(subprocess.check_output(fetch))

    paths = run_hadoop_script(source, "dn-1", "dn-2").stdout.split()

    own = [
        get(cloud, "demo", f"servers/{s['id']}/locality")["locality"] for s in servers
    ]
    assert paths == ["/{zone}/{rack}".format(**each) for each in own]
    assert json.loads(source.read_text())["holistic"]["locality"] == own[0]


def test_rules_show_their_source_and_whether_they_hold(cloud):
    group, flavor = cloud.group("anti-affinity"), cloud.flavor(1, "rack:max_servers=7")
    first, second = cloud.boot(
        "rack=anti-affinity", "zone=soft-spread", group=group, flavor=flavor, count=2
    )
    cloud.label([first[HOST], second[HOST]], rack="r9")

    def rules(user):
        return {
            r["rule"]: r for r in get(cloud, user, f"groups/{group}/rules")["rules"]
        }

    assert {name: (r["source"], r["holds"]) for name, r in rules("demo").items()} == {
        "anti-affinity": ("policy", True),
        # Hosts with two racks count as a rack each.
        "holistic:rack=anti-affinity": ("hint", True),
        "holistic:rack:max_servers": ("flavor", True),
        "holistic:zone=soft-anti-affinity": ("hint", None),
    }
    assert rules("admin")["holistic:rack:max_servers=7"]["server"] == first["id"]


def test_an_admins_servers_in_a_tenants_group_break_its_rule_unseen(cloud):
    group = cloud.group("soft-affinity")
    own = cloud.put("r1-h1", group=group)
    forced = {"availability_zone": "az1:r1-h2", "user": cloud.admin}
    (foreign,) = cloud.boot("rack=anti-affinity", group=group, **forced)

    shown, full = (
        get(cloud, u, f"groups/{group}/rules")["rules"][1] for u in ("demo", "admin")
    )

    assert shown["holds"] is False and "detail" not in shown
    assert full["detail"] == "By rack, it has 2 in r1."
    guest = send(
        cloud, "service", "POST", "/v1/vendordata", json={"instance-id": own["id"]}
    )
    seen = [shown, guest.json(), get(cloud, "demo", f"groups/{group}/locality")]
    assert own["id"] in str(seen) and foreign["id"] not in str(seen)


def test_a_dry_run_heeds_the_group_and_claims_nothing(cloud):
    group = cloud.group()
    (member,) = cloud.boot("rack=anti-affinity", group=group)

    three, four = (
        ask(cloud, "dry-runs", hints={"group": group}, count=n) for n in (3, 4)
    )

    assert {*map(rack_of, three["hosts"]), rack_of(member[HOST])} == set(
        SHAPE.rack_hosts
    )
    assert three["fits"] and not four["fits"] and "rack=anti-affinity" in four["reason"]
    assert cloud.vcpus_used() == {member[HOST]: 1}
    assert (
        "Did you mean spread"
        in ask(cloud, "dry-runs", "rack=spred", policy="affinity")["reason"]
    )


def test_an_explanation_counts_stages_and_suggests_what_fits(cloud):
    cloud.lose("r1-h1")
    question = {"policy": "anti-affinity", "availability_zone": "az1", "count": 3}

    found = ask(
        cloud,
        "explanations",
        "rack:in=r1,r3",
        "rack=anti-affinity",
        "power:max_domains=9",
        **question,
    )
    assert found["conflict"] in (
        ["holistic:rack=anti-affinity"],
        ["holistic:power:max_domains=9"],
    )
    assert found["suggestions"] == []
    stages = {
        each["stage"]: each["removed"] for each in found["stages"] if each["removed"]
    }
    assert stages == {"placement": 6, "ComputeFilter": 1, "rules": 5}

    found = ask(cloud, "explanations", "rack=anti-affinity", **question)
    assert {each["key"]: each["value"] for each in found["suggestions"]} == {
        "count": 2,
        "holistic:rack:max_servers": 2,
    }
    assert ask(cloud, "dry-runs", "rack:max_servers=2", **question)["fits"]


def test_a_tenant_learns_why_its_boot_failed_without_a_number(cloud):
    failure = failed(cloud, "zone=anti-affinity", group=cloud.group(), count=3)
    (active,) = cloud.boot()

    found = get(cloud, "demo", f"servers/{failure}/explanation")

    assert found["conflict"] == ["holistic:zone=anti-affinity"]
    assert [each["key"] for each in found["suggestions"]] == [
        "count",
        "holistic:zone:max_servers",
    ]
    assert not re.search(r"\d", json.dumps(found))
    assert get(cloud, "demo", f"servers/{failure}/locality")["locality"] is None
    assert (
        send(
            cloud, "demo", "GET", f"/v1/servers/{active['id']}/explanation"
        ).status_code
        == 409
    )


def test_a_suggestion_that_overrides_a_flavor_works_for_a_real_boot(cloud):
    options = {
        "group": cloud.group(),
        "count": 3,
        "flavor": cloud.flavor(1, "zone=anti-affinity"),
    }

    found = get(cloud, "admin", f"servers/{failed(cloud, **options)}/explanation")

    hints = re.findall(r"holistic:(\S+)", found["suggestions"][1]["text"])[:2]
    assert hints == ["zone:max_servers=2", "zone=none"]
    cloud.boot(*hints, **options)


def test_the_admin_is_told_of_a_forbidden_hint_and_of_a_stranded_server(cloud):
    forbidden = failed(cloud, "rack:in=r1")
    stranded = cloud.put("r1-h1", "host=affinity", group=cloud.group())
    cloud.act(stranded, "os-resetState", {"state": "error"})
    cloud.only("r1-h1")

    policy, room = (
        get(cloud, "admin", f"servers/{s}/explanation")
        for s in (forbidden, stranded["id"])
    )

    assert policy["reason"] == "Policy does not allow you to use holistic:rack:in."
    assert not room["fits"] and room["stages"][1] == {
        "stage": "requested host",
        "removed": 1,
        "left": 0,
    }


@pytest.mark.long
@pytest.mark.settings({"scheduler.driver": "filter_scheduler"})
def test_a_stock_scheduler_gives_no_answer(cloud):
    assert send(cloud, "admin", "GET", "/v1/settings").status_code == 503


@pytest.mark.long
@pytest.mark.settings(
    {
        "scheduler.query_placement_for_image_type_support": "true",
        "DEFAULT.default_schedule_zone": "az2",
    }
)
def test_a_dry_run_heeds_novas_options(cloud):
    (host,) = ask(cloud, "dry-runs")["hosts"]

    assert host in SHAPE.zone_hosts["az2"]
    assert not ask(cloud, "dry-runs", image_properties={"disk_format": "vhdx"})["fits"]


def test_a_policy_file_opens_dry_runs_but_not_the_hardware(cloud):
    policy = cloud.sandbox.nova_conf.with_name("policy.yaml")
    policy.write_text('"holistic:dry_run": "role:member"')
    cloud.undo.callback(policy.write_text, "{}")
    foreign = cloud.other.create_group("affinity")

    assert ask(cloud, "dry-runs", user="demo") == {"fits": True, "reason": None}
    assert (
        "Policy does not allow"
        in ask(cloud, "dry-runs", "rack:in=r1", user="demo")["reason"]
    )
    for request, status in (
        ({"hints": {"group": foreign}}, 400),
        ({"project_id": "x"}, 403),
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
    assert send(cloud, "admin", "GET", "/v1/servers/x/locality").status_code == 404
    assert send(cloud, "admin", "DELETE", "/v1/settings").headers["Allow"] == "GET"
