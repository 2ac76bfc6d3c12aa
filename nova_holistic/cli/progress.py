"""Show the steps of a slow command, on standard error."""

import sys
import time


class Progress:
    def __init__(self) -> None:
        self._start = time.monotonic()

    def __call__(self, step: str) -> None:
        print(f"[{time.monotonic() - self._start:3.0f} s] {step}", file=sys.stderr)
