"""How long Heat is given to build a pattern."""

import json

import pytest

from tests.e2e.patterns import detail
from tests.full.patterns.test_deploying import openstack
from tests.metering import eventually
from tests.patterns.helpers import role

__all__ = ["openstack"]


@pytest.mark.long
def test_heat_gets_a_day_unless_the_caller_says(cloud, patterns, openstack):
    def minutes(pattern):
        # So that the clean-up does not race with Heat's creation.
        eventually(lambda: patterns.show(pattern)["status"] == "DEPLOYED", "the stack")
        stack = cloud.demo.heat.get(f"/stacks/{pattern['stack']}").json()["stack"]
        return stack["timeout_mins"]

    held = patterns.hold({"a": role()})
    named = openstack("deploy", held["id"], "--timeout=90", "--no-wait", "-f", "json")
    status, words = detail(patterns.send({"a": role()}, options={"timeout_mins": 0}))

    assert minutes(patterns.send({"a": role()}).json()) == 24 * 60
    assert minutes(json.loads(named.stdout)) == 90
    assert status == 400 and "timeout_mins" in words
