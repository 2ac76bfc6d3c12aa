"""The time that a decision has left."""

import time


class OutOfTime(Exception):
    """A search ended with neither a placement nor proof that there is none."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if not self.left:
            raise OutOfTime
