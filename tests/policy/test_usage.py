"""Measured use, from a real Prometheus."""

import time
import uuid

import pytest

from tests.metering import eventually
from tests.rebalance.helpers import HEADROOM, hosts, server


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
