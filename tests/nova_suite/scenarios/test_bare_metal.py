"""Many nodes behind one compute service, as Ironic has them."""

from nova.virt import fake

from tests.nova_suite.scenarios import base
from tests.nova_suite.scenarios.base import node_of, racks_of

NODES = {"a1": 3, "b1": 2}
WHOLE_NODE = {"CUSTOM_BAREMETAL": 1}


class BareMetalDriver(fake.FakeDriver):
    def init_host(self, host):
        super().init_host(host)
        self._set_nodes([f"{host}-node{number}" for number in range(NODES[host])])

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        provider_tree.update_inventory(nodename, {"CUSTOM_BAREMETAL": {"total": 1}})


class BareMetal(base.Scenario):
    def test_a_group_is_spread_with_a_node_for_each_member(self):
        self.stub_out(
            "nova.virt.driver.load_compute_driver",
            lambda virtapi, name=None: BareMetalDriver(virtapi),
        )
        self.start(*NODES)
        resources = dict.fromkeys(base.SMALL, 0) | WHOLE_NODE
        flavor = self.flavor(**{f"resources:{k}": str(n) for k, n in resources.items()})
        group = self.group()

        servers = self.boot(group, "spread", count=4, flavorRef=flavor)

        self.assertEqual({"a": 2, "b": 2}, racks_of(servers))
        self.assertEqual(4, len(set(map(node_of, servers))))
        fault = self.refused(group, count=2, flavorRef=flavor)
        self.assertIn("There are not enough hosts available.", fault)
        self.assert_only_claims(servers, WHOLE_NODE)
