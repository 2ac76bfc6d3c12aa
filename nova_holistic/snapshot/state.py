"""A cloud file in memory: where its servers are, as they are moved about."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from nova_holistic.constraints.oversubscription import tightened_ratio
from nova_holistic.model import defaults, hints, ties
from nova_holistic.model.errors import InputError, InvalidHint
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hints import Hints, Reference
from nova_holistic.model.hosts import DEFAULT_ZONE, ZONE, ZONE_PROPERTY, Host, Resource
from nova_holistic.model.inheritance import MemberRules, MergedRules, merge_rules
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode
from nova_holistic.model.settings import Settings
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold, nearest
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.world import Unmeasured
from nova_holistic.snapshot.cloud import (
    Allocation,
    Cloud,
    Node,
    RoleRule,
    Server,
    ServerGroup,
)
from nova_holistic.snapshot.facts import SnapshotFacts
from nova_holistic.snapshot.inventory import InventoryTable
from nova_holistic.snapshot.network import Network


class Step(NamedTuple):
    """One move of a server, between two rows of ``SnapshotState.nodes``."""

    server: Server
    #: -1 if the server had no host.
    source: int
    destination: int


class SnapshotState:
    """A cloud that can move a server, and take moves back.

    A move changes the server's entry in the cloud that was given. It also updates
    ``inventory``, ``facts`` and ``network``, so that all four always agree. A node is
    known by its row, which is its index in ``nodes``.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.levels = Settings(topology_levels=tuple(cloud.levels)).levels
        self._defaults = defaults.parse_default_rules(cloud.default_rules, self.levels)
        self._nodes = {(node.name, node.node): node for node in cloud.hosts}
        self.hosts = {node: _host(node) for node in cloud.hosts}
        self.groups = {group.id or group.name: group for group in cloud.groups}
        #: By the group's key, oldest first.
        self.members: dict[str, list[Server]] = defaultdict(list)
        for server in cloud.servers:
            if server.group:
                self.members[server.group].append(server)
        self._hints: dict[object, Hints] = {}
        self._agreements: dict[object, MergedRules] = {}
        self.nodes = list(cloud.hosts)
        rows = {node: row for row, node in enumerate(self.nodes)}
        #: The row of each server that has a host.
        self.row = {s: rows[self.node_of(s)] for s in cloud.servers if s.host}
        #: The servers in each row, as an ordered set.
        self.residents: list[dict[Server, None]] = [{} for _ in self.nodes]
        for server, row in self.row.items():
            self.residents[row][server] = None
        self.steps: list[Step] = []
        self._evaluators: dict[tuple[PolicySet, Unmeasured], PolicyEvaluator] = {}

    @cached_property
    def inventory(self) -> InventoryTable:
        return InventoryTable(self)

    @cached_property
    def facts(self) -> SnapshotFacts:
        return SnapshotFacts(self)

    @cached_property
    def network(self) -> Network:
        return Network(self)

    def evaluator(
        self, policy_set: PolicySet, unmeasured: Unmeasured = Unmeasured.BUSY
    ) -> PolicyEvaluator:
        """Return an evaluator that is valid until the next move."""
        if (key := (policy_set, unmeasured)) not in self._evaluators:
            self._evaluators[key] = PolicyEvaluator(policy_set, self.facts, unmeasured)
        return self._evaluators[key]

    def move(self, server: Server, row: int) -> None:
        self.steps.append(Step(server, self.row.get(server, -1), row))
        self._put(server, row)

    def rewind(self, length: int) -> list[Step]:
        """Undo all but the first ``length`` steps, and return the undone ones."""
        undone = self.steps[length:]
        del self.steps[length:]
        for step in reversed(undone):
            self._put(step.server, step.source if step.source >= 0 else None)
        return undone

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.move(step.server, step.destination)

    def _put(self, server: Server, row: int | None) -> None:
        # These are built on first use, so the server's entry must change last.
        inventory, node = self.inventory, None if row is None else self.nodes[row]
        host = node.name if node else None
        self.network.move(server, host)
        self.facts.move(server, host)
        self._evaluators.clear()
        if (source := self.row.get(server)) is not None:
            del self.residents[source][server]
            for name, amount in inventory.wanted(server).items():
                inventory.used(name)[source] -= amount
        if row is None:
            del self.row[server]
        else:
            self.row[server] = row
            self.residents[row][server] = None
            for name, amount in inventory.wanted(server).items():
                inventory.used(name)[row] += amount
        server.host, server.node = host, node.node if node else None

    def node_of(self, entry: Server | Allocation) -> Node:
        return self._nodes[entry.host or "", entry.node]

    def allowed(self, node: Node, resource_class: str) -> int:
        """Its capacity, at the lowest ratio that it or an aggregate sets."""
        host, capacity = self.hosts[node], node.capacity(resource_class)
        if ratio := tightened_ratio(host, Resource(host.node, resource_class)):
            return min(capacity, int(node.physical(resource_class) * ratio))
        return capacity

    def level(self, typed: str) -> str:
        levels = {fold(each): each for each in self.levels}
        if fold(typed) not in levels:
            raise InputError(
                f"no level {quoted(typed)}; did you mean {nearest(typed, self.levels)}?"
            )
        return levels[fold(typed)]

    def nodes_in(self, level: str, domain: str) -> list[Node]:
        level = self.level(level)
        nodes = [n for n, host in self.hosts.items() if host.domain(level) == domain]
        if not nodes:
            raise InputError(f"no {level} is named {quoted(domain)}")
        return nodes

    def usage(self) -> dict[Node, Counter[str]]:
        used: dict[Node, Counter[str]] = {node: Counter() for node in self.hosts}
        entries: Iterable[Server | Allocation]
        for entries in (self.cloud.servers, self.cloud.allocations):
            for entry in entries:
                if entry.host:
                    counts = used[self.node_of(entry)]
                    for resource_class, amount in entry.resources.items():
                        counts[resource_class] += amount
        return used

    def hints(self, entry: Server | ServerGroup) -> Hints:
        specs = entry.extra_specs if isinstance(entry, Server) else {}
        key = (repr(entry.hints), repr(specs)) if entry.hints or specs else ()
        if key not in self._hints:
            self._hints[key] = hints.of_server(entry.hints, specs, self.levels)
        return self._hints[key]

    def targets(self, server: Server) -> list[Server]:
        """The others that its ``same_as`` and ``different_from`` name."""
        named = (
            uuid for each in self.hints(server).references for uuid in each.targets
        )
        return [t for uuid in named if (t := self._by_id.get(uuid)) and t is not server]

    def bindings(self, server: Server, is_boot: bool) -> Iterator[Binding]:
        yield from self.hinted_bindings(server, is_boot)
        yield from self._tie_bindings(server)

    def hinted_bindings(self, server: Server, is_boot: bool) -> Iterator[Binding]:
        for reference in self.hints(server).references:
            level, name = reference.level, str(reference)
            if reference.key == hints.IN:
                if is_boot:
                    yield Binding(level, frozenset(reference.targets), True, name)
                continue
            anchors = self.anchors(server, reference, is_boot)
            if domains := {self.hosts[self.node_of(a)].domain(level) for a in anchors}:
                inside = reference.key == hints.SAME_AS
                yield Binding(level, frozenset(domains), inside, name)

    def parties(self, tie: RoleRule) -> list[list[Server]]:
        """The servers of each of its roles that have a host."""
        roles = ([self._by_id[name.lower()] for name in role] for role in tie.roles)
        return [[server for server in role if server.host] for role in roles]

    def _tie_bindings(self, server: Server) -> Iterator[Binding]:
        """As the scheduler has them, for a server of a pattern."""
        for tie, nth in self.ties_of.get(server, ()):
            level, parties = tie.level, self.parties(tie)
            domains = {
                self.hosts[self.node_of(other)].domain(level)
                for role, servers in enumerate(parties)
                for other in servers
                if other is not server and (tie.together or role != nth)
            }
            if (
                tie.together
                and server.host
                and not _is_open(own := self.node_of(server))
            ):
                home = self.hosts[own].domain(level)
                if not any(map(_is_open, self.nodes_in(level, home))):
                    domains.discard(home)
            yield from ties.binding(
                tie.name, level, tie.together, {*domains, *tie.domains}
            )

    @cached_property
    def ties_of(self) -> dict[Server, list[tuple[RoleRule, int]]]:
        """Each server's, with the number of its role."""
        found = defaultdict(list)
        for tie in self.cloud.ties:
            for nth, role in enumerate(tie.roles):
                for name in role:
                    found[self._by_id[name.lower()]].append((tie, nth))
        return dict(found)

    def anchors(
        self, server: Server, reference: Reference, is_boot: bool
    ) -> Iterator[Server]:
        """Those that a ``same_as`` or ``different_from`` holds the server to."""
        for uuid in reference.targets:
            target = self._by_id.get(uuid)
            if target and target.host and target.project == server.project:
                if is_boot or self.node_of(target).up:
                    yield target
            elif is_boot:
                raise InvalidHint(f"{reference} names {uuid}, which has no host.")

    @cached_property
    def _by_id(self) -> dict[str, Server]:
        return {(each.id or each.name).lower(): each for each in self.cloud.servers}

    def agreement(
        self,
        key: str,
        newcomers: Collection[Server] = (),
        movers: Collection[Server] = (),
    ) -> MergedRules:
        """The group's own hints count as those of its oldest member."""
        group = self.groups[key]
        settled = (s for s in self.members[key] if not s.is_request or s in movers)
        said = (self.hints(group), *map(self.hints, settled))
        stated = tuple(dict.fromkeys(each.rules for each in said))
        likeness = (stated, group.policy, group.max_server_per_host, *newcomers)
        if likeness not in self._agreements:
            self._agreements[likeness] = merge_rules(
                [
                    *(MemberRules(None, rules, settled=True) for rules in stated),
                    *(MemberRules(each, self.hints(each).rules) for each in newcomers),
                ],
                self._defaults.get(Mode(group.policy), ()),
                Mode(group.policy),
                group.max_server_per_host,
            )
        return self._agreements[likeness]

    def group(
        self, key: str, agreement: MergedRules, besides: Server | None = None
    ) -> Group:
        placed = (
            self.node_of(s) for s in self.members[key] if s.host and s is not besides
        )
        members = tuple(Member(self.hosts[node]) for node in placed)
        entry = self.groups[key]
        return Group(
            Mode(entry.policy), agreement.rules, members, entry.max_server_per_host
        )


def _is_open(node: Node) -> bool:
    return node.enabled and node.up


def _host(node: Node) -> Host:
    labels = dict(node.topology)
    if len(node.properties.get(ZONE_PROPERTY, ())) < 2:
        labels.setdefault(ZONE, DEFAULT_ZONE)
    properties = {key: frozenset(each) for key, each in node.properties.items()}
    provider = f"{node.name}, {node.node}" if node.node else node.name
    return Host(node.name, provider, node.cell, labels, properties)
