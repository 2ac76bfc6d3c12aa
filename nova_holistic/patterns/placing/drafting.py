"""A greedy first placement of a pattern, over the arrays of a whole cloud.

It divides the servers between zones, and then between smaller domains, so that the MILP
needs to see only a few hosts. The draft only chooses those hosts. The solver makes the
decision.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from nova_holistic.model import rules
from nova_holistic.model.groups import Member, Occupancy
from nova_holistic.model.hosts import HOST, RACK, ZONE, Host
from nova_holistic.model.problem import Kind
from nova_holistic.model.settings import Settings
from nova_holistic.patterns.pattern import SERVER, qualified_name
from nova_holistic.patterns.placing.addresses import DraftedAddresses
from nova_holistic.patterns.placing.joint import PatternInputs
from nova_holistic.patterns.placing.traffic import pair_mbps, uplink
from nova_holistic.shortlist.arrays import (
    UNLABELLED,
    HostEstimates,
    Integers,
    Levels,
    Mask,
    Vector,
    sum_before,
)
from nova_holistic.shortlist.rule_masks import DomainNumbers, RuleMasks

_PASSES = 2
_TOLERANCE = 1e-9


class DraftInputs(NamedTuple):
    levels: Levels
    host: Callable[[int], Host]
    estimates: Mapping[Kind, HostEstimates]
    project_occupancy: Callable[[str, str], Occupancy]
    #: As ``Preference.risks``: zero for the safest hosts. A kind may be left out.
    risks: Mapping[Kind, Vector] = {}


class Draft:
    """Places one server at a time. A second pass moves linked roles closer together.

    All the servers of a kind must be in one partition, if they are in any.
    """

    def __init__(
        self, inputs: PatternInputs, cloud: DraftInputs, settings: Settings
    ) -> None:
        self._inputs, self._pattern = inputs, inputs.pattern
        self._cloud, self._settings = cloud, settings
        self._upper_levels = [level for level in settings.levels if level != HOST]
        self._hosts = len(cloud.levels(HOST).codes)
        #: The share of each host's room that the draft has taken.
        self._taken = np.zeros(self._hosts)
        self._rows: dict[Kind, list[int]] = {kind: [] for kind in cloud.estimates}
        self._addresses = DraftedAddresses(cloud.estimates, cloud.levels)
        self._headroom = cache(self._read_headroom)
        self._space = cache(self._read_space)
        self._graph = self._role_graph()
        self._linked_roles = {
            role: part for part in nx.connected_components(self._graph) for role in part
        }
        order = self._order()
        for kind in order * _PASSES if self._pattern.links else order:
            self._place(kind)

    def hosts(self, kind: Kind, width: int) -> set[str]:
        """Return the drafted hosts, some near them, and more as ``width`` grows."""
        room, score, _ = self._cloud.estimates[kind]
        drafted = self._rows[kind]
        is_open = (room > 0) & self._rule_masks(kind, besides=kind).allowed
        rows = np.flatnonzero(is_open)
        rows = rows[np.argsort(self._taken[rows] - score[rows], kind="stable")]
        nearby = rows[~np.isin(rows, drafted)]
        for level in (
            self._upper_levels if self._graph.degree(kind.role) or kind.group else ()
        ):
            codes = self._cloud.levels(level).codes
            nearby = nearby[np.isin(codes[nearby], codes[drafted])]
        chosen = [*drafted, *nearby[: 1 + len(kind.numbers) // 5].tolist()]
        if width:
            chosen += self._distant_hosts(rows, width * len(kind.numbers))
        return {self._cloud.host(row).name for row in chosen}

    def _distant_hosts(self, rows: Integers, each: int) -> list[int]:
        """Take hosts from each zone and rack in turn, in one order for all roles."""
        finest = self._cloud.levels(self._upper_levels[-1]).codes
        is_used = np.isin(finest[rows], finest[self._placed(self._pattern.roles)])
        rows = rows[np.lexsort((finest[rows], ~is_used))]
        for level in reversed(self._upper_levels):
            turns = sum_before(self._cloud.levels(level).codes[rows])
            rows = rows[np.argsort(turns, kind="stable")]
        return list(rows[: each + len(self._rows)].tolist())

    def _role_graph(self) -> "nx.Graph[str]":
        graph: nx.Graph[str] = nx.Graph()
        roles = self._pattern.roles
        graph.add_nodes_from(roles)
        for tie in self._pattern.ties:
            tied = [name for name in tie.parties if name in roles]
            nx.add_path(graph, tied if tie.together else (), mbps=0, rate=0)
        for link in self._pattern.links:
            edge = graph.get_edge_data(*link[:2], default={"mbps": 0, "rate": 0})
            rate = pair_mbps(link, roles[link.one].size, roles[link.other].size)
            mbps, rate = edge["mbps"] + link.mbps, edge["rate"] + rate
            graph.add_edge(link.one, link.other, mbps=mbps, rate=rate)
        return graph

    def _order(self) -> list[Kind]:
        """Put kinds with few hosts first, then those with most traffic to them."""
        host_counts = {
            kind: int(((estimate.room > 0) & self._rule_masks(kind).allowed).sum())
            for kind, estimate in self._cloud.estimates.items()
        }
        widest, traffic_to = max(host_counts.values()), defaultdict[str, float](float)
        order: list[Kind] = []
        while host_counts:
            kind = max(
                host_counts,
                key=lambda k: (
                    # Others could take the addresses of its only segment.
                    any(need.segments for need in k.networks),
                    host_counts[k] < widest / 2,
                    traffic_to[k.role],
                    bool(k.group),
                    len(k.numbers),
                ),
            )
            order.append(kind)
            del host_counts[kind]
            for other, edge in self._graph[kind.role].items():
                traffic_to[other] += edge["mbps"] + _TOLERANCE
        return order

    def _place(self, kind: Kind) -> None:
        room, score, _ = self._cloud.estimates[kind]
        share = 1 / np.maximum(1, room)
        np.subtract.at(self._taken, self._rows[kind], share[self._rows[kind]])
        self._addresses.add(kind, self._rows[kind], -1)
        drafted = self._rows[kind] = []
        traffic_to = self._traffic_nearby(kind)
        # Among hosts with equal traffic, prefer those near the role's other servers, so
        # that a linked role can be near all of them.
        own_closeness = np.zeros(self._hosts)
        overload = self._uplink_overload(kind)
        locality = list(self._locality_keys(kind))
        for _ in kind.numbers:
            masks = self._rule_masks(kind)
            fits = self._taken + share <= 1 + _TOLERANCE
            fits &= self._addresses.allowed(kind)
            rows = np.flatnonzero(
                (room > 0) & fits & masks.allowed & self._allowed_by_ties(kind)
            )
            rows = rows[self._has_space(kind, rows)]
            if not len(rows):
                return
            keys = [
                *self._rule_keys(kind, masks),
                -traffic_to,
                overload,
                -own_closeness,
                *locality,
            ]
            for key in (self._risks(kind), *keys, self._taken - score):
                rows = rows[key[rows] <= key[rows].min() + _TOLERANCE]
            drafted.append(row := int(rows[0]))
            self._taken[row] += share[row]
            self._addresses.add(kind, [row])
            if self._graph.degree(kind.role):
                own_closeness += (closeness := self._closeness([row]))
                if edge := self._graph.get_edge_data(kind.role, kind.role):
                    traffic_to += 2 * edge["rate"] * closeness

    def _risks(self, kind: Kind) -> Vector:
        return self._cloud.risks.get(kind, np.zeros(self._hosts))

    def _rule_masks(self, kind: Kind, besides: Kind | None = None) -> RuleMasks:
        same_group = [
            k for k in self._rows if k is kind or (k.group and k.group is kind.group)
        ]
        rows = [
            (k, row) for k in same_group if k is not besides for row in self._rows[k]
        ]
        if kind.group:
            members = tuple(
                Member(self._cloud.host(row), partition=min(k.partitions, default=None))
                for k, row in rows
            )
            group = dataclasses.replace(kind.group, members=members)
            kind = dataclasses.replace(kind, group=group)
        left = sum(len(each.numbers) for each in same_group) - len(rows)
        cloud = self._cloud
        return RuleMasks(
            kind, left, 0, cloud.levels, self._settings, cloud.project_occupancy
        )

    def _rule_keys(self, kind: Kind, masks: RuleMasks) -> Iterator[Any]:
        """Yield sort keys for the group's rules and the ties. Lower is better."""
        yield from map(_fewest_members, masks.unmet_min_domains)
        partitioned = rules.partition_levels(kind.group.rules) if kind.group else []
        # Before any wish to be apart, or the later partitions may find no domain left.
        for held, _, _ in masks.affinities:
            if held.level in partitioned and held.level != HOST:
                yield held.numbers[held.domains.codes] == 0
                yield -self._room_share(kind, held.level, self._left_in_partition(kind))
        yield from map(_fewest_members, masks.anti_affinities)
        for held, spare, _ in masks.affinities:
            yield held.numbers[held.domains.codes] == 0
            yield -self._room_share(
                kind, held.level, masks.servers / max(1, spare or 1)
            )
        for tie in self._pattern.ties:
            if tie.together and kind.role in tie.parties:
                yield -self._room_share(kind, tie.level, self._servers(tie.parties))

    def _left_in_partition(self, kind: Kind) -> int:
        return sum(
            len(other.numbers) - len(rows)
            for other, rows in self._rows.items()
            if other.group is kind.group and other.partitions == kind.partitions
        )

    def _uplink_overload(self, kind: Kind) -> Vector:
        """For each host, the linked roles' traffic that its uplink cannot carry."""
        if RACK not in self._upper_levels or not self._graph.degree(kind.role):
            return np.zeros(self._hosts)
        linked = self._graph.subgraph(self._linked_roles[kind.role])
        traffic: float = linked.size("mbps")
        return np.maximum(0, traffic - self._headroom())

    def _locality_keys(self, kind: Kind) -> Iterator[Any]:
        """Yield sort keys that prefer domains which have, or can take, linked roles."""
        if not self._graph.degree(kind.role):
            return
        linked = self._linked_roles[kind.role]
        for level in self._upper_levels:
            yield -self._count_in_domain(self._placed(linked), level)
            yield -self._room_share(kind, level, self._servers(linked))
            if level == ZONE:
                # Among the zones with enough room, prefer the one with most hosts.
                zones = self._cloud.levels(ZONE)
                is_open = self._cloud.estimates[kind].room > 0
                open_hosts = zones.sums(np.flatnonzero(is_open))
                yield -np.log2(1 + open_hosts).round()[zones.codes]

    def _servers(self, roles: Any) -> int:
        return sum(len(kind.numbers) for kind in self._rows if kind.role in roles)

    def _placed(self, roles: Any) -> list[int]:
        return [
            row for k, rows in self._rows.items() if k.role in roles for row in rows
        ]

    def _count_in_domain(self, rows: list[int], level: str) -> Integers:
        """For each host, count how many of these rows are in its domain."""
        domains = self._cloud.levels(level)
        counts = domains.sums(np.array(rows, np.int64))
        counts[UNLABELLED] = 0
        return counts[domains.codes]

    def _closeness(self, rows: list[int]) -> Any:
        return sum(self._count_in_domain(rows, level) for level in self._upper_levels)

    def _traffic_nearby(self, kind: Kind) -> Vector:
        traffic_to = np.zeros(self._hosts)
        for other, edge in self._graph[kind.role].items():
            traffic_to += edge["rate"] * self._closeness(self._placed([other]))
        return traffic_to

    def _room_share(self, kind: Kind, level: str, wanted: float) -> Vector:
        """For each host, the share of ``wanted`` servers that its domain can take."""
        domains = self._cloud.levels(level)
        room = np.minimum(self._cloud.estimates[kind].room * (1 - self._taken), wanted)
        room = room * (self._risks(kind) == 0) * self._addresses.allowed(kind)
        if (
            level != HOST
            and kind.group
            and kind.group.policy is rules.Mode.ANTI_AFFINITY
        ):
            room = np.minimum(room, kind.group.max_per_host)
        sums = np.bincount(domains.codes, room, domains.size)
        sums = np.minimum(sums, self._addresses.most_by_domain(kind, level))
        room_share: Vector = np.minimum(1, sums / wanted)[domains.codes]
        return room_share

    def _allowed_by_ties(self, kind: Kind) -> Mask:
        mask = np.ones(self._hosts, bool)
        for tie in (each for each in self._pattern.ties if kind.role in each.parties):
            mask &= self._cloud.levels(tie.level).codes != UNLABELLED
            others = [p for p in tie.parties if tie.together or p != kind.role]
            if rows := self._placed(others):
                mask &= (self._count_in_domain(rows, tie.level) > 0) == tie.together
        return mask

    def _has_space(self, kind: Kind, rows: Integers) -> Mask:
        """Whether the pools near each host could take one more server's volumes."""
        mask = np.ones(len(rows), bool)
        role = self._pattern.roles[kind.role]
        for volume in role.volumes:
            for other, level, together in volume.relations:
                if other == SERVER and together:
                    space = self._space(qualified_name(role, volume), level)
                    for name, sizes in self._nearby_gb(level).items():
                        servers = self._count_in_domain(self._placed([name]), level)
                        space = space - sizes * servers
                    mask &= space[rows] >= self._nearby_gb(level)[kind.role]
        return mask

    def _nearby_gb(self, level: str) -> Mapping[str, int]:
        """For each role, the GB of volumes that a server needs in its own domain."""
        sizes = Counter[str]()
        for role, volume in self._pattern.volumes():
            if (SERVER, level, True) in volume.relations:
                sizes[role.name] += volume.size
        return sizes

    def _read_space(self, name: str, level: str) -> Integers:
        free = Counter[str]()
        for pool in self._inputs.pools[name]:
            free[pool.labels.get(level, "")] += int(pool.free)
        domains = self._cloud.levels(level)
        return domains.counts(free)[domains.codes]

    def _read_headroom(self) -> Vector:
        racks = self._cloud.levels(RACK)
        headroom = np.full(racks.size, np.inf)
        for code, row in zip(*np.unique(racks.codes, return_index=True), strict=True):
            host = self._cloud.host(int(row))
            if (limit := uplink(host)) < np.inf:
                headroom[code] = limit - self._inputs.loads().get(host.domain(RACK), 0)
        return headroom[racks.codes]


def _fewest_members(held: DomainNumbers) -> Integers:
    codes = held.domains.codes
    key: Integers = held.numbers[codes] + len(codes) * (codes == UNLABELLED)
    return key
