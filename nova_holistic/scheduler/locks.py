"""A lock for each group, shared by workers. It only saves work."""

import contextlib
import hashlib
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from oslo_log import log as logging

from nova_holistic.coordination import abandon, connect

LOG = logging.getLogger(__name__)

#: Longer than a decision that runs to every limit, or a dead holder's lease.
_WAIT_SECONDS = 90
#: How long a broken backend is left alone, so that it cannot slow every decision.
_BROKEN_SECONDS = 15


class Locks:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connecting = threading.Lock()
        # Made on first use, because workers fork after the manager is built.
        self._coordinator: Any = None
        #: The locks of that coordinator, and not those of an earlier one.
        self._issued: weakref.WeakSet[Any] = weakref.WeakSet()
        self._broken_until = 0.0

    @contextlib.contextmanager
    def held(self, subject: str, kind: str = "") -> Iterator[None]:
        """Hold the lock if it can be had at all.

        Subjects of one ``kind`` may share a lock, so hold only one of each kind.
        """
        lock = self._acquire(subject, kind)
        try:
            yield
        finally:
            if lock:
                self._release(lock)

    @contextlib.contextmanager
    def if_free(self, project: str) -> Iterator[bool]:
        """Hold a project's lock, without waiting. Yields False if another has it."""
        lock, is_free = None, True
        if time.monotonic() >= self._broken_until:
            # The name is not shared, or one project could shut out another.
            name = f"project-{hashlib.sha256(project.encode()).hexdigest()[:32]}"
            with self._ignoring_errors("take"):
                if (found := self._named(name)) and (
                    is_free := found.acquire(blocking=False)
                ):
                    lock = found
        try:
            yield is_free
        finally:
            if lock:
                self._release(lock)

    def _named(self, name: str) -> Any:
        """None if the backend cannot be reached."""
        with self._connecting, self._ignoring_errors("take"):
            # Otherwise each group in the queue would wait for the same time-out.
            if time.monotonic() >= self._broken_until:
                self._coordinator = self._coordinator or connect(self._url)
            if self._coordinator:
                lock = self._coordinator.get_lock(f"nova-holistic-{name}".encode())
                self._issued.add(lock)
                return lock
        return None

    def _release(self, lock: Any) -> None:
        with self._ignoring_errors("release"):
            if lock.release():
                return
            LOG.warning("A lock was lost while it was held")
        with self._connecting:
            if lock in self._issued:
                abandon(self._coordinator)
                self._coordinator = None
                self._issued.clear()

    def _acquire(self, subject: str, kind: str) -> Any:
        if time.monotonic() < self._broken_until:
            return None
        # Lock files are never deleted, so subjects share a bounded set of names.
        name = kind + hashlib.sha256(subject.encode()).hexdigest()[:4]
        with self._ignoring_errors("take"):
            if not (lock := self._named(name)):
                return None
            if lock.acquire(blocking=_WAIT_SECONDS):
                return lock
            LOG.warning("Going on without the lock of %s, which is still held", subject)
        return None

    @contextlib.contextmanager
    def _ignoring_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Drivers let their libraries' own errors through.
            self._broken_until = time.monotonic() + _BROKEN_SECONDS
            LOG.warning("Cannot %s a lock, so going on without: %r", action, error)
