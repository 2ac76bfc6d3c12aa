"""The room of an offline cloud, as arrays, and the places that it offers a server."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from nova_holistic.model.columns import PLENTY, Domains, Mask, Outlook, Vector
from nova_holistic.model.hosts import ZONE, Inventory, Resource
from nova_holistic.model.problem import Option, Preference
from nova_holistic.offline.atlas import Atlas
from nova_holistic.offline.cloud import Amounts, Node, Server

#: Sets equal hosts in the file's order.
_TIE_BREAK = 1e-9


class Stock:
    def __init__(self, atlas: Atlas) -> None:
        self.nodes, self.hosts = list(atlas.hosts), list(atlas.hosts.values())
        self.row_of = {host.node: row for row, host in enumerate(self.hosts)}
        self.is_open = np.array([n.up and n.enabled for n in self.nodes], bool)
        self._cells = np.array([node.cell for node in self.nodes], str)
        usage = atlas.usage()
        self.domains = cache(lambda level: Domains.of(self.hosts, level))
        self._having = cache(lambda t: np.array([t in n.traits for n in self.nodes]))
        self._physical = cache(
            lambda c: self._column(n.physical(c) for n in self.nodes)
        )
        self._capacity = cache(
            lambda c: self._column(n.capacity(c) for n in self.nodes)
        )
        self.allowed = cache(
            lambda c: self._column(atlas.allowed(n, c) for n in self.nodes)
        )
        self._total = cache(
            lambda c: self._column(n.resources.get(c, 0) for n in self.nodes)
        )
        self.used = cache(lambda c: self._column(usage[n][c] for n in self.nodes))

    @staticmethod
    def _column(amounts: Iterable[int]) -> Vector:
        return np.array(list(amounts), float)

    def free(self, resource_class: str) -> Vector:
        """Below zero where a host is overbooked."""
        free: Vector = self.allowed(resource_class) - self.used(resource_class)
        return free

    def suits(self, server: Server, cell: str | None) -> Mask:
        """The hosts that could take it, were they empty."""
        mask: Mask = self.is_open.copy()
        for name, amount in wanted(server).items():
            # As in Placement, no ratio lets a server be larger than the hardware.
            mask &= self._total(name) >= amount
        for key, value in server.extra_specs.items():
            if key.startswith("trait:"):
                mask &= self._having(key.removeprefix("trait:")) == (
                    value == "required"
                )
        if cell is not None:
            mask &= self._cells == cell
        if server.zone:
            mask &= self.domains(ZONE).hosts_in([server.zone])
        return mask

    def room(self, server: Server) -> Vector:
        """How many like it each host has the resources for."""
        room: Vector = np.full(len(self.nodes), float(PLENTY))
        for name, amount in wanted(server).items():
            room = np.minimum(room, np.maximum(0, self.free(name) // amount))
        return room

    def outlook(self, server: Server, cell: str | None) -> Outlook:
        room = self.room(server) * self.suits(server, cell)
        score: Vector = np.arange(len(room), dtype=np.float64) * -_TIE_BREAK
        for free in self._weights().values():
            score += free / (free.max(initial=0) or 1)
        return Outlook(room.astype(np.int64), score, np.zeros(len(room), np.int64))

    def _weights(self) -> Mapping[str, Vector]:
        """What Nova's default weighers go by: only the CPU's takes the ratio in."""
        return {
            name: np.maximum(0, size(name) - self.used(name))
            for name, size in (
                ("VCPU", self._capacity),
                ("MEMORY_MB", self._physical),
                ("DISK_GB", self._physical),
            )
        }

    def options(self, server: Server, rows: Iterable[int]) -> tuple[Option, ...]:
        amounts = wanted(server).items()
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

    def take(self, option: Option) -> Node:
        row = self.row_of[option.host.node]
        for resource, amount in option.uses.items():
            self.used(resource.resource_class)[row] += amount
        return self.nodes[row]


def wanted(server: Server) -> Amounts:
    return {name: amount for name, amount in server.resources.items() if amount}
