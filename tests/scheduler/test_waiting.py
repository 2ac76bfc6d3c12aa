"""The limits on requests that wait for a build, and a record that cannot be read."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from nova_holistic.decision.locations import (
    ServerLocation,
    ServerState,
    may_go_anywhere,
)
from nova_holistic.scheduler.batching import WorkSlots
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.waiting import BuildWaiter
from nova_holistic.store.database import Database

PATIENCE = 120


class Build:
    """A locator for one build, which ends when the test says so."""

    def __init__(self):
        self.looks = threading.Semaphore(0)
        self.ended = threading.Event()

    def any_finished(self, servers):
        self.looks.release()
        return self.ended.wait(PATIENCE)


def wait(waiter, slots, project, locator):
    request = SimpleNamespace(project=project, servers=["b"])
    with slots.taken():
        return waiter.wait(request, locator, ["a"], until=math.inf)


def test_neither_one_project_nor_all_can_take_every_thread():
    slots, build = WorkSlots(1), Build()
    waiter = BuildWaiter(slots)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(wait, waiter, slots, "one", build)
        assert build.looks.acquire(timeout=PATIENCE)
        assert not wait(waiter, slots, "one", build)
        second = pool.submit(wait, waiter, slots, "two", build)
        assert build.looks.acquire(timeout=PATIENCE)
        assert not wait(waiter, slots, "three", build)
        build.ended.set()

    assert first.result() and second.result() and wait(waiter, slots, "one", build)


def test_a_server_that_is_deleted_stops_waiting():
    slots = WorkSlots(1)
    locator = SimpleNamespace(any_finished=lambda _: False, are_deleted=lambda _: True)

    assert not wait(BuildWaiter(slots), slots, "one", locator)


def test_without_the_record_a_build_or_resize_may_go_to_any_host(tmp_path):
    (tmp_path / "store").write_text("This is not a database. " * 20)
    servers = {
        "building": ServerLocation(ServerState.PLACED, "p", "h1", is_building=True),
        "resizing": ServerLocation(
            ServerState.PLACED, "p", "h2", "h3", resize="migration"
        ),
        "settled": ServerLocation(ServerState.PLACED, "p", "h4"),
    }

    store = Database.at(f"sqlite:///{tmp_path}/store")
    found = reschedules.with_alternates(store, servers)

    assert may_go_anywhere(found) == {"building", "resizing"}
