"""Finding which ports on routed networks a request's servers will have."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from oslo_log import log as logging

from nova_holistic.model import neutron
from nova_holistic.model.networks import Nic
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronUnavailable

LOG = logging.getLogger(__name__)


def resolve(
    cache: NetworkCache, context: Any, spec: Any, is_boot: bool
) -> tuple[Nic, ...]:
    """Nova fills in a move's networks from the server's ports, as they are now."""
    if not cache.segment_hosts:
        return ()
    asked = _requested(spec)
    try:
        if is_boot and (not asked or asked.auto_allocate):
            return tuple(_by_default(cache, context, spec))
        return tuple(named(cache, spec))
    except NeutronUnavailable as error:
        warn(error, "its segments and their addresses", spec.instance_uuid)
        return ()


def are_all_known(cache: NetworkCache, nics: Sequence[Nic]) -> bool:
    """Whether the hosts are known that each of these ports can bind on."""
    try:
        return all(segments_of(cache, n.network, [n]) is not None for n in nics)
    except NeutronUnavailable:
        return False


def is_bare_metal(spec: Any) -> bool:
    """Its ports bind to an Ironic node, and no aggregate can list a node's segments."""
    extra_specs = spec.flavor.extra_specs if "extra_specs" in spec.flavor else {}
    return bool(extra_specs.get("resources:MEMORY_MB") == "0")


def segments_of(
    cache: NetworkCache, network: str, nics: Sequence[Nic]
) -> frozenset[str] | None:
    """Those that the ports are tied to. None if no host is known to suit them."""
    subnets = {subnet for nic in nics for subnet in nic.subnets}
    segment_of = cache.segment_of(network, subnets)
    tied = frozenset(segment_of[each] for each in subnets if each in segment_of)
    known = cache.segments(network).hosts
    return tied if known and tied <= known.keys() else None


def warn(error: Exception, what: str, server: str) -> None:
    LOG.warning(
        "Neutron does not answer, so the server is placed as stock Nova would, "
        "without regard to %s: %s",
        what,
        error,
        instance_uuid=server,
    )


def _requested(spec: Any) -> Any:
    return spec.requested_networks if "requested_networks" in spec else ()


def _by_default(cache: NetworkCache, context: Any, spec: Any) -> Iterator[Nic]:
    """The compute host will take the project's network, if it has just one."""
    available = partial(
        nova_internals.available_networks,
        # A dry run has no token. Nova then asks as the user in [neutron].
        context.elevated(),
        spec.project_id,
        auto_allocate=bool(_requested(spec)),
    )
    networks = cache.client.in_time(available, "networks")
    if len(networks) == 1 and cache.segment_of(networks[0]):
        yield Nic(networks[0])


def named(cache: NetworkCache, spec: Any) -> Iterator[Nic]:
    """Those that the spec names. It may raise NeutronUnavailable."""
    asked, ports = _requested(spec), []
    for each in () if not asked or asked.no_allocate or asked.auto_allocate else asked:
        network = each.network_id
        if network and not cache.segment_of(network):
            continue
        if each.port_id:
            ports.append(each.port_id)
        elif network and each.address:
            yield _with_address(cache, network, str(each.address))
        elif network:
            yield Nic(network)
    if not ports:
        return
    read = partial(cache.client.listed, "ports", id=ports, fields=neutron.PORT_FIELDS)
    for port in cache.client.in_time(read):
        if cache.segment_of(network := port["network_id"]):
            subnets = frozenset(each["subnet_id"] for each in port["fixed_ips"])
            yield Nic(network, subnets, neutron.needs_address(port))


def _with_address(cache: NetworkCache, network: str, address: str) -> Nic:
    if not (subnet := cache.subnet_with(network, address)):
        # The build will fail on any host, and Neutron will say why.
        return Nic(network, needs_address=False)
    is_counted = neutron.is_in_allocation_pool(address, subnet)
    return Nic(network, frozenset([subnet["id"]]), is_counted)
