"""How many requests a project may have open in one process of the API.

A request holds a thread until it is answered. So each kind of request has a share of
the threads, and each project a part of that share. The shares overlap, but together
they never take the last eighth of the threads. That is kept for vendordata, which Nova
asks for on behalf of every project.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from http import HTTPStatus

from cachetools import TTLCache

from nova_holistic.wire import RequestError

#: The default number of threads of the ``nova-holistic-api`` command.
THREADS = 128
#: Seconds for which a client that was refused is told to stay away.
RETRY_AFTER = 1

#: With fewer threads than this, none is spent on a request that cannot start at once.
_THREADS_TO_WAIT = 32
_LONGEST_WAIT = 60
#: A project counts as flooding for so many seconds after a refusal.
_FLOOD_SECONDS = 2 * RETRY_AFTER
#: Without this pause, a client that ignores Retry-After would use a whole core.
_PAUSE = 0.5
#: After each of its requests, a flooding project rests twice as long as that took.
_REST, _LONGEST_REST = 2, 5
#: The most flooding projects that are remembered.
_REMEMBERED = 10_000


class RequestLimits:
    """Has a ThreadShare for each kind of request."""

    def __init__(self, threads: int | None) -> None:
        """If ``threads`` is None the server may have only one, so no request waits."""
        can_wait = (threads or 0) >= _THREADS_TO_WAIT
        threads = threads or THREADS
        #: Seconds that a request may wait for the same project's earlier ones.
        self.max_wait = _LONGEST_WAIT if can_wait else 0
        pool = _ThreadCounts(threads, most_paused=threads // 4 if can_wait else 0)

        def share(
            what: str, at_once: int, most: int, total: int, spare: int = threads // 4
        ) -> ThreadShare:
            at_once = min(at_once, total // 2)
            each = max(at_once, most) if can_wait else at_once
            return ThreadShare(what, at_once, each, total, spare, self.max_wait, pool)

        #: By the ``x-limit`` of an operation in openapi.yaml.
        self._shares = {
            "solving": share(
                "plans, dry runs and explanations", 1, threads // 16, threads * 3 // 8
            ),
            "heat": share("requests about patterns", 4, threads // 16, threads // 4),
            "writing": share("changes of rules", 2, threads // 8, threads // 4),
            "reading": share("questions", 4, threads // 8, threads, threads // 8),
        }

    def admit(self, kind: str, project: str) -> contextlib.AbstractContextManager[None]:
        if kind == "none":
            return contextlib.nullcontext()
        return self._shares[kind].admit(project)


@dataclass
class _ThreadCounts:
    """The threads of the process, and how many all shares together have taken."""

    threads: int
    most_paused: int
    open: int = 0
    paused: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def free(self) -> int:
        return self.threads - self.open - self.paused

    def pause(self) -> None:
        """Delay a refusal, but only with a thread that nobody needs."""
        with self.lock:
            if self.paused >= self.most_paused or self.free <= self.threads / 2:
                return
            self.paused += 1
        time.sleep(_PAUSE)
        with self.lock:
            self.paused -= 1


@dataclass
class _ProjectRequests:
    slots: threading.Semaphore
    open: int = 0


class ThreadShare:
    """The threads for one kind of request.

    A project has ``at_once`` requests served, and ``each`` open, counting those that
    wait. All projects together have ``total``. Half of that is kept for projects that
    have none open, so a few projects cannot take it all. No request is let in unless it
    leaves ``spare`` threads of the pool free for cheaper kinds.
    """

    def __init__(
        self,
        what: str,
        at_once: int,
        each: int,
        total: int,
        spare: int,
        max_wait: float,
        pool: _ThreadCounts,
    ) -> None:
        self._what, self._at_once, self._each, self._total = what, at_once, each, total
        self._spare, self._max_wait, self._pool = spare, max_wait, pool
        self._lock = pool.lock
        self._open = 0
        self._projects: dict[str, _ProjectRequests] = {}
        self._flooding: MutableMapping[str, None] = TTLCache(
            _REMEMBERED, _FLOOD_SECONDS
        )
        self._rests_until: MutableMapping[str, float] = TTLCache(
            _REMEMBERED, _LONGEST_REST
        )

    @contextlib.contextmanager
    def admit(self, project: str) -> Iterator[None]:
        slots = self._enter(project)
        try:
            if not slots.acquire(timeout=self._max_wait):
                raise self._too_many()
            try:
                time.sleep(self._rest_left(project))
                with self._rest_after(project):
                    yield
            finally:
                slots.release()
        finally:
            self._leave(project)

    def _enter(self, project: str) -> threading.Semaphore:
        cannot_start = not self._max_wait and self._rest_left(project)
        with self._lock:
            own = self._projects.get(project)
            count = own.open if own else 0
            if cannot_start or count >= self._each:
                refusal = self._too_many()
            elif count >= self._at_once and self._is_crowded():
                refusal = self._too_busy()
            elif self._open >= self._total or self._pool.free <= self._spare:
                raise self._too_busy()
            else:
                own = own or _ProjectRequests(threading.Semaphore(self._at_once))
                self._projects[project] = own
                own.open += 1
                self._open += 1
                self._pool.open += 1
                return own.slots
            is_repeated = project in self._flooding
            self._flooding[project] = None
        if is_repeated:
            self._pool.pause()
        raise refusal

    def _is_crowded(self) -> bool:
        pool = self._pool
        return self._open >= self._total / 2 or pool.open >= pool.threads / 2

    def _leave(self, project: str) -> None:
        with self._lock:
            self._open -= 1
            self._pool.open -= 1
            self._projects[project].open -= 1
            if not self._projects[project].open:
                del self._projects[project]

    def _rest_left(self, project: str) -> float:
        with self._lock:
            return max(0, self._rests_until.get(project, 0) - time.monotonic())

    @contextlib.contextmanager
    def _rest_after(self, project: str) -> Iterator[None]:
        started, rest = time.monotonic(), 0.0
        try:
            yield
        except RequestError as error:
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                # The scheduler is solving for this project, through another process.
                rest = RETRY_AFTER
            raise
        finally:
            with self._lock:
                now = time.monotonic()
                if project in self._flooding:
                    rest = max(rest, min(_LONGEST_REST, _REST * (now - started)))
                if rest:
                    self._rests_until[project] = now + rest

    def _too_busy(self) -> RequestError:
        return RequestError(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"The API has no room for more {self._what} now. Try again.",
        )

    def _too_many(self) -> RequestError:
        return RequestError(
            HTTPStatus.TOO_MANY_REQUESTS,
            f"Your project has too many {self._what} open. Try again.",
        )
