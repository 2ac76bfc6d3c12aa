"""Handles SIGINT, SIGTERM and SIGHUP alike, so that a command can clean up."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def as_keyboard_interrupt() -> contextlib.AbstractContextManager[None]:
    """Raise on the first signal. Ignore later ones, so that the clean-up can finish."""
    return _handled_by(_interrupt)


def ignored() -> contextlib.AbstractContextManager[None]:
    return _handled_by(signal.SIG_IGN)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Handle signals after the block. A signal mask would pass to a child process."""
    caught: list[int] = []
    try:
        with _handled_by(lambda number, _: caught.append(number)):
            yield
    finally:
        for each in caught:
            signal.raise_signal(each)


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    # Python runs handlers only in the main thread.
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handler)
        for number in SIGNALS
        # A signal that nohup ignores stays ignored. None is a handler outside Python.
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _interrupt(*_: object) -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
