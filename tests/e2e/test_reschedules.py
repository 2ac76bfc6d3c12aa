"""Nova sends a failed build or resize to an alternate without asking the scheduler."""

import pytest

from nova_holistic.decision.outcome import STILL_BUILDING
from nova_holistic.sandbox.client import HOST
from tests.e2e.api import ask
from tests.e2e.harness import (
    LIVE,
    failing,
    hosts,
    ours,
    pausing,
    rack_of,
    racks,
    statuses,
)
from tests.metering import eventually

APART_IN_A_RACK = ("host=anti-affinity", "rack=affinity")
#: Nova's default, which the sandbox turns off.
WEIGHER = {"filter_scheduler.build_failure_weight_multiplier": "1000000"}


def slow_build(cloud, *rules, steps=("build",), **options):
    """Start a server, and return its id and its host once its build is under way."""
    (key,) = cloud.start(*rules, metadata=pausing(*steps), **options)
    return key, cloud.paused(key, "build")


def decided(cloud, *rules, **options):
    """Start a server, and return its id once the scheduler has placed or held it."""
    (key,) = cloud.start(*rules, **options)
    eventually(lambda: f"[instance: {key}] " in verdicts(cloud), "a decision")
    return key


def verdicts(cloud):
    words = ("] Placed on ", "] Waiting for the build", "] Refused: ")
    return "\n".join(x for x in cloud.log.splitlines() if any(w in x for w in words))


def test_a_member_waits_for_the_host_that_is_anothers_alternate(cloud):
    cloud.only("r1-h1", "r1-h2")
    group = cloud.group()
    slow, first_host = slow_build(cloud, *APART_IN_A_RACK, group=group)
    later = decided(cloud, group=group)

    cloud.release(slow, "build", fail=True)

    rescheduled, second = servers = cloud.admin.wait([slow, later])
    assert statuses(servers) == ["ACTIVE"] * 2
    assert second[HOST] == first_host != rescheduled[HOST]


def test_a_member_does_not_wait_while_there_are_other_hosts(cloud):
    cloud.only("r1", "r2-h1")
    group = cloud.group("anti-affinity")
    slow, first_host = slow_build(cloud, group=group)

    (second,) = cloud.boot(group=group)
    cloud.release(slow, "build", fail=True)

    (rescheduled,) = cloud.admin.wait([slow])
    assert len({first_host, second[HOST], rescheduled[HOST]}) == 3
    assert rescheduled["status"] == "ACTIVE" and "Waiting for" not in verdicts(cloud)


def test_an_affinity_group_follows_its_rescheduled_first_member(cloud):
    group = cloud.group()
    slow, first_host = slow_build(cloud, "host=affinity", group=group)
    later = decided(cloud, group=group)

    cloud.release(slow, "build", fail=True)

    one, other = hosts(cloud.admin.wait([slow, later]))
    assert one == other != first_host


def test_a_rule_that_a_later_member_brings_binds_an_earlier_build(cloud):
    cloud.only("r1-h1", "r2-h1")
    group = cloud.group()
    slow, _ = slow_build(cloud, group=group)
    later = decided(cloud, "rack=anti-affinity", group=group)

    cloud.release(slow, "build", fail=True)

    assert sorted(hosts(cloud.admin.wait([slow, later]))) == ["r1-h1", "r2-h1"]


@pytest.mark.parametrize("level", ["host", "rack"])
@pytest.mark.parametrize("key", ["same_as", "different_from"])
def test_a_boot_waits_for_the_server_that_it_names(cloud, level, key):
    cloud.only("r1-h1", "r2-h1")
    slow, first_host = slow_build(cloud)
    later = decided(cloud, f"{level}:{key}={slow}")

    cloud.release(slow, "build", fail=True)

    named, naming = hosts(cloud.admin.wait([slow, later]))
    assert named != first_host and (named == naming) == (key == "same_as")


def test_a_boot_waits_for_a_server_that_is_not_yet_scheduled(cloud):
    slow, _ = slow_build(cloud)
    second = decided(cloud, f"host:same_as={slow}")
    third = decided(cloud, f"host:same_as={second}")

    cloud.release(slow, "build")

    servers = cloud.admin.wait([slow, second, third])
    assert statuses(servers) == ["ACTIVE"] * 3 and len(set(hosts(servers))) == 1


def test_a_member_between_two_hosts_still_counts_in_its_rack(cloud):
    cloud.only("r1")
    group = cloud.group()
    steps = ("build", "reschedule")
    slow, _ = slow_build(cloud, "rack=anti-affinity", group=group, steps=steps)
    cloud.release(slow, "build", fail=True)
    cloud.paused(slow, "reschedule")

    assert "holistic:rack=anti-affinity" in cloud.refused(group=group)

    cloud.release(slow, "reschedule")
    assert statuses(cloud.admin.wait([slow])) == ["ACTIVE"]


@pytest.mark.parametrize("between_hosts", [False, True])
def test_a_member_keeps_off_the_alternate_of_a_resize(cloud, between_hosts):
    group = cloud.group()
    metadata = pausing("resize", "reschedule")
    mover = cloud.put("r1-h1", "host=anti-affinity", group=group, metadata=metadata)
    with cloud.only("r1-h2", "r1-h3"):
        resize = {"resize": {"flavorRef": cloud.flavor(2)}}
        cloud.admin.compute.post(f"/servers/{mover['id']}/action", json=resize)
        first_host = cloud.paused(mover["id"], "resize")
        # So that the weighers prefer the alternate.
        cloud.fill(first_host, vcpus=4)
        if not between_hosts:
            later = decided(cloud, group=group)
        cloud.release(mover["id"], "resize", fail=True)
        cloud.paused(mover["id"], "reschedule")
        if between_hosts:
            later = decided(cloud, group=group)

        cloud.release(mover["id"], "reschedule")

        moved, second = cloud.admin.wait([mover["id"], later])
    assert (moved["status"], second["status"]) == ("VERIFY_RESIZE", "ACTIVE")
    assert second[HOST] == first_host != moved[HOST]


@pytest.mark.parametrize(
    "policy", [None, "affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
)
def test_a_failed_build_is_retried_as_under_nova(cloud, policy):
    cloud.boot(group=policy and cloud.group(policy), metadata=failing())

    assert "Rescheduling" in cloud.log


@pytest.mark.long
def test_a_move_waits_for_a_named_server_that_is_between_hosts(cloud):
    steps = ("build", "reschedule")
    with cloud.only("r3"):
        slow, _ = slow_build(cloud, "rack=affinity", group=cloud.group(), steps=steps)
    mover = cloud.put("r4-h1", f"rack:different_from={slow}")
    cloud.release(slow, "build", fail=True)
    cloud.paused(slow, "reschedule")
    cloud.only("r3", "r4-h1")

    path = f"/servers/{mover['id']}/action"
    cloud.admin.compute.post(path, json={"os-migrateLive": LIVE})
    eventually(lambda: verdicts(cloud).count(f"{mover['id']}] ") > 1, "a decision")
    cloud.release(slow, "reschedule")

    assert racks(cloud.admin.wait([slow, mover["id"]])) == {"r3": 1, "r4": 1}


def test_nobody_waits_for_a_member_that_is_forced_onto_its_host(cloud):
    group = cloud.admin.create_group("affinity")
    forced = {"availability_zone": "az1:r1-h1", "user": cloud.admin}
    slow_build(cloud, group=group, **forced)

    (second,) = cloud.boot(group=group, user=cloud.admin)

    assert second[HOST] == "r1-h1" and "Waiting for" not in verdicts(cloud)


def test_a_dry_run_takes_a_build_to_end_where_it_is(cloud):
    cloud.only("r1-h1", "r1-h2")
    group = cloud.group("anti-affinity")
    slow, _ = slow_build(cloud, group=group)

    hints = {"group": group} | ours(f"host:different_from={slow}")

    assert ask(cloud, "dry-runs", flavor=cloud.flavor(1), hints=hints)["fits"]


@pytest.mark.long
@pytest.mark.settings({"holistic.reschedule_wait": "1"})
def test_the_wait_for_a_build_is_bounded(cloud):
    cloud.only("r1-h1", "r1-h2")
    group = cloud.group()
    slow, _ = slow_build(cloud, *APART_IN_A_RACK, group=group)

    assert cloud.refused(f"host:same_as={slow}") == STILL_BUILDING
    assert cloud.refused(group=group) == STILL_BUILDING

    cloud.release(slow, "build")
    cloud.admin.wait([slow])
    cloud.boot(group=group)


@pytest.mark.long
@pytest.mark.settings(WEIGHER)
def test_no_wish_sends_a_server_to_hosts_that_fail_builds(cloud):
    """LP 1742102: the group's only unused hosts have failed builds on record."""
    broken, sound = "r3", "r4"
    broken_hosts = [f"{broken}-h{n}" for n in (1, 2, 3)]
    with cloud.only(broken):
        failed = cloud.admin.wait(cloud.start(metadata=failing(*broken_hosts)))
        assert statuses(failed) == ["ERROR"]
    group = cloud.group("soft-anti-affinity")
    cloud.put(f"{sound}-h1", "rack=soft-anti-affinity", group=group)
    cloud.only(broken, f"{sound}-h1")

    servers = cloud.boot(group=group) + cloud.boot(group=group, count=2)

    assert set(map(rack_of, hosts(servers))) == {sound}


@pytest.mark.long
@pytest.mark.settings(WEIGHER)
def test_a_member_waits_for_a_sound_host_rather_than_take_a_failing_one(cloud):
    with cloud.only("r1-h1"):
        cloud.admin.wait(cloud.start(metadata=failing()))
    cloud.only("r1-h1", "r2")
    group = cloud.group("anti-affinity")
    slow, _ = slow_build(cloud, group=group)
    later = decided(cloud, group=group)

    cloud.release(slow, "build")

    assert racks(cloud.admin.wait([slow, later])) == {"r2": 2}
