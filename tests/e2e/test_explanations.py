"""Dry runs and explanations."""

import json
import os
import re

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import ask, failed, get
from tests.e2e.harness import SHAPE, rack_of

#: With the index on, what removes a host that has just gone depends on a refresh.
IS_INDEXED = os.environ.get("OS_HOLISTIC__SHORTLIST_THRESHOLD") == "0"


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
    assert stages.pop("rules") == 5 and sum(stages.values()) == 7
    assert IS_INDEXED or stages == {"placement": 6, "ComputeFilter": 1}

    found = ask(cloud, "explanations", "rack=anti-affinity", **question)
    assert {each["key"]: each["value"] for each in found["suggestions"]} == {
        "count": 2,
        "holistic:rack:max_servers": 2,
    }
    assert ask(cloud, "dry-runs", "rack:max_servers=2", **question)["fits"]


def test_a_tenant_learns_why_its_boot_failed_without_a_number(cloud):
    failure = failed(cloud, "zone=anti-affinity", group=cloud.group(), count=3)

    found = get(cloud, "demo", f"servers/{failure}/explanation")

    assert found["conflict"] == ["holistic:zone=anti-affinity"]
    assert [each["key"] for each in found["suggestions"]] == [
        "count",
        "holistic:zone:max_servers",
    ]
    assert not re.search(r"\d", json.dumps(found))
    assert get(cloud, "demo", f"servers/{failure}/locality")["locality"] is None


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


@pytest.mark.long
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
    last = [each for each in room["stages"] if each["removed"]][-1]
    assert not room["fits"] and last["left"] == 0
    assert IS_INDEXED or last["stage"] == "requested host"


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
