"""Following Nova's events, in its own tables on SQLite, and the rounds over them."""

import datetime
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from nova import objects
from nova.db.main import models
from oslo_utils import timeutils
from sqlalchemy import orm

from nova_holistic.scheduler.leaks import cleaner, failures
from nova_holistic.scheduler.leaks.freeing import CleanupResult

objects.register_all()
EVENTS, ACTIONS = models.InstanceActionEvent.__table__, models.InstanceAction.__table__


class Cell:
    """Each event has a server of its own, which is named after the event's id."""

    def __init__(self):
        self.session = orm.Session(sa.create_engine("sqlite://"))
        for table in (ACTIONS, EVENTS):
            table.create(self.session.connection())

    def record(self, key, result="Error", event="rebuild_server"):
        run, now = self.session.execute, timeutils.utcnow()
        run(
            ACTIONS.insert().prefix_with("OR REPLACE"),
            {"id": key, "instance_uuid": key},
        )
        fields = {"id": key, "action_id": key, "event": event, "result": result}
        times = {"start_time": now, "finish_time": result and now}
        run(EVENTS.insert().prefix_with("OR REPLACE"), fields | times)

    def new_failures(self, cursor):
        found = failures.read.__wrapped__(self, *cursor.position())
        return sorted(map(int, cursor.advance(*found)))


@pytest.fixture
def cell():
    return Cell()


def test_each_failed_call_is_found_once_even_if_it_is_committed_late(cell):
    cursor = failures.Cursor()
    cell.record(1, "Success")
    cell.record(2, event="compute_reboot_instance")
    cell.record(3)
    assert [cell.new_failures(cursor) for _ in range(5)] == [[3], [], [], [], []]

    cell.record(5)
    assert cell.new_failures(cursor) == [5]
    cell.record(4)
    assert cell.new_failures(cursor) == [4]


def test_a_call_that_fails_long_after_it_began_is_found(cell):
    cursor = failures.Cursor()
    cell.record(1, result=None)
    cell.record(2, "Success")
    assert not any(cell.new_failures(cursor) for _ in range(9))

    cell.record(1)

    assert cell.new_failures(cursor) == [1]


def test_a_new_worker_reads_back_a_fixed_number_of_events(cell):
    for key in (7, 8, 7 + failures.LOOK_BACK):
        cell.record(key)

    assert cell.new_failures(failures.Cursor()) == [8, 7 + failures.LOOK_BACK]


def test_a_failure_is_looked_at_until_it_is_clean_and_once_more_later(
    cell, tmp_path, monkeypatch, request
):
    outcomes = [
        OSError(),
        CleanupResult.TRY_AGAIN,
        CleanupResult.CLEAN,
        CleanupResult.FREED,
        CleanupResult.CLEAN,
    ]

    def attempt(_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    cell.uuid = cell.cell_uuid = "cell"
    locator = SimpleNamespace(ask=lambda _, read: {cell.uuid: read(cell)})
    worker = SimpleNamespace(locator=lambda _: locator)
    monkeypatch.setattr(objects.CellMappingList, "get_all", lambda _: [cell])
    monkeypatch.setattr(failures, "read", failures.read.__wrapped__)
    monkeypatch.setattr(cleaner.ClaimCleanup, "__init__", lambda *_: None)
    monkeypatch.setattr(cleaner.ClaimCleanup, "attempt", attempt)
    timeutils.set_time_override(datetime.datetime(2030, 1, 1))
    request.addfinalizer(timeutils.clear_time_override)
    (tmp_path / "file").touch()
    # No lock can be made there, as on a read-only root.
    rounds = cleaner.LeakCleaner(lambda: worker, str(tmp_path / "file/locks"))
    cell.record(1)

    assert [rounds.run_once() for _ in range(6)] == [False] * 6 and len(outcomes) == 2
    timeutils.advance_time_seconds(120)
    assert [rounds.run_once() for _ in range(4)] == [True, False, False, False]
    assert not outcomes
