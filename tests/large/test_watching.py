"""The real ``nova-holistic-api`` over RabbitMQ, and the metrics of two workers."""

import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bulk.caller import SMALL
from nova_holistic.sandbox.full import programs
from tests.large.conftest import HOSTS, SCHEDULER


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.each_release
def test_the_api_explains_a_refusal_without_reading_the_cloud(cloud):
    command = [
        programs.path("nova-holistic-api"),
        f"--config-file={cloud.sandbox.nova_conf}",
    ]
    env = {"OS_HOLISTIC_API__BIND_PORT": "0"}
    flavor = cloud.caller.objects.Flavor(
        cloud.caller.context, name="f", flavorid="f", vcpus=1, memory_mb=1, root_gb=1
    )
    flavor.create()
    question = {
        "flavor": "f",
        "count": 9,
        "policy": "anti-affinity",
        "availability_zone": "az1",
    }
    question["hints"] = {"holistic:rack:in": "r1,r5", "holistic:rack:max_servers": "2"}

    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as api:
        try:
            port = next(line for line in api.stderr if "Listening on" in line).split()[
                -1
            ]
            with cloud.metered() as cost:
                url = f"http://127.0.0.1:{port}/v1/explanations"
                found = cloud.placement.session.post(url, json=question).json()
        finally:
            api.terminate()
            api.communicate(timeout=60)

    assert api.returncode == 0
    assert {each["key"]: each["value"] for each in found["suggestions"]} == {
        "count": 4,
        "holistic:rack:in": None,
        "holistic:rack:max_servers": 5,
    }
    first, *_, last = found["stages"]
    assert first["removed"] + first["left"] >= HOSTS and 60 < last["left"] <= 80
    assert not cost.whole_queries


def test_the_api_needs_its_secret(tmp_path):
    (tmp_path / "nova.conf").touch()
    command = [programs.path("nova-holistic-api"), f"--config-dir={tmp_path}"]

    result = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert result.returncode == 2 and "locality_secret" in result.stderr


@pytest.mark.long
@pytest.mark.each_release
def test_metrics_are_summed_over_workers_and_outlive_them(cloud):
    port, http = free_port(), requests.Session()
    http.trust_env = False
    cloud.configure({"scheduler.workers": "2", "holistic.metrics_port": str(port)})
    orders = [cloud.order() for _ in range(8)]
    hints = {"holistic:zone:max_servers": "1"}
    orders += [
        cloud.order(1, SMALL._replace(vcpus=99_999)),
        cloud.order(9, group=cloud.group("anti-affinity"), hints=hints),
    ]
    for order in orders:
        cloud.undo.callback(cloud.caller.release, order)
    # Each worker that tries the best host loses a claim there.
    cloud.fill_in_placement(cloud.emptiest(100))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda order: cloud.caller.call(SCHEDULER, order), orders))

    def scrape():
        families = text_string_to_metric_families(
            http.get(f"http://127.0.0.1:{port}/metrics").text
        )
        samples = (sample for family in families for sample in family.samples)
        return {
            (s.name.removeprefix("nova_holistic_"), *s.labels.values()): s.value
            for s in samples
        }

    deadline = time.monotonic() + 60
    while scrape().get(("stage_seconds_count", "wait")) != 10:
        assert time.monotonic() < deadline
        time.sleep(0.5)
    time.sleep(3)
    worker = cloud.sandbox.workers(SCHEDULER)[0]
    worker.kill()
    worker.wait(60)

    metrics = scrape()
    assert (
        metrics["requests_total", "placed"] == 8
        and metrics["batch_requests_count",] == 10
    )
    assert metrics["refusals_total", "holistic:zone:max_servers"] == 1
    assert metrics["refusals_total", "no candidates"] == 1
    assert (
        metrics["stage_seconds_sum", "claim"] > 0 and metrics["index_age_seconds",] > 0
    )
    assert (
        metrics["decisions_total", "enumeration"] >= 8
        and metrics["conflicts_total",] > 0
    )
