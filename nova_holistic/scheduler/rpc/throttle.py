"""Limits on solving for the API, which shares a worker with Nova's own requests."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, TypeVar

from nova_holistic.conf import runtime
from nova_holistic.scheduler.locks import Locks
from nova_holistic.wire import RequestError

Result = TypeVar("Result")

#: Two, so that one project's long search does not hold up every other project.
_AT_ONCE = 2


class SolveThrottle:
    """One plan, hold, dry run or explanation at a time for each project.

    That holds across all workers that share the lock backend, however many processes
    the API has. A project's second question is refused and takes no RPC thread.
    Different projects wait in a queue, in at most a quarter of the RPC threads.
    """

    def __init__(self, locks: Locks, rpc_threads: int) -> None:
        self._locks = locks
        self._most_projects = max(_AT_ONCE, rpc_threads // 4)
        self._lock = threading.Lock()
        self._projects: set[str] = set()
        # Each call gets another of the RPC pool's hundreds of threads, and a thread
        # that has once solved keeps a deep stack and NumPy's buffers for ever.
        self._solvers = ThreadPoolExecutor(_AT_ONCE, "solver")
        self._usual_interval = sys.getswitchinterval()

    def run(self, context: Any, solve: Callable[[], Result]) -> Result:
        def as_the_caller() -> Result:
            # So that the log lines carry the request's id.
            context.update_store()
            return solve()

        project = context.project_id or context.user_id or ""
        with self._queued(project), self._locks.if_free(project) as is_free:
            if not is_free:
                raise _too_many()
            return self._solvers.submit(as_the_caller).result()

    @contextlib.contextmanager
    def _queued(self, project: str) -> Iterator[None]:
        with self._lock:
            if project in self._projects:
                raise _too_many()
            if len(self._projects) >= self._most_projects:
                raise RequestError(
                    HTTPStatus.SERVICE_UNAVAILABLE,
                    "The scheduler is solving for too many projects. Try again.",
                )
            self._projects.add(project)
            sys.setswitchinterval(runtime.SWITCH_INTERVAL)
        try:
            yield
        finally:
            with self._lock:
                self._projects.remove(project)
                if not self._projects:
                    sys.setswitchinterval(self._usual_interval)


def _too_many() -> RequestError:
    return RequestError(
        HTTPStatus.TOO_MANY_REQUESTS,
        "The scheduler is solving another question of your project. Try again.",
    )
