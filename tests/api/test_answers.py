"""Answers that need a race, or a second scheduler, to come about in a cloud."""

from unittest.mock import Mock

import pytest
from nova import exception

from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.scheduler import fleet
from nova_holistic.scheduler.rpc import endpoint, groups


def test_a_group_that_is_deleted_during_a_request_gets_404():
    @endpoint.rpc_method
    def judge(self, context):
        raise exception.InstanceGroupNotFound(group_uuid="gone")

    assert judge(None, None) == {"objection": [404, "There is no such group."]}


def test_an_outage_of_placement_gets_503_and_warns_of_a_stored_change():
    @endpoint.rpc_method
    def set_rules(self, context):
        raise exception.ConsumerAllocationRetrievalFailed(consumer_uuid="a", error="")

    status, detail = set_rules(None, None)["objection"]

    assert status == 503 and "may or may not have been stored" in detail


@pytest.mark.parametrize("is_other_in_shadow", [False, True])
def test_rules_are_not_enforced_while_any_scheduler_is_in_shadow_mode(
    monkeypatch, is_other_in_shadow
):
    monkeypatch.setattr(fleet, "scheduler_hosts", lambda: ["other"])
    monkeypatch.setattr(fleet, "is_in_shadow_mode", lambda _: is_other_in_shadow)
    for name in ("read", "NovaState", "GroupState"):
        monkeypatch.setattr(groups, name, Mock())
    monkeypatch.setattr(groups, "judge", Mock(return_value=[]))
    monkeypatch.setattr(groups.group_rules, "of_group", Mock(return_value={}))
    worker = Mock(**{"configuration.mode": SchedulerMode.ACTIVE})

    assert groups.report(worker, Mock(), "db")["enforced"] is not is_other_in_shadow
