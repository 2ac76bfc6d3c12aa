"""The rebalancer's leader and the scheduler's locks, when a backend is lost."""

import contextlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from nova_holistic import coordination
from nova_holistic.rebalance import leadership
from nova_holistic.scheduler import locks
from tests.servers import eventually


@pytest.fixture
def join(monkeypatch):
    """Each test has locks of its own, since a lease outlives it."""
    monkeypatch.setattr(leadership, "_LOCK", uuid.uuid4().hex.encode())
    with contextlib.ExitStack() as stack:
        yield lambda url: stack.enter_context(
            contextlib.closing(leadership.Leadership(url))
        )


def test_a_leader_that_was_cut_off_and_replaced_stops(backend, link, join):
    leader, rival = join(link.url(lease=2)), join(backend.url())
    eventually(leader.seek, "a leader")

    link.cut()
    eventually(rival.seek, "a new leader")
    link.mend()

    assert not leader.is_held() and not leader.seek()
    assert rival.is_held()
    rival.close()
    eventually(leader.seek, "the first leader's return")


def test_a_leader_that_cannot_ask_stops_and_leaves_the_lock_free(backend, link, join):
    leader, rival = join(link.url(lease=2)), join(backend.url())
    eventually(leader.seek, "a leader")

    link.cut()
    assert not leader.is_held() and not leader.seek()
    link.mend()

    eventually(rival.seek, "a new leader", seconds=20)


def test_a_leader_stays_one_however_often_a_rival_tries(backend, join):
    leader, rival = join(backend.url()), join(backend.url())
    assert leader.seek()

    with ThreadPoolExecutor() as pool:
        tries = pool.submit(lambda: [rival.seek() for _ in range(8)])
        while not tries.done():
            assert leader.is_held()

    assert not any(tries.result())


def test_a_leader_with_a_lock_file_makes_way_when_it_ends(join, tmp_path):
    leader, rival = (join((tmp_path / "locks").as_uri()) for _ in range(2))

    assert leader.seek() and leader.is_held() and not rival.seek()
    leader.close()
    assert rival.seek()


def test_a_groups_lock_that_could_not_be_released_runs_out(
    backend, link, monkeypatch, caplog
):
    monkeypatch.setattr(locks, "_WAIT_SECONDS", 20)
    monkeypatch.setattr(locks, "_BROKEN_SECONDS", 0)
    first, second = locks.Locks(link.url(lease=2)), locks.Locks(backend.url())

    with first.held("group"):
        link.cut()
    with first.held("another group"):
        # Decisions wait for these tries.
        assert link.refusals < 100
    link.mend()

    for worker in (second, first):
        caplog.clear()
        with worker.held("group"):
            assert "oing on without" not in caplog.text
        coordination.abandon(worker._coordinator)
