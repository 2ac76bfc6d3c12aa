"""2,000 hosts as rows, in real MariaDB and Placement, with a scheduler on RabbitMQ."""

import contextlib
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pytest

from benchmarks.bulk import nodes
from benchmarks.bulk.caller import Caller
from benchmarks.bulk.control import BulkSandbox
from nova_holistic.sandbox.shape import Shape
from tests import plugins
from tests.sandbox.helpers import require_servers

HOSTS = 2000
SCHEDULER = "large"
WHOLE_QUERY = "Asking Placement about the whole cloud"
ON_HOSTS = "resource_provider_id IN (SELECT id FROM compute_nodes WHERE host IN %s)"
SETTINGS = {
    # Never, so that whatever a test changes is behind the index's back.
    "holistic.index_refresh_interval": "3600",
    "scheduler.limit_tenants_to_placement_aggregate": "true",
    "filter_scheduler.enabled_filters": "ComputeFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,SameHostFilter,"
    "AggregateInstanceExtraSpecsFilter,NUMATopologyFilter",
}


@dataclass
class Cost:
    """What a block cost the database server, for Nova and Placement together."""

    rows_read: int = 0
    placement_calls: int = 0
    whole_queries: int = 0


class LargeCloud:
    def __init__(self, sandbox, env):
        self.sandbox = sandbox
        self.caller = Caller(sandbox)
        self.rows, self.placement = self.caller.rows, self.caller.placement
        self.order, self.group = self.caller.order, self.caller.group
        self.undo = contextlib.ExitStack()
        self._env = env
        self._settings = None
        self.rows.add(nodes.uneven(HOSTS), live=2, deleted=2)

    def configure(self, settings, afresh=False):
        if afresh or settings != self._settings:
            self.sandbox.start_scheduler(SCHEDULER, SETTINGS | settings, self._env)
            self._settings = settings

    def forget_settings(self):
        self._settings = None

    def call(self, order):
        return self._settle(order, self.caller.call(SCHEDULER, order))

    def call_at_once(self, orders):
        with ThreadPoolExecutor(len(orders)) as pool:
            outcomes = list(pool.map(partial(self.caller.call, SCHEDULER), orders))
        # Here, since the database connection is for one thread.
        return list(map(self._settle, orders, outcomes))

    def _settle(self, order, outcome):
        """The claims must match the answer. They are freed after the test."""
        self.undo.callback(self.caller.release, order)
        assert self.caller.claimed_hosts(order) == outcome.hosts
        return outcome

    def boot(self, *args, **options):
        outcome = self.call(self.order(*args, **options))
        assert outcome.fault is None
        return outcome.hosts

    def refused(self, *args, **options):
        return self.call(self.order(*args, **options)).fault.removeprefix(
            "No valid host was found. "
        )

    def trait_on(self, *hosts):
        """Give the hosts a new trait, and return the extra specs that require it."""
        trait = f"CUSTOM_{uuid.uuid4().hex.upper()}"
        self.placement.put(f"/traits/{trait}")
        self.rows.run(
            "INSERT INTO placement.resource_provider_traits "
            "(trait_id, resource_provider_id) SELECT t.id, n.id "
            "FROM placement.traits t, compute_nodes n WHERE t.name = %s AND host IN %s",
            trait,
            hosts,
        )
        return {f"trait:{trait}": "required"}

    def until_the_end(self, provider):
        self.undo.callback(self.placement.delete, f"/resource_providers/{provider}")
        return provider

    def change(self, statement, undo, *values):
        self.rows.run(statement, *values)
        self.undo.callback(self.rows.run, undo, *values)

    def set_property(self, aggregate, key, value):
        self.undo.callback(self.caller.announce, aggregate, to=SCHEDULER)
        self.change(
            "INSERT INTO nova_api.aggregate_metadata (aggregate_id, `key`, value) "
            "SELECT id, %s, %s FROM nova_api.aggregates WHERE name = %s",
            "DELETE FROM nova_api.aggregate_metadata WHERE `key` = %s AND value = %s "
            "AND aggregate_id IN (SELECT id FROM nova_api.aggregates WHERE name = %s)",
            *(key, value, aggregate),
        )
        self.caller.announce(aggregate, to=SCHEDULER)

    def fill_in_placement(self, hosts):
        """Leave no VCPU on the hosts, with no sign of it in Nova's rows."""
        statement = (
            "UPDATE placement.inventories SET reserved = {} "
            f"WHERE resource_class_id = 0 AND {ON_HOSTS}"
        )
        self.change(statement.format("total"), statement.format(0), hosts)

    def emptiest(self, count):
        query = "SELECT host FROM compute_nodes WHERE NOT deleted "
        query += "ORDER BY free_ram_mb DESC LIMIT %s"
        return [host for (host,) in self.rows.run(query, count)]

    def logged(self, text, process=SCHEDULER):
        return self.sandbox.log(process).read_text().count(text)

    @contextlib.contextmanager
    def metered(self):
        def readings():
            calls = self.logged("placement.requestlog", "placement")
            return self.rows.counter("Rows_read"), calls, self.logged(WHOLE_QUERY)

        cost, before = Cost(), readings()
        yield cost
        spent = (
            after - earlier for after, earlier in zip(readings(), before, strict=True)
        )
        cost.rows_read, cost.placement_calls, cost.whole_queries = spent


@pytest.fixture(scope="package")
def large_cloud(tmp_path_factory):
    require_servers("file")
    sandbox = BulkSandbox(tmp_path_factory.mktemp("large"))
    sandbox.up(Shape(), lock="file")
    try:
        path = plugins.install_obstacles(tmp_path_factory.mktemp("obstacles"))
        threads = str(os.environ.get("NOVA_HOLISTIC_TEST_BACKEND") != "eventlet")
        env = {"PYTHONPATH": str(path), "OS_NOVA_DISABLE_EVENTLET_PATCHING": threads}
        cloud = LargeCloud(sandbox, env)
        yield cloud
        cloud.caller.close()
    finally:
        sandbox.down()


@pytest.fixture
def cloud(large_cloud, request):
    mark = request.node.get_closest_marker("settings") or pytest.mark.settings({}).mark
    large_cloud.configure(*mark.args, **mark.kwargs)
    with large_cloud.undo:
        yield large_cloud


@pytest.fixture
def fast(cloud):
    """The test must do without Placement's query of the whole cloud."""
    with cloud.metered() as cost:
        yield cloud
    assert not cost.whole_queries
