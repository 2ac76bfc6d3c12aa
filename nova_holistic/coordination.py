"""Connects to a tooz backend, and disconnects from it."""

import contextlib
import threading
import uuid
from typing import Any

from tooz import coordination


def connect(url: str) -> Any:
    member = f"nova-holistic-{uuid.uuid4()}".encode()
    coordinator = coordination.get_coordinator(url, member)
    if url.startswith("redis:"):
        _fail_fast(coordinator)
    coordinator.start(start_heart=True)
    return coordinator


def _fail_fast(coordinator: Any) -> None:
    """tooz tries a call 15 times, and redis-py each of those 10 more, with pauses.

    While Redis is down, one call would take a minute, and the request would time out.
    tooz has no option for this.
    """
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    make_client = coordinator._make_client

    def without_retries(*args: Any, **kwargs: Any) -> Any:
        client = make_client(*args, **kwargs)
        client.set_retry(Retry(NoBackoff(), 0))
        return client

    coordinator._make_client = without_retries


def abandon(coordinator: Any) -> None:
    """Let the coordinator's locks expire, without waiting for its backend.

    With etcd and memcached, tooz goes on renewing a lock that it has failed to release.
    Nobody could take that lock again for as long as this process lives.
    """

    def stop() -> None:
        with contextlib.suppress(Exception):
            coordinator.stop()

    coordinator.heart.stop()
    threading.Thread(target=stop, daemon=True).start()
