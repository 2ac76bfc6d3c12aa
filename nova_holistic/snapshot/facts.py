"""A cloud file as policies see it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from nova_holistic.model.facts import (
    Facts,
    FlavorFacts,
    GroupFacts,
    Key,
    PlacedServer,
    ServerProfile,
    stable_status,
)
from nova_holistic.model.hosts import BASIC, Host
from nova_holistic.model.text import some
from nova_holistic.snapshot.cloud import Server

if TYPE_CHECKING:
    from nova_holistic.snapshot.state import SnapshotState


class SnapshotFacts(Facts):
    """A PolicyEvaluator caches what it reads, so make a new one after each move."""

    def __init__(self, state: "SnapshotState") -> None:
        self._state = state
        self._hosts: dict[str, Host] = {}
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)
        self._aggregates: dict[str, Sequence[str]] = {}
        for node, host in state.hosts.items():
            self._hosts[node.name] = host
            self._totals[node.name].update(node.resources)
            self._aggregates[node.name] = node.aggregates
        self.servers = state.servers
        self._profiles = {s: _profile(s, key) for key, s in state.servers.items()}
        self._places = {s: s.host for s in state.cloud.servers if s.host}
        self._indexes: dict[Key, dict[str, dict[Server, None]]] = {}

    def profile(self, server: Server) -> ServerProfile:
        return self._profiles[server]

    def move(self, server: Server, host: str | None) -> None:
        """Update the indexes. ``SnapshotState.move`` calls this."""
        for key, index in self._indexes.items():
            if server in self._places:
                del index[self._value(key, server, self._places[server])][server]
            if host:
                index[self._value(key, server, host)][server] = None
        if host:
            self._places[server] = host
        else:
            self._places.pop(server, None)

    def _value(self, key: Key, server: Server, host: str) -> str:
        return key.of(self._profiles[server], host)

    def _resident(self, server: Server) -> PlacedServer:
        return PlacedServer(self._profiles[server], self._places[server])

    def servers_by(self, key: Key, values: Collection[str]) -> Iterable[PlacedServer]:
        if key not in self._indexes:
            self._indexes[key] = defaultdict(dict)
            for server, host in self._places.items():
                self._indexes[key][self._value(key, server, host)][server] = None
        index = self._indexes[key]
        return [self._resident(s) for value in values for s in index.get(value, ())]

    def all_servers(self) -> Iterable[PlacedServer]:
        return map(self._resident, self._places)

    def host_names(self) -> Iterable[str]:
        return self._hosts

    def host(self, name: str) -> Host | None:
        return self._hosts.get(name)

    @cached_property
    def _domains(self) -> Mapping[tuple[str, str], list[str]]:
        domains = defaultdict(list)
        for host in self._hosts.values():
            for label in host.labels.items():
                domains[label].append(host.name)
        return domains

    def hosts_in(self, level: str, domain: str) -> Iterable[str]:
        return self._domains.get((level, domain), ())

    def aggregates(self, host: str) -> Iterable[str]:
        return self._aggregates[host]

    def totals(self, host: str) -> Mapping[str, int]:
        return self._totals[host]

    @cached_property
    def _flavors(self) -> Sequence[FlavorFacts]:
        """The file's flavors, and those that only its servers name."""
        found = {
            each.name: FlavorFacts(
                each.name, each.vcpus, each.ram, each.disk, each.extra_specs
            )
            for each in self._state.cloud.flavors
        }
        for server in self._profiles:
            if server.flavor and server.flavor not in found:
                size = (server.resources.get(c, 0) for c in BASIC)
                vcpus, ram, disk = size
                found[server.flavor] = FlavorFacts(
                    server.flavor, vcpus, ram, disk, server.extra_specs
                )
        return list(found.values())

    def flavors(self) -> Sequence[FlavorFacts]:
        return self._flavors

    def groups(self, group: str | None) -> Sequence[GroupFacts]:
        groups = self._state.groups
        keys = groups.keys() if group is None else groups.keys() & {group}
        return [
            GroupFacts(key, groups[key].name, groups[key].policy, groups[key].project)
            for key in keys
        ]

    def missing_readings(self, meters: Collection[str]) -> str | None:
        """A sentence that names the running servers with no reading, if any."""
        names = [
            server.name
            for server in self._places
            if any(self._profiles[server].reading(meter) is None for meter in meters)
        ]
        return (
            f"The reading of {' or '.join(meters)} is missing or stale for "
            f"{len(names):,} of {len(self._places):,} servers: {some(names)}."
            if names
            else None
        )


def _profile(server: Server, key: str) -> ServerProfile:
    return ServerProfile(
        id=key,
        name=server.name,
        status=stable_status(server.status if server.host else None),
        project=server.project,
        user=server.user or "",
        image=server.image or "",
        flavor=server.flavor or "",
        group=server.group or "",
        resources=server.resources,
        usage=server.usage,
    )
