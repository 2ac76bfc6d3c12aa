"""Running Nova's prefilters, to learn what Nova would ask of Placement."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import os_traits
from nova import objects
from nova.scheduler import request_filter

from nova_holistic.scheduler.compat import database, nova_internals
from nova_holistic.scheduler.placement.query import Query

#: Seconds for which Nova's verdict on the versions of all computes is kept.
_CACHE_SECONDS = 60


class Prefilters:
    """Does in advance, and cheaply, the work of the two that read the whole cloud."""

    def __init__(self) -> None:
        self._owner_trait_until = 0.0

    def queries(self, host_manager: Any, context: Any, spec: Any) -> list[Query]:
        """The query, and then any fallback. The prefilters mark the spec."""
        with self._owner_trait(spec), _zone(context, spec):
            found = nova_internals.find_queries(host_manager, context, spec)
        return list(map(Query.parse, found))

    @contextlib.contextmanager
    def _owner_trait(self, spec: Any) -> Iterator[None]:
        """Nova requires OWNER_NOVA once every service is new enough to report it."""
        # With the trait given, it would not go on to require it of PCI devices.
        pci = spec.pci_requests if "pci_requests" in spec else None
        if time.monotonic() < self._owner_trait_until and not (pci and pci.requests):
            spec.root_required.add(os_traits.OWNER_NOVA)
        was_given = os_traits.OWNER_NOVA in spec.root_required
        yield
        if not was_given and os_traits.OWNER_NOVA in spec.root_required:
            self._owner_trait_until = time.monotonic() + _CACHE_SECONDS


@contextlib.contextmanager
def without_segments(context: Any, spec: Any) -> Iterator[None]:
    """Nova would list a routed network's subnets, and ask Placement about each one."""
    # This is the only other prefilter that reads the networks.
    request_filter.remote_managed_ports_filter(context, spec)
    networks = spec.requested_networks
    spec.requested_networks = objects.NetworkRequestList(objects=[])
    try:
        yield
    finally:
        spec.requested_networks = networks


@contextlib.contextmanager
def _zone(context: Any, spec: Any) -> Iterator[None]:
    """Nova loads every host of the zone, to find the UUIDs of its aggregates."""
    zone = spec.availability_zone
    if zone and (aggregates := database.zone_aggregates(context, zone)):
        if not ("requested_destination" in spec and spec.requested_destination):
            spec.requested_destination = objects.Destination()
        spec.requested_destination.require_aggregates(aggregates)
    spec.availability_zone = None
    try:
        yield
    finally:
        spec.availability_zone = zone
