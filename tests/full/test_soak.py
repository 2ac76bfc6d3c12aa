"""A short soak: a round for each fault."""

import pytest

from nova_holistic.cli.soak import table
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.soak import checker, facts, faults, runner
from nova_holistic.sandbox.soak.facts import SoakRound
from nova_holistic.sandbox.soak.observer import Observer
from tests.full.conftest import SETTINGS

OPERATIONS = 60


@pytest.fixture
def soak(full_sandbox):
    full_sandbox.restart_conductor(SETTINGS | runner.SETTINGS)
    soak = runner.Soak(full_sandbox, seed=1, progress=print)
    yield soak
    soak.clean_up()
    full_sandbox.restart_conductor(SETTINGS)


def test_faults_do_no_harm(soak):
    soak.run(OPERATIONS, with_faults=True)

    report = soak.report
    print(table({"scheduler": "holistic", "seed": 1, **report.as_json()}))
    assert len(report.outcomes) == OPERATIONS
    assert report.faults == dict.fromkeys(faults.FAULTS, 1)
    assert {outcome.kind for outcome in report.outcomes if not outcome.failure} >= {
        facts.BOOT,
        facts.EVACUATE,
    }
    assert any(outcome.tried and not outcome.failure for outcome in report.outcomes)
    assert report.findings == []
    # One kill can cost so short a run more than 5%, so go by the cause instead.
    assert len(report.failed_with_room) <= runner.AT_ONCE
    assert all(
        checker.UNANSWERED in each.failure or each.kind in facts.RULE_CHANGES
        for each in report.failed_with_room
    )


def test_the_checker_sees_harm_done_to_a_real_cloud(full_sandbox):
    admin = Client(full_sandbox.env("admin"))
    observer = Observer(admin)
    group = admin.create_group("anti-affinity")
    judge = checker.Checker(
        observer.hosts(), {group: facts.GroupRequest("anti-affinity")}
    )
    before = observer.snapshot()
    try:
        # Forcing a host is the admin's way round a policy.
        forced = {"hints": {"group": group}, "availability_zone": "az1:r1-h1"}
        servers = admin.wait(admin.boot(2, **forced))
        admin.placement.delete(f"/allocations/{servers[0]['id']}")

        findings = judge.findings(SoakRound(before, observer.snapshot()))
    finally:
        admin.delete_all()

    assert [each.kind for each in findings] == [checker.POLICY_BROKEN, checker.LOST]
