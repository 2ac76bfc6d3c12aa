"""The servers that an evaluation reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from nova_holistic.model.facts import Facts, Key, PlacedServer, Presence


class ServerCache:
    """Asks for each server at most once by each key, and for many at a time."""

    def __init__(self, facts: Facts, without: Presence | None = None) -> None:
        self.facts = facts
        self._without = without
        #: Hosts to read along with the first that is needed.
        self.likely: list[str] = []
        #: Of the servers that have been read.
        self.tenures: set[Presence] = set()
        self._by: dict[Key, dict[str, list[PlacedServer]]] = defaultdict(dict)
        self._all: list[PlacedServer] | None = None
        #: The hosts on which one project's servers alone have been read.
        self._partly: dict[str, dict[str, list[PlacedServer]]] = defaultdict(dict)

    def residents(self, key: Key | None, values: Collection[str]) -> list[PlacedServer]:
        if key is None:
            if self._all is None:
                self._all = self._kept(self.facts.all_servers())
            return self._all
        known = self._by[key]
        if missing := [value for value in values if value not in known]:
            if key is Key.HOST:
                missing += (each for each in self.likely if each not in known)
                self.likely = []
            found: dict[str, list[PlacedServer]] = {value: [] for value in missing}
            for resident in self._kept(self.facts.residents(key, found.keys())):
                found[key.of(resident.server, resident.host)].append(resident)
            known.update(found)
        return [resident for value in values for resident in known[value]]

    def servers_of(self, project: str, hosts: Collection[str]) -> list[PlacedServer]:
        """At least those of the project. A rack holds far more of others."""
        whole, known = self._by[Key.HOST], self._partly[project]
        if missing := [h for h in hosts if h not in whole and h not in known]:
            found: dict[str, list[PlacedServer]] = {host: [] for host in missing}
            for resident in self._kept(self.facts.servers_of(project, found.keys())):
                found[resident.host].append(resident)
            known.update(found)
        return [r for host in hosts for r in (whole if host in whole else known)[host]]

    def hosts_found(self) -> set[str]:
        """Those of the servers that were looked up by something other than host."""
        lists = (
            x
            for key, by in self._by.items()
            if key is not Key.HOST
            for x in by.values()
        )
        return {resident.host for each in lists for resident in each}

    def _kept(self, residents: Iterable[PlacedServer]) -> list[PlacedServer]:
        kept = [each for each in residents if each.presence is not self._without]
        self.tenures.update(each.presence for each in kept)
        return kept


class OthersNeeded(Exception):
    pass


class SingleServerCache(ServerCache):
    """Shows one server alone, and raises if any other is asked for."""

    def __init__(self, census: ServerCache, server: str) -> None:
        super().__init__(census.facts)
        self._census = census
        self._server = server

    def residents(self, key: Key | None, values: Collection[str]) -> list[PlacedServer]:
        if key is Key.ID and all(each == self._server for each in values):
            return self._census.residents(key, values)
        if key is None or values:
            raise OthersNeeded
        return []

    def servers_of(self, project: str, hosts: Collection[str]) -> list[PlacedServer]:
        return self.residents(Key.HOST, hosts)
