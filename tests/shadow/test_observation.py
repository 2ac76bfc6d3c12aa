"""Nova's own scheduler, with the shadow watching it, over a fake Placement."""

from types import SimpleNamespace
from unittest import mock

import pytest
from nova import objects
from nova.scheduler import host_manager, manager

from nova_holistic.scheduler.shadow import backlog, observation, service
from nova_holistic.scheduler.shadow.findings import Dropped

objects.register_all()


def candidate(host):
    return {"allocations": {host: {"resources": {"VCPU": 1}}}, "mappings": {}}


def choose_first_host(scheduler, context, *, spec_obj, instance_uuids, **_):
    """Calls the parts, and writes on them, as Nova's ``select_destinations`` does."""
    placement = scheduler.placement_client
    requests, summaries, _ = placement.get_allocation_candidates(context, None)
    (state,) = scheduler.host_manager.get_host_states_by_uuids(context, [], spec_obj)
    for server in instance_uuids:
        placement.claim_resources(context, server, requests[0])
        state.instances[server] = spec_obj.instance_uuid = server
        state.limits["numa_topology"] = state.vcpus_used = 1
    requests.clear()
    summaries.clear()
    return [[state]]


class Scheduler:
    def __init__(self, monkeypatch):
        monkeypatch.setattr(
            manager.SchedulerManager, "select_destinations", choose_first_host
        )
        self.state = host_manager.HostState("a", "a", "cell")
        hosts = mock.Mock(get_host_states_by_uuids=lambda *_: [self.state])
        worker = mock.Mock(**{"host_manager.stock.manager.return_value": hosts})
        summaries = {"a": {"resources": {"VCPU": {"capacity": 2, "used": 1}}}}
        self.placement = mock.Mock(
            get_allocation_candidates=lambda *_: ([candidate("a")], dict(summaries), "")
        )
        self.metrics, self.judged = mock.Mock(), []
        self.compare = service.Comparison
        monkeypatch.setattr(backlog, "LEAST_AGE", 0)
        monkeypatch.setattr(service, "Comparison", self._comparison)
        self.shadow = service.Shadow(lambda: worker, None, self.metrics)

    def _comparison(self, worker, access, seen):
        self.judged.append(seen)
        return self.compare(worker, access, seen) if seen.has_failed else None

    def boot(self, *servers):
        spec = objects.RequestSpec(scheduler_hints={})
        return self.shadow.select_destinations(
            self.placement,
            None,
            SimpleNamespace(),
            spec_obj=spec,
            instance_uuids=servers or ["11111111-1111-4111-8111-111111111111"],
            return_objects=True,
        )

    def seen(self):
        self.shadow._backlog.step()
        return self.judged[-1]


@pytest.fixture
def scheduler(monkeypatch):
    return Scheduler(monkeypatch)


def test_the_shadow_keeps_the_cloud_as_it_was_before_novas_claim(scheduler):
    assert scheduler.boot() == [[scheduler.state]]

    seen = scheduler.seen()
    (state,) = seen.states
    assert (state.instances, state.limits, state.vcpus_used) == ({}, {}, 0)
    assert "instance_uuid" not in seen.spec
    assert seen.candidates.by_provider == {"a": [candidate("a")]}
    assert list(seen.candidates.summaries) == ["a"]


def test_a_failure_to_record_does_not_reach_the_boot(scheduler, monkeypatch):
    monkeypatch.setattr(observation, "_copy", mock.Mock(side_effect=MemoryError))

    assert scheduler.boot() == [[scheduler.state]]

    assert scheduler.seen().has_failed
    scheduler.metrics.shadow_dropped.assert_called_once_with(Dropped.ERROR)


def test_nothing_is_copied_while_the_queue_is_full(scheduler, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_REQUESTS", 0)
    monkeypatch.setattr(observation, "_copy", copy := mock.Mock())

    assert scheduler.boot() == [[scheduler.state]]

    copy.assert_not_called()
    scheduler.metrics.shadow_dropped.assert_called_once_with(Dropped.QUEUE_FULL)


@pytest.mark.parametrize(
    ("granted", "is_race"), [([False], True), ([True, False], False)]
)
def test_a_lost_claim_is_a_race_only_if_there_was_room(scheduler, granted, is_race):
    scheduler.placement.claim_resources.side_effect = granted

    scheduler.boot(*["11111111-1111-4111-8111-111111111111"] * len(granted))

    assert scheduler.seen().has_lost_race is is_race
