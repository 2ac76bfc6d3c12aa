"""Confirming the moves of servers that need a NUMA node, with a fake scheduler."""

from collections import Counter

import pytest

from nova_holistic.live.service import CloudError
from nova_holistic.model import faults
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.confirmed_plans import RefusalFinder, confirmed_plan
from nova_holistic.rebalance.dry_runs import MoveDryRuns
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.migrations import MoveRejected
from nova_holistic.rebalance.plan import Move, PlanOptions
from nova_holistic.snapshot import eligibility, reading
from tests.rebalance.helpers import host, server


class Scheduler:
    """``room`` has the number of servers that each host has NUMA nodes for."""

    def __init__(self, room):
        self.room, self.asked = room, []

    def call(self, method, path, body):
        if self.room is None:
            raise CloudError("Forbidden", 403, "Policy does not allow it.")
        self.asked.append((path.split("/")[3], body["host"]))
        fits = len(body["after"]) < self.room.get(body["host"], 0)
        return {"fits": fits, "reason": None if fits else faults.NO_ROOM}


@pytest.fixture
def cloud_of(save):
    def make(hosts, numa, plain=()):
        servers = [server(name, "a", id=name) for name in (*numa, *plain)]
        hosts = [host(name, 9000) for name in ("a", *hosts)]
        cloud = reading.read(save({"hosts": hosts, "servers": servers}))
        answers = [
            eligibility.SchedulerAnswer([each], cloud.hosts, each.name in numa)
            for each in cloud.servers
        ]
        eligibility.record(cloud, answers)
        return cloud

    return make


def drain(cloud, scheduler):
    finder = RefusalFinder(lambda *_: None, FailureHistory())
    options = PlanOptions(drain=[("host", "a")])
    return confirmed_plan(
        cloud, PolicySet(), options, finder, MoveDryRuns(scheduler, cloud)
    )


@pytest.mark.parametrize("room", [{"c": 1, "d": 2}, dict.fromkeys("bcd", 1), {"b": 3}])
def test_each_host_is_filled_as_far_as_it_has_numa_nodes(cloud_of, room):
    scheduler = Scheduler(room)

    plan = drain(cloud_of("bcd", numa="stuv", plain="p"), scheduler)

    moved = [move.destination for move in plan.moves if move.server.name != "p"]
    assert Counter(moved) == room and len(plan.unmended) == 1
    assert not plan.left_out and "p" not in dict(scheduler.asked)


def test_a_server_that_no_host_takes_is_tried_on_only_so_many(cloud_of):
    scheduler = Scheduler({})

    plan = drain(cloud_of([f"h{n}" for n in range(30)], numa="s"), scheduler)

    assert len(scheduler.asked) == 20
    assert plan.unmended[0].reason == "s is refused by dry runs on 20 hosts"


def test_a_refusal_counts_only_for_servers_with_the_same_answer(cloud_of):
    # They differ only in what a file does not show, such as a port's PCI device.
    cloud, scheduler = cloud_of("bc", numa="st"), Scheduler({})
    s, t = cloud.servers
    answers = [([s], cloud.hosts, True), ([t], cloud.hosts[:2], True)]
    eligibility.record(cloud, [eligibility.SchedulerAnswer(*e) for e in answers])
    dry_runs = MoveDryRuns(scheduler, cloud)

    assert not dry_runs.confirm([Move(s, "a", "b")])

    assert list(dry_runs.refused_hosts) == ["s"]


def test_a_dry_run_that_is_not_allowed_is_named_as_left_out(cloud_of):
    plan = drain(cloud_of("b", numa="s"), Scheduler(None))

    assert len(plan.moves) == 1
    assert [each.message for each in plan.left_out] == [
        "No dry run confirmed NUMA and PCI fit for s. Policy does not allow it."
    ]


def test_a_move_that_waits_for_room_is_tried_again_before_it_starts(cloud_of):
    cloud, scheduler = cloud_of("bc", numa="st"), Scheduler({"c": 1})
    leaving, arriving = (
        Move(cloud.servers[0], "b", "c"),
        Move(cloud.servers[1], "a", "b"),
    )
    dry_runs = MoveDryRuns(scheduler, cloud)

    assert dry_runs.confirm([leaving, arriving])
    assert "depends on earlier moves" in dry_runs.omissions[0].message
    with pytest.raises(MoveRejected):
        dry_runs.check(arriving)
    scheduler.room["b"] = 1
    dry_runs.check(arriving)
