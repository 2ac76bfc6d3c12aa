"""The time that a decision has left."""

import time

#: In seconds.
_YIELD_INTERVAL = 0.5


class OutOfTime(Exception):
    """A search ended with neither a placement nor proof that there is none."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._next_yield = time.monotonic() + _YIELD_INTERVAL

    @property
    def left(self) -> float:
        # Every long loop calls this, so it yields here to let eventlet send heartbeats.
        if time.monotonic() > self._next_yield:
            time.sleep(0.001)
            self._next_yield = time.monotonic() + _YIELD_INTERVAL
        return max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if not self.left:
            raise OutOfTime
