"""How one decision went, for the log and the metrics."""

import contextlib
import enum
import time
from collections.abc import Iterator

from nova_holistic.model.plan import Method


class Stage(enum.StrEnum):
    #: Also whatever belongs to no other stage, such as backing off.
    READ = "read"
    SOLVE = "solve"
    CLAIM = "claim"
    VERIFY = "verify"


class DecisionRecord:
    """The time in each stage, and the conflicts, over all attempts of one cycle."""

    def __init__(self, requests: int, servers: int) -> None:
        self.requests = requests
        self.servers = servers
        self.started = self._since = time.monotonic()
        self.seconds = dict.fromkeys(Stage, 0.0)
        #: Claims that Placement refused, or that were undone after a race.
        self.conflicts = 0
        #: How the last plan was found.
        self.method: Method | None = None
        self._stage = Stage.READ

    @contextlib.contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Time a block. An enclosing stage's clock stops meanwhile."""
        outer = self._stage
        self._enter(stage)
        try:
            yield
        finally:
            self._enter(outer)

    def finish(self) -> None:
        self._enter(self._stage)

    def _enter(self, stage: Stage) -> None:
        now = time.monotonic()
        self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now

    def __str__(self) -> str:
        times = " ".join(f"{stage}={each:.3f}" for stage, each in self.seconds.items())
        return f"servers={self.servers} conflicts={self.conflicts} {times}"
