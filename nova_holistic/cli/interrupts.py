"""Let a command clean up, however it is asked to stop."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def as_keyboard_interrupt() -> contextlib.AbstractContextManager[None]:
    """Raise on the first signal only: a second must not cut the clean-up short."""
    return _handled_by(_interrupt)


def ignored() -> contextlib.AbstractContextManager[None]:
    return _handled_by(signal.SIG_IGN)


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    previous = {
        number: signal.signal(number, handler)
        for number in SIGNALS
        # What nohup ignores stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN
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
