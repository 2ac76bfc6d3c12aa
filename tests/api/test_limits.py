"""Each project's share of the API's threads."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from nova_holistic.api import limits
from nova_holistic.api.contract import Contract
from nova_holistic.api.limits import THREADS, Limits
from nova_holistic.wire import Objection


def status(limited, kind, project, work=lambda: None):
    try:
        with limited.turn(kind, project):
            work()
    except Objection as objection:
        return objection.status
    return 200


@contextlib.contextmanager
def flooding(limited, kind, projects, admitted):
    """Each project asks for more than it may have. Inside, the admitted are open."""
    gate, asked = threading.Event(), [*projects] * 20
    with ThreadPoolExecutor(len(asked)) as pool:
        try:
            calls = [pool.submit(status, limited, kind, p, gate.wait) for p in asked]
            refused = islice(as_completed(calls, timeout=60), len(asked) - admitted)
            assert {call.result() for call in refused} == {429}
            yield
        finally:
            gate.set()
    assert [call.result() for call in calls].count(200) == admitted


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(limits, "_PAUSE", 0)
    monkeypatch.setattr(limits, "_REST", 0)


def test_every_route_that_needs_a_token_has_a_limit():
    for methods in Contract().document["paths"].values():
        for operation in methods.values():
            if operation.get("security") != []:
                assert status(Limits(THREADS), operation["x-limit"], "a") == 200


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
    limited = Limits(threads)

    with flooding(limited, kind, ["a"], admitted):
        assert status(limited, kind, "b") == 200
        for other in {"solving", "heat", "reading", "none"} - {kind}:
            assert status(limited, other, "a") == 200


def test_several_floods_leave_room_for_a_project_that_has_nothing_open():
    limited = Limits(THREADS)

    with (
        flooding(limited, "solving", "abc", 24),
        flooding(limited, "solving", "defgh", 5),
    ):
        assert status(limited, "solving", "z") == 200


def test_a_full_share_blames_no_project_and_leaves_threads_for_cheap_routes():
    limited = Limits(THREADS)

    with contextlib.ExitStack() as held:
        for project in range(48):
            held.enter_context(limited.turn("solving", str(project)))

        assert status(limited, "solving", "z") == 503
        assert status(limited, "reading", "z") == 200
    assert status(limited, "solving", "z") == 200


def test_a_project_that_floods_rests_after_each_request(monkeypatch):
    monkeypatch.setattr(limits, "_REST", 10**9)
    limited = Limits(None)

    assert status(limited, "solving", "a") == status(limited, "solving", "a") == 200
    with limited.turn("solving", "a"):
        assert status(limited, "solving", "a") == 429

    assert status(limited, "solving", "a") == 429
