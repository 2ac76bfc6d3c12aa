"""Two schedulers that share no lock, made to decide from the same reading."""

from pathlib import Path

import pytest

from tests.e2e.harness import LIVE, hosts, shape, statuses

RACE = {
    "holistic.costs": "wishes,weighers,rendezvous",
    "scheduler.workers": "1",
    "holistic.policy_dir": str(Path(__file__).with_name("one-giant-a-rack.dl")),
}
pytestmark = pytest.mark.settings(RACE, lock="none")


@pytest.fixture
def pair(cloud):
    """Anti-affinity members on r1-h1 and r2-h1."""
    with cloud.only("r1-h1", "r2-h1"):
        return cloud.boot(group=cloud.group("anti-affinity"), count=2)


@pytest.mark.each_release
def test_boots_under_a_rack_rule(cloud):
    boot = cloud.later("rack=anti-affinity", group=cloud.group())

    with cloud.racing():
        servers = cloud.burst(boot, boot)

    assert shape(servers) == [1, 1]
    assert "After a race" in cloud.log


@pytest.mark.parametrize(
    "hints",
    [("partition=a", "partition=b"), ("partitions=2",) * 2],
    ids=["named", "dealt"],
)
def test_boots_of_two_partitions(cloud, hints):
    group = cloud.group()
    boots = [cloud.later("rack=partition", each, group=group) for each in hints]

    with cloud.racing():
        servers = cloud.burst(*boots)

    assert shape(servers) == [1, 1]
    assert "After a race" in cloud.log


@pytest.mark.long
def test_moves_of_two_servers_of_which_one_names_the_other(cloud):
    older = cloud.put("r4-h1")
    newer = cloud.put("r3-h1", f"rack:different_from={older['id']}")
    cloud.fill("r2-h1", vcpus=8)
    cloud.only("r1-h1", "r2-h1")

    with cloud.racing():
        moved = cloud.act_at_once([older, newer], "os-migrateLive", LIVE)

    assert sorted(hosts(moved)) == ["r1-h1", "r2-h1"]
    assert "After a race" in cloud.log


def test_boots_under_a_datalog_policy(cloud):
    cloud.only("r1")

    with cloud.racing():
        servers = cloud.burst(*[cloud.later(vcpus=5)] * 2)

    assert statuses(servers) == ["ACTIVE", "ERROR"]
    assert "After a race, it adds or worsens one-giant-a-rack" in cloud.log


def test_boots_for_room_that_placement_does_not_guard(cloud):
    cloud.only("r1-h1")
    cloud.label(["r1-h1"], cpu_allocation_ratio="0.5")

    with cloud.racing():
        servers = cloud.burst(*[cloud.later(vcpus=8)] * 2)

    assert statuses(servers) == ["ACTIVE", "ERROR"]
    assert cloud.vcpus_used() == {"r1-h1": 8}


@pytest.mark.parametrize(
    ("action", "body"), [("os-migrateLive", LIVE), ("migrate", None)]
)
def test_migrations(cloud, pair, action, body):
    """LP 1821755."""
    cloud.fill("r3-h2", vcpus=8)
    cloud.only("r1-h1", "r2-h1", "r3-h1", "r3-h2")

    with cloud.racing():
        moved = cloud.act_at_once(pair, action, body)

    assert len(set(hosts(moved))) == 2
    assert all(a != b for a, b in zip(hosts(moved), hosts(pair), strict=True))
    assert [len(cloud.allocation(server)) for server in moved] == [1, 1]
    assert "After a race" in cloud.log


@pytest.mark.parametrize(
    "spare",
    [["r3-h1"], pytest.param(["r3-h1", "r4-h1"], marks=pytest.mark.long)],
    ids=["one", "two"],
)
def test_evacuations(cloud, pair, spare):
    """LP 1735407: whoever does not land keeps its source allocation."""
    cloud.only("r1-h1", "r2-h1", *spare)
    cloud.lose("r1-h1", "r2-h1")

    with cloud.racing():
        moved = cloud.act_at_once(pair, "evacuate", {})

    assert sorted(hosts(moved)) == spare
    assert cloud.vcpus_used() == dict.fromkeys(["r1-h1", "r2-h1", *spare], 1)
    assert "After a race" in cloud.log


@pytest.mark.settings(RACE | {"filter_scheduler.host_subset_size": "12"}, lock="none")
def test_boots_into_an_empty_affinity_group(cloud):
    """LP 1423648, with weighers that choose among equal hosts at random."""
    with cloud.racing():
        servers = cloud.burst(*[cloud.later(group=cloud.group("affinity"))] * 2)

    assert statuses(servers) == ["ACTIVE"] * 2
    assert len(set(hosts(servers))) == 1


@pytest.mark.long
@pytest.mark.settings(RACE, lock="redis")
def test_a_shared_lock_saves_the_retry_and_its_death_breaks_no_rule(cloud):
    def boot_pair():
        return cloud.burst(
            *[cloud.later("rack=anti-affinity", group=cloud.group())] * 2
        )

    assert shape(boot_pair()) == [1, 1]
    assert "After a race" not in cloud.log

    cloud.sandbox.stop("redis")
    cloud.undo.callback(cloud.sandbox.start, "redis")
    with cloud.racing():
        assert shape(boot_pair()) == [1, 1]
    assert "Cannot take a lock" in cloud.log
    assert "After a race" in cloud.log
