"""Telling a holistic scheduler from a stock one, over RPC."""

from collections.abc import Callable
from importlib import metadata
from typing import Any

import oslo_messaging as messaging

from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.wire import NAMESPACE


class IdentityEndpoint:
    """An endpoint beside Nova's own, which a stock scheduler lacks."""

    target = messaging.Target(namespace=NAMESPACE, version="1.0")

    def __init__(self, mode: Callable[[], SchedulerMode]) -> None:
        self._mode = mode

    def mode(self, context: Any) -> str:
        return self._mode().value

    def identify(self, context: Any) -> str:
        return metadata.version("nova-holistic")
