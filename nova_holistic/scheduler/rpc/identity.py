"""Telling a holistic scheduler from a stock one, over RPC."""

from importlib import metadata
from typing import Any

import oslo_messaging as messaging

from nova_holistic.wire import NAMESPACE


class IdentityEndpoint:
    """An endpoint beside Nova's own, which a stock scheduler lacks."""

    target = messaging.Target(namespace=NAMESPACE, version="1.0")

    def identify(self, context: Any) -> str:
        return metadata.version("nova-holistic")
