"""The capacity of a cloud file's hosts, and which of them a server may use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from nova_holistic.model.hosts import BASIC, ZONE, Inventory, Resource
from nova_holistic.model.problem import Option, Preference
from nova_holistic.shortlist.arrays import (
    UNLIMITED,
    Domains,
    HostEstimates,
    Mask,
    Vector,
)
from nova_holistic.snapshot import extra_specs, flavors
from nova_holistic.snapshot.cloud import Amounts, Eligibility, Node, Server
from nova_holistic.snapshot.eligibility import EligibilityTable
from nova_holistic.snapshot.provider_trees import RequestGroup, groups_of

if TYPE_CHECKING:
    from nova_holistic.snapshot.state import SnapshotState

#: Hosts that would have equal scores are ranked in the file's order.
_TIE_BREAK = 1e-9
#: Nova's limit on the servers of a host counts as one more resource class.
INSTANCES = "max_instances_per_host"


class InventoryTable:
    """For each resource class, arrays of capacity and use, with a row for each node.

    Several of a node's providers may have the same class, as its GPUs do. A server that
    names a trait can then use only some of them. Those providers are a pool, which
    counts as one more resource class.
    """

    def __init__(self, state: "SnapshotState") -> None:
        self._state = state
        self.nodes, self.hosts = list(state.hosts), list(state.hosts.values())
        self.row_of = {host.node: row for row, host in enumerate(self.hosts)}
        self.is_open = np.array([n.up and n.enabled for n in self.nodes], bool)
        self.takes_boots = np.array([not n.cell_disabled for n in self.nodes], bool)
        cells = np.array([node.cell for node in self.nodes], str)
        self.in_cell: Callable[[str], Mask] = cache(lambda cell: cells == cell)
        usage = state.usage()
        self.domains = cache(lambda level: Domains.of(self.hosts, level))
        self._has_traits = cache(lambda g: np.array([*map(g.is_met, self.nodes)], bool))
        self._physical = self._columns(Node.physical)
        self._capacity = self._columns(Node.capacity)
        self.allowed = self._columns(state.allowed)
        self._total = self._columns(lambda node, c: node.resources.get(c, 0))
        self.used = self._columns(lambda node, c: usage[node][c])
        #: What each host has left. It is below zero if the host is overbooked.
        self.free = _Columns(lambda c: self.allowed(c) - self.used(c))
        self._groups = _request_groups(state.cloud.servers)
        self._pooled: dict[Server, Counter[str]] = {}
        self._wanted: dict[Server, Amounts] = {}
        self._add_pools(state)
        self._counts_instances = any(n.max_instances is not None for n in self.nodes)
        if self._counts_instances:
            limits = (node.max_instances for node in self.nodes)
            self._add_class(
                INSTANCES,
                [UNLIMITED if limit is None else limit for limit in limits],
                map(len, state.residents),
            )
        self._eligibility = EligibilityTable(state.cloud)
        self._has_aggregate_filter = state.cloud.has_filter(
            extra_specs.AGGREGATE_FILTER
        )
        self._suitable: dict[Server, Mask] = {}
        self._suitable_by_kind: dict[object, Mask] = {}

    def _columns(self, amount: Callable[[Node, str], int]) -> "_Columns":
        return _Columns(lambda c: self._column(amount(n, c) for n in self.nodes))

    def _add_pools(self, state: "SnapshotState") -> None:
        divided = {
            name
            for node in self.nodes
            for name, n in Counter(
                c for p in node.providers for c in p.capacity
            ).items()
            if n > 1
        }
        pools: dict[str, tuple[RequestGroup, str]] = {}
        held: dict[Node, Counter[str]] = defaultdict(Counter)
        for server, groups in self._groups.items():
            for group, amounts in groups:
                for name in divided.intersection(amounts):
                    pools.setdefault(pool := group.describe(name), (group, name))
                    self._pooled.setdefault(server, Counter())[pool] += amounts[name]
            if server.host and server in self._pooled:
                held[state.node_of(server)] += self._pooled[server]
        for pool, (group, name) in pools.items():
            sizes, used = [], []
            for node in self.nodes:
                parts = group.providers(node, name) if node.providers else None
                own = held[node][pool]
                if parts is None:
                    sizes.append(max(own, node.capacity(name)))
                else:
                    sizes.append(sum(each.capacity[name] for each in parts))
                used.append(max(own, sum(p.used.get(name, 0) for p in parts or ())))
            self._add_class(pool, sizes, used)

    def _add_class(self, name: str, sizes: list[int], used: Iterable[int]) -> None:
        for columns in (self._physical, self._capacity, self.allowed, self._total):
            columns[name] = self._column(sizes)
        self.used[name] = self._column(used)

    def wanted(self, server: Server) -> Amounts:
        """What the server takes of each resource class, and of each pool."""
        if server not in self._wanted:
            own = {name: amount for name, amount in server.resources.items() if amount}
            if self._counts_instances:
                own[INSTANCES] = 1
            self._wanted[server] = {**own, **self._pooled.get(server, {})}
        return self._wanted[server]

    def use(self, server: Server, row: int, count: int) -> None:
        """Count the server on a host, or with -1 stop doing so."""
        fill = self.fill
        for name, amount in self.wanted(server).items():
            self.free(name)[row] -= count * amount
            self.used(name)[row] += count * amount
        fill[row] = max(self.used[c][row] / (self.allowed[c][row] or 1) for c in BASIC)

    @cached_property
    def fill(self) -> Vector:
        """For each host, the share in use of its fullest basic resource."""
        shares = [self.used(c) / np.maximum(1, self.allowed(c)) for c in BASIC]
        fill: Vector = np.max(shares, 0)
        return fill

    @staticmethod
    def _column(amounts: Iterable[int]) -> Vector:
        return np.array(list(amounts), float)

    def suits(self, server: Server, cell: str | None) -> Mask:
        """The hosts that could take the server, if they were empty."""
        mask = self.passes_filters(server, cell)
        return mask & self._state.segments.reach(server) if server.networks else mask

    def passes_filters(self, server: Server, cell: str | None) -> Mask:
        """As ``suits``, whatever networks the hosts are on."""
        mask: Mask = self.is_open & self._suitable_hosts(server)
        return mask if cell is None else mask & self.in_cell(cell)

    def host_passes_filters(self, server: Server, row: int) -> bool:
        """As ``passes_filters``, for one host of any cell."""
        return bool(self.is_open[row] and self._suitable_hosts(server)[row])

    def kind(self, server: Server) -> Hashable:
        """Equal for servers whose size, filters and segments are alike."""
        return id(self._suitable_hosts(server)), server.networks

    def answer(self, server: Server) -> Eligibility | None:
        """The scheduler's answer that ``suits`` uses for the server."""
        return self._eligibility.answer(server)

    def _suitable_hosts(self, server: Server) -> Mask:
        """Servers that are alike share one array, so it must not be changed."""
        if server not in self._suitable:
            answer, is_unknown = self.answer(server), flavors.has_unknown_size(server)
            sizes, specs = repr(server.resources), repr(server.extra_specs)
            kind = (answer, is_unknown, sizes, specs, server.zone)
            if kind not in self._suitable_by_kind:
                self._suitable_by_kind[kind] = self._judge(server, answer)
            self._suitable[server] = self._suitable_by_kind[kind]
        return self._suitable[server]

    def _judge(self, server: Server, answer: Eligibility | None) -> Mask:
        mask = np.full(len(self.nodes), not flavors.has_unknown_size(server))
        for name, amount in self.wanted(server).items():
            # As in Placement, no ratio lets a server be larger than the hardware.
            mask &= self._total(name) >= amount
        for group, _ in self._groups.get(server, ()):
            mask &= self._has_traits(group)
        if server.zone:
            mask &= self.domains(ZONE).hosts_in([server.zone])
        is_unjudged = mask.copy()
        if answer:
            is_unjudged &= ~self._eligibility.is_judged
            mask &= self._eligibility.passing(answer) | is_unjudged
        specs = extra_specs.for_aggregates(server.extra_specs)
        if specs and self._has_aggregate_filter and is_unjudged.any():
            nodes = [self.nodes[row] for row in np.flatnonzero(is_unjudged)]
            mask[is_unjudged] = extra_specs.match_aggregates(specs, nodes)
        return mask

    def room(self, server: Server) -> Vector:
        """For each host, how many servers of this size it has the resources for."""
        room: Vector = np.full(len(self.nodes), float(UNLIMITED))
        for name, amount in self.wanted(server).items():
            room = np.minimum(room, np.maximum(0, self.free(name) // amount))
        return room

    def has_room(self, server: Server) -> Mask:
        mask = np.ones(len(self.nodes), bool)
        for name, amount in self.wanted(server).items():
            mask &= self.free(name) >= amount
        return mask

    def estimates(self, server: Server) -> HostEstimates:
        """They go by resources alone."""
        room = self.room(server)
        score: Vector = np.arange(len(room), dtype=np.float64) * -_TIE_BREAK
        for free in self._weights().values():
            score += free / (free.max(initial=0) or 1)
        return HostEstimates(
            room.astype(np.int64), score, np.zeros(len(room), np.int64)
        )

    def _weights(self) -> Mapping[str, Vector]:
        """What Nova's default weighers compare. Only the CPU's applies the ratio."""
        return {
            name: np.maximum(0, size(name) - self.used(name))
            for name, size in (
                ("VCPU", self._capacity),
                ("MEMORY_MB", self._physical),
                ("DISK_GB", self._physical),
            )
        }

    def options(self, server: Server, rows: Iterable[int]) -> tuple[Option, ...]:
        amounts = self.wanted(server).items()
        return tuple(
            Option(host, {Resource(host.node, name): n for name, n in amounts})
            for host in (self.hosts[row] for row in rows)
        )

    def preference(self, server: Server, score: Vector, rows: list[int]) -> Preference:
        decay = sum(
            server.resources.get(name, 0) / (free.max(initial=0) or np.inf)
            for name, free in self._weights().items()
        )
        scores = {self.hosts[row]: float(score[row]) for row in rows}
        return Preference(scores, dict.fromkeys(scores, float(decay)))

    def inventory(self, resource: Resource) -> Inventory:
        row, name = self.row_of[resource.provider], resource.resource_class
        return Inventory(int(self._capacity(name)[row]), int(self.used(name)[row]))

    def physical(self, resource: Resource) -> float:
        return float(
            self._physical(resource.resource_class)[self.row_of[resource.provider]]
        )


def _request_groups(
    servers: Iterable[Server],
) -> dict[Server, list[tuple[RequestGroup, Amounts]]]:
    """Parse each kind of server once, since a cloud may have a million servers."""
    parsed, found = {}, {}
    for server in servers:
        if server.extra_specs:
            kind = (*server.resources.items(), *server.extra_specs.items())
            if kind not in parsed:
                parsed[kind] = list(groups_of(server))
            found[server] = parsed[kind]
    return found


class _Columns(dict[str, Vector]):
    """An array for each resource class, which is made when it is first needed."""

    def __init__(self, make: Callable[[str], Vector]) -> None:
        self._make = make

    def __call__(self, resource_class: str) -> Vector:
        if resource_class not in self:
            self[resource_class] = self._make(resource_class)
        return self[resource_class]
