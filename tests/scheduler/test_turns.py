"""Solving for the API in a worker."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from oslo_context.context import RequestContext, get_current

from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.rpc.throttle import SolveThrottle
from nova_holistic.wire import RequestError

#: Each thread uses 10 MB in small pieces, as a solver does, and keeps just the last.
THREADS_IN_TURN = """
import threading, psutil
from nova_holistic.conf import runtime
runtime.share_arenas()
kept, before = [], psutil.Process().memory_info().rss
def work(done):
    kept.append([bytearray(10_000) for _ in range(1000)][-1])
    done.set()
    threading.Event().wait()
for _ in range(8):
    done = threading.Event()
    threading.Thread(target=work, args=[done], daemon=True).start()
    done.wait()
print((psutil.Process().memory_info().rss - before) // 10**6)
"""


def status(turns, project, solve=lambda: None):
    try:
        turns.run(RequestContext(project_id=project), solve)
    except RequestError as objection:
        return objection.status
    return 200


def test_a_project_has_one_turn_in_all_workers(tmp_path):
    here, there = (SolveThrottle(Locks(f"file://{tmp_path}"), 256) for _ in range(2))

    def meanwhile():
        return [status(w, project) for project in "ab" for w in (here, there)]

    assert here.run(RequestContext(project_id="a"), meanwhile) == [429, 429, 200, 200]
    assert status(there, "a") == 200


def test_three_quarters_of_the_rpc_threads_are_left_for_boots(tmp_path):
    turns, gate = SolveThrottle(Locks(f"file://{tmp_path}"), 16), threading.Event()

    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(status, turns, p, gate.wait) for p in "abcde"]
        try:
            next(as_completed(calls, timeout=60))
        finally:
            gate.set()

    assert sorted(call.result() for call in calls) == [200, 200, 200, 200, 503]


def test_solving_keeps_to_two_threads_and_logs_as_the_caller(tmp_path):
    turns, solvers = SolveThrottle(Locks(f"file://{tmp_path}"), 256), set()

    def solve():
        solvers.add(threading.current_thread())
        return get_current()

    for _ in range(10):
        context = RequestContext(project_id="a")
        with ThreadPoolExecutor(1) as rpc:
            assert rpc.submit(turns.run, context, solve).result() is context

    assert len(solvers) <= 2


def test_threads_reuse_the_memory_that_others_have_freed():
    line = [sys.executable, "-c", THREADS_IN_TURN]

    assert (
        int(subprocess.check_output(line, env={"PYTHONPATH": ":".join(sys.path)})) < 40
    )
