"""Limits that only Nova's filters can see, on the libvirt driver."""

import json
from unittest import mock

from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base as libvirt_base

from nova_holistic.solver.replay import RefusedLoads
from tests.nova_suite.scenarios import base
from tests.nova_suite.scenarios.base import SMALL, hosts_of

DEVICE = {"vendor_id": fakelibvirt.PCI_VEND_ID, "product_id": fakelibvirt.PCI_PROD_ID}


class Replay(base.Racks, libvirt_base.ServersTestBase):
    ADMIN_API = True
    ADDITIONAL_FILTERS = ("NUMATopologyFilter", "PciPassthroughFilter")
    microversion = "latest"

    def setUp(self):
        self.weigh_in_order_of_start()
        alias = DEVICE | {"name": "card"}
        self.flags(
            device_spec=[json.dumps(DEVICE)], alias=[json.dumps(alias)], group="pci"
        )
        super().setUp()
        spy = mock.patch.object(
            RefusedLoads, "learn", autospec=True, side_effect=RefusedLoads.learn
        )
        self.rejections = spy.start()
        self.addCleanup(spy.stop)

    def start(self, host, **hardware):
        self.put_in_rack(self.start_compute(host, **hardware))

    def test_cores_that_add_up_only_across_numa_nodes(self):
        self.flags(cpu_dedicated_set="0-5", group="compute")
        # Placement sees six cores on each, and so room for three servers.
        self.start("a1", host_info=fakelibvirt.HostInfo(cpu_nodes=2, cpu_cores=3))
        self.start("b1", host_info=fakelibvirt.HostInfo(cpu_nodes=1, cpu_cores=6))
        flavor = self.flavor(vcpu=2, **{"hw:cpu_policy": "dedicated"})

        servers = self.boot(self.group(), "affinity", count=3, flavorRef=flavor)

        self.assertEqual(["b1"] * 3, hosts_of(servers))
        self.assert_only_claims(servers, {"PCPU": 2, "MEMORY_MB": 512, "DISK_GB": 1})
        self.rejections.assert_called()

    def test_pci_devices_that_placement_does_not_count(self):
        for host, cards in {"a1": 1, "b1": 2}.items():
            devices = fakelibvirt.HostPCIDevicesInfo(cards, num_pfs=0, num_vfs=0)
            self.start(host, pci_info=devices)
        flavor = self.flavor(**{"pci_passthrough:alias": "card:1"})

        servers = self.boot(self.group(), "affinity", count=2, flavorRef=flavor)

        self.assertEqual(["b1", "b1"], hosts_of(servers))
        self.rejections.assert_called()
        # The trials have left a1's card free.
        (last,) = self.boot(self.group(), flavorRef=flavor)
        self.assertEqual(["a1"], hosts_of([last]))
        self.assert_only_claims([*servers, last], SMALL)
