"""Creates, locks and removes a sandbox's directory."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from nova_holistic.sandbox import production
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.paths import SandboxPaths

# These mean something in a database URL, in an ini file or to oslo.config.
UNSAFE = "$%?#;{}\r\n"


def make(root: Path) -> int:
    """Create the directory if need be, and return how many levels that took."""
    if unsafe := [character for character in UNSAFE if character in str(root)]:
        raise BadInput(f"the sandbox's path cannot contain {unsafe[0]!r}: {root}")
    try:
        missing = sum(not path.exists() for path in (root, *root.parents))
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the directory {root}: {error.strerror}") from None
    if not os.access(root, os.R_OK | os.W_OK | os.X_OK):
        raise BadInput(f"cannot write in {root}")
    return missing


@contextlib.contextmanager
def locked(root: Path) -> Iterator[None]:
    handle = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(
                f"another command is starting or stopping the sandbox in {root}"
            ) from None
        yield
    finally:
        os.close(handle)


def clear(paths: SandboxPaths) -> None:
    """Delete the sandbox's own files. Whatever the user put beside them stays."""
    for folder in paths.folders:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)
    production.delete_queue_counters(paths)
    paths.state.with_suffix(".new").unlink(missing_ok=True)
    # Last, so that a clean-up that is cut short can be run again.
    paths.state.unlink(missing_ok=True)


def remove_created(root: Path, levels: int) -> None:
    with contextlib.suppress(OSError):
        for path in (root, *root.parents)[:levels]:
            path.rmdir()
