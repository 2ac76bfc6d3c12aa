"""What a snapshot makes of those of Neutron's answers that a sandbox rarely gives."""

from unittest import mock

import pytest

from nova_holistic.audit import segments
from nova_holistic.live import networks
from nova_holistic.live.nodes import NodeReader
from nova_holistic.live.service import CloudError, Service
from nova_holistic.snapshot import reading, writing
from nova_holistic.snapshot.cloud import Cloud, Node, Server
from nova_holistic.snapshot.network_entries import Port
from nova_holistic.snapshot.state import SnapshotState


class Neutron(Service):
    """Has the network n. Each segment has one subnet, with 8 of 10 addresses free."""

    title = "Neutron"
    agents = ()

    def __init__(self, *ports, **ip_versions):
        self.ports, self.versions = ports, ip_versions

    def get(self, path, marker=None, **query):
        counts = [
            {"subnet_id": f"subnet-{each}", "total_ips": 10, "used_ips": 2}
            for each in self.versions
        ]
        found = {
            "networks": [{"id": "n", "name": ""}],
            "segments": [
                {"id": each, "name": each, "physical_network": f"physnet-{each}"}
                for each in self.versions
            ],
            "agents": self.agents,
            "subnets": [
                {"id": f"subnet-{each}", "network_id": "n", "segment_id": each}
                | {"ip_version": version, "allocation_pools": [{}]}
                for each, version in self.versions.items()
            ],
            "ports": self.ports,
            "network_ip_availabilities": [
                {"network_id": "n", "subnet_ip_availability": counts}
            ],
        }
        key = path.rpartition("/")[2].replace("-", "_")
        return {
            key: [] if marker else found[key],
            f"{key}_links": [{"rel": "previous"}],
        }


def port(server, subnet=None, allocation="deferred"):
    addresses = [{"subnet_id": f"subnet-{subnet}"}] if subnet else []
    fields = {"id": server, "device_id": server, "network_id": "n"}
    return fields | {"fixed_ips": addresses, "ip_allocation": allocation}


@pytest.fixture
def read(save):
    """The cloud is written and read again. Only h1 and h2 are on the segment a."""

    def run(neutron, held=None, on_a=("Neutron segment id a",), **places):
        hosts = [Node("h1", aggregates=on_a), Node("h2", aggregates=on_a), Node("h3")]
        servers = [Server(name, name, host) for name, host in places.items()]
        cloud = Cloud(hosts=hosts, servers=servers)
        networks.add_to(cloud, neutron, held or {}, (), has_segments=True)
        return reading.read(save(writing.as_json(cloud)))

    return run


def free(cloud):
    return {use.segment.key: use.free for use in SnapshotState(cloud).segments.uses()}


def findings(cloud):
    found = segments.findings(SnapshotState(cloud), 90)
    return [(each.check, *each.hosts) for each in found]


def failing(at):
    class Failing(Neutron):
        def get(self, path, **query):
            if at in path:
                raise CloudError("Neutron refused")
            return super().get(path, **query)

    return Failing(a=4)


def test_neutron_is_not_called_in_a_cloud_with_no_routed_network():
    cloud = Cloud(hosts=[Node("h1", aggregates=["ssd"])])

    networks.add_to(cloud, None, {}, (), has_segments=False)

    assert not (cloud.networks or cloud.left_out)


def test_holds_and_ports_that_are_being_bound_take_addresses(read):
    neutron = Neutron(port("old", "a"), port("new"), port("bare", None, "none"), a=4)

    cloud = read(neutron, {"n": {"h2": 3}}, old="h1", new="h2", bare="h1")

    assert free(cloud) == {"a": 8 - 1 - 3}
    assert [each.networks for each in cloud.servers] == [
        (Port("n", "a"),),
        (Port("n", "a"),),
        (Port("n", fixed_ip=False),),
    ]


def test_a_port_on_a_subnet_that_was_not_listed_stays_on_its_hosts_segment(read):
    cloud = read(Neutron(port("s", "newer"), a=4), s="h1")

    assert cloud.servers[0].networks == (Port("n", "a"),)


def test_a_segment_with_no_aggregate_has_the_hosts_of_its_servers(read):
    cloud = read(Neutron(port("s", "b"), a=4, b=6), s="h3")

    assert [list(s.hosts) for s in cloud.networks[0].segments] == [["h1", "h2"], ["h3"]]
    assert "the segments b." in cloud.left_out[0].message


def test_if_neutron_fails_each_server_stays_on_the_segments_of_its_host(read):
    cloud = read(failing("availabilities"), s="h1", other="h3")

    assert [len(each.networks) for each in cloud.servers] == [1, 0]
    assert cloud.networks[0].assumed and "refused" in cloud.left_out[0].message


@pytest.mark.parametrize(
    ("providers", "aggregates", "expected"),
    [
        ([], ["ssd"], False),
        ([], ["Neutron segment id a"], True),
        # Nova has refused the aggregate.
        (["Neutron segment id a"], [], True),
    ],
)
def test_a_segment_is_noticed_without_any_host(providers, aggregates, expected):
    connection = mock.MagicMock(identity="a cloud of segments")
    connection.placement.get.return_value = {
        "resource_providers": [{"name": each} for each in providers],
        "provider_summaries": {},
    }
    connection.aggregates.return_value = [{"name": n, "hosts": []} for n in aggregates]
    connection.compute_hosts.return_value = {}
    nodes = NodeReader(connection, {"levels": ()})

    with nodes.reading(mock.MagicMock(), lambda items, count, title: items):
        pass

    assert nodes.has_segments is expected


def test_a_server_has_its_segment_although_every_aggregate_is_empty(read):
    cloud = read(Neutron(port("s", "a"), a=4), on_a=(), s="h1")

    assert SnapshotState(cloud).segments.reach(cloud.servers[0]).tolist() == [1, 0, 0]


def test_empty_aggregates_and_no_neutron_give_no_all_clear(read):
    assert findings(read(failing("subnets"), on_a=())) == [("unknown-segments",)]


@pytest.mark.parametrize(
    "configurations",
    [
        {"bridge_mappings": {"other": "br-1", "physnet-a": "br-2"}},
        {"device_mappings": {"physnet-a": ["eth0"]}},
        {"bridge-mappings": "other:br-1,physnet-a:br-2"},
    ],
)
def test_the_audit_finds_a_host_that_its_segments_aggregate_lacks(read, configurations):
    neutron = Neutron(port("s", "a"), a=4)
    neutron.agents = [
        {"id": host, "host": host, "configurations": configurations}
        for host in ("h1", "network-node", "h3")
    ]

    cloud = read(neutron, s="h3")

    # Its server is where it should be, but the scheduler would send none there.
    assert findings(cloud) == [("incomplete-aggregate", "h3")]
    assert list(cloud.networks[0].segments[0].hosts) == ["h1", "h2"]


def test_the_segments_are_read_although_the_agents_cannot_be(read):
    cloud = read(failing("agents"))

    assert free(cloud) == {"a": 8}
    assert "were not checked" in cloud.left_out[0].message
