"""Remembers the migrations that failed, so that they are not tried again and again."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from nova_holistic.rebalance.plan import Method
from nova_holistic.snapshot.cloud import Cloud

#: After this many failures a server is left where it is, or a host is tried last.
MOST_FAILURES = 3
#: Seconds until a server is tried again. The pause doubles each time.
_FIRST_PAUSE = 3600


#: The id of a server, and how it was to move.
Attempt = tuple[str, Method]


class FailureHistory:
    """``--watch`` keeps one from round to round."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._refusals: dict[Attempt, str] = {}
        self._failures: dict[Attempt, dict[str, str]] = defaultdict(dict)
        self._until: dict[Attempt, float] = {}
        self._pauses = Counter[Attempt]()

    @property
    def refusals(self) -> Mapping[Attempt, str]:
        """What is not tried again, with words that complete "it is ..."."""
        failing = {
            attempt: f"failing to migrate: {[*hosts.values()][-1]}"
            for attempt, hosts in self._failures.items()
            if len(hosts) >= MOST_FAILURES
        }
        return failing | {a: refused(why) for a, why in self._refusals.items()}

    @property
    def failures(self) -> Mapping[str, Mapping[str, str]]:
        """For each server, the hosts that it failed to reach, and why.

        A method that reaches no host says nothing about any of them.
        """
        found: dict[str, dict[str, str]] = defaultdict(dict)
        given_up = self.refusals
        for attempt, hosts in self._failures.items():
            if attempt not in given_up:
                found[attempt[0]].update(hosts)
        return found

    def record_refusal(self, attempt: Attempt, reason: str) -> None:
        """Records that Nova will not move the server to any host in this way."""
        self._refusals[attempt] = reason
        self._pause(attempt)

    def record_failure(self, attempt: Attempt, host: str, reason: str) -> None:
        self._failures[attempt][host] = reason
        self._pause(attempt)

    def _pause(self, attempt: Attempt) -> None:
        self._until[attempt] = self._clock() + _FIRST_PAUSE * 2 ** self._pauses[attempt]

    def expire(self, cloud: Cloud) -> None:
        """Forgets old failures, since a share may be gone or a host repaired."""
        existing = {each.id for each in cloud.servers}
        for attempt, until in list(self._until.items()):
            if until <= self._clock() or attempt[0] not in existing:
                del self._until[attempt]
                self._refusals.pop(attempt, None)
                self._failures.pop(attempt, None)
                self._pauses[attempt] += 1
        for attempt in [each for each in self._pauses if each[0] not in existing]:
            del self._pauses[attempt]

    def failing_hosts(self) -> set[str]:
        """The hosts that several servers failed to reach."""
        counts = Counter(host for hosts in self.failures.values() for host in hosts)
        return {host for host, count in counts.items() if count >= MOST_FAILURES}


def refused(reason: str) -> str:
    return f"refused by Nova: {reason}"
