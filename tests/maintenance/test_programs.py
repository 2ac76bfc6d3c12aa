"""When a host counts as back, with a stand-in for Nova's list of services."""

import itertools
from unittest.mock import Mock

import pytest

from nova_holistic.live.compute_services import ComputeService
from nova_holistic.live.service import CloudError
from nova_holistic.maintenance import programs
from nova_holistic.maintenance.programs import (
    MaintenanceFailed,
    ProgramOptions,
    ProgramRunner,
)
from nova_holistic.maintenance.record import RunRecord

HOST = "../a host; rm -rf"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The service is seen in these states in turn, and stays in the last."""
    monkeypatch.setattr(programs, "POLL_SECONDS", 0.01)
    record, nova = RunRecord(tmp_path), Mock(**{"servers_on.return_value": set()})

    def start(*states, program="true"):
        answers = [
            each
            if isinstance(each, Exception)
            else {HOST: ComputeService("id", False, each[0], "", each[1])}
            for each in states
        ]
        nova.services.read.side_effect = itertools.chain(
            answers, itertools.repeat(answers[-1])
        )
        with record.locked(print) as lock:
            options = ProgramOptions(program, up_timeout=0.5)
            ProgramRunner(nova, options, record, lock, print).run([HOST])

    start.record, start.nova = record, nova
    return start


def test_a_host_is_enabled_only_after_a_new_heartbeat(run):
    run((True, "1"), (True, "1"), (False, "1"), CloudError("away"), (True, "2"))

    assert run.nova.services.read.call_count == 5 and run.record.finished == {HOST}
    run.nova.services.enable.assert_called_once_with(HOST)


def test_a_dead_service_that_nova_still_shows_as_up_is_not_back(run):
    with pytest.raises(MaintenanceFailed, match="was not up"):
        run((True, "1"))

    run.nova.services.enable.assert_not_called()


@pytest.mark.parametrize("program", ["false", "/absent"])
def test_a_failed_program_leaves_its_host_unfinished(run, program):
    with pytest.raises(MaintenanceFailed, match="stays disabled"):
        run((True, "1"), (True, "2"), program=program)

    assert (run.record.started, run.record.finished) == ({HOST}, set())


def test_no_program_runs_for_a_host_that_has_gained_a_server(run):
    run.nova.servers_on.return_value = {"late"}

    run((True, "1"), program="false")

    assert not run.record.started
