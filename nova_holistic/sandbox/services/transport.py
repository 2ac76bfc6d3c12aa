"""Make oslo.messaging's in-memory transport wait for messages instead of polling.

Each of its listeners wakes 20 times a second and a host has two, so a hundred idle
hosts would keep the process busy, and every hop would add 25 ms.
"""

import collections
import threading
from typing import Any

from oslo_messaging._drivers import impl_fake

# The listeners to wake for a (topic, server); None stands for any server.
_wakeups: dict[tuple[str, str | None], list[threading.Event]]
_wakeups = collections.defaultdict(list)


def install() -> None:
    impl_fake.FakeExchange = _Exchange
    impl_fake.FakeListener = _Listener


class _Exchange(impl_fake.FakeExchange):  # type: ignore[misc]  # Untyped base.
    def deliver_message(
        self,
        topic: str,
        ctxt: Any,
        message: Any,
        server: str | None = None,
        fanout: bool = False,
        reply_q: Any = None,
    ) -> None:
        super().deliver_message(topic, ctxt, message, server, fanout, reply_q)
        for wakeup in _wakeups[topic, None if fanout else server]:
            wakeup.set()


class _Listener(impl_fake.FakeListener):  # type: ignore[misc]  # Untyped base.
    def __init__(self, exchange_manager: Any, targets: Any, pool: Any = None) -> None:
        super().__init__(exchange_manager, targets, pool)
        self._wakeup = threading.Event()
        for target in targets:
            _wakeups[target.topic, target.server].append(self._wakeup)

    def poll(
        self,
        timeout: float | None = None,
        batch_size: int = 1,
        batch_timeout: Any = None,
    ) -> Any:
        # Cleared before looking, so that a message that comes meanwhile is not missed.
        self._wakeup.clear()
        messages = super().poll(timeout=0, batch_size=batch_size)
        if not messages and not self._stopped.is_set():
            self._wakeup.wait(timeout)
        return messages

    def stop(self) -> None:
        super().stop()
        self._wakeup.set()
