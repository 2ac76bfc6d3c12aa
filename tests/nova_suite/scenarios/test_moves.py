"""Moves that go wrong on the way, and rebuilds, under a rack rule."""

from unittest import mock

from nova import exception
from nova.scheduler.client.report import SchedulerReportClient

from tests.nova_suite.scenarios import base
from tests.nova_suite.scenarios.base import SMALL, host_of, hosts_of


class Moves(base.Scenario):
    def pair(self):
        """Members on a1 and b1. The best place that the first may go is c1."""
        self.start("c1", "b1", "c2", "a1")
        group = self.group()
        (mover,) = self.boot(group, "anti-affinity", host="a1")
        (other,) = self.boot(group, host="b1")
        return mover, other

    def failing(self, owner, method, error):
        patcher = mock.patch.object(owner, method, side_effect=error)
        self.addCleanup(patcher.stop)
        return patcher.start()

    def act_in_vain(self, server, action):
        # Casts are made as calls, so the refusal reaches the API as a 500.
        url = f"/servers/{server['id']}/action"
        self.api.api_post(url, action, check_response_status=[500])
        self._wait_for_migration_status(server, ["error"])

    def failing_precheck(self, host):
        error = exception.MigrationPreCheckError(reason="Incompatible CPU.")
        driver = self.computes[host].driver
        return self.failing(driver, "check_can_live_migrate_destination", error)

    def test_a_live_migration_tries_again_after_a_failed_precheck(self):
        mover, other = self.pair()
        precheck = self.failing_precheck("c1")

        mover = self._live_migrate(mover)

        precheck.assert_called_once()
        self.assertEqual("c2", host_of(mover))
        self.assert_only_claims([mover, other])

    def test_a_live_migration_gives_up_sooner_than_break_the_rule(self):
        mover, other = self.pair()
        prechecks = [self.failing_precheck(host) for host in ("c1", "c2")]

        request = {"host": None, "block_migration": "auto"}
        self.act_in_vain(mover, {"os-migrateLive": request})

        self.assertEqual([1, 1], [each.call_count for each in prechecks])
        mover = self._wait_for_state_change(mover, "ACTIVE")
        self.assertEqual("a1", host_of(mover))
        self.assert_only_claims([mover, other])

    def test_a_resize_is_rescheduled_within_the_chosen_rack(self):
        mover, other = self.pair()
        error = exception.ComputeResourcesUnavailable(reason="Just taken.")
        claim = self.failing(self.computes["c1"].manager.rt, "resize_claim", error)

        self._resize_server(mover, self.flavor(vcpu=2))
        mover = self._confirm_resize(mover)

        claim.assert_called_once()
        self.assertEqual("c2", host_of(mover))
        self.assertEqual(
            {mover["id"]: {"c2": SMALL | {"VCPU": 2}}, other["id"]: {"b1": SMALL}},
            self.claims(),
        )

    def test_a_reverting_resize_still_counts_at_its_source(self):
        self.start("a1", "b1")
        group = self.group()
        (mover,) = self.boot(group, "anti-affinity")
        self._resize_server(mover, self.flavor(vcpu=2))
        source = self.computes["a1"].manager
        finish, faults = source.finish_revert_resize, []

        def boot_and_finish(*args, **kwargs):
            # The migration is on record as reverted, and the server as on b1.
            faults.append(self.refused(group))
            finish(*args, **kwargs)

        with mock.patch.object(source, "finish_revert_resize", boot_and_finish):
            mover = self._revert_resize(mover)

        self.assertIn("holistic:rack=anti-affinity", faults[0])
        self.assert_only_claims([mover])

    def test_a_retried_evacuation_counts_at_every_host_that_it_has_claimed(self):
        self.start("a1", "c1", "b1")
        group = self.group()
        (mover,) = self.boot(group, "anti-affinity")
        (service,) = self.api.get_services(host="a1", binary="nova-compute")
        self.api.put_service(service["id"], {"forced_down": True})
        # What a worker leaves if it is killed after its claim.
        path = f"/allocations/{mover['id']}"
        held = self.placement.get(path, version="1.28").body
        held["allocations"][self._get_provider_uuid_by_host("b1")] = {
            "resources": SMALL
        }
        self.assertEqual(204, self.placement.put(path, held, version="1.28").status)
        destination, faults = self.computes["c1"].manager, []
        rebuild = destination.rebuild_instance

        def boot_and_rebuild(*args, **kwargs):
            faults.append(self.refused(group))
            rebuild(*args, **kwargs)

        with mock.patch.object(destination, "rebuild_instance", boot_and_rebuild):
            self.api.post_server_action(mover["id"], {"evacuate": {}})

        self.assertIn("holistic:rack=anti-affinity", faults[0])

    def test_an_evacuation_does_not_claim_again_once_its_allocation_is_deleted(self):
        self.start("a1", "b1")
        (server,) = self.boot(self.group(), "anti-affinity")
        (service,) = self.api.get_services(host="a1", binary="nova-compute")
        self.api.put_service(service["id"], {"forced_down": True})
        put, claims = SchedulerReportClient.put, []

        def put_too_late(client, url, *args, **kwargs):
            if url == f"/allocations/{server['id']}":
                claims.append(url)
                # As the API does when it deletes a server whose host is down.
                self._delete_server_allocations(server["id"])
            return put(client, url, *args, **kwargs)

        with mock.patch.object(SchedulerReportClient, "put", put_too_late):
            self.act_in_vain(server, {"evacuate": {}})

        self.assertEqual(1, len(claims))
        self.assertEqual({}, self.claims())

    def test_a_rebuild_stays_put_under_a_broken_rule_and_keeps_the_rule(self):
        self.start("a1", "b1")
        group = self.group()
        (rebuilt,) = self.boot(group, "anti-affinity")
        (forced,) = self.boot(group, availability_zone="nova:a1")
        image = self._create_image({})["id"]

        rebuilt = self._rebuild_server(rebuilt, image)

        self.assertEqual(image, rebuilt["image"]["id"])
        self.assertEqual(["a1", "a1"], hosts_of([rebuilt, forced]))
        # The API has rewritten the only request that states the rule.
        (heir,) = self.boot(group)
        self.assertEqual("b1", host_of(heir))
        self.assert_only_claims([rebuilt, forced, heir])
