"""How a sandbox's hosts are wired, and networks made through Neutron's API."""

import ipaddress
from collections.abc import Mapping
from typing import Any

from nova_holistic.sandbox.client import TIMEOUT, Client, polls
from nova_holistic.sandbox.shape import Shape

PLAIN = "plain"
ROUTED = "routed"

#: The physical network that every host is on. Each rack has one of its own as well.
COMMON_PHYSNET = "physnet1"
COMMON_BRIDGE = "br-ex"
RACK_BRIDGE = "br-rack"
#: What each bridge can guarantee, in each direction.
BRIDGE_KBPS = 10_000_000

#: The VLAN ids and VNIs that Neutron hands out. The lower ones are left to the admin.
SEGMENTATION_IDS = "1000:1099"

_PLAIN_CIDR = "172.24.0.0/16"
_ROUTED_CIDR = ipaddress.ip_network("10.128.0.0/9")


def physnet(rack: str) -> str:
    return f"rack-{rack}"


def add_defaults(admin: Client, shape: Shape) -> None:
    """Add the plain network and the routed one, once the hosts' agents are there."""
    waiting = polls(TIMEOUT, "Neutron to report the hosts' bandwidth to Placement")
    while not _synced_hosts(admin).issuperset(shape.hosts):
        next(waiting)
    plain = _create_network(admin, PLAIN, COMMON_PHYSNET)
    create(
        admin, "subnet", name=PLAIN, network_id=plain, ip_version=4, cidr=_PLAIN_CIDR
    )
    cidrs = _ROUTED_CIDR.subnets(new_prefix=22)
    subnets = {rack: {"cidr": str(next(cidrs))} for rack in shape.rack_hosts}
    routed = create_routed(admin, ROUTED, subnets)
    wait_for_segments(admin, routed)


def create_routed(
    admin: Client, name: str, subnets: Mapping[str, Mapping[str, Any]]
) -> str:
    """Create a shared network with a segment and a subnet in each of these racks.

    ``subnets`` has the fields of each rack's subnet, which must include ``cidr``.
    """
    first, *others = subnets
    network = _create_network(admin, name, physnet(first))
    segments = {first: listed(admin, "segments", network_id=network)[0]["id"]}
    for rack in others:
        segments[rack] = create(
            admin,
            "segment",
            network_id=network,
            network_type="vlan",
            physical_network=physnet(rack),
        )["id"]
    for number, (rack, fields) in enumerate(subnets.items(), 1):
        create(
            admin,
            "subnet",
            # Tenants see this name, so it must not be the rack's.
            name=f"{name}-{number}",
            network_id=network,
            segment_id=segments[rack],
            **{"ip_version": 4, **fields},
        )
    return network


def wait_for_segments(admin: Client, network: str) -> None:
    """Wait until Neutron has given each segment its aggregate of hosts in Nova.

    It does so in the background. Its last step is the segment's inventory.
    """
    waiting = polls(TIMEOUT, "Neutron to tell Nova and Placement of the segments")
    for segment in listed(admin, "segments", network_id=network):
        path = f"/resource_providers/{segment['id']}/inventories/IPV4_ADDRESS"
        while not admin.placement.get(path, raise_exc=False).ok:
            next(waiting)


def create(client: Client, kind: str, **fields: Any) -> dict[str, Any]:
    """Create a resource such as a "port" or a "security_group"."""
    path = f"/v2.0/{kind.replace('_', '-')}s"
    return dict(client.network.post(path, json={kind: fields}).json()[kind])


def listed(client: Client, collection: str, **query: Any) -> list[dict[str, Any]]:
    path = f"/v2.0/{collection.replace('_', '-')}"
    return list(client.network.get(path, params=query).json()[collection])


def _create_network(admin: Client, name: str, physical_network: str) -> str:
    fields = {
        "provider:network_type": "vlan",
        "provider:physical_network": physical_network,
    }
    return str(create(admin, "network", name=name, shared=True, **fields)["id"])


def _synced_hosts(admin: Client) -> set[str]:
    return {x["host"] for x in listed(admin, "agents") if x["resources_synced"]}
