"""What Neutron's answers mean, for the scheduler and for snapshots alike.

The arguments are the JSON of Neutron's API.
"""

import datetime
import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nova_holistic.model.networks import PLENTY

Json = Mapping[str, Any]

#: All that is read here of a subnet, and of a port.
SUBNET_FIELDS = (
    "id",
    "network_id",
    "segment_id",
    "cidr",
    "ip_version",
    "allocation_pools",
    "service_types",
    "ipv6_address_mode",
    "ipv6_ra_mode",
)
PORT_FIELDS = (
    "id",
    "network_id",
    "device_id",
    "device_owner",
    "fixed_ips",
    "ip_allocation",
)

_AGGREGATE_PREFIX = "Neutron segment id "
#: The device owner of a server's port is this, and then its availability zone.
_SERVER_OWNER = "compute:"
#: In these modes an address is made from the port's MAC, so they cannot run out.
_AUTOMATIC = {"slaac", "dhcpv6-stateless"}


class Addresses(NamedTuple):
    """Those of a segment that servers can get. Neither number exceeds ``PLENTY``."""

    total: int
    free: int


def segment_of_aggregate(name: str | None) -> str | None:
    """The segment whose hosts a Nova aggregate of this name lists, if any.

    Neutron keeps one for each segment that has an IPv4 subnet. Its API does not show a
    segment's hosts in any other way.
    """
    if name and name.startswith(_AGGREGATE_PREFIX):
        return name.removeprefix(_AGGREGATE_PREFIX)
    return None


def segment_hosts(aggregates: Iterable[Any]) -> dict[str, frozenset[str]]:
    """By segment, given objects that have an aggregate's ``name`` and ``hosts``."""
    return {
        segment: frozenset(each.hosts)
        for each in aggregates
        if (segment := segment_of_aggregate(each.name))
    }


def timestamp(utc: datetime.datetime) -> str:
    """As Neutron writes ``updated_at``. It refuses to filter or sort by that."""
    return utc.strftime("%Y-%m-%dT%H:%M:%SZ")


def segments_by_subnet(subnets: Iterable[Json]) -> dict[str, str]:
    """Empty for the subnets of a network that is not routed."""
    return {s["id"]: s["segment_id"] for s in subnets if s.get("segment_id")}


def segments_of_port(port: Json, by_subnet: Mapping[str, str]) -> frozenset[str]:
    """The segments that the port's addresses tie it to: none or one, as a rule."""
    subnets = (each["subnet_id"] for each in port["fixed_ips"])
    return frozenset(by_subnet[each] for each in subnets if each in by_subnet)


def is_of_server(port: Json) -> bool:
    return bool(port["device_owner"].startswith(_SERVER_OWNER))


def needs_address(port: Json) -> bool:
    """Whether Neutron will give the port an address when it is bound to a host."""
    return not port["fixed_ips"] and port.get("ip_allocation") == "deferred"


def subnet_of_address(address: str, subnets: Iterable[Json]) -> Json | None:
    ip = ipaddress.ip_address(address)
    return next((s for s in subnets if ip in ipaddress.ip_network(s["cidr"])), None)


def is_in_allocation_pool(address: str, subnet: Json) -> bool:
    """A port may ask for an address outside the pools, which is not counted."""
    number = int(ipaddress.ip_address(address))
    return any(first <= number <= last for first, last in _ranges(subnet))


def addresses(subnets: Iterable[Json], availability: Json) -> dict[str, Addresses]:
    """By segment. ``availability`` is the network's ``network_ip_availability``.

    A port gets an IPv4 address if the segment has such a subnet, and likewise an IPv6
    one. So the scarcer version counts.
    """
    counts = {s["subnet_id"]: s for s in availability["subnet_ip_availability"]}
    versions: dict[str, dict[int, list[Addresses]]] = {}
    for subnet in (each for each in subnets if each.get("segment_id")):
        by_version = versions.setdefault(subnet["segment_id"], defaultdict(list))
        if _serves_servers(subnet) and subnet["id"] in counts:
            found = _of_subnet(subnet, counts[subnet["id"]])
            # An automatic address is given besides the others, and not in their place.
            by_version[0 if _is_automatic(subnet) else subnet["ip_version"]] += [found]
    return {
        segment: min(
            map(_sum, by_version.values()),
            key=lambda each: each.free,
            default=Addresses(0, 0),
        )
        for segment, by_version in versions.items()
    }


def free_by_subnet(subnets: Iterable[Json], availability: Json) -> dict[str, int]:
    """For how many more ports that name it each of these subnets has an address."""
    counts = {s["subnet_id"]: s for s in availability["subnet_ip_availability"]}
    return {
        s["id"]: _of_subnet(s, counts[s["id"]]).free
        for s in subnets
        if s["id"] in counts
    }


def _of_subnet(subnet: Json, counts: Json) -> Addresses:
    if _is_automatic(subnet):
        return Addresses(PLENTY, PLENTY)
    if details := counts.get("ip_availability_details"):
        total = details["total_ips_in_allocation_pool"]
        used = details["used_ips_in_allocation_pool"]
    else:
        # An older Neutron counts the whole CIDR of a subnet that has no pool. It also
        # counts addresses outside the pools as used, which cannot be told from here.
        total = counts["total_ips"] if subnet["allocation_pools"] else 0
        used = counts["used_ips"]
    return Addresses(total, max(0, total - used))


def _sum(subnets: list[Addresses]) -> Addresses:
    return Addresses(*(min(PLENTY, sum(each)) for each in zip(*subnets, strict=True)))


def _serves_servers(subnet: Json) -> bool:
    owners = subnet.get("service_types")
    return not owners or any(each.startswith(_SERVER_OWNER) for each in owners)


def _is_automatic(subnet: Json) -> bool:
    modes = (subnet.get("ipv6_address_mode"), subnet.get("ipv6_ra_mode"))
    return not _AUTOMATIC.isdisjoint(modes)


def _ranges(subnet: Json) -> list[tuple[int, int]]:
    return [
        (int(ipaddress.ip_address(p["start"])), int(ipaddress.ip_address(p["end"])))
        for p in subnet["allocation_pools"]
    ]
