"""Stop a build or a resize at a chosen step, until a test lets it go on.

The host and the test are different processes, so they meet through files.
"""

import time
from collections.abc import Callable
from pathlib import Path

from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.paths import write_atomically

#: On the first host, which has claimed the server and is about to start it.
BUILD = "build"
#: On the first destination, before it prepares for a resize or a cold migration.
RESIZE = "resize"
#: After either has failed and has lost its allocation on that host, and before the
#: conductor claims an alternate.
RESCHEDULE = "reschedule"

# Only a hang should reach this.
TIMEOUT = 300
POLL = 0.1


class Pause:
    """One step of one server."""

    def __init__(self, folder: Path, server: str, step: str) -> None:
        self._reached = folder / f"{server}.{step}.reached"
        self._released = folder / f"{server}.{step}.released"

    def enter(self, host: str, is_abandoned: Callable[[], bool]) -> bool:
        """Wait for the release, and return whether the step is to fail."""
        write_atomically(self._reached, host)
        try:
            while not self._released.exists():
                if is_abandoned():
                    return False
                time.sleep(POLL)
            return self._released.read_text() == "fail"
        finally:
            self._reached.unlink(missing_ok=True)
            self._released.unlink(missing_ok=True)

    def host(self) -> str:
        """Wait until the server has stopped at this step, and return the host."""
        deadline = time.monotonic() + TIMEOUT
        while self._released.exists() or not self._reached.exists():
            if time.monotonic() > deadline:
                raise SandboxError(f"waited {TIMEOUT} s for {self._reached.name}")
            time.sleep(POLL)
        return self._reached.read_text()

    def release(self, fail: bool = False) -> None:
        self.host()
        write_atomically(self._released, "fail" if fail else "succeed")
