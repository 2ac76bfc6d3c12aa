"""The cloud's tables, as they are or as they would be once some servers arrive."""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from nova_holistic.model.facts import METERS, Key, PlacedServer, ServerProfile
from nova_holistic.model.hosts import HOST
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Quantity, Truth
from nova_holistic.policy.census import ServerCache
from nova_holistic.policy.program import Values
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


class Arrival(NamedTuple):
    """Servers that come to a host. One with an id leaves wherever it was."""

    server: ServerProfile
    host: str
    amount: Quantity = 1
    #: Tells apart new servers of different kinds, in the ids made up for them.
    label: str = "new"


class Stay(NamedTuple):
    server: ServerProfile
    host: str
    truth: Truth = 1


class Unmeasured(enum.Enum):
    """What a server without a reading is taken to use."""

    #: All that its flavor allows.
    BUSY = enum.auto()
    IDLE = enum.auto()
    EITHER = enum.auto()


class World:
    def __init__(
        self,
        census: ServerCache,
        arrivals: Sequence[Arrival] = (),
        unmeasured: Unmeasured = Unmeasured.BUSY,
    ) -> None:
        self._census = census
        self.facts = census.facts
        self._unmeasured = unmeasured
        self._doubts: dict[tuple[str, str], Truth] = {}
        #: The servers that have been read, and the hosts whose servers were.
        self.seen: dict[PlacedServer, None] = {}
        self.hosts_seen: dict[str, None] = {}

        amounts: dict[tuple[ServerProfile, str, str], list[Quantity]] = defaultdict(
            list
        )
        for server, host, amount, label in arrivals:
            amounts[server, host, label].append(amount)
        self._arrivals = [
            Arrival(server, host, self._merged(server, each), label)
            for (server, host, label), each in amounts.items()
        ]
        self._by_host: dict[str, list[Arrival]] = defaultdict(list)
        going: dict[str, list[Truth]] = defaultdict(list)
        for arrival in self._arrivals:
            self._by_host[arrival.host].append(arrival)
            if arrival.server.id:
                going[arrival.server.id].append(arrival.amount)
        self._stays_put = {id_: 1 - algebra.one_of(x) for id_, x in going.items()}
        self._leavers = census.residents(Key.ID, going.keys())
        self._movers = {resident.server.id: resident for resident in self._leavers}
        self._newcomers: dict[Key | None, dict[str, list[Stay]]] = {}

    @staticmethod
    def _merged(server: ServerProfile, amounts: Sequence[Quantity]) -> Quantity:
        return algebra.one_of(amounts) if server.id else algebra.total(amounts)

    def changes(self, table: CloudTable) -> Iterable[Values]:
        """The rows that the arrivals may add, remove or alter."""
        if isinstance(table, UsageTable):
            hosts = dict.fromkeys([*self._by_host, *(r.host for r in self._leavers)])
            return [table.row(host, meter, 0) for host in hosts for meter in METERS]
        assert isinstance(table, ServerTable)
        stays = [*self._arrived(None, ()), *(Stay(*each[:2]) for each in self._leavers)]
        return [row for row, truth in self._of_servers(table, stays, lasting=False)]

    def rows(
        self, table: CloudTable, columns: Sequence[int], keys: Collection[Values]
    ) -> Iterable[tuple[Values, Truth]]:
        """At least those that have one of the keys in those columns."""

        def wanted(column: int) -> list[str]:
            values = dict.fromkeys(key[columns.index(column)] for key in keys)
            return [value for value in values if isinstance(value, str)]

        if isinstance(table, ServerTable):
            key = table.key(columns)
            values = wanted(table.keys[key]) if key else []
            owner = table.keys.get(Key.PROJECT, -1)
            projects = wanted(owner) if key is Key.HOST and owner in columns else []
            stays = self._stays(key, values, projects[0] if len(projects) == 1 else "")
            return self._of_servers(table, stays)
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

    def _settled(
        self, key: Key | None, values: Collection[str], project: str = ""
    ) -> list[Stay]:
        """With a project, the key is the host, and others may be left out."""
        if project:
            residents = self._census.servers_of(project, values)
        else:
            residents = self._census.residents(key, values)
        self.seen.update(dict.fromkeys(residents))
        if key is Key.HOST:
            self.hosts_seen.update(dict.fromkeys(values))
        stays_put = self._stays_put
        return [Stay(s, host, stays_put.get(s.id, 1)) for s, host, _ in residents]

    def _stays(
        self, key: Key | None, values: Collection[str], project: str
    ) -> list[Stay]:
        stored = values
        if key is Key.ID and self._arrivals:
            # Spares the database a search for ids that were made up here.
            new = self._index(key)
            stored = [id_ for id_ in values if id_ not in new or id_ in self._movers]
        return [*self._settled(key, stored, project), *self._arrived(key, values)]

    def _arrived(self, key: Key | None, values: Collection[str]) -> list[Stay]:
        index = self._index(key)
        return [s for value in (values if key else [""]) for s in index.get(value, ())]

    def _index(self, key: Key | None) -> dict[str, list[Stay]]:
        if key not in self._newcomers:
            index = self._newcomers[key] = defaultdict(list)
            for stay in self._arrived(None, ()) if key else self._one_by_one():
                index[key.of(stay.server, stay.host) if key else ""].append(stay)
        return self._newcomers[key]

    def _one_by_one(self) -> Iterator[Stay]:
        for server, host, amount, label in self._arrivals:
            if server.id:
                yield Stay(server, host, amount)
                continue
            for nth in range(1, int(algebra.high(amount)) + 1):
                named = dataclasses.replace(server, id=f"{label}.{nth}@{host}")
                yield Stay(named, host, algebra.at_least(amount, nth))

    def _of_servers(
        self, table: ServerTable, stays: Iterable[Stay], lasting: bool = True
    ) -> Iterator[tuple[Values, Truth]]:
        is_placeless, covers = Key.HOST not in table.keys, table.scope.covers
        for server, host, truth in stays:
            if not covers(server):
                continue
            for row in table.rows(server, host, self.facts):
                if is_placeless and server.id in self._movers:
                    if lasting:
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
        for server, host, truth in self._settled(Key.HOST, hosts):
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
        return self._doubts.setdefault((server.id, meter), algebra.unknown("busy"))
