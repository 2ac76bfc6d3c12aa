"""The shortlist must hold the hosts that Nova's build failure weigher prefers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.bulk.caller import SMALL
from tests.large.conftest import SCHEDULER
from tests.metering import eventually
from tests.patterns.helpers import link, role

WAITING = "Waiting for the build"
SOUND = ("h5", "h6", "h1500")
SET_FAILURES = (
    "UPDATE compute_nodes SET stats = JSON_SET(stats, '$.failed_builds', '{}') "
    "WHERE host NOT IN %s"
)


@pytest.fixture(scope="module")
def cloud(large_cloud):
    """All hosts but three have a failed build on record, and the index knows it."""
    large_cloud.rows.run(SET_FAILURES.format(1), SOUND)
    large_cloud.configure({}, afresh=True)
    yield large_cloud
    large_cloud.rows.run(SET_FAILURES.format(0), SOUND)
    large_cloud.forget_settings()


@pytest.fixture(autouse=True)
def released(cloud):
    with cloud.undo:
        yield


@pytest.mark.parametrize("wish", ["soft-spread", "soft-affinity"])
def test_a_wish_gives_way_to_sound_hosts(cloud, wish):
    group, hints = cloud.group("soft-anti-affinity"), {"holistic:rack": wish}

    hosts = [cloud.boot(count, group=group, hints=hints) for count in (3, 1, 2)]

    assert {host for each in hosts for host in each} <= set(SOUND)


def test_a_member_waits_for_a_sound_host_that_is_anothers_alternate(cloud):
    group = cloud.group("anti-affinity")
    first, second = cloud.order(group=group), cloud.order(group=group)
    outcome = cloud.call(first)
    assert {each.service_host for each in outcome.selections[0]} == set(SOUND)

    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(cloud.caller.call, SCHEDULER, second)
        eventually(lambda: later.done() or cloud.logged(WAITING), "a decision")
        cloud.caller.build(first, outcome)
    cloud.undo.callback(cloud.caller.release, second)

    assert set(later.result().hosts) < set(SOUND)


def test_traffic_gives_way_to_sound_hosts(cloud):
    cloud.caller.flavor("sound", SMALL)
    apart = role(3, flavor="sound", rules={"host": "anti-affinity"})
    document = {
        "servers": {"a": apart, "b": role(2, flavor="sound")},
        "links": [link("a", "b")],
    }

    found = cloud.caller.ask_about_pattern(SCHEDULER, "plan_pattern", document)

    assert {server["locality"]["host"] for server in found["servers"]} == set(SOUND)
