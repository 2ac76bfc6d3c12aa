"""Which hosts a server's ports on routed networks can bind on, addresses aside."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from nova_holistic.model.networks import NetworkNeed, Nic, RoutedNetwork
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.wire import RequestError


def needs(
    cache: NetworkCache, spec: Any, ports: Sequence[Nic] | None
) -> list[NetworkNeed]:
    """``ports`` is None for a move, whose spec names them."""
    if not cache.segment_hosts or nics.is_bare_metal(spec):
        return []
    try:
        wanted = nics.named(cache, spec) if ports is None else ports
        return [_need(cache, nic) for nic in wanted if cache.segment_of(nic.network)]
    except NeutronUnavailable:
        raise _unknown() from None


def _need(cache: NetworkCache, nic: Nic) -> NetworkNeed:
    if (tied := nics.segments_of(cache, nic.network, [nic])) is None:
        raise _unknown()
    return NetworkNeed(RoutedNetwork(nic.network, cache.segments(nic.network)), 0, tied)


def _unknown() -> RequestError:
    return RequestError(
        HTTPStatus.SERVICE_UNAVAILABLE,
        "The hosts of its segments are unknown: Neutron does not answer, or no "
        "aggregate lists them.",
    )
