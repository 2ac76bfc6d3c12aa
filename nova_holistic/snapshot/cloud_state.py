"""The ports through which the scheduling cycle reads a cloud file's servers."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from nova_holistic.decision import pattern_rules
from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.ports import (
    CloudState,
    GroupRecord,
    MemberSpec,
    PatternRules,
)
from nova_holistic.decision.request import Operation, SchedulingRequest
from nova_holistic.model import ties, traffic
from nova_holistic.model.hints import Hints
from nova_holistic.model.hosts import Host
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode
from nova_holistic.snapshot.cloud import Node, Server

if TYPE_CHECKING:
    from nova_holistic.snapshot.state import SnapshotState


@dataclass(eq=False, kw_only=True)
class SnapshotRequest(SchedulingRequest):
    #: The entry of the first of its servers.
    entry: Server

    @property
    def likeness(self) -> Hashable:
        return self.entry if self.pattern else likeness(self.entry)


def likeness(server: Server) -> Hashable:
    """Equal for servers that were asked for alike."""
    owner = (server.project, server.user, server.group)
    kind = (server.flavor, server.image, server.zone, server.eligibility)
    details = (server.resources, server.extra_specs, server.hints, server.usage)
    return *owner, *kind, server.networks, repr(details)


class SnapshotCloudState(CloudState):
    """Nothing is being built or moved in a cloud file, so every place is certain."""

    def __init__(self, state: "SnapshotState") -> None:
        self._state = state
        self._hosts = {host.name: host for host in state.hosts.values()}
        self._domains: dict[str, dict[str, list[str]]] = {}
        self._specs: dict[str, MemberSpec] = {}
        self._nodes: dict[str, list[Node]] = defaultdict(list)
        for node in state.nodes:
            self._nodes[node.name].append(node)
        self._unavailable = frozenset[str]()
        self.note_services(self._nodes.keys())

    def request(
        self, servers: Sequence[Server], operation: Operation, host: str | None = None
    ) -> SnapshotRequest:
        """The request that Nova would send for these servers, which must be alike."""
        state, first = self._state, servers[0]
        is_in_pattern = first in state.role_rules or first in state.network.flows_of
        return SnapshotRequest(
            entry=first,
            servers=[state.key[each] for each in servers],
            operation=operation,
            project=first.project,
            hints=state.hints(first),
            group=first.group,
            source=first.host,
            requested_host=host,
            is_pinned_to_zone=bool(first.zone),
            pattern=SnapshotPatternRules(state, first) if is_in_pattern else None,
        )

    def request_of(self, server: str) -> SnapshotRequest:
        return self.request([self._state.servers[server]], Operation.MOVE)

    def host(self, name: str) -> Host:
        return self._hosts[name]

    def hosts_in(self, level: str, domain: str) -> Collection[str]:
        return self.domains(level).get(domain, ())

    def domains(self, level: str) -> Mapping[str, list[str]]:
        if level not in self._domains:
            domains = self._domains.setdefault(level, {})
            for name, host in self._hosts.items():
                if host.is_labelled(level):
                    domains.setdefault(host.domain(level), []).append(name)
        return self._domains[level]

    def unavailable_hosts(self) -> frozenset[str]:
        return self._unavailable

    def is_up(self, host: str) -> bool:
        return any(node.up for node in self._nodes.get(host, ()))

    def note_services(self, hosts: Collection[str]) -> None:
        """Read again whether these hosts are up and enabled."""
        self._unavailable = self._unavailable.difference(hosts).union(
            host
            for host in hosts
            if not any(node.up and node.enabled for node in self._nodes[host])
        )

    def locate(self, servers: Collection[str]) -> Locations:
        return {key: _location(self._state.find(key)) for key in servers}

    def locate_project(self, project: str, besides: Collection[str]) -> Locations:
        return self.locate([k for k in self.projects[project] if k not in besides])

    @cached_property
    def projects(self) -> Mapping[str, list[str]]:
        """The keys of each project's servers."""
        projects = defaultdict(list)
        for key, server in self._state.servers.items():
            projects[server.project].append(key)
        return projects

    def group(self, group: str) -> GroupRecord:
        state, entry = self._state, self._state.groups[group]
        return GroupRecord(
            Mode(entry.policy),
            entry.max_server_per_host,
            [state.key[each] for each in state.members[group]],
            state.stated_rules(entry),
        )

    def partitions(self, group: str) -> Mapping[str, str]:
        key, members = self._state.key, self._state.members[group]
        return {key[each]: each.partition for each in members if each.partition}

    def naming(self, server: str, project: str) -> Mapping[str, Hints]:
        state = self._state
        others = self._naming.get(server.lower(), ())
        return {state.key[each]: state.hints(each) for each in others}

    @cached_property
    def _naming(self) -> Mapping[str, list[Server]]:
        found = defaultdict(list)
        for server in self._state.cloud.servers:
            for reference in self._state.hints(server).references:
                for target in reference.targets:
                    found[target].append(server)
        return found

    def member_specs(self, servers: Collection[str]) -> Mapping[str, MemberSpec]:
        return {key: self._spec(key) for key in servers}

    def _spec(self, key: str) -> MemberSpec:
        if key not in self._specs:
            server = self._state.servers[key]
            self._specs[key] = MemberSpec(
                self._serials[server], self._state.hints(server), likeness(server)
            )
        return self._specs[key]

    @cached_property
    def _serials(self) -> Mapping[Server, int]:
        return {server: nth for nth, server in enumerate(self._state.cloud.servers)}


def _location(server: Server | None) -> ServerLocation:
    if not server:
        return ServerLocation(ServerState.GONE)
    if server.host:
        return ServerLocation(ServerState.PLACED, server.project, server.host)
    # A request whose turn has not come is not yet created, so it states no rule.
    state = ServerState.GONE if server.is_request else ServerState.HOSTLESS
    return ServerLocation(state, server.project)


class SnapshotPatternRules(PatternRules):
    """What a cloud file's ``ties`` and ``links`` ask of one server."""

    def __init__(self, state: "SnapshotState", server: Server) -> None:
        self._state, self._network, self._server = state, state.network, server
        self._key = server.id or server.name
        self._source = server.host or self._network.host_of(self._key)

    def bindings(self, state: CloudState) -> Iterator[Binding]:
        for rule, own_role in self._state.role_rules.get(self._server, ()):
            about = (rule.name, rule.level, rule.together)
            partners = (
                other.host
                for role, servers in enumerate(self._state.parties(rule))
                if rule.together or role != own_role
                for other in servers
                if other.host and other is not self._server
            )
            yield from ties.binding(*about, rule.domains)
            yield from pattern_rules.role_bindings(
                state, *about, partners, self._source
            )
        network = self._network
        if network.limits and self._server in network.flows_of:
            racks = pattern_rules.domains_of(state, self._hosts(state, network.flows))
            yield from traffic.binding(self._key, network.flows, racks, network.limits)

    def partners(self, state: CloudState) -> Mapping[Host, float]:
        flows = self._network.flows_of.get(self._server, [])
        hosts = self._hosts(state, flows)
        return pattern_rules.partner_traffic(state, self._key, flows, hosts)

    def _hosts(
        self, state: CloudState, flows: Sequence[traffic.Flow]
    ) -> pattern_rules.FlowHosts:
        keys = (key for flow in flows for key in (*flow.one, *flow.other))
        hosts = {key: [host] for key in keys if (host := self._network.host_of(key))}
        return pattern_rules.linked_hosts(state, self._key, flows, hosts, self._source)
