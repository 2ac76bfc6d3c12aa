"""Where servers are and whether their rules hold, as each caller sees it."""

import json
import subprocess
import sys

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import get, send
from tests.e2e.harness import SHAPE, rack_of
from tests.tools.test_hadoop_script import run as run_hadoop_script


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
        # Hosts with two racks are unlabelled, and may well be in one.
        "holistic:rack=anti-affinity": ("hint", None),
        "holistic:rack:max_servers": ("flavor", None),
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
