"""The cloud's tables, as they are or as they would be with some proposed servers."""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from nova_holistic.model.facts import METERS, Key, PlacedServer, ServerProfile
from nova_holistic.model.hosts import HOST
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Quantity, Truth
from nova_holistic.policy.program import Values
from nova_holistic.policy.server_cache import ServerCache
from nova_holistic.policy.tables import (
    DOMAINS,
    SERVER_USAGE,
    CloudTable,
    HostTable,
    ListTable,
    ServerTable,
    UsageTable,
    usage,
)


class ProposedServers(NamedTuple):
    """Servers to put on a host. A server with an id leaves its present host."""

    server: ServerProfile
    host: str
    amount: Quantity = 1
    #: Distinguishes kinds of new server in the ids that are made up for them.
    label: str = "new"


class ServerOnHost(NamedTuple):
    """A server that is on a host if ``truth`` holds."""

    server: ServerProfile
    host: str
    truth: Truth = 1


class Unmeasured(enum.Enum):
    """What a server without a reading is assumed to use."""

    #: All that its flavor allows.
    BUSY = enum.auto()
    IDLE = enum.auto()
    #: An unknown, so that a row is certain only if it holds in both cases.
    EITHER = enum.auto()


class CloudView:
    """Gives the rows of the cloud's tables, with the proposals applied."""

    def __init__(
        self,
        cache: ServerCache,
        proposals: Sequence[ProposedServers] = (),
        unmeasured: Unmeasured = Unmeasured.BUSY,
    ) -> None:
        self._cache = cache
        self.facts = cache.facts
        self._unmeasured = unmeasured
        self._busy: dict[tuple[str, str], Truth] = {}
        #: The servers that have been read, and the hosts whose servers were.
        self.seen: dict[PlacedServer, None] = {}
        self.hosts_seen: dict[str, None] = {}

        amounts = defaultdict(list)
        for server, host, amount, label in proposals:
            amounts[server, host, label].append(amount)
        self._proposals: list[ProposedServers] = []
        self._by_host: dict[str, list[ProposedServers]] = defaultdict(list)
        by_id: dict[str, list[Truth]] = defaultdict(list)
        for (server, host, label), each in amounts.items():
            amount = algebra.one_of(each) if server.id else algebra.total(each)
            self._proposals.append(ProposedServers(server, host, amount, label))
            self._by_host[host].append(self._proposals[-1])
            if server.id:
                by_id[server.id].append(amount)
        self._is_unmoved = {id_: 1 - algebra.one_of(x) for id_, x in by_id.items()}
        self._moving = cache.servers_by(Key.ID, by_id.keys())
        self._moved = {placed.server.id for placed in self._moving}
        self._proposed_by: dict[Key | None, dict[str, list[ServerOnHost]]] = {}

    def changes(self, table: CloudTable) -> Iterable[Values]:
        """The rows that the proposals may add, remove or alter."""
        if isinstance(table, UsageTable):
            hosts = dict.fromkeys([*self._by_host, *(r.host for r in self._moving)])
            return [table.row(host, meter, 0) for host in hosts for meter in METERS]
        assert isinstance(table, ServerTable)
        leaving = [ServerOnHost(*each[:2]) for each in self._moving]
        servers = self._proposed(None, ()) + leaving
        return [row for row, _ in self._of_servers(table, servers, only_changes=True)]

    def rows(
        self, table: CloudTable, columns: Sequence[int], keys: Collection[Values]
    ) -> Iterable[tuple[Values, Truth]]:
        """The rows that have one of the keys in those columns, and maybe others."""

        def wanted(column: int) -> list[str]:
            values = dict.fromkeys(key[columns.index(column)] for key in keys)
            return [value for value in values if isinstance(value, str)]

        if isinstance(table, ServerTable):
            key = table.key(columns)
            values = wanted(table.keys[key]) if key else []
            owner = table.keys.get(Key.PROJECT, -1)
            projects = wanted(owner) if key is Key.HOST and owner in columns else []
            project = projects[0] if len(projects) == 1 else ""
            return self._of_servers(table, self._servers(key, values, project))
        if isinstance(table, ListTable):
            ids = wanted(0) if 0 in columns and len(keys) == 1 else [None]
            return [(row, 1) for each in ids for row in table.rows(self.facts, each)]

        names: Iterable[str]
        if 0 in columns:
            names = wanted(0)
        elif table is DOMAINS and list(columns) == [1, 2]:
            names = dict.fromkeys(h for key in keys for h in self._hosts_in(*key))
        else:
            names = self.facts.host_names()
        hosts = [host for name in names if (host := self.facts.host(name))]
        if isinstance(table, HostTable):
            return [(row, 1) for host in hosts for row in table.rows(host, self.facts)]
        assert isinstance(table, UsageTable)
        meters = [m for m in METERS if 1 not in columns or m in wanted(1)]
        return self._of_usage(table, [host.name for host in hosts], meters)

    def _hosts_in(self, level: object, domain: object) -> Iterable[str]:
        if not isinstance(level, str) or not isinstance(domain, str):
            return ()
        return [domain] if level == HOST else self.facts.hosts_in(level, domain)

    def _existing(
        self, key: Key | None, values: Collection[str], project: str = ""
    ) -> list[ServerOnHost]:
        """Given a project, ``values`` are hosts, and other projects may be left out."""
        if project:
            found = self._cache.servers_of(project, values)
        else:
            found = self._cache.servers_by(key, values)
        self.seen.update(dict.fromkeys(found))
        if key is Key.HOST:
            self.hosts_seen.update(dict.fromkeys(values))
        is_unmoved = self._is_unmoved
        return [ServerOnHost(s, host, is_unmoved.get(s.id, 1)) for s, host, _ in found]

    def _servers(
        self, key: Key | None, values: Collection[str], project: str
    ) -> list[ServerOnHost]:
        stored = values
        if key is Key.ID and self._proposals:
            # Do not search the database for ids that were made up here.
            new = self._proposed_index(key)
            stored = [id_ for id_ in values if id_ not in new or id_ in self._moved]
        return [*self._existing(key, stored, project), *self._proposed(key, values)]

    def _proposed(self, key: Key | None, values: Collection[str]) -> list[ServerOnHost]:
        index = self._proposed_index(key)
        return [s for value in (values if key else [""]) for s in index.get(value, ())]

    def _proposed_index(self, key: Key | None) -> dict[str, list[ServerOnHost]]:
        if key not in self._proposed_by:
            index = self._proposed_by[key] = defaultdict(list)
            for each in self._proposed(None, ()) if key else self._single_servers():
                index[key.of(each.server, each.host) if key else ""].append(each)
        return self._proposed_by[key]

    def _single_servers(self) -> Iterator[ServerOnHost]:
        for server, host, amount, label in self._proposals:
            if server.id:
                yield ServerOnHost(server, host, amount)
                continue
            for nth in range(1, int(algebra.high(amount)) + 1):
                named = dataclasses.replace(server, id=f"{label}.{nth}@{host}")
                yield ServerOnHost(named, host, algebra.at_least(amount, nth))

    def _of_servers(
        self,
        table: ServerTable,
        servers: Iterable[ServerOnHost],
        only_changes: bool = False,
    ) -> Iterator[tuple[Values, Truth]]:
        is_hostless, covers = Key.HOST not in table.keys, table.scope.covers
        for server, host, truth in servers:
            if not covers(server):
                continue
            for row in table.rows(server, host, self.facts):
                if is_hostless and server.id in self._moved:
                    if not only_changes:
                        yield row, 1
                elif table.rows is SERVER_USAGE.rows:
                    is_busy = self._is_busy(server, row[2])
                    yield row, algebra.both(truth, is_busy)
                    yield (*row[:3], 0), algebra.both(truth, 1 - is_busy)
                else:
                    yield row, truth

    def _of_usage(
        self, table: UsageTable, hosts: Sequence[str], meters: Sequence[str]
    ) -> Iterator[tuple[Values, Truth]]:
        loads: dict[str, list[tuple[ServerProfile, Quantity]]] = {
            host: [] for host in hosts
        }
        for server, host, truth in self._existing(Key.HOST, hosts):
            loads[host].append((server, truth))
        for host, load in loads.items():
            load += ((a.server, a.amount) for a in self._by_host.get(host, ()))
            for meter in meters:
                used = algebra.total(
                    algebra.gated(self._is_busy(s, meter), amount * usage(s, meter))
                    for s, amount in load
                )
                yield table.row(host, meter, used), 1

    def _is_busy(self, server: ServerProfile, meter: str) -> Truth:
        if self._unmeasured is Unmeasured.BUSY or server.reading(meter) is not None:
            return 1
        if self._unmeasured is Unmeasured.IDLE:
            return 0
        return self._busy.setdefault((server.id, meter), algebra.unknown("busy"))
