"""Races between schedulers that share no lock, and deaths at the worst moments."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import send
from tests.e2e.harness import LIVE, SHAPE, rack_of
from tests.e2e.patterns import detail, set_quota
from tests.full.patterns.test_deploying import stacks
from tests.full.second_api import second_api
from tests.metering import eventually
from tests.patterns.helpers import link, role

__all__ = ["second_api"]

APART = [{"between": ["a", "b"], "rack": "anti-affinity"}]


def race(cloud, patterns, users, servers, **others):
    with cloud.racing(), ThreadPoolExecutor(2) as pool:
        asked = [
            pool.submit(patterns.try_hold, servers, user=u, **others) for u in users
        ]
        return sorted(each.result().status_code for each in asked)


def unheeded(call):
    """For a call whose answer will not come."""

    def run():
        with contextlib.suppress(Exception):
            call()

    threading.Thread(target=run, daemon=True).start()


def test_of_two_racing_for_the_last_room_exactly_one_wins(cloud, patterns):
    cloud.only("r1-h1", "r1-h2")

    assert race(cloud, patterns, ("demo", "other"), {"a": role(3, "large")}) == [
        200,
        409,
    ]
    assert patterns.held() == 24 and "Deciding again" in cloud.log


def test_of_two_racing_for_an_uplink_exactly_one_wins(cloud, patterns):
    cloud.label(SHAPE.hosts, uplink_mbps="150")
    cloud.only("r1", "r3")
    asked = {"links": [link("a", "b")], "rules": APART}

    assert race(
        cloud, patterns, ("demo", "other"), {"a": role(), "b": role()}, **asked
    ) == [200, 409]
    assert patterns.held() == 2


@pytest.mark.long
def test_of_two_racing_for_a_quota_exactly_one_wins(cloud, patterns, second_api):
    set_quota(cloud, instances=3)
    body = {"text": json.dumps({"servers": {"a": role(2)}}), "deploy": False}
    hold = partial(send, cloud, "demo", "POST", "/v1/patterns", json=body)
    # One process of the API lets a project make one plan at a time.
    apis = ({}, second_api(knows_threads=True))

    with cloud.racing(), ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda options: hold(**options), apis))

    assert sorted(each.status_code for each in replies) == [200, 409]


def test_a_boot_that_overtakes_a_plan_takes_the_quota(cloud, patterns):
    set_quota(cloud, cores=4)
    flavor = cloud.flavor(4)

    with cloud.racing(), ThreadPoolExecutor(1) as pool:
        holding = pool.submit(patterns.try_hold, {"a": role(4)})
        eventually(cloud.is_anyone_waiting, "the planning")
        cloud.boot(flavor=flavor)

    assert holding.result().status_code == 409 and not patterns.held()


def test_a_boot_that_is_being_scheduled_counts_against_a_hold(cloud, patterns):
    set_quota(cloud, cores=4)

    with cloud.racing():
        servers = cloud.start(vcpus=4)
        eventually(cloud.is_anyone_waiting, "the decision")
        status, reason = detail(patterns.try_hold({"a": role()}))

    assert status == 409 and "leaves 0 cores" in reason
    assert cloud.admin.wait(servers)[0]["status"] == "ACTIVE"


@pytest.mark.long
def test_of_two_moves_racing_for_an_uplink_exactly_one_wins(cloud, patterns):
    movers = []
    with cloud.only("r1"):
        for _ in range(2):
            pattern = patterns.hold({"a": role(), "b": role()}, links=[link("a", "b")])
            movers.append(patterns.boot(pattern, "a.0"))
            patterns.boot(pattern, "b.0")
    cloud.label(SHAPE.rack_hosts["r3"], uplink_mbps="150")
    cloud.only("r1-h1", "r3")
    cloud.fill("r1-h1", vcpus=16 - cloud.vcpus_used()["r1-h1"])

    with cloud.racing():
        moved = cloud.act_at_once(movers, "os-migrateLive", LIVE)

    assert sorted(rack_of(each[HOST]) for each in moved) == ["r1", "r3"]


@pytest.mark.long
def test_racing_moves_of_two_roles_stay_apart(cloud, patterns):
    with cloud.only("r1-h1", "r2-h1"):
        pattern = patterns.hold({"a": role(), "b": role()}, rules=APART)
        servers = [patterns.boot(pattern, name) for name in ("a.0", "b.0")]
    cloud.only("r3")

    with cloud.racing():
        moved = cloud.act_at_once(servers, "os-migrateLive", LIVE)

    assert [rack_of(each[HOST]) for each in moved].count("r3") == 1


def test_a_worker_that_dies_after_holding_leaks_nothing_past_the_expiry(
    cloud, patterns
):
    # The request keeps its project's turn until it times out, and no other test may
    # wait for that.
    with cloud.dying():
        unheeded(lambda: patterns.send({"a": role(3)}, user="service"))

    assert patterns.held() == 3 and not patterns.listed()
    patterns.expire()
    assert not patterns.held()


@pytest.mark.long
def test_a_worker_that_dies_after_a_swap_leaks_nothing(cloud, patterns):
    pattern = patterns.hold({"a": role()})

    with cloud.dying():
        (server,) = cloud.start(**patterns.start(pattern, "a.0"))

    assert cloud.allocation({"id": server}) and not patterns.held()
    assert cloud.admin.wait([server])[0]["status"] == "ERROR"
    eventually(patterns.held, "the hold's return")
    assert not cloud.allocation({"id": server})
    patterns.expire()
    assert not cloud.vcpus_used()


@pytest.mark.long
def test_an_api_that_dies_before_or_after_the_stack_leaks_nothing(cloud, patterns):
    failing = {"c": {"server": "a", "run": "sleep 10; false"}}
    built = patterns.send({"a": role()}, components=failing).json()
    eventually(lambda: not patterns.held() and cloud.admin.servers(), "the boot")
    with cloud.racing():
        unheeded(lambda: patterns.send({"a": role(2)}))
        eventually(cloud.is_anyone_waiting, "the planning")
        cloud.sandbox.restart_api()

    eventually(lambda: patterns.held() == 2, "the hold")
    patterns.expire()

    # Heat rolls back by itself. Its empty stack goes when the owner next looks.
    assert eventually(lambda: not cloud.vcpus_used(), "the rollback")
    eventually(
        lambda: not patterns.show(built, "demo")["stack"], "the stack's deletion"
    )
    assert not stacks(cloud) and patterns.show(built)["status"] == "FAILED"
