"""Plans of waves and of single drains for a running cloud."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.capacity.obstacles import Obstacle
from nova_holistic.maintenance import planner
from nova_holistic.maintenance.plan import MaintenancePlan, Scope
from nova_holistic.model.facts import stable_status
from nova_holistic.model.hosts import HOST
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.applying import PlanRunner
from nova_holistic.rebalance.choices import Cold
from nova_holistic.rebalance.confirmed_plans import RefusalFinder
from nova_holistic.rebalance.dispatch import MigrationLimits
from nova_holistic.rebalance.migrations import Migrations
from nova_holistic.rebalance.mobility import ACTIVE, RUNNING, STOPPED
from nova_holistic.rebalance.plan import Method, PlanOptions
from nova_holistic.snapshot.cloud import BUSY, Cloud, Node, Server
from nova_holistic.snapshot.state import SnapshotState


class Reading(NamedTuple):
    """A running cloud at one moment."""

    cloud: Cloud
    policy_set: PolicySet
    #: The consumers that hold room for patterns.
    holds: Collection[str]


class LiveWavePlanner:
    def __init__(
        self,
        read: Callable[[], Reading],
        migrations: Migrations,
        finder: RefusalFinder,
        options: PlanOptions,
        scope: Scope,
    ) -> None:
        self._read, self._finder, self._scope = read, finder, scope
        self._migrations = migrations
        self._options = planner.wave_options(options)
        #: The latest reading. There is one once ``plan`` has been called.
        self.reading: Reading

    def hosts_in_scope(self) -> set[str]:
        return {node.name for node in self._in_scope(self._read_cloud().copy())}

    def _in_scope(self, cloud: Cloud) -> Sequence[Node]:
        if not self._scope.only:
            return cloud.hosts
        state = SnapshotState(cloud)
        return [state.nodes[row] for row in state.rows_in(self._scope.only)]

    def plan(
        self, finished: Collection[str], given_up: Mapping[str, str]
    ) -> MaintenancePlan:
        """Sends Nova no action, except through the finder."""
        resumed = self._migrations.services.disabled_by_us()
        nodes = self._in_scope(cloud := self._read_cloud().copy())
        names = {node.name for node in nodes}
        resizes = {
            host: f"server {server} may come back to it; confirm or revert that resize"
            for host, server in self._migrations.unconfirmed_sources().items()
        }
        scope = dataclasses.replace(
            self._scope,
            finished=finished,
            resumed=names.intersection(resumed),
            given_up={**given_up, **resizes},
        )
        wanted = {n.name for n in nodes if n.enabled or n.name in resumed}.difference(
            finished
        )
        self._ask_nova(
            [s for s in cloud.servers if s.host in wanted and not s.immovable]
        )
        for server in cloud.servers:
            if server.immovable == BUSY or server.status == "BUILD":
                # It will most likely be ready when its wave comes.
                server.immovable, server.status = None, stable_status(server.status)
        options = dataclasses.replace(
            self._options, refusals=self._finder.history.refusals
        )
        return planner.plan(cloud, self.reading.policy_set, options, scope)

    def _read_cloud(self) -> Cloud:
        self.reading = self._read()
        return self.reading.cloud

    def _ask_nova(self, servers: Sequence[Server]) -> None:
        """Find the servers that Nova will not move, before anything starts."""
        if not servers:
            return
        self._options.progress(f"Checking that {len(servers):,} servers can migrate")
        self._finder.ask((s, Method.LIVE) for s in servers if s.status in RUNNING)
        cold, refusals = self._options.cold, self._finder.history.refusals
        self._finder.ask(
            (each, Method.COLD)
            for each in servers
            if (each.status == STOPPED and cold is not Cold.NEVER)
            or (
                cold is Cold.ALL
                and each.status == ACTIVE
                and (each.id, Method.LIVE) in refusals
            )
        )

    def drain_runner(
        self,
        hosts: Iterable[str],
        later: Collection[str],
        limits: MigrationLimits,
    ) -> PlanRunner:
        options = dataclasses.replace(
            self._options, drain=[(HOST, each) for each in hosts], avoided_hosts=later
        )
        policy_set = self.reading.policy_set
        return PlanRunner(
            self._migrations,
            self._read_cloud,
            policy_set,
            options,
            limits,
            self._finder,
        )

    def claimed(self, hosts: Collection[str]) -> dict[str, Obstacle]:
        """The hosts that a server may yet come to, or go back to, as last read."""
        return {
            each.host: Obstacle(
                f"the unfinished move {each.consumer} has a claim there",
                is_temporary=True,
            )
            for each in self.reading.cloud.allocations
            if each.host and each.host in hosts
            if not each.leaked and each.consumer not in self.reading.holds
        }
