"""What a snapshot makes of those of Neutron's answers that a sandbox rarely gives."""

import pytest

from nova_holistic.live import networks
from nova_holistic.live.service import CloudError, Service
from nova_holistic.snapshot import reading, writing
from nova_holistic.snapshot.cloud import Cloud, Node, Server
from nova_holistic.snapshot.network_entries import Port
from nova_holistic.snapshot.state import SnapshotState


class Neutron(Service):
    """Has the network n. Each segment has one subnet, with 8 of 10 addresses free."""

    title = "Neutron"

    def __init__(self, *ports, **ip_versions):
        self.ports, self.versions = ports, ip_versions

    def get(self, path, marker=None, **query):
        counts = [
            {"subnet_id": f"subnet-{each}", "total_ips": 10, "used_ips": 2}
            for each in self.versions
        ]
        found = {
            "networks": [{"id": "n", "name": ""}],
            "segments": [{"id": each, "name": None} for each in self.versions],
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

    def run(neutron, held=None, **places):
        on_a = ["Neutron segment id a"]
        hosts = [Node("h1", aggregates=on_a), Node("h2", aggregates=on_a), Node("h3")]
        servers = [Server(name, name, host) for name, host in places.items()]
        cloud = Cloud(hosts=hosts, servers=servers)
        networks.add_to(cloud, neutron, held or {}, ())
        return reading.read(save(writing.as_json(cloud)))

    return run


def free(cloud):
    return {use.segment.key: use.free for use in SnapshotState(cloud).segments.uses()}


def test_neutron_is_not_called_in_a_cloud_with_no_routed_network():
    cloud = Cloud(hosts=[Node("h1", aggregates=["ssd"])])

    networks.add_to(cloud, None, {}, ())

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
    class Failing(Neutron):
        def get(self, path, **query):
            if "availabilities" in path:
                raise CloudError("Neutron refused")
            return super().get(path, **query)

    cloud = read(Failing(a=4), s="h1", other="h3")

    assert [len(each.networks) for each in cloud.servers] == [1, 0]
    assert cloud.networks[0].assumed and "refused" in cloud.left_out[0].message
