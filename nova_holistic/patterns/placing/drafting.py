"""A first guess at a pattern's places, over a whole cloud's arrays.

It divides the servers between zones, and then between the finer domains, so that the
model need see only a few hosts. Like a shortlist it advises, and binds nothing.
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
from nova_holistic.patterns.pattern import SERVER, party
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
from nova_holistic.shortlist.rule_masks import RuleMasks

_PASSES = 2
_TIED = 1e-9


class DraftInputs(NamedTuple):
    levels: Levels
    host: Callable[[int], Host]
    outlooks: Mapping[Kind, HostEstimates]
    project_occupancy: Callable[[str, str], Occupancy]
    #: As ``Preference.risks``: zero for the safest hosts. A kind may be left out.
    risks: Mapping[Kind, Vector] = {}


class Draft:
    """Greedy, a server at a time. A second pass moves each role beside its partners."""

    def __init__(
        self, brief: PatternInputs, land: DraftInputs, settings: Settings
    ) -> None:
        self._brief, self._pattern = brief, brief.pattern
        self._land, self._settings = land, settings
        self._coarse = [level for level in settings.levels if level != HOST]
        self._hosts = len(land.levels(HOST).codes)
        #: The share of each host's room that the draft has taken.
        self._taken = np.zeros(self._hosts)
        self._rows: dict[Kind, list[int]] = {kind: [] for kind in land.outlooks}
        self._headroom = cache(self._read_headroom)
        self._space = cache(self._read_space)
        self._graph = self._interactions()
        self._kin = {
            role: part for part in nx.connected_components(self._graph) for role in part
        }
        order = self._order()
        for kind in order + order * (_PASSES - 1) * bool(self._pattern.links):
            self._place(kind)

    def hosts(self, kind: Kind, width: int) -> set[str]:
        """The drafted hosts, some beside them, and for a ``width``, others afar."""
        room, score, _ = self._land.outlooks[kind]
        mine = self._rows[kind]
        is_open = (room > 0) & self._guidance(kind, besides=kind).allowed
        rows = np.flatnonzero(is_open)
        rows = rows[np.argsort(self._taken[rows] - score[rows], kind="stable")]
        beside = rows[~np.isin(rows, mine)]
        for level in (
            self._coarse if self._graph.degree(kind.role) or kind.group else ()
        ):
            codes = self._land.levels(level).codes
            beside = beside[np.isin(codes[beside], codes[mine])]
        chosen = [*mine, *beside[: 1 + len(kind.numbers) // 5].tolist()]
        if width:
            chosen += self._afar(rows, width * len(kind.numbers))
        return {self._land.host(row).name for row in chosen}

    def _afar(self, rows: Integers, each: int) -> list[int]:
        """Dealt round the zones and racks in their order, which all roles share."""
        finest = self._land.levels(self._coarse[-1]).codes[rows]
        is_used = np.isin(
            finest, self._land.levels(self._coarse[-1]).codes[self._all()]
        )
        rows = rows[np.lexsort((finest, ~is_used))]
        for level in reversed(self._coarse):
            turns = sum_before(self._land.levels(level).codes[rows])
            rows = rows[np.argsort(turns, kind="stable")]
        return list(rows[: each + len(self._rows)].tolist())

    def _all(self) -> list[int]:
        return [row for rows in self._rows.values() for row in rows]

    def _interactions(self) -> "nx.Graph[str]":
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
        """Those with little choice first, then each with the most traffic to them."""
        scope = {
            kind: int(((outlook.room > 0) & self._guidance(kind).allowed).sum())
            for kind, outlook in self._land.outlooks.items()
        }
        widest, pull = max(scope.values()), defaultdict[str, float](float)
        order: list[Kind] = []
        while scope:
            kind = max(
                scope,
                key=lambda k: (
                    scope[k] < widest / 2,
                    pull[k.role],
                    bool(k.group),
                    len(k.numbers),
                ),
            )
            order.append(kind)
            del scope[kind]
            for other, edge in self._graph[kind.role].items():
                pull[other] += edge["mbps"] + _TIED
        return order

    def _place(self, kind: Kind) -> None:
        room, score, _ = self._land.outlooks[kind]
        share = 1 / np.maximum(1, room)
        np.subtract.at(self._taken, self._rows[kind], share[self._rows[kind]])
        mine = self._rows[kind] = []
        pull = self._pull(kind)
        # Of hosts with equal pull, those near its own, so that partners can join all.
        company = np.zeros(self._hosts)
        strain, tastes = self._strain(kind), list(self._tastes(kind))
        for _ in kind.numbers:
            guidance = self._guidance(kind)
            fits = self._taken + share <= 1 + _TIED
            rows = np.flatnonzero(
                (room > 0) & fits & guidance.allowed & self._by_ties(kind)
            )
            rows = rows[self._has_space(kind, rows)]
            if not len(rows):
                return
            keys = [*self._wishes(kind, guidance), -pull, strain, -company, *tastes]
            for key in (self._risks(kind), *keys, self._taken - score):
                rows = rows[key[rows] <= key[rows].min() + _TIED]
            mine.append(row := int(rows[0]))
            self._taken[row] += share[row]
            if self._graph.degree(kind.role):
                company += (closeness := self._closeness([row]))
                if edge := self._graph.get_edge_data(kind.role, kind.role):
                    pull += 2 * edge["rate"] * closeness

    def _risks(self, kind: Kind) -> Vector:
        return self._land.risks.get(kind, np.zeros(self._hosts))

    def _guidance(self, kind: Kind, besides: Kind | None = None) -> RuleMasks:
        mates = [
            k for k in self._rows if k is kind or (k.group and k.group is kind.group)
        ]
        rows = [row for k in mates if k is not besides for row in self._rows[k]]
        if kind.group:
            members = tuple(Member(self._land.host(row)) for row in rows)
            group = dataclasses.replace(kind.group, members=members)
            kind = dataclasses.replace(kind, group=group)
        left = sum(len(each.numbers) for each in mates) - len(rows)
        land = self._land
        return RuleMasks(
            kind, left, 0, land.levels, self._settings, land.project_occupancy
        )

    def _wishes(self, kind: Kind, guidance: RuleMasks) -> Iterator[Any]:
        for held in (*guidance.openings, *guidance.separations):
            codes = held.domains.codes
            yield held.numbers[codes] + len(codes) * (codes == UNLABELLED)
        for held, spare in guidance.gatherings:
            yield held.numbers[held.domains.codes] == 0
            yield -self._roominess(
                kind, held.level, guidance.servers / max(1, spare or 1)
            )
        for tie in self._pattern.ties:
            if tie.together and kind.role in tie.parties:
                yield -self._roominess(kind, tie.level, self._servers(tie.parties))

    def _strain(self, kind: Kind) -> Vector:
        """The traffic of its part of the pattern that each uplink could not carry."""
        if RACK not in self._coarse or not self._graph.degree(kind.role):
            return np.zeros(self._hosts)
        traffic: float = self._graph.subgraph(self._kin[kind.role]).size("mbps")
        return np.maximum(0, traffic - self._headroom())

    def _tastes(self, kind: Kind) -> Iterator[Any]:
        """Where the rest of its part of the pattern is, or else could go."""
        if not self._graph.degree(kind.role):
            return
        kin = self._kin[kind.role]
        for level in self._coarse:
            yield -self._beside(self._placed(kin), level)
            yield -self._roominess(kind, level, self._servers(kin))
            if level == ZONE:
                # Among zones that will do, the one with the most choice.
                zones = self._land.levels(ZONE)
                is_open = self._land.outlooks[kind].room > 0
                yield -np.log2(1 + zones.sums(np.flatnonzero(is_open))).round()[
                    zones.codes
                ]

    def _servers(self, roles: Any) -> int:
        return sum(len(kind.numbers) for kind in self._rows if kind.role in roles)

    def _placed(self, roles: Any) -> list[int]:
        return [
            row for k, rows in self._rows.items() if k.role in roles for row in rows
        ]

    def _beside(self, rows: list[int], level: str) -> Integers:
        """For each host, how many of these share its domain."""
        domains = self._land.levels(level)
        counts = domains.sums(np.array(rows, np.int64))
        counts[UNLABELLED] = 0
        return counts[domains.codes]

    def _closeness(self, rows: list[int]) -> Any:
        return sum(self._beside(rows, level) for level in self._coarse)

    def _pull(self, kind: Kind) -> Vector:
        pull = np.zeros(self._hosts)
        for other, edge in self._graph[kind.role].items():
            pull += edge["rate"] * self._closeness(self._placed([other]))
        return pull

    def _roominess(self, kind: Kind, level: str, wanted: float) -> Vector:
        """Up to 1, the share of so many like it that each host's domain could take."""
        domains = self._land.levels(level)
        room = np.minimum(self._land.outlooks[kind].room * (1 - self._taken), wanted)
        room = room * (self._risks(kind) == 0)
        if (
            level != HOST
            and kind.group
            and kind.group.policy is rules.Mode.ANTI_AFFINITY
        ):
            room = np.minimum(room, kind.group.max_per_host)
        sums = np.bincount(domains.codes, room, domains.size)
        roominess: Vector = np.minimum(1, sums / wanted)[domains.codes]
        return roominess

    def _by_ties(self, kind: Kind) -> Mask:
        mask = np.ones(self._hosts, bool)
        for tie in (each for each in self._pattern.ties if kind.role in each.parties):
            mask &= self._land.levels(tie.level).codes != UNLABELLED
            others = [p for p in tie.parties if tie.together or p != kind.role]
            if rows := self._placed(others):
                mask &= (self._beside(rows, tie.level) > 0) == tie.together
        return mask

    def _has_space(self, kind: Kind, rows: Integers) -> Mask:
        """Whether the pools near each host could take one more server's volumes."""
        mask = np.ones(len(rows), bool)
        role = self._pattern.roles[kind.role]
        for volume in role.volumes:
            for other, level, together in volume.relations:
                if other == SERVER and together:
                    space = self._space(party(role, volume), level)
                    for name, sizes in self._near(level).items():
                        space = space - sizes * self._beside(
                            self._placed([name]), level
                        )
                    mask &= space[rows] >= self._near(level)[kind.role]
        return mask

    def _near(self, level: str) -> Mapping[str, int]:
        """By role, the GB that each server needs in its own domain."""
        sizes = Counter[str]()
        for role, volume in self._pattern.volumes():
            if (SERVER, level, True) in volume.relations:
                sizes[role.name] += volume.size
        return sizes

    def _read_space(self, name: str, level: str) -> Integers:
        free = Counter[str]()
        for pool in self._brief.pools[name]:
            free[pool.labels.get(level, "")] += int(pool.free)
        domains = self._land.levels(level)
        return domains.counts(free)[domains.codes]

    def _read_headroom(self) -> Vector:
        racks = self._land.levels(RACK)
        headroom = np.full(racks.size, np.inf)
        for code, row in zip(*np.unique(racks.codes, return_index=True), strict=True):
            host = self._land.host(int(row))
            if (limit := uplink(host)) < np.inf:
                headroom[code] = limit - self._brief.loads().get(host.domain(RACK), 0)
        return headroom[racks.codes]
