"""Whether the subnets and the addresses that a pattern's ports name are free.

The solver counts a segment's addresses as a whole. But such a port can use only one of
the segment's subnets, whichever host its server gets.
"""

import ipaddress
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from oslo_log import log as logging

from nova_holistic.model import faults, neutron
from nova_holistic.patterns.pattern import Role
from nova_holistic.scheduler.networks.client import NeutronClient, NeutronUnavailable
from nova_holistic.scheduler.patterns import pattern_links
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.records import Records

LOG = logging.getLogger(__name__)


class Wanted(NamedTuple):
    """One entry of the ``fixed_ips`` of a port that has yet to be created."""

    network: str
    subnet: str
    #: None for any address of the subnet.
    address: str | None


def of_server(role: Role, found: Sequence[Mapping[str, Any]]) -> Iterator[Wanted]:
    """``found`` is from ``PortLookups``, which gives a subnet for each entry."""
    # A role that names no network has no ports, but may be found to have one.
    for port, each in zip(role.ports, found, strict=False):
        for nth, (_, address) in enumerate(port.fixed_ips or ()):
            spelled = address and str(ipaddress.ip_address(address))
            yield Wanted(each["network"], each["subnets"][nth], spelled)


def shortage(
    worker: Worker, wanted: Sequence[Wanted], pattern: str | None = None
) -> str | None:
    """Why they cannot all be had, for a tenant. The holds of ``pattern`` are theirs."""
    # Holds first: a server has its ports before its hold ends, or very soon after.
    held = _held(worker.records, pattern) if wanted else []
    client = worker.networks.client
    for network in dict.fromkeys(each.network for each in wanted):
        ours = [each for each in wanted if each.network == network]
        others = [each for each in held if each.network == network]
        try:
            if reason := _in_use(client, ours, others) or _full(client, ours, others):
                return reason
        except NeutronUnavailable as error:
            LOG.warning(
                "Neutron does not answer, so the pattern is planned without regard to "
                "the free addresses of its subnets on network %s: %s",
                network,
                error,
            )
    return None


def _held(records: Records, besides: str | None) -> list[Wanted]:
    coming = {
        each.id for each in records.not_deleted() if pattern_links.is_coming(each)
    }
    return [
        Wanted(*each)
        for hold in records.holds(coming - {besides})
        if hold.is_held
        # Holds of earlier releases lack the key.
        for each in hold.terms.get("fixed_ips", ())
    ]


def _in_use(
    client: NeutronClient, ours: Sequence[Wanted], others: Sequence[Wanted]
) -> str | None:
    addresses = [each.address for each in ours if each.address]
    filters = [f"ip_address={each}" for each in addresses]
    query = {"network_id": ours[0].network, "fields": neutron.PORT_FIELDS}
    ports = client.in_time(
        partial(client.having, "ports", "fixed_ips", filters, **query)
    )
    taken = {each["ip_address"] for port in ports for each in port["fixed_ips"]}
    taken.update(each.address for each in others)
    clashes = (each for each in addresses if each in taken)
    return next((f"The address {each} is in use or held." for each in clashes), None)


def _full(
    client: NeutronClient, ours: Sequence[Wanted], others: Sequence[Wanted]
) -> str | None:
    network, ids = ours[0].network, sorted({each.subnet for each in ours})
    listed = client.in_time(
        partial(client.having, "subnets", "id", ids, fields=neutron.SUBNET_FIELDS)
    )
    availability = client.in_time(
        partial(client.availability, network), (network, "count")
    )
    subnets = {each["id"]: each for each in listed}

    def from_pools(entries: Sequence[Wanted]) -> Counter[str]:
        return Counter(
            key
            for _, key, address in entries
            if key in subnets
            and (not address or neutron.is_in_allocation_pool(address, subnets[key]))
        )

    free, held = neutron.free_by_subnet(listed, availability), from_pools(others)
    for key, count in from_pools(ours).items():
        if count + held[key] > free.get(key, 0):
            return f"Cannot satisfy {faults.ADDRESSES}. Subnet {key} has too few."
    return None
