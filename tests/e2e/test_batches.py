"""Separate requests that arrive together."""

import pytest

from tests.e2e.harness import hosts, shape, statuses

WINDOW = pytest.mark.settings({"holistic.batch_window": "2"})


@pytest.mark.long
@pytest.mark.parametrize(
    ("policy", "distinct"),
    [("anti-affinity", 12), ("soft-anti-affinity", 12), ("affinity", 1)],
)
def test_a_parallel_burst_keeps_its_policy_with_no_reschedule(cloud, policy, distinct):
    servers = cloud.burst(*[cloud.later(group=cloud.group(policy))] * 12)

    assert statuses(servers) == ["ACTIVE"] * 12
    assert len(set(hosts(servers))) == distinct
    assert "Claiming resources for alternate" not in cloud.log
    assert "policy was violated" not in cloud.log


@pytest.mark.long
def test_a_burst_without_a_group_fills_exactly_the_room_there_is(cloud):
    cloud.only("r1-h1", "r2")

    servers = cloud.burst(*[cloud.later(vcpus=8)] * 10)

    assert statuses(servers) == ["ACTIVE"] * 8 + ["ERROR"] * 2
    assert set(cloud.vcpus_used().values()) == {16}


@pytest.mark.long
def test_bursts_into_different_groups_share_the_last_room(cloud):
    cloud.only("r1-h1", "r2-h1", "r3-h1", "r4-h1")
    starts = [
        cloud.later("rack=anti-affinity", group=cloud.group(), count=2, vcpus=8)
        for _ in range(4)
    ]

    servers = cloud.burst(*starts)

    placed = [servers[n : n + 2] for n in range(0, 8, 2) if hosts(servers[n : n + 2])]
    assert len(placed) >= 3
    assert all(shape(pair) == [1, 1] for pair in placed)
    assert cloud.vcpus_used().total() == 16 * len(placed)


@WINDOW
def test_mixed_flavors_are_solved_together_and_a_misfit_sinks_no_other(cloud):
    # Alone and first, the small one would take the only host that the large one fits.
    cloud.only("r1-h1", "r2-h1")
    cloud.fill("r2-h1", vcpus=8)
    group = cloud.group("anti-affinity")

    small, large, misfit = cloud.burst(
        cloud.later(group=group, vcpus=1),
        cloud.later(group=group, vcpus=16),
        cloud.later(group=group, vcpus=2, count=3),
    )[:3]

    assert hosts([small, large, misfit]) == ["r2-h1", "r1-h1"]
    assert "anti-affinity" in misfit["fault"]["message"]
    assert "by MILP, in a batch of 3" in cloud.log


@WINDOW
@pytest.mark.parametrize("rules", [[], ["zone=affinity"], ["rack=affinity"]])
@pytest.mark.long
def test_a_refused_requests_rule_does_not_bind_its_batch(cloud, rules):
    cloud.only("r1-h1", "r2-h1")
    group = cloud.group()

    doomed = cloud.start("rack=anti-affinity", group=group, count=3)
    servers = cloud.admin.wait(doomed + cloud.start(*rules, group=group, count=3))

    assert [s["status"] for s in servers] == ["ERROR"] * 3 + ["ACTIVE"] * 3


@pytest.mark.long
def test_a_member_waiting_elsewhere_is_planned_for_but_not_claimed_for(cloud):
    cloud.only("r1-h1", "r2-h1")
    cloud.fill("r2-h1", vcpus=8)
    group = cloud.group("anti-affinity")
    # Lost with a restart, this request is as one that another worker has yet to reach.
    cloud.configure({"holistic.batch_window": "30"})
    (large,) = cloud.start(group=group, vcpus=16)
    cloud.configure({})

    small = cloud.boot(group=group)

    assert hosts(small) == ["r2-h1"]
    assert not cloud.allocation({"id": large})
    cloud.demo.delete([large, small[0]["id"]])
    assert hosts(cloud.boot(group=group)) == ["r1-h1"]
