"""Writing a large routed network straight into Neutron's database."""

import ipaddress
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from benchmarks.bulk.nodes import BulkNode, name_uuid
from benchmarks.bulk.rows import Rows
from nova_holistic.sandbox import networks
from nova_holistic.sandbox.client import Client

_ADDRESSES = ipaddress.ip_network("10.0.0.0/8")
_PREFIX = 22
#: Above every id that Neutron has given out.
_FIRST_ATTRIBUTE_ID = 1_000_000


def add_plain(admin: Client) -> str:
    network = networks.create(admin, "network", name="plain", shared=True)["id"]
    cidr = "172.16.0.0/12"
    networks.create(admin, "subnet", network_id=network, ip_version=4, cidr=cidr)
    return str(network)


class RoutedNetwork:
    """A segment and a subnet in each rack, and a port for each live server.

    Neutron's API would take hours, since each new subnet updates all the others.
    """

    def __init__(self, admin: Client, rows: Rows) -> None:
        network = networks.create(admin, "network", name="routed", shared=True)
        self.id, self._project = str(network["id"]), network["project_id"]
        self._rows = rows
        self._attribute_ids = itertools.count(_FIRST_ATTRIBUTE_ID)

    def fill(self, nodes: Sequence[BulkNode], full: Collection[str]) -> None:
        """The racks in ``full`` get no more addresses than their servers have."""
        hosts = defaultdict(list)
        for node in nodes:
            hosts[node.rack].append(node.name)
        cidrs = dict(zip(hosts, _ADDRESSES.subnets(new_prefix=_PREFIX), strict=False))
        servers = defaultdict(list)
        rack_of = {node.name: node.rack for node in nodes}
        query = "SELECT uuid, host FROM instances WHERE deleted = 0"
        for server, host in self._rows.run(query):
            servers[rack_of[host]].append((server, host))
        pools = {
            rack: len(servers[rack]) if rack in full else cidr.num_addresses - 3
            for rack, cidr in cidrs.items()
        }
        self._add_segments(hosts)
        self._add_subnets(cidrs, pools)
        for rack, cidr in cidrs.items():
            self._add_ports(rack, cidr, servers[rack])
        for rack, names in hosts.items():
            self._add_to_nova(_segment(rack), names, pools[rack])
        self._rows.run("ANALYZE TABLE neutron.ports, neutron.ipallocations")

    def _add_segments(self, hosts: Mapping[str, Sequence[str]]) -> None:
        self._rows.run(
            "DELETE FROM neutron.networksegments WHERE network_id = %s", self.id
        )
        self._insert(
            "networksegments",
            [
                {
                    "id": _segment(rack),
                    "network_type": "vlan",
                    "physical_network": networks.physnet(rack),
                    "segmentation_id": 100,
                    "segment_index": index,
                }
                for index, rack in enumerate(hosts)
            ],
        )
        self._rows.insert(
            "neutron.segmenthostmappings",
            (
                {"segment_id": _segment(rack), "host": host}
                for rack, names in hosts.items()
                for host in names
            ),
        )

    def _add_subnets(self, cidrs: Mapping[str, Any], pools: Mapping[str, int]) -> None:
        self._insert(
            "subnets",
            [
                {
                    "id": _subnet(rack),
                    "name": "",
                    "project_id": self._project,
                    "segment_id": _segment(rack),
                    "ip_version": 4,
                    "cidr": str(cidr),
                    "gateway_ip": str(cidr[1]),
                    "enable_dhcp": True,
                }
                for rack, cidr in cidrs.items()
            ],
        )
        self._rows.insert(
            "neutron.ipallocationpools",
            (
                {
                    "id": name_uuid(f"pool.{rack}"),
                    "subnet_id": _subnet(rack),
                    "first_ip": str(cidr[2]),
                    "last_ip": str(cidr[1 + pools[rack]]),
                }
                for rack, cidr in cidrs.items()
            ),
        )
        # Neutron gives each subnet a route to every other, and reads them with it.
        self._rows.run(
            "INSERT INTO neutron.subnetroutes (subnet_id, destination, nexthop) "
            "SELECT a.id, b.cidr, a.gateway_ip FROM neutron.subnets a "
            "JOIN neutron.subnets b ON b.network_id = a.network_id AND b.id != a.id "
            "WHERE a.network_id = %s",
            self.id,
        )

    def _add_ports(
        self, rack: str, cidr: Any, servers: Sequence[tuple[str, str]]
    ) -> None:
        """A port has the id of its server."""
        ports, addresses, bindings = [], [], []
        for nth, (server, host) in enumerate(servers, 2):
            ports.append(
                {
                    "id": server,
                    "name": "",
                    "project_id": "residents",
                    "mac_address": f"fa:16:{cidr[nth].packed.hex(':')}",
                    "admin_state_up": True,
                    "status": "ACTIVE",
                    "device_id": server,
                    "device_owner": "compute:nova",
                    "ip_allocation": "immediate",
                }
            )
            addresses.append(
                {
                    "port_id": server,
                    "ip_address": str(cidr[nth]),
                    "subnet_id": _subnet(rack),
                    "network_id": self.id,
                }
            )
            bindings.append({"port_id": server, "host": host, "vif_type": "ovs"})
        self._insert("ports", ports)
        self._rows.insert("neutron.ipallocations", addresses)
        self._rows.insert("neutron.ml2_port_bindings", bindings)

    def _add_to_nova(self, segment: str, hosts: Sequence[str], pool: int) -> None:
        """Add the aggregate and the provider that Neutron keeps for a segment."""
        run, name = self._rows.run, f"Neutron segment id {segment}"
        aggregate = self._rows.next_id("nova_api.aggregates")
        provider = self._rows.next_id("placement.resource_providers")
        ids = {"id": aggregate, "uuid": name_uuid(name)}
        self._rows.insert("nova_api.aggregates", [ids | {"name": name}])
        self._rows.insert("placement.placement_aggregates", [ids])
        self._rows.insert(
            "nova_api.aggregate_hosts",
            ({"host": host, "aggregate_id": aggregate} for host in hosts),
        )
        run(
            "INSERT INTO placement.resource_providers (id, root_provider_id, uuid, "
            "name, generation, created_at) VALUES (%s, %s, %s, %s, 1, '2020-01-01')",
            *(provider, provider, segment, name),
        )
        run(
            "INSERT INTO placement.resource_provider_aggregates "
            "(resource_provider_id, aggregate_id) "
            "SELECT id, %s FROM placement.resource_providers WHERE name IN %s",
            *(aggregate, [name, *hosts]),
        )
        # Neutron adds the gateway to the total, and reserves it and one for DHCP.
        run(
            "INSERT INTO placement.inventories (resource_provider_id, "
            "resource_class_id, total, reserved, min_unit, max_unit, step_size, "
            "allocation_ratio, created_at) SELECT %s, id, %s, 2, 1, 1, 1, 1, "
            "'2020-01-01' FROM placement.resource_classes WHERE name = 'IPV4_ADDRESS'",
            *(provider, pool + 1),
        )

    def _insert(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """Add resources of this network, each with its standard attributes."""
        ids = [next(self._attribute_ids) for _ in rows]
        attributes = {"resource_type": table, "created_at": "2020-01-01"}
        self._rows.insert(
            "neutron.standardattributes", ({"id": i, **attributes} for i in ids)
        )
        self._rows.insert(
            f"neutron.{table}",
            (
                row | {"network_id": self.id, "standard_attr_id": i}
                for row, i in zip(rows, ids, strict=True)
            ),
        )


def _segment(rack: str) -> str:
    return name_uuid(f"segment.{rack}")


def _subnet(rack: str) -> str:
    return name_uuid(f"subnet.{rack}")
