"""Groups whose members and candidates lie in two cells."""

from unittest import mock

from nova import context, objects
from nova.policies import servers as server_policies
from oslo_db import exception as db_exception

from tests.nova_suite.scenarios import base
from tests.nova_suite.scenarios.base import SMALL, host_of, hosts_of


class TwoCells(base.Scenario):
    NUMBER_OF_CELLS = 2

    def cell_of(self, server):
        admin = context.get_admin_context()
        mapping = objects.InstanceMapping.get_by_instance_uuid(admin, server["id"])
        return mapping.cell_mapping.name

    def down(self, name):
        """While it is in effect, reads across cells get an error from this one."""
        scatter_gather = context.scatter_gather_cells

        def gather_but_for_one(ctxt, cells, timeout, read, *args, **kwargs):
            def read_unless_down(targeted):
                if targeted.cell_uuid == self.cell_mappings[name].uuid:
                    raise db_exception.DBConnectionError
                return read(targeted, *args, **kwargs)

            return scatter_gather(ctxt, cells, timeout, read_unless_down)

        # Nova's DownCellFixture serves only the calls that list servers.
        return mock.patch.object(context, "scatter_gather_cells", gather_but_for_one)

    def test_affinity_outweighs_a_better_host_in_another_cell(self):
        """Launchpad 1746863, by host and then by rack."""
        self.start("b1", cell="cell2")
        self.start("a1", "a2", cell="cell1")

        by_host = self.group("affinity")
        together = self.boot(by_host, host="a1") + self.boot(by_host)
        by_rack = self.group("anti-affinity")
        near = self.boot(by_rack, "affinity", host="a1") + self.boot(by_rack)

        self.assertEqual(["a1", "a1"], hosts_of(together))
        self.assertEqual(["a1", "a2"], hosts_of(near))
        self.assert_only_claims(together + near)

    def test_one_request_is_spread_over_cells(self):
        self.start("a1", cell="cell1")
        self.start("b1", cell="cell2")

        servers = self.boot(self.group(), "spread", count=4)

        self.assertEqual(
            [("a1", "cell1")] * 2 + [("b1", "cell2")] * 2,
            sorted((host_of(server), self.cell_of(server)) for server in servers),
        )
        self.assert_only_claims(servers)

    def test_a_member_in_a_down_cell_stops_rules_but_not_wishes(self):
        self.start("a1", cell="cell2")
        self.start("a2", "b1", cell="cell1")
        ruled, wishful = self.group(), self.group()
        servers = self.boot(ruled, "anti-affinity")
        servers += self.boot(wishful, "soft-anti-affinity")
        self.assertEqual(["a1", "a1"], hosts_of(servers))

        with self.down("cell2"):
            self.assertIn("cannot be read now", self.refused(ruled))
            (wished,) = self.boot(wishful)
        (afterwards,) = self.boot(ruled)

        self.assertEqual("cell1", self.cell_of(wished))
        self.assertEqual("b1", host_of(afterwards))
        self.assert_only_claims([*servers, wished, afterwards])

    def test_a_cross_cell_resize_keeps_the_rule_at_both_ends(self):
        rules = {server_policies.CROSS_CELL_RESIZE: "@"}
        self.policy.set_rules(rules, overwrite=False)
        self.start("a1", cell="cell1")
        self.start("b1", "c1", cell="cell2")
        group = self.group()
        (mover,) = self.boot(group, "anti-affinity", host="a1")
        (other,) = self.boot(group, host="b1")
        larger = SMALL | {"VCPU": 2}

        resize = {"resize": {"flavorRef": self.flavor(vcpu=2)}}
        self.api.post_server_action(mover["id"], resize)
        mover = self._wait_for_state_change(mover, "VERIFY_RESIZE")

        self.assertEqual(("c1", "cell2"), (host_of(mover), self.cell_of(mover)))
        held = {mover["id"]: {"c1": larger}, other["id"]: {"b1": SMALL}}
        migration = self.get_migration_uuid_for_instance(mover["id"])
        self.assertEqual(held | {migration: {"a1": SMALL}}, self.claims())
        # It may yet go back to rack a.
        self.assertIn("holistic:rack=anti-affinity", self.refused(group))

        self._confirm_resize(mover, cross_cell=True)
        (third,) = self.boot(group)
        self.assertEqual(held | {third["id"]: {"a1": SMALL}}, self.claims())

    def test_no_wish_takes_a_resize_out_of_its_cell(self):
        rules = {server_policies.CROSS_CELL_RESIZE: "@"}
        self.policy.set_rules(rules, overwrite=False)
        self.start("b1", cell="cell2")
        self.start("a1", "a2", cell="cell1")
        group = self.group("soft-anti-affinity")
        (mover,) = self.boot(group, "soft-anti-affinity", host="a1")
        self.boot(group, host="a2")

        resize = {"resize": {"flavorRef": self.flavor(vcpu=2)}}
        self.api.post_server_action(mover["id"], resize)
        mover = self._wait_for_state_change(mover, "VERIFY_RESIZE")

        self.assertEqual(("a2", "cell1"), (host_of(mover), self.cell_of(mover)))
