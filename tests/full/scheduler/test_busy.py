"""One tenant's questions must not crowd out another's, nor fill a worker's memory."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from itertools import islice

import pytest

from benchmarks import tenants
from tests.e2e.api import send
from tests.full.second_api import second_api
from tests.metering import eventually
from tests.patterns.helpers import role

__all__ = ["second_api"]

#: Inside ``cloud.racing()``, nothing that needs the solver is answered.
gated = pytest.mark.settings({"holistic.costs": "wishes,weighers,gate"}, lock="file")
OPEN = 8


def plan(cloud, user, **options):
    body = {"text": json.dumps({"servers": {"a": role(2)}})}
    return send(cloud, user, "POST", "/v1/pattern-plans", json=body, **options)


def explain(cloud, user, server):
    return send(cloud, user, "GET", f"/v1/servers/{server}/explanation")


def failure_of(cloud, user):
    client = getattr(cloud, user)
    group = client.create_group("anti-affinity")
    asked = cloud.start("zone=anti-affinity", group=group, count=3, user=client)
    return client.wait(asked)[0]["id"]


@pytest.mark.long
@gated
def test_a_flood_is_refused_and_holds_up_nobody_else(cloud):
    (server,) = cloud.boot(user=cloud.other)
    (own,) = cloud.boot()
    failures = {user: failure_of(cloud, user) for user in ("demo", "other")}
    flood = [partial(plan, cloud, "demo")] * 24
    flood += [partial(explain, cloud, "demo", failures["demo"])] * 12

    with ThreadPoolExecutor(40) as clients, cloud.racing():
        calls = [clients.submit(call) for call in flood]
        first = islice(as_completed(calls, timeout=45), len(flood) - OPEN)
        for reply in (call.result() for call in first):
            assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        others = [
            clients.submit(plan, cloud, "other"),
            clients.submit(explain, cloud, "other", failures["other"]),
        ]
        for user, method, path, body in (
            ("service", "POST", "vendordata", {"instance-id": server["id"]}),
            ("other", "GET", f"servers/{server['id']}/locality", None),
            ("demo", "GET", f"servers/{own['id']}/locality", None),
        ):
            assert send(cloud, user, method, f"/v1/{path}", json=body, timeout=45).ok

    assert [call.result().status_code for call in others] == [200, 200]
    assert Counter(call.result().status_code for call in calls)[200] == OPEN


@gated
def test_a_project_has_one_turn_through_all_processes_of_the_api(cloud, second_api):
    refusing, waiting = second_api(knows_threads=False), second_api(knows_threads=True)
    for api in (refusing, waiting):
        assert plan(cloud, "other", **api).ok

    def asked():
        return cloud.log.count("Answering the API's plan_pattern")

    with ThreadPoolExecutor(2) as clients, cloud.racing():
        first = clients.submit(plan, cloud, "demo")
        eventually(lambda: asked() == 3, "the first plan")
        second = clients.submit(plan, cloud, "demo", **waiting)
        # By then each of the four workers has turned it away.
        eventually(lambda: asked() > 3 + 4, "the second plan's tries")
        refused = plan(cloud, "demo", timeout=45, **refusing)

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert first.result().ok and second.result().ok


@pytest.mark.long
def test_a_worker_does_not_grow_with_its_plans(cloud):
    cloud.forget_settings()

    # Not sooner: the RPC pool adds a thread for each call, until it has 256.
    *_, growth = tenants.growth(cloud.sandbox, 500, 2000)

    assert growth.goal.is_met, growth
