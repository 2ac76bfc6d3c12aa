"""The bounds on the shadow's work, on a clock that the test moves."""

import pytest

from nova_holistic.scheduler.shadow import backlog
from nova_holistic.scheduler.shadow.backlog import LEAST_AGE, MOST_AGE, Backlog
from nova_holistic.scheduler.shadow.findings import Dropped


class Bench:
    """An item is the number of seconds that its work takes."""

    def __init__(self):
        self.now, self.done, self.dropped = 0.0, [], []
        self.ready_at = 0
        self.backlog = Backlog(self._work, self.dropped.append, lambda: self.now)

    def _work(self, seconds):
        if self.now < self.ready_at:
            return False
        self.now += seconds
        self.done.append(seconds)
        return True

    def run_until(self, end):
        while self.now < end and (wait := self.backlog.step()) is not None:
            self.now += wait


@pytest.fixture
def bench():
    return Bench()


def test_an_idle_worker_does_all_of_it_once_the_conductor_has_had_time(bench):
    for _ in range(10):
        bench.backlog.add(0.5, hosts=1)

    assert (bench.backlog.step(), bench.done) == (LEAST_AGE, [])
    bench.run_until(100)
    assert (len(bench.done), bench.dropped, bench.now) == (10, [], LEAST_AGE + 5)


@pytest.mark.parametrize(
    ("ready_at", "done", "dropped"), [(5, [0], []), (100, [], [Dropped.TOO_OLD])]
)
def test_work_that_came_too_soon_is_tried_again_until_it_is_too_old(
    bench, ready_at, done, dropped
):
    bench.ready_at = ready_at
    bench.backlog.add(0, hosts=backlog.MOST_HOSTS)

    bench.run_until(3)
    assert (bench.done, bench.backlog.is_full) == ([], True)

    bench.run_until(1000)
    assert (bench.done, bench.dropped, bench.backlog.is_full) == (done, dropped, False)


def test_a_busy_worker_gives_it_a_small_share_and_drops_the_rest(bench):
    for _ in range(50):
        bench.backlog.add(0.25, hosts=1)

    with bench.backlog.serving():
        bench.run_until(1000)

    assert sum(bench.done) == pytest.approx(MOST_AGE * backlog.BUSY_SHARE, abs=0.25)
    assert bench.dropped == [Dropped.TOO_OLD] * (50 - len(bench.done))


def test_a_rest_ends_once_the_requests_have_stopped(bench):
    bench.backlog.add(2, hosts=1)
    bench.backlog.add(1, hosts=1)
    with bench.backlog.serving():
        bench.run_until(LEAST_AGE + 2)
    stopped = bench.now

    bench.run_until(1000)

    assert (bench.done, bench.now) == ([2, 1], stopped + backlog.QUIET_SECONDS + 1)


@pytest.mark.parametrize(
    ("hosts", "kept"), [(1, backlog.MOST_REQUESTS), (backlog.MOST_HOSTS * 5, 1)]
)
def test_the_queue_is_bounded_in_requests_and_in_hosts(bench, hosts, kept):
    for _ in range(kept + 3):
        bench.backlog.add(0, hosts)

    assert bench.backlog.is_full
    bench.run_until(100)
    assert (len(bench.done), bench.dropped) == (kept, [Dropped.QUEUE_FULL] * 3)
    assert not bench.backlog.is_full


def test_an_error_drops_only_its_own_request(bench):
    bench.backlog.add("no number", hosts=1)
    bench.backlog.add(1, hosts=1)

    bench.run_until(100)

    assert (bench.done, bench.dropped) == ([1], [Dropped.ERROR])
