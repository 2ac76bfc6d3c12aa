"""The scheduler as a service: heartbeats, signals, outages and its status."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.e2e.harness import shape
from tests.full.scheduler.conftest import ON_EVENTLET

pytestmark = pytest.mark.long

SOLVE_SECONDS = 15
RPC_SECONDS = 10
SLOW = {
    "holistic.constraints": "market_split",
    "holistic.time_limit": f"{SOLVE_SECONDS}",
    # A loaded machine can take over a minute to claim for so many.
    "DEFAULT.graceful_shutdown_timeout": "600",
}


def status(cloud):
    command = [Path(sys.executable).with_name("nova-holistic"), "status", "-f", "json"]
    run = subprocess.run(
        [*command, "--config-file", cloud.sandbox.scheduler_confs[0]],
        capture_output=True,
        text=True,
    )
    checks = json.loads(run.stdout)["checks"]
    return run.returncode, {c["check"]: c["details"] for c in checks if c["result"]}


@pytest.mark.each_release
def test_status_warns_of_unlabelled_hosts_and_a_dead_lock(cloud):
    cloud.label(["r1-h1"], rack="r2")
    cloud.sandbox.stop("redis")
    cloud.undo.callback(cloud.sandbox.start, "redis")

    code, findings = status(cloud)

    assert (code, list(findings)) == (1, ["Lock backend", "Host labels"])
    assert "Without exactly one rack: r1-h1." in findings["Host labels"]


def test_an_outage_of_placement_is_ridden_out(cloud):
    group = cloud.group()
    cloud.flavor(1)
    cloud.sandbox.stop("placement")
    try:
        ids = cloud.start("rack=spread", group=group, count=2)
        cloud.await_log("Placement API service is not responding")
    finally:
        cloud.sandbox.start("placement")

    assert shape(cloud.admin.wait(ids)) == [1, 1]


@pytest.mark.each_release
def test_the_workers_run_on_the_chosen_backend(cloud):
    for pid in cloud.sandbox.worker_pids():
        has_native_threads = psutil.Process(pid).num_threads() > 1
        assert has_native_threads != ON_EVENTLET


@pytest.mark.each_release
def test_sighup_reloads_options_and_keeps_the_last_good_ones(cloud, tmp_path):
    group = cloud.group()
    cloud.boot("rack=anti-affinity", group=group, count=4)
    cloud.forget_settings()

    def reload(line, logged):
        workers = [psutil.Process(pid) for pid in cloud.sandbox.worker_pids()]
        started = cloud.log.count("Starting scheduler node")
        for conf in cloud.sandbox.scheduler_confs:
            conf.write_text(f"{conf.read_text()}\n[holistic]\n{line}\n")
        for pid in cloud.sandbox.scheduler_pids():
            os.kill(pid, signal.SIGHUP)
        # Two parents, and four workers that under threading are replaced instead.
        cloud.await_log(logged, times=6 if ON_EVENTLET else 2)
        if not ON_EVENTLET:
            assert not psutil.wait_procs(workers, timeout=300)[1]
            cloud.await_log("Starting scheduler node", times=started + 4)

    assert "anti-affinity" in cloud.refused(group=group)
    policy = tmp_path / "sizes.dl"
    policy.write_text('error(s) :- holistic:allocations(s, _, "VCPU", 7)')
    options = f"relaxed_groups = {group}\npolicy_dir = {tmp_path}"
    reload(options, "The policies are now: sizes")
    policy.write_text("error(s) :-")
    reload("costs = cheap", "Keeping the earlier policies")
    assert "Keeping the earlier [holistic] options: Unknown cost" in cloud.log
    assert "a placement policy" in cloud.refused(vcpus=7)
    assert shape(cloud.boot(group=group, count=2)) == [1, 1]


@pytest.mark.each_release
@pytest.mark.settings(SLOW)
def test_a_long_solve_keeps_its_heartbeat_and_is_drained_on_sigterm(cloud):
    """LP 1795992: a request for 1,000 servers outlasts the RPC timeout."""
    script = [sys.executable, Path(__file__).with_name("thousand.py")]
    parents = [psutil.Process(pid) for pid in cloud.sandbox.scheduler_pids()]
    workers = [psutil.Process(pid) for pid in cloud.sandbox.worker_pids()]
    cloud.forget_settings()

    with subprocess.Popen(
        [*script, cloud.sandbox.directory, str(RPC_SECONDS)], stdout=subprocess.PIPE
    ) as caller:
        cloud.await_log("Deciding on", unless=lambda: caller.poll() is not None)
        for parent in parents:
            parent.terminate()
        answer = caller.communicate()[0]

    assert caller.returncode == 0
    assert "falling back on a greedy search" in cloud.log
    held = [
        (server, node)
        for node in (provider["uuid"] for provider in cloud.providers())
        for server in cloud.admin.placement.get(
            f"/resource_providers/{node}/allocations"
        ).json()["allocations"]
    ]
    nothing = {"allocations": {}, "project_id": "project", "user_id": "user"}
    cloud.admin.placement.post(
        "/allocations", json=dict.fromkeys(dict(held), nothing), microversion="1.27"
    )
    assert sorted(held) == sorted(json.loads(answer).items())
    assert len(held) == 1000
    assert not psutil.wait_procs(workers, timeout=300)[1]


@pytest.mark.settings({"scheduler.driver": "filter_scheduler"})
def test_status_fails_while_a_stock_scheduler_is_on_the_queue(cloud):
    code, findings = status(cloud)

    assert code == 2
    assert findings["Schedulers on the queue"].startswith(
        "A stock scheduler on scheduler-1, scheduler-2 takes requests"
    )
