"""Show the steps of a slow command, on standard error."""

import sys
import time

from nova_holistic.model.text import plain

#: Seconds between the lines of work that has very many steps.
_INTERVAL = 3


class ProgressLog:
    def __init__(self) -> None:
        self._start = self._last = time.monotonic()

    def __call__(self, step: str) -> None:
        self._last = time.monotonic()
        print(f"[{self._last - self._start:3.0f} s] {plain(step)}", file=sys.stderr)

    def now_and_then(self, step: str) -> None:
        """Show the step only if nothing has been shown for a while."""
        if time.monotonic() - self._last >= _INTERVAL:
            self(step)
