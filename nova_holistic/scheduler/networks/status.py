"""The check of routed networks, for ``nova-holistic status``."""

from collections.abc import Collection
from functools import partial
from typing import Any

from oslo_upgradecheck.upgradecheck import Code, Result

from nova_holistic.model import neutron
from nova_holistic.model.text import some
from nova_holistic.scheduler.networks.client import NeutronClient, NeutronUnavailable


def check(aggregates: Collection[Any], client: NeutronClient) -> Result:
    """Makes the scheduler's calls, as its user, for one of the segments."""
    hosts = neutron.segment_hosts(aggregates)
    try:
        has_counted = client.in_time(partial(_count_one, client, sorted(hosts)))
        unlisted = client.in_time(partial(_routed_besides, client, hosts))
    except NeutronUnavailable as error:
        if not hosts:
            # Most clouds have no segments plugin, or no [neutron] for the scheduler.
            return Result(
                Code.SUCCESS, "No aggregate is a segment's, and Neutron lists none."
            )
        return Result(
            Code.WARNING,
            f"Servers may be sent where their ports cannot bind. Neutron: {error}. "
            "Check [neutron], and Neutron's service plugin network_ip_availability.",
        )
    if unlisted:
        return Result(
            Code.WARNING,
            f"No aggregate lists the hosts of these segments: {some(unlisted)}. Check "
            "Neutron's [nova] and [placement] credentials, and make the aggregates.",
        )
    if hosts and not has_counted:
        return Result(
            Code.WARNING,
            "Neutron shows no subnet of any segment that has an aggregate, so no "
            "segment is kept to. The user in [neutron] needs the admin role.",
        )
    if empty := sorted(segment for segment, names in hosts.items() if not names):
        return Result(
            Code.WARNING,
            f"The aggregates of these segments have no host: {some(empty)}. "
            "They get no server.",
        )
    return Result(Code.SUCCESS, f"Neutron answers for {len(hosts)} segments.")


def _routed_besides(client: NeutronClient, known: Collection[str]) -> list[str]:
    """Every network has a segment, but only those of a routed one have subnets."""
    # Neutron maps a segment to hosts by its physical network, which a tunnel lacks.
    physical = client.listed("segments", network_type=("flat", "vlan"), fields="id")
    others = [each["id"] for each in physical if each["id"] not in known]
    subnets = client.having(
        "subnets", "segment_id", others, fields=("id", "segment_id")
    )
    return sorted(set(neutron.segments_by_subnet(subnets).values()))


def _count_one(client: NeutronClient, segments: Collection[str]) -> bool:
    # An aggregate may outlive its segment.
    for segment in segments:
        fields = neutron.SUBNET_FIELDS
        for subnet in client.listed("subnets", segment_id=segment, fields=fields):
            client.availability(subnet["network_id"])
            return bool(subnet.get("segment_id"))
    return False
