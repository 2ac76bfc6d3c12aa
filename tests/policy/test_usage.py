"""Measured use, from a real Prometheus."""

import json
import os
import time
import uuid
from argparse import Namespace

import pytest
from keystoneauth1 import fixture, loading
from oslo_config import cfg

from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.model.usage import UsageSettings
from nova_holistic.snapshot import reading
from tests.metering import eventually
from tests.rebalance.helpers import HEADROOM, hosts, server

pytestmark = pytest.mark.slow


@pytest.fixture
def ids():
    """New ones for each test, since Prometheus remembers."""
    return str(uuid.uuid4()), str(uuid.uuid4())


@pytest.fixture
def run(command, save, metering, monkeypatch, ids):
    cloud = {
        "hosts": hosts("r1-h1", "r1-h2"),
        "servers": [server(each, "r1-h1", 500, id=each) for each in ids],
    }
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def run(*words, url=metering.url):
        return command(*words, "--cloud", save(cloud), "--usage-url", url, "-f", "json")

    return run


def test_both_meters_under_either_label(run, metering, ids):
    a, b = ids

    def others():
        # As from a Ceilometer that polls less often than Prometheus scrapes.
        nanoseconds = 2e9 * int(time.monotonic())
        return (
            f'ceilometer_memory_usage{{resource_id="{b}"}} 222\n'
            f'ceilometer_cpu{{resource="{a}"}} {nanoseconds}\n'
        )

    def is_as_reported():
        rows = run(
            "policy", "query", "holistic:server_usage", "--usage-max-age", 2
        ).json["rows"]
        used = {(name, meter): amount for name, _, meter, amount in rows}
        memory = (used[a, "memory"], used[b, "memory"])
        return memory == (111, 222) and 1.8 < used[a, "cpu"] < 2.2

    metering.report({a: 111}, others)

    assert eventually(is_as_reported, "the readings", seconds=30)


@pytest.mark.parametrize(
    "group",
    ["/resource_id/{}", "", "/host/{}"],
    ids=["by server", "as older releases push", "by the operator's label"],
)
def test_the_pushgateways_readings_are_found_until_pushes_stop(
    run, metering, ids, group
):
    a, b = ids

    def used():
        words = ("policy", "query", "holistic:server_usage", "--usage-max-age", 2)
        return {(row[0], row[2]): row[3] for row in run(*words).json["rows"]}

    def push(server):
        metering.push(group.format(server), server, 111, int(2e9 * time.monotonic()))

    def is_found():
        push(a)
        now = used()
        return now[a, "memory"] == 111 and 1.8 < now[a, "cpu"] < 2.2

    def is_stale():
        # The gateway goes on serving a's last push, and b's must not freshen it.
        if group:
            push(b)
        return used() | {(b, "memory"): 0, (b, "cpu"): 0} == expected

    expected = used() | {(b, "memory"): 0, (b, "cpu"): 0}
    eventually(is_found, "the readings", seconds=30)
    eventually(is_stale, "their end", seconds=30)


@pytest.fixture
def keystone(metering):
    """Its catalog lists another region's Aetos first."""
    token = fixture.V3Token(project_id="p")
    service = token.add_service("metric-storage")
    service.add_standard_endpoints(public=f"{metering.site.url}/other", region="One")
    service.add_standard_endpoints(public=metering.url, region="Two")
    metering.site.pages["/v3/auth/tokens"] = json.dumps(token)
    return f"{metering.site.url}/v3"


def test_the_scheduler_asks_the_aetos_of_its_own_region(
    metering, keystone, ids, tmp_path, monkeypatch
):
    from nova_holistic.scheduler.policies.meters import Meters

    (tmp_path / "nova.conf").write_text(
        f"[placement]\nauth_type = v3token\nauth_url = {keystone}\ntoken = t\n"
        "region_name = Two\nvalid_interfaces = internal\n"
    )
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(tmp_path / "nova.conf")])
    loading.register_auth_conf_options(conf, "placement")
    loading.register_session_conf_options(conf, "placement")
    loading.register_adapter_conf_options(conf, "placement")
    monkeypatch.setattr(cfg, "CONF", conf)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    metering.report({ids[0]: 111})

    meters = Meters(UsageSettings("aetos"))
    meters.refresh(["memory"])

    assert meters.readings["memory"][ids[0]] == 111


def test_a_command_asks_the_aetos_of_its_own_region(
    metering, keystone, ids, save, monkeypatch
):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    variables = {"AUTH_TYPE": "v3token", "AUTH_URL": keystone, "TOKEN": "t"}
    for name, value in (variables | {"REGION_NAME": "Two"}).items():
        monkeypatch.setenv(f"OS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    metering.report({ids[0]: 111})
    inputs = Inputs(Namespace(cloud=None, os_cloud=None, usage_source="aetos"))
    inputs.settings = {}
    servers = [server("a", "r1-h1", 500, id=ids[0])]
    cloud = reading.read(save({"hosts": hosts("r1-h1"), "servers": servers}))

    inputs._measure(cloud, ["memory"])

    assert cloud.servers[0].usage == {"memory": 111}


def test_a_stale_reading_is_reported_and_moves_nothing(run, metering, ids):
    def rebalance(age):
        return run("rebalance", *HEADROOM, "--usage-max-age", age)

    metering.report(dict.fromkeys(ids, 450))
    metering.report({})
    time.sleep(1.1)

    assert len(rebalance(600).json["moves"]) == 1
    stale = rebalance(1)
    assert stale.json["moves"] == [] and "missing or stale for 2 of 2" in stale.err


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-5"])
def test_a_reading_that_cannot_be_true_is_missing(run, metering, ids, value):
    metering.report({ids[0]: 450, ids[1]: value})

    findings = run("audit", *HEADROOM).json["findings"]

    assert findings[-1]["message"].endswith(f"1 of 2 servers: {ids[1]}.")


@pytest.mark.parametrize(
    ("page", "message"),
    [(503, "answers HTTP 503"), ("<html>", "does not answer as Prometheus")],
)
def test_an_outage_is_reported_and_moves_nothing(run, metering, page, message):
    metering.site.pages["/api/v1/query"] = page

    result = run(
        "rebalance", *HEADROOM, url=f"http://me:secret@{metering.site.address}"
    )

    assert result.json["moves"] == [] and message in result.err
    assert "secret" not in result.err


def test_an_unknown_source_lists_the_plugins(run):
    result = run("audit", *HEADROOM, "--usage-source", "gnocchi")

    assert result.status == 2 and "Valid choices: aetos, prometheus" in result.err
