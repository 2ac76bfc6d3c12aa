"""What the commands keep on this machine from one run to the next."""

import contextlib
import os
from pathlib import Path


def state_directory() -> Path:
    """Where this user's locks and records are kept."""
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(home, "nova-holistic")


class UnconfirmedMoves:
    """The cold migrations that a run has started, and has yet to confirm.

    Nova's records do not tell them from those that the same user starts by hand. A
    directory that cannot be written stops no migration: it matters only after a kill.
    """

    def add(self, server: str | None, destination: str) -> None:
        with contextlib.suppress(OSError):
            (path := self._path(server)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(destination)

    def has(self, server: str, destination: str) -> bool:
        try:
            return self._path(server).read_text() == destination
        except OSError:
            return False

    def discard(self, server: str | None) -> None:
        with contextlib.suppress(OSError):
            self._path(server).unlink()

    def _path(self, server: str | None) -> Path:
        return state_directory() / "unconfirmed" / str(server)
