"""Which hosts a server's ports on routed networks can bind on, addresses aside."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from nova_holistic.model.networks import NetworkNeed, Nic, RoutedNetwork
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.wire import RequestError


def nics_of_move(cache: NetworkCache, spec: Any) -> Sequence[Nic]:
    try:
        return list(nics.named(cache, spec)) if cache.segment_hosts else ()
    except NeutronUnavailable:
        raise _unknown() from None


def needs(cache: NetworkCache, ports: Sequence[Nic]) -> list[NetworkNeed]:
    found = []
    for nic in ports if cache.segment_hosts else ():
        if cache.segment_of(nic.network):
            if (tied := nics.segments_of(cache, nic.network, [nic])) is None:
                raise _unknown()
            network = RoutedNetwork(nic.network, cache.segments(nic.network))
            found.append(NetworkNeed(network, 0, tied))
    return found


def _unknown() -> RequestError:
    return RequestError(
        HTTPStatus.SERVICE_UNAVAILABLE,
        "The hosts of its segments are unknown: Neutron does not answer, or no "
        "aggregate lists them.",
    )
