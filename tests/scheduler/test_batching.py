"""The batcher, driven by events so that nothing depends on timing."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from oslo_config import cfg

from nova_holistic.scheduler.batching import Batcher, WorkSlots

PATIENCE = 120


class WatchedSeats(WorkSlots):
    def __init__(self, count):
        super().__init__(count)
        self.parked = threading.Semaphore(0)

    def released(self):
        self.parked.release()
        return super().released()


class Rig:
    """A worker with two slots, whose batches each wait to be let go."""

    def __init__(self, pool):
        self.pool = pool
        self.slots = WatchedSeats(2)
        self.batcher = Batcher(self.slots)
        self.started = queue.Queue()

    def submit(self, key, item, alone=False):
        def handler():
            with self.slots.taken():
                self.batcher.submit(
                    key, item, self._run, guard=nullcontext(), alone=alone
                )

        return self.pool.submit(handler)

    def park(self, key, item, alone=False):
        while self.slots.parked.acquire(blocking=False):
            pass
        future = self.submit(key, item, alone)
        assert self.slots.parked.acquire(timeout=PATIENCE)
        return future

    def next_batch(self):
        return self.started.get(timeout=PATIENCE)

    def _run(self, items):
        finish = threading.Event()
        self.started.put((list(items), finish))
        assert finish.wait(PATIENCE)
        if "fatal" in items:
            raise RuntimeError


@pytest.fixture
def rig():
    with ThreadPoolExecutor(200) as pool:
        yield Rig(pool)


def test_a_large_group_forms_one_batch_and_starves_nobody(rig):
    rig.submit("large", "first")
    _, finish_first = rig.next_batch()
    waiting = [rig.park("large", n) for n in range(100)]

    stranger = rig.submit("other", "stranger")
    items, finish = rig.next_batch()
    finish.set()
    stranger.result(PATIENCE)
    assert items == ["stranger"]

    finish_first.set()
    items, finish = rig.next_batch()
    assert not any(future.done() for future in waiting)
    finish.set()
    assert items == list(range(100))
    assert [future.result(PATIENCE) for future in waiting] == [None] * 100


def test_moves_take_turns_and_a_failed_batch_blocks_no_other(rig):
    failing = rig.submit("group", "fatal")
    _, finish = rig.next_batch()
    for item in ("move 1", "boot 1", "move 2", "boot 2"):
        rig.park("group", item, alone=item.startswith("move"))

    batches = []
    for _ in range(3):
        finish.set()
        items, finish = rig.next_batch()
        batches.append(items)
    finish.set()

    assert batches == [["move 1"], ["boot 1", "boot 2"], ["move 2"]]
    assert isinstance(failing.exception(PATIENCE), RuntimeError)


def test_the_rpc_pool_gains_threads_for_waiting_just_once():
    conf = cfg.ConfigOpts()
    conf([])

    for _ in range(2):
        WorkSlots.in_place_of_pool(conf)

    assert conf.executor_thread_pool_size == 64 * 4
