"""Riding out a Placement that is away for a moment."""

import contextlib
import random
import time
from collections.abc import Iterator
from typing import Any

from keystoneauth1 import exceptions as keystone
from nova import exception
from nova.scheduler.client import report

#: Seconds for which a race or an outage is retried.
PATIENCE = 60


class PlacementFailed(Exception):
    """Placement could not be reached, or gave no usable answer."""


OUTAGES = (
    PlacementFailed,
    keystone.ClientException,
    exception.ConsumerAllocationRetrievalFailed,
)


def attempts() -> Iterator[int]:
    """Count attempts, sleeping longer between each, until patience runs out."""
    yield 0
    deadline = time.monotonic() + PATIENCE
    attempt = 0
    while time.monotonic() < deadline:
        attempt += 1
        # At random, or racers who all gave way would all come back together.
        time.sleep(random.uniform(0, 0.05 * 2 ** min(attempt, 5)))
        yield attempt


def hang_up() -> None:
    """Close the connections that Nova's client keeps open. It makes new ones."""
    if report.PLACEMENTCLIENT is not None:
        with contextlib.suppress(*OUTAGES):
            # A response is the only public way to the pool of connections.
            report.PLACEMENTCLIENT.get("/").connection.close()


class PatientClient:
    """Nova's Placement client, which would report an outage as lack of room."""

    def __init__(self, client: Any) -> None:
        self._wrapped = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def get_allocation_candidates(self, context: Any, resources: Any) -> Any:
        was_healthy = False
        for _ in attempts():
            found = self._wrapped.get_allocation_candidates(context, resources)
            # Nova gives the same three Nones for a bad query and for a proxy's 503.
            if found is not None and (found[0] is not None or was_healthy):
                return found
            was_healthy = self._is_healthy() and found is not None
        raise PlacementFailed("Placement cannot be reached")

    def read(self, context: Any, path: str, version: str | None = None) -> Any:
        """What Placement has at this path, or None if it has nothing there."""
        response = self._wrapped.get(
            path, version=version, global_request_id=context.global_id
        )
        if response.status_code == 404:
            return None
        if response.status_code != 200:
            raise PlacementFailed(f"{response.status_code} {response.text}")
        return response.json()

    def _is_healthy(self) -> bool:
        try:
            response = self._wrapped.get("/resource_classes/VCPU", version="1.2")
        except keystone.MissingAuthPlugin:
            # No wait will mend nova.conf.
            raise
        except keystone.ClientException:
            return False
        return bool(response.status_code == 200)
