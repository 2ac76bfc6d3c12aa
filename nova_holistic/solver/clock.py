"""The time that a decision has left."""

import time

_BREATH = 0.5


class OutOfTime(Exception):
    """A search ended with neither a placement nor proof that there is none."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._next_breath = time.monotonic() + _BREATH

    @property
    def left(self) -> float:
        # Every long loop asks, so under eventlet this is where heartbeats get a turn.
        self._breathe()
        return max(0.0, self._end - time.monotonic())

    def _breathe(self) -> None:
        if time.monotonic() > self._next_breath:
            time.sleep(0.001)
            self._next_breath = time.monotonic() + _BREATH

    def check(self) -> None:
        if not self.left:
            raise OutOfTime
