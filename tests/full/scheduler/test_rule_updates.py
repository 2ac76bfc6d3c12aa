"""Updates of a group's stored rules, racing with boots and with each other."""

import pytest

from tests.e2e.api import get, set_rules
from tests.e2e.harness import shape
from tests.e2e.test_stored_rule_routes import check_updates_at_once
from tests.full.scheduler.test_races import RACE
from tests.metering import eventually

pytestmark = pytest.mark.settings(RACE, lock="none")


@pytest.mark.long
def test_a_rule_that_is_set_between_a_boots_solve_and_its_claim(cloud):
    group = cloud.group()
    member = cloud.put("r1-h1", group=group)
    # The weighers prefer the member's rack.
    cloud.fill("r2-h1", vcpus=8)
    cloud.only("r1-h2", "r2-h1")

    with cloud.racing():
        booting = cloud.start(group=group)
        eventually(cloud.is_anyone_waiting, "the solve")
        answer = set_rules(cloud, group, "rack=anti-affinity").json()
        waiting = get(cloud, "demo", f"servers/{booting[0]}/explanation")

    assert (waiting["status"], waiting["rules"][:2]) == ("BUILD", answer["rules"])
    assert answer["rules"][1]["holds"]
    assert shape([member, *cloud.admin.wait(booting)]) == [1, 1]
    assert "Deciding again" in cloud.log


def test_updates_through_two_schedulers_lose_none_and_never_contradict(cloud):
    check_updates_at_once(cloud)
