"""Keeping one project's long searches from slowing the requests of others."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field

from cachetools import TTLCache

#: Gives up the request's work slot meanwhile. Yields False if too many requests wait.
Waiting = Callable[[], contextlib.AbstractContextManager[bool]]

#: While other projects send requests, a project's searches get this share of time.
_SHARE = 0.25
#: Seconds of searching that need no pause.
_BURST = 1.0
#: Seconds after its last request for which a project counts as sending them.
_ACTIVE = 10.0
_MOST_PROJECTS = 10_000


def with_no_slot() -> contextlib.AbstractContextManager[bool]:
    """The ``Waiting`` of a request that holds no work slot, such as a dry run."""
    return contextlib.nullcontext(True)


@dataclass
class _Account:
    lock: threading.Lock = field(default_factory=threading.Lock)
    #: When the searches so far will have taken no more than their share.
    even_at: float = 0.0

    @property
    def pause(self) -> float:
        return max(0.0, self.even_at - _BURST / _SHARE - time.monotonic())


class Turns:
    """A project makes one long search at a time, and pauses if it makes many."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._accounts: MutableMapping[str, _Account] = TTLCache(_MOST_PROJECTS, 3600)
        #: When each of the two latest projects sent a request.
        self._latest: dict[str, float] = {}

    def note_request(self, project: str) -> None:
        with self._lock:
            others = [each for each in self._latest.items() if each[0] != project]
            self._latest = dict([*others[-1:], (project, time.monotonic())])

    @contextlib.contextmanager
    def taken(self, project: str, waiting: Waiting) -> Iterator[bool]:
        """Wait for the project's turn. Yields False if the search must not be made."""
        with self._lock:
            account = self._accounts.get(project) or _Account()
            self._accounts[project] = account
        with contextlib.ExitStack() as held:
            with waiting() as may_wait:
                if has_turn := may_wait or not account.pause:
                    held.enter_context(account.lock)
                    time.sleep(account.pause)
                    held.callback(self._charge, project, account, time.monotonic())
            yield has_turn

    def _charge(self, project: str, account: _Account, started: float) -> None:
        others = (at for name, at in self._latest.items() if name != project)
        if any(at > started - _ACTIVE for at in others):
            spent = time.monotonic() - started
            account.even_at = max(account.even_at, started) + spent / _SHARE
