"""The CloudState port, over Nova's databases and Placement."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from nova import exception, objects

from nova_holistic.decision.locations import Locations, ServerState
from nova_holistic.decision.ports import CloudState, GroupRecord, MemberSpec
from nova_holistic.model import hints
from nova_holistic.model.hints import Hints
from nova_holistic.model.hosts import Host
from nova_holistic.model.rules import Mode
from nova_holistic.scheduler.bandwidth import arrivals
from nova_holistic.scheduler.compat import database, nova_internals
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state import group_records, reschedules
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row


class NovaState(CloudState):
    def __init__(
        self, worker: Worker, context: Any, requests: Sequence[NovaRequest] = ()
    ) -> None:
        self._worker = worker
        self._context = context.elevated()
        self._group_copies = {
            r.group: r.spec.instance_group for r in requests if r.group
        }
        self._new_groups = {r.group for r in requests if r.is_group_new}
        #: The records of the waiting members that ``likenesses`` has found.
        self._arrived: Mapping[str, Row] = {}
        self.locator = worker.locator(context)
        self.topology = AggregateTopology(worker.host_manager, worker.settings.levels)

    def host(self, name: str) -> Host:
        return self.topology.host(name)

    def hosts_in(self, level: str, domain: str) -> Collection[str]:
        return self.topology.hosts_in(
            level, domain, lambda: HostFinder(self._worker, self._context).names()
        )

    def domains(self, level: str) -> Collection[str]:
        return self.topology.names(level)

    def unavailable_hosts(self) -> frozenset[str]:
        return self.locator.down_or_disabled_hosts()

    def is_up(self, host: str) -> bool:
        return self.locator.is_up(host)

    def locate(self, servers: Collection[str]) -> Locations:
        found = self.locator.locate(servers)
        for uuid, server in found.items():
            # The conductor has yet to record that these boots failed.
            if (
                server.state is ServerState.WAITING
                and uuid in self._worker.just_refused
            ):
                found[uuid] = dataclasses.replace(server, state=ServerState.GONE)
        return found

    def locate_project(self, project: str, besides: Collection[str]) -> Locations:
        return self.locator.of_project(project, besides)

    def with_alternates(self, servers: Locations) -> Locations:
        return reschedules.with_alternates(self._worker.store, servers)

    def group(self, group: str) -> GroupRecord:
        found: Any = self._group_copies.get(group)
        if group not in self._new_groups:
            try:
                found = objects.InstanceGroup.get_by_uuid(self._context, group)
            except exception.InstanceGroupNotFound:
                # It was deleted a moment ago, so the request's copy is the latest.
                if found is None:
                    raise
        most = int((found.rules or {}).get("max_server_per_host", 1))
        store, levels = self._worker.store, self._worker.settings.levels
        is_new = group in self._new_groups
        stored = () if is_new else group_records.rules(store, group, levels)
        return GroupRecord(Mode(found.policy), most, found.members or (), stored)

    def partitions(self, group: str) -> Mapping[str, str]:
        return group_records.recorded_partitions(self._worker.store, group)

    def naming(self, server: str, project: str) -> Mapping[str, Hints]:
        others = database.servers_mentioning(self._context, project, server)
        return {uuid: spec.hints for uuid, spec in self.member_specs(others).items()}

    def member_specs(self, servers: Collection[str]) -> Mapping[str, MemberSpec]:
        stored = nova_internals.stored_specs(self._context, servers) if servers else {}
        levels = self._worker.settings.levels
        return {
            uuid: MemberSpec(
                spec.serial,
                hints.of_server(spec.hints, spec.extra_specs, levels),
                spec.likeness,
                spec.is_forced,
            )
            for uuid, spec in stored.items()
        }

    def likenesses(self, servers: Collection[str]) -> Mapping[str, str]:
        self._arrived = arrivals.read(self._worker.store, servers)
        return {server: row.likeness for server, row in self._arrived.items()}

    def request_of(self, server: str) -> NovaRequest | None:
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(self._context, server)
        except exception.RequestSpecNotFound:
            return None
        if spec.instance_group:
            spec.instance_group.hosts = []
        request = NovaRequest.of(self._context, spec, [server], self._worker.settings)
        if record := self._arrived.get(server):
            arrivals.restore(spec, record)
            cache = self._worker.networks
            request.nics = nics.resolve(cache, self._context, spec, is_boot=True)
        return request


class DryRunState(NovaState):
    """A dry run cannot wait for builds, so it takes each to end where it is now."""

    def with_alternates(self, servers: Locations) -> Locations:
        return servers
