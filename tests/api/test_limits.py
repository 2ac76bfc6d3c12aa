"""Each project's share of the API's threads."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from nova_holistic.api import limits
from nova_holistic.api.limits import THREADS, RequestLimits
from nova_holistic.api.openapi import OpenApiDocument
from nova_holistic.wire import RequestError


def status(limited, kind, project, work=lambda: None):
    try:
        with limited.admit(kind, project):
            work()
    except RequestError as objection:
        return objection.status
    return 200


@contextlib.contextmanager
def flooding(limited, kind, projects, admitted, refusal=429):
    """Each project asks for more than it may have. Inside, the admitted are open."""
    gate, asked = threading.Event(), [*projects] * 20
    with ThreadPoolExecutor(len(asked)) as pool:
        try:
            calls = [pool.submit(status, limited, kind, p, gate.wait) for p in asked]
            refused = islice(as_completed(calls, timeout=60), len(asked) - admitted)
            assert {call.result() for call in refused} == {refusal}
            yield
        finally:
            gate.set()
    assert [call.result() for call in calls].count(200) == admitted


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(limits, "_PAUSE", 0)
    monkeypatch.setattr(limits, "_REST", 0)


def test_every_route_that_needs_a_token_has_a_limit():
    for methods in OpenApiDocument().document["paths"].values():
        for operation in methods.values():
            if operation.get("security") != []:
                assert status(RequestLimits(THREADS), operation["x-limit"], "a") == 200


@pytest.mark.parametrize(
    ("threads", "kind", "admitted"),
    [
        (THREADS, "solving", 8),
        (THREADS, "heat", 8),
        (THREADS, "reading", 16),
        (None, "solving", 1),
        (None, "reading", 4),
        (8, "solving", 1),
        (8, "heat", 1),
        (8, "reading", 4),
    ],
)
def test_a_flood_leaves_room_for_other_projects_and_kinds(threads, kind, admitted):
    limited = RequestLimits(threads)

    with flooding(limited, kind, ["a"], admitted):
        assert status(limited, kind, "b") == 200
        for other in {"solving", "heat", "reading", "none"} - {kind}:
            assert status(limited, other, "a") == 200


def test_several_floods_leave_room_for_a_project_that_has_nothing_open():
    limited = RequestLimits(THREADS)

    with (
        flooding(limited, "solving", "abc", 24),
        flooding(limited, "solving", "defgh", 5, refusal=503),
    ):
        assert status(limited, "solving", "z") == 200


def test_a_full_share_blames_no_project_and_leaves_threads_for_cheap_routes():
    limited = RequestLimits(THREADS)

    with contextlib.ExitStack() as held:
        for project in range(48):
            held.enter_context(limited.admit("solving", str(project)))

        assert status(limited, "solving", "z") == 503
        assert status(limited, "reading", "z") == 200
    assert status(limited, "solving", "z") == 200


def test_all_kinds_together_leave_threads_for_locality_and_vendordata():
    limited = RequestLimits(THREADS)

    with contextlib.ExitStack() as held:

        def fill(kind):
            for count in range(THREADS):
                try:
                    held.enter_context(limited.admit(kind, str(count)))
                except RequestError as objection:
                    assert objection.status == 503
                    return count
            return THREADS

        taken = fill("solving") + fill("heat")
        assert taken + fill("reading") == THREADS * 7 // 8
    with contextlib.ExitStack() as held:
        assert fill("heat") == 32
        for project in range(32):
            held.enter_context(limited.admit("reading", f"reader {project}"))
        assert fill("solving") == 32
        assert status(limited, "reading", "z") == 200


def test_refusals_are_not_slowed_once_half_of_the_threads_are_taken(monkeypatch):
    limited, pauses = RequestLimits(THREADS), []
    monkeypatch.setattr(limits, "_PAUSE", 1)
    monkeypatch.setattr(limits.time, "sleep", pauses.append)

    with flooding(limited, "solving", "a", 8), contextlib.ExitStack() as held:
        assert 1 in pauses
        for project in range(56):
            held.enter_context(limited.admit("reading", str(project)))
        pauses.clear()

        assert status(limited, "solving", "a") == 429
        assert pauses == []


def test_a_project_that_floods_rests_after_each_request(monkeypatch):
    monkeypatch.setattr(limits, "_REST", 10**9)
    limited = RequestLimits(None)

    assert status(limited, "solving", "a") == status(limited, "solving", "a") == 200
    with limited.admit("solving", "a"):
        assert status(limited, "solving", "a") == 429

    assert status(limited, "solving", "a") == 429
