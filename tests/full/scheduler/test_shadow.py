"""Shadow mode with two schedulers, whose workers are real processes."""

import os
import signal
import time

import psutil
import pytest
import sqlalchemy

from nova_holistic.scheduler.shadow.backlog import LEAST_AGE
from tests.e2e.api import get
from tests.e2e.harness import shape
from tests.e2e.patterns import Patterns, detail
from tests.e2e.shadow import reports, write_mode
from tests.full.scheduler.conftest import ON_EVENTLET
from tests.full.scheduler.test_service import status
from tests.servers import eventually

pytestmark = pytest.mark.long


def switch(cloud, nth, mode):
    """Returns once both of that scheduler's workers are in the mode."""
    cloud.forget_settings()
    parent = psutil.Process(cloud.sandbox.scheduler_pids()[nth])
    pids = cloud.sandbox.worker_pids()
    workers = [each for each in parent.children() if each.pid in pids]
    started = cloud.log.count("Starting scheduler node")
    switched = cloud.log.count("The mode is now")
    write_mode(cloud.sandbox.scheduler_confs[nth], mode)
    os.kill(parent.pid, signal.SIGHUP)
    # Under threading the parent alone reads the options, and replaces its workers.
    cloud.await_log("The mode is now", times=switched + (3 if ON_EVENTLET else 1))
    if not ON_EVENTLET:
        assert not psutil.wait_procs(workers, timeout=300)[1]
        cloud.await_log("Starting scheduler node", times=started + 2)


@pytest.mark.each_release
def test_sighup_switches_the_schedulers_one_by_one_and_back(cloud):
    patterns = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    cloud.only("r1")

    switch(cloud, 1, "shadow")
    # Whichever scheduler answers.
    for _ in range(4):
        assert get(cloud, "admin", "settings")["shadow_schedulers"] == ["scheduler-2"]
        refusal = patterns.try_hold({"a": {"flavor": "small", "image": "blank"}})
        assert "in shadow mode" in detail(refusal)[1]
    assert status(cloud)[1]["Mode"].startswith("Shadow mode on scheduler-2 (1 of 2")

    switch(cloud, 0, "shadow")
    group = cloud.group()
    servers = cloud.burst(*[cloud.later("rack=anti-affinity", group=group)] * 4)
    assert shape(servers) == [4]

    def broken():
        return [each for each in reports(cloud.log) if "broke_rule" in each]

    eventually(lambda: len(broken()) >= 3, "the reports")

    switch(cloud, 0, "active")
    switch(cloud, 1, "active")
    assert "anti-affinity" in cloud.refused(group=group)
    assert "Mode" not in status(cloud)[1]
    assert len(broken()) == 3


@pytest.mark.settings({"holistic.mode": "shadow"})
def test_a_slow_conductor_does_not_get_the_first_of_racing_boots_reported(cloud):
    cloud.only("r1")
    boot = cloud.later("rack=anti-affinity", group=cloud.group())
    url = cloud.sandbox.database_url("nova_cell1")

    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as cell:
        cell.exec_driver_sql("LOCK TABLES instances READ")
        ids = [server for _ in range(3) for server in boot()]
        eventually(lambda: cloud.vcpus_used().total() == 3, "Nova's claims")
        time.sleep(4 * LEAST_AGE)
        assert reports(cloud.log) == []

    assert shape(cloud.admin.wait(ids)) == [3]
    eventually(lambda: len(reports(cloud.log)) >= 2, "the reports")
    assert ["broke_rule" in each for each in reports(cloud.log)] == [True, True]
