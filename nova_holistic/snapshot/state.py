"""A cloud file in memory: where its servers are, as they are moved about."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from nova_holistic.constraints.oversubscription import tightened_ratio
from nova_holistic.decision import references
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.request import Operation
from nova_holistic.model import hints, stored_rules
from nova_holistic.model.errors import InputError
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hints import Hints, Reference
from nova_holistic.model.hosts import (
    DEFAULT_ZONE,
    HOST,
    RACK,
    ZONE,
    ZONE_PROPERTY,
    Host,
    Resource,
)
from nova_holistic.model.rules import IN, Mode, Rule, partition_levels
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold, nearest
from nova_holistic.policy.cloud_view import Unmeasured
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot.cloud import (
    Allocation,
    Cloud,
    Node,
    RoleRule,
    Server,
    ServerGroup,
)
from nova_holistic.snapshot.cloud_state import SnapshotCloudState
from nova_holistic.snapshot.facts import SnapshotFacts
from nova_holistic.snapshot.inventory import InventoryTable
from nova_holistic.snapshot.network import Network
from nova_holistic.snapshot.segments import SegmentTable
from nova_holistic.snapshot.settings import settings_of


class Step(NamedTuple):
    """One move of a server, between two rows of ``SnapshotState.nodes``."""

    server: Server
    #: -1 if the server had no host.
    source: int
    destination: int
    #: The partitions that a boot puts on record.
    recorded: Mapping[Server, str] = MappingProxyType({})


class HostHint(NamedTuple):
    """Nova's ``same_host`` or ``different_host``.

    Unlike ``same_as``, it is never relaxed, it may name servers of any project, and
    a server that it names still counts while its host is down.
    """

    name: str
    #: Those of the named servers that exist.
    targets: list[Server]

    @property
    def inside(self) -> bool:
        return self.name == "same_host"


class SnapshotState:
    """A cloud that can move a server, and take moves back.

    A move changes the server's entry in the cloud that was given. It also updates
    ``inventory``, ``facts``, ``network`` and ``segments``, so that they always agree. A
    node is known by its row, which is its index in ``nodes``. Once a decision has been
    made, take nodes out of service only with ``set_enabled`` and ``failed``.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.settings = settings_of(cloud)
        self.levels = self.settings.levels
        self.nodes = list(cloud.hosts)
        self._nodes = {(node.name, node.node): node for node in self.nodes}
        self.hosts = {node: _host(node) for node in self.nodes}
        self.groups = {group.id or group.name: group for group in cloud.groups}
        #: By the group's key, oldest first.
        self.members: dict[str, list[Server]] = defaultdict(list)
        #: By the key that the cycle and the policies use: the id, or else the name.
        self.servers: dict[str, Server] = {}
        for nth, server in enumerate(cloud.servers):
            key = server.id or server.name
            self.servers[f"{key} ({nth + 1})" if key in self.servers else key] = server
            if server.group:
                self.members[server.group].append(server)
        self.key = {server: key for key, server in self.servers.items()}
        rows = {node: row for row, node in enumerate(self.nodes)}
        #: The row of each server that has a host.
        self.row = {s: rows[self.node_of(s)] for s in cloud.servers if s.host}
        #: The servers in each row, as an ordered set.
        self.residents: list[dict[Server, None]] = [{} for _ in self.nodes]
        for server, row in self.row.items():
            self.residents[row][server] = None
        self.steps: list[Step] = []
        self._domain_rows: dict[str, dict[str, list[int]]] = {}
        self._hints: dict[object, Hints] = {}
        self._group_rules: dict[object, tuple[Rule, ...]] = {}
        #: The groups whose existing members have been dealt to partitions.
        self._dealt: set[str] = set()
        self._evaluators: dict[tuple[PolicySet, Unmeasured], PolicyEvaluator] = {}

    @cached_property
    def cloud_state(self) -> SnapshotCloudState:
        """This state as the scheduling cycle reads it."""
        return SnapshotCloudState(self)

    @cached_property
    def inventory(self) -> InventoryTable:
        return InventoryTable(self)

    @cached_property
    def facts(self) -> SnapshotFacts:
        return SnapshotFacts(self)

    @cached_property
    def network(self) -> Network:
        return Network(self)

    @cached_property
    def segments(self) -> SegmentTable:
        return SegmentTable(self)

    def evaluator(
        self, policy_set: PolicySet, unmeasured: Unmeasured = Unmeasured.BUSY
    ) -> PolicyEvaluator:
        """Return an evaluator that is valid until the next move."""
        if (key := (policy_set, unmeasured)) not in self._evaluators:
            self._evaluators[key] = PolicyEvaluator(policy_set, self.facts, unmeasured)
        return self._evaluators[key]

    def move(
        self, server: Server, row: int, recorded: Mapping[Server, str] | None = None
    ) -> None:
        """``recorded`` is for a boot: the partitions that its decision has dealt."""
        if server.group and server.host:
            self._deal_once(server.group)
        self.steps.append(Step(server, self.row.get(server, -1), row, recorded or {}))
        for member, name in self.steps[-1].recorded.items():
            member.partition = name
        self._put(server, row)

    def _deal_once(self, key: str) -> None:
        """Members are dealt by where they are, so that is done before any moves."""
        if key not in self._dealt:
            self._dealt.add(key)
            for member, name in self.partitions(key).items():
                member.partition = name or None

    def rewind(self, length: int) -> list[Step]:
        """Undo all but the first ``length`` steps, and return the undone ones."""
        undone = self.steps[length:]
        del self.steps[length:]
        for step in reversed(undone):
            self._put(step.server, step.source if step.source >= 0 else None)
            for member in step.recorded:
                member.partition = None
                self._dealt.discard(member.group or "")
        return undone

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.move(step.server, step.destination, step.recorded)

    def _put(self, server: Server, row: int | None) -> None:
        # These are built on first use, so the server's entry must change last.
        inventory, node = self.inventory, None if row is None else self.nodes[row]
        host = node.name if node else None
        self.network.move(server, host)
        self.facts.move(server, host)
        self.segments.move(server, host)
        self._evaluators.clear()
        if (source := self.row.get(server)) is not None:
            del self.residents[source][server]
            inventory.use(server, source, -1)
        if row is None:
            del self.row[server]
        else:
            self.row[server] = row
            self.residents[row][server] = None
            inventory.use(server, row, 1)
        server.host, server.node = host, node.node if node else None

    def set_enabled(self, rows: Collection[int], enabled: bool) -> None:
        for row in rows:
            self.nodes[row].enabled = enabled
        self._note_services(rows)

    @contextlib.contextmanager
    def failed(self, rows: Iterable[int]) -> Iterator[None]:
        """Take these nodes down. Afterwards they are back, and so are their servers."""
        start, rows = len(self.steps), [row for row in rows if self.nodes[row].up]
        try:
            self._set_up(rows, False)
            yield
        finally:
            self.rewind(start)
            self._set_up(rows, True)

    def _set_up(self, rows: Collection[int], up: bool) -> None:
        for row in rows:
            self.nodes[row].up = up
        self._note_services(rows)

    def _note_services(self, rows: Collection[int]) -> None:
        for row in rows:
            self.inventory.is_open[row] = self.nodes[row].up and self.nodes[row].enabled
        self.cloud_state.note_services({self.nodes[row].name for row in rows})

    def node_of(self, entry: Server | Allocation) -> Node:
        return self._nodes[entry.host or "", entry.node]

    def allowed(self, node: Node, resource_class: str) -> int:
        """The node's capacity, at the lowest ratio that it or an aggregate sets."""
        host, capacity = self.hosts[node], node.capacity(resource_class)
        if ratio := tightened_ratio(host, Resource(host.node, resource_class)):
            return min(capacity, int(node.physical(resource_class) * ratio))
        return capacity

    def overbooking(
        self, node: Node, used: Mapping[str, float]
    ) -> Iterator[tuple[str, int]]:
        """The resource classes of which too much is used, each with what is allowed."""
        for name, amount in used.items():
            # Ironic reserves the whole of a node that is in use.
            allowed = node.resources.get(name, 0)
            if node.physical(name):
                allowed = self.allowed(node, name)
            if amount > allowed:
                yield name, allowed

    @property
    def usual_level(self) -> str:
        """The level that a report goes by, if the user names none."""
        return RACK if RACK in self.levels else (*self.cloud.levels, HOST)[0]

    def level(self, typed: str) -> str:
        """The level that a user means, whatever its case."""
        levels = {fold(each): each for each in self.levels}
        if fold(typed) not in levels:
            raise InputError(
                f"no level {quoted(typed)}; did you mean {nearest(typed, self.levels)}?"
            )
        return levels[fold(typed)]

    def nodes_in(self, level: str, domain: str) -> list[Node]:
        return [self.nodes[row] for row in self._rows_in(level, domain)]

    def rows_in(self, domains: Iterable[tuple[str, str]]) -> list[int]:
        """The rows of these domains, each of which is a level and a name."""
        rows = (row for level, name in domains for row in self._rows_in(level, name))
        return sorted(set(rows))

    def _rows_in(self, level: str, domain: str) -> list[int]:
        if (level := self.level(level)) not in self._domain_rows:
            by_domain = self._domain_rows.setdefault(level, {})
            for row, host in enumerate(self.hosts.values()):
                by_domain.setdefault(host.domain(level), []).append(row)
        if domain not in self._domain_rows[level]:
            raise InputError(f"no {level} is named {quoted(domain)}")
        return self._domain_rows[level][domain]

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

    def host_hints(self, server: Server) -> list[HostHint]:
        """The server's hints for those of Nova's filters that are enabled."""
        return [
            HostHint(name, list(filter(None, map(self.find, server.hints[name]))))
            for name, nova_filter in hints.HOST_HINTS.items()
            if server.hints.get(name) and self.cloud.has_filter(nova_filter)
        ]

    def group(self, key: str) -> Group:
        """The group's rules, and where its members are now."""
        entry, partitions = self.groups[key], self.partitions(key)
        return Group(
            Mode(entry.policy),
            self._merged_rules(key),
            tuple(
                Member(self.hosts[self.node_of(each)], partition=partitions.get(each))
                for each in self.members[key]
                if each.host
            ),
            entry.max_server_per_host,
            partitions={self.key[each]: name for each, name in partitions.items()},
        )

    def partitions(self, key: str) -> dict[Server, str]:
        """The partition of each member that exists. Empty if the group has none."""
        if not partition_levels(self._merged_rules(key)):
            return {}
        dealt = GroupState(self.cloud_state, self.settings, key).partitions()
        return {self.servers[server]: name for server, name in dealt.items()}

    def stated_rules(self, entry: ServerGroup) -> tuple[Rule, ...]:
        """Those of the group's own entry: its stored rules, and its ``hints``."""
        if not entry.rules:
            return self.hints(entry).rules
        stored = stored_rules.parse(entry.rules, self.levels)
        return (*stored.rules, *self.hints(entry).rules)

    def _merged_rules(self, key: str) -> tuple[Rule, ...]:
        entry = self.groups[key]
        created = [each for each in self.members[key] if not each.is_request]
        # An audit reads every group, and most of them state the same few rules.
        stated = dict.fromkeys(self.hints(each).rules for each in created)
        alike = (
            entry.policy,
            entry.max_server_per_host,
            repr(entry.rules),
            self.hints(entry).rules,
            *stated,
        )
        if alike not in self._group_rules:
            members = GroupState(self.cloud_state, self.settings, key)
            self._group_rules[alike] = members.merged.rules
        return self._group_rules[alike]

    def find(self, name: str) -> Server | None:
        """The server with this id, or with this name and no id. Case is ignored."""
        return self.servers.get(name) or self._by_lower_key.get(name.lower())

    @cached_property
    def _by_lower_key(self) -> dict[str, Server]:
        return {key.lower(): server for key, server in self.servers.items()}

    def targets(self, server: Server) -> list[Server]:
        """The other servers that the server's hints name."""
        naming = (r for r in self.hints(server).references if r.key != IN)
        named = [self.find(uuid) for each in naming for uuid in each.targets]
        named += (each for hint in self.host_hints(server) for each in hint.targets)
        return [each for each in named if each and each is not server]

    def avoided_by(self, server: Server) -> dict[str, list[Server]]:
        """By level, the servers whose ``different_from`` names this one."""
        request = self.cloud_state.request([server], Operation.MOVE)
        return {
            each.level: [self.servers[key] for key in each.targets]
            for each in references.from_other_servers(self.cloud_state, request)
        }

    def after_their_targets(self, servers: Iterable[Server]) -> Iterator[list[Server]]:
        """The servers in rounds, so that each comes after those that its hints name."""
        waiting = {each: self.targets(each) for each in servers}
        while waiting:
            ready = [
                s for s, named in waiting.items() if waiting.keys().isdisjoint(named)
            ]
            # If some name one another, the oldest goes first.
            yield (ready := ready or [next(iter(waiting))])
            for server in ready:
                del waiting[server]

    def anchors(self, server: Server, reference: Reference) -> Iterator[Server]:
        """The servers whose places bind a move, under one of the server's hints."""
        request = self.cloud_state.request([server], Operation.MOVE)
        keys = references.binding_servers(self.cloud_state, request, reference)
        return filter(None, map(self.find, keys))

    def parties(self, rule: RoleRule) -> list[list[Server]]:
        """For each role of the rule, its servers that have a host."""
        roles = (map(self.find, role) for role in rule.roles)
        return [[each for each in role if each and each.host] for role in roles]

    @cached_property
    def role_rules(self) -> dict[Server, list[tuple[RoleRule, int]]]:
        """For each server, the patterns' rules on it, with the index of its role."""
        found = defaultdict(list)
        for rule in self.cloud.ties:
            for nth, role in enumerate(rule.roles):
                for server in filter(None, map(self.find, role)):
                    found[server].append((rule, nth))
        return dict(found)


def _host(node: Node) -> Host:
    labels = dict(node.topology)
    if len(node.properties.get(ZONE_PROPERTY, ())) < 2:
        labels.setdefault(ZONE, DEFAULT_ZONE)
    properties = {key: frozenset(each) for key, each in node.properties.items()}
    provider = f"{node.name}, {node.node}" if node.node else node.name
    return Host(node.name, provider, node.cell, labels, properties)
