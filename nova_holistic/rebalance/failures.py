"""Remembers the migrations that failed, so that they are not tried again and again."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from nova_holistic.snapshot.cloud import Cloud

#: After this many failures a server is left where it is, or a host is tried last.
MOST_FAILURES = 3
#: Seconds until a server is tried again. The pause doubles each time.
_FIRST_PAUSE = 3600


class FailureHistory:
    """Failures by server id. ``--watch`` keeps one from round to round."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._refusals: dict[str, str] = {}
        self._failures: dict[str, dict[str, str]] = defaultdict(dict)
        self._until: dict[str, float] = {}
        self._pauses = Counter[str]()

    @property
    def failures(self) -> Mapping[str, Mapping[str, str]]:
        """For each server, the hosts that it failed to reach, and why."""
        return self._failures

    def record_refusal(self, server: str, reason: str) -> None:
        """Records that Nova will not move the server to any host."""
        self._refusals[server] = reason
        self._pause(server)

    def record_failure(self, server: str, host: str, reason: str) -> None:
        self._failures[server][host] = reason
        self._pause(server)

    def _pause(self, server: str) -> None:
        self._until[server] = self._clock() + _FIRST_PAUSE * 2 ** self._pauses[server]

    def expire(self, cloud: Cloud) -> None:
        """Forgets old failures, since a share may be gone or a host repaired."""
        existing = {each.id for each in cloud.servers}
        for server, until in list(self._until.items()):
            if until <= self._clock() or server not in existing:
                del self._until[server]
                self._refusals.pop(server, None)
                self._failures.pop(server, None)
                self._pauses[server] += 1
        for server in self._pauses.keys() - existing:
            del self._pauses[server]

    def why_immovable(self, server: str) -> str | None:
        """Returns words that complete "it is ...", or None if the server may move."""
        if server in self._refusals:
            return f"refused by Nova: {self._refusals[server]}"
        if len(failures := self._failures.get(server, {})) >= MOST_FAILURES:
            return f"failing to migrate: {[*failures.values()][-1]}"
        return None

    def failing_hosts(self) -> set[str]:
        """The hosts that several servers failed to reach.

        A server that reaches no host says nothing about any of them.
        """
        counts = Counter(
            host
            for server, hosts in self._failures.items()
            if not self.why_immovable(server)
            for host in hosts
        )
        return {host for host, count in counts.items() if count >= MOST_FAILURES}
