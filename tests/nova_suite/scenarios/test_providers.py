"""Resources that are not on the compute node's own provider."""

from oslo_utils import uuidutils

from tests.nova_suite.scenarios import base
from tests.nova_suite.scenarios.base import SMALL, host_of, hosts_of, racks_of

#: More than a host has of its own.
LARGE_DISK = 2000
PORT = {"NET_BW_IGR_KILOBIT_PER_SEC": 1000, "NET_BW_EGR_KILOBIT_PER_SEC": 1000}


class NestedProviders(base.Scenario):
    def test_two_servers_take_one_child_each(self):
        """Launchpad 1874664, beside a better host that has room for only one."""
        self.start("b1", "a1")
        for name in ("b1-gpu0", "a1-gpu0", "a1-gpu1"):
            self.provider(name, {"VGPU": 4}, parent=name[:2])
        flavor = self.flavor(**{"resources:VGPU": "4"})

        servers = self.boot(self.group(), "affinity", count=2, flavorRef=flavor)

        self.assertEqual(["a1", "a1"], hosts_of(servers))
        self.assertCountEqual(
            [{"a1": SMALL, gpu: {"VGPU": 4}} for gpu in ("a1-gpu0", "a1-gpu1")],
            self.claims().values(),
        )


class SharedDisk(base.Scenario):
    def pool(self, name, servers, hosts):
        disk = {"DISK_GB": servers * LARGE_DISK}
        pool = self.provider(name, disk, traits=["MISC_SHARES_VIA_AGGREGATE"])
        aggregate = uuidutils.generate_uuid()
        for provider in (pool, *map(self._get_provider_uuid_by_name, hosts)):
            self._set_aggregate(provider, aggregate)

    def assert_disks_in(self, pool, servers):
        compute, disk = {"VCPU": 1, "MEMORY_MB": 512}, {"DISK_GB": LARGE_DISK}
        self.assertEqual(
            {each["id"]: {host_of(each): compute, pool: disk} for each in servers},
            self.claims(),
        )

    def test_one_pool_limits_the_whole_group(self):
        self.start("a1", "b1")
        self.pool("pool", 3, ["a1", "b1"])
        group, flavor = self.group(), self.flavor(disk=LARGE_DISK)

        # Each host, seen alone, has room for its two.
        fault = self.refused(group, "spread", count=4, flavorRef=flavor)
        self.assertIn("There are not enough hosts available.", fault)
        self.assertEqual({}, self.claims())

        servers = self.boot(group, "spread", count=3, flavorRef=flavor)
        self.assertEqual({"a": 2, "b": 1}, racks_of(servers))
        self.assert_disks_in("pool", servers)

    def test_a_group_takes_the_rack_whose_pool_holds_it_all(self):
        self.start("a1", "a2", "b1")
        self.pool("a-pool", 1, ["a1", "a2"])
        self.pool("b-pool", 2, ["b1"])
        flavor = self.flavor(disk=LARGE_DISK)

        servers = self.boot(self.group(), "affinity", count=2, flavorRef=flavor)

        self.assertEqual(["b1", "b1"], hosts_of(servers))
        self.assert_disks_in("b-pool", servers)


class PortBandwidth(base.Scenario):
    def bridge(self, host, ports):
        bandwidth = {name: int(amount * ports) for name, amount in PORT.items()}
        traits = ["CUSTOM_PHYSNET2", "CUSTOM_VNIC_TYPE_NORMAL"]
        return self.provider(f"{host}-bridge", bandwidth, host, traits)

    def port(self):
        uuid = uuidutils.generate_uuid()
        port = self.neutron.port_with_resource_request | {"id": uuid}
        self.neutron._ports[uuid] = port | {"binding:profile": {}}
        return uuid

    def bound_to(self, port):
        return self.neutron.show_port(port)["port"]["binding:profile"]["allocation"]

    def test_a_boot_and_a_move_need_both_bandwidth_and_a_free_rack(self):
        self.start("a1", "b1", "b2", "c1")
        room = {"a1": 2, "b1": 0.5, "b2": 1, "c1": 1}
        bridges = {host: self.bridge(host, ports) for host, ports in room.items()}
        group, port = self.group(), self.port()

        (first,) = self.boot(group, "anti-affinity", networks=[{"port": self.port()}])
        (second,) = self.boot(group, networks=[{"port": port}])
        self.assertEqual(("b2", bridges["b2"]), (host_of(second), self.bound_to(port)))

        self._migrate_server(second)
        second = self._confirm_resize(second)
        self.assertEqual(("c1", bridges["c1"]), (host_of(second), self.bound_to(port)))
        self.assertEqual(
            {
                first["id"]: {"a1": SMALL, "a1-bridge": PORT},
                second["id"]: {"c1": SMALL, "c1-bridge": PORT},
            },
            self.claims(),
        )
