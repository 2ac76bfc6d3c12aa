"""Follow many servers with one request a second, since polling each costs more."""

import datetime
import threading
import time
from collections.abc import Iterator
from typing import Any

from nova_holistic.sandbox.soak.observer import Observer

INTERVAL = 1.0
# A change is stamped a little before it is committed.
OVERLAP = datetime.timedelta(seconds=5)


class Watcher:
    """Whichever waiting thread finds the news stale fetches it for them all."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._lock = threading.Lock()
        self._servers: dict[str, dict[str, Any]] = {}
        self._since = _now()
        # When the latest request was sent and answered, by the monotonic clock.
        self._sent = self._answered = 0.0

    def follow(self, server: str, timeout: float) -> Iterator[dict[str, Any] | None]:
        """The server's states from now on. None while it shows no change."""
        seen = time.monotonic()
        deadline = seen + timeout
        while seen < deadline:
            with self._lock:
                if self._sent <= seen:
                    self._refresh()
                seen = self._sent
                state = self._servers.get(server)
            yield state

    def _refresh(self) -> None:
        time.sleep(max(0, self._answered + INTERVAL - time.monotonic()))
        sent, now = time.monotonic(), _now()
        since = (self._since - OVERLAP).isoformat(timespec="seconds")
        for server in self._observer.servers(**{"changes-since": since}):
            self._servers[server["id"]] = server
        self._since, self._sent, self._answered = now, sent, time.monotonic()


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
