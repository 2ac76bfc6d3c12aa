"""The running cloud as policies see it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from nova import exception, objects

from nova_holistic.model.facts import Facts, FlavorFacts, GroupFacts, Key, PlacedServer
from nova_holistic.model.hosts import Host
from nova_holistic.policy.program import Need
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.policies.server_finder import ServerFinder
from nova_holistic.scheduler.state.topology import AggregateTopology


class LiveFacts(Facts):
    def __init__(
        self,
        context: Any,
        hosts: HostFinder,
        topology: AggregateTopology,
        servers: ServerFinder,
        needs: Need,
    ) -> None:
        self._context = context
        self._hosts = hosts
        self._topology = topology
        self.servers = servers
        self._needs = needs
        self._totals: dict[str, Mapping[str, int]] = {}
        self._flavors: Sequence[FlavorFacts] | None = None

    def servers_by(self, key: Key, values: Collection[str]) -> Iterable[PlacedServer]:
        return self.servers.find(key, values)

    def servers_of(
        self, project: str, hosts: Collection[str]
    ) -> Iterable[PlacedServer]:
        return self.servers.find(Key.HOST, hosts, project)

    def all_servers(self) -> Iterable[PlacedServer]:
        return self.servers.find(None, ())

    def host_names(self) -> Iterable[str]:
        return self._hosts.names()

    def host(self, name: str) -> Host | None:
        return self._topology.host(name) if self._hosts.nodes(name) else None

    def hosts_in(self, level: str, domain: str) -> Iterable[str]:
        return self._topology.hosts_in(level, domain, self.host_names)

    def aggregates(self, host: str) -> Iterable[str]:
        return [aggregate.name for aggregate in self._topology.aggregates(host)]

    def totals(self, host: str) -> Mapping[str, int]:
        if host not in self._totals:
            in_full = Need.INVENTORIES in self._needs
            self._totals[host] = self._hosts.totals(host, in_full)
        return self._totals[host]

    def flavors(self) -> Sequence[FlavorFacts]:
        if self._flavors is None:
            self._flavors = [
                FlavorFacts(f.name, f.vcpus, f.memory_mb, f.root_gb, f.extra_specs)
                for f in objects.FlavorList.get_all(self._context)
            ]
        return self._flavors

    def groups(self, group: str | None) -> Sequence[GroupFacts]:
        try:
            found = (
                objects.InstanceGroupList.get_all(self._context)
                if group is None
                else [objects.InstanceGroup.get_by_uuid(self._context, group)]
            )
        except exception.InstanceGroupNotFound:
            return []
        return [GroupFacts(g.uuid, g.name, g.policy, g.project_id) for g in found]
