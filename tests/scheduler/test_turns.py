"""One project's long searches, on a clock that only the test and the pauses move."""

import contextlib
from types import SimpleNamespace

import pytest

from nova_holistic.scheduler import concurrency, turns
from nova_holistic.scheduler.turns import Turns, with_no_slot


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (turns, concurrency):
        monkeypatch.setattr(module, "time", clock)
    return clock


def search(clock, taker, project, seconds, waiting=with_no_slot):
    """Returns the pause before the search, or None if it was not allowed."""
    arrived = clock.now
    taker.note_request(project)
    with taker.taken(project, waiting) as has_turn:
        pause = clock.now - arrived
        clock.sleep(seconds * has_turn)
    return pause if has_turn else None


def test_a_project_that_is_alone_never_pauses(clock):
    taker = Turns()
    search(clock, taker, "other", 0)
    clock.sleep(60)

    assert [search(clock, taker, "busy", 5) for _ in range(10)] == [0] * 10


def test_among_others_a_project_gets_a_quarter_of_the_time(clock):
    taker, started = Turns(), clock.now

    for _ in range(100):
        assert search(clock, taker, "other", 0.01) == 0
        search(clock, taker, "busy", 1)

    assert 100 / (clock.now - started) == pytest.approx(0.25, abs=0.01)


def test_a_search_is_left_out_only_if_too_many_wait_and_it_would_pause(clock):
    def crowded():
        return contextlib.nullcontext(False)

    taker = Turns()
    search(clock, taker, "other", 0)

    assert search(clock, taker, "busy", 5, crowded) == 0
    assert search(clock, taker, "busy", 5, crowded) is None
    assert search(clock, taker, "busy", 5) > 0


def test_an_answer_is_shared_only_with_those_who_arrived_before_it_was_asked_for(clock):
    reads, answers = concurrency.SharedReads(at_once=1, kept=1), iter("ab")
    early = clock.now
    clock.sleep(1)
    assert reads.read("room", answers.__next__) == "a"
    clock.sleep(1)

    assert reads.read("room", answers.__next__, since=early) == "a"
    assert reads.read("room", answers.__next__, since=clock.now) == "b"
