"""Joining a tooz backend."""

import uuid
from typing import Any

from tooz import coordination


def connect(url: str) -> Any:
    member = f"nova-holistic-{uuid.uuid4()}".encode()
    coordinator = coordination.get_coordinator(url, member)
    coordinator.start(start_heart=True)
    return coordinator
