"""The servers that an evaluation reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from nova_holistic.model.facts import Facts, Key, PlacedServer, Presence


class ServerCache:
    """Reads servers in batches, and at most once for each key and value.

    Servers whose presence is ``without`` are left out.
    """

    def __init__(self, facts: Facts, without: Presence | None = None) -> None:
        self.facts = facts
        self._without = without
        #: Hosts to read together with the first host that is needed.
        self.prefetch_hosts: list[str] = []
        #: The presences of the servers that have been read.
        self.presences: set[Presence] = set()
        self._by: dict[Key, dict[str, list[PlacedServer]]] = defaultdict(dict)
        self._all: list[PlacedServer] | None = None
        #: By project and host, where only that project's servers were read.
        self._by_project: dict[str, dict[str, list[PlacedServer]]] = defaultdict(dict)

    def servers_by(
        self, key: Key | None, values: Collection[str]
    ) -> list[PlacedServer]:
        if key is None:
            if self._all is None:
                self._all = self._keep(self.facts.all_servers())
            return self._all
        known = self._by[key]
        if missing := [value for value in values if value not in known]:
            if key is Key.HOST:
                missing += (each for each in self.prefetch_hosts if each not in known)
                self.prefetch_hosts = []
            found: dict[str, list[PlacedServer]] = {value: [] for value in missing}
            for placed in self._keep(self.facts.servers_by(key, found.keys())):
                found[key.of(placed.server, placed.host)].append(placed)
            known.update(found)
        return [placed for value in values for placed in known[value]]

    def servers_of(self, project: str, hosts: Collection[str]) -> list[PlacedServer]:
        """A project's servers on these hosts, and any others that are already read."""
        complete, known = self._by[Key.HOST], self._by_project[project]
        if missing := [h for h in hosts if h not in complete and h not in known]:
            found: dict[str, list[PlacedServer]] = {host: [] for host in missing}
            for placed in self._keep(self.facts.servers_of(project, found.keys())):
                found[placed.host].append(placed)
            known.update(found)
        by_host = (complete[h] if h in complete else known[h] for h in hosts)
        return [placed for each in by_host for placed in each]

    def hosts_found(self) -> set[str]:
        """The hosts of the servers that were looked up by a key other than host."""
        lookups = (by for key, by in self._by.items() if key is not Key.HOST)
        return {each.host for by in lookups for found in by.values() for each in found}

    def _keep(self, found: Iterable[PlacedServer]) -> list[PlacedServer]:
        kept = [each for each in found if each.presence is not self._without]
        self.presences.update(each.presence for each in kept)
        return kept


class OthersNeeded(Exception):
    """Raised by SingleServerCache when a rule reads another server."""


class SingleServerCache(ServerCache):
    """Shows one server alone, and raises if any other is asked for."""

    def __init__(self, cache: ServerCache, server: str) -> None:
        super().__init__(cache.facts)
        self._cache = cache
        self._server = server

    def servers_by(
        self, key: Key | None, values: Collection[str]
    ) -> list[PlacedServer]:
        if key is Key.ID and all(each == self._server for each in values):
            return self._cache.servers_by(key, values)
        if key is None or values:
            raise OthersNeeded
        return []

    def servers_of(self, project: str, hosts: Collection[str]) -> list[PlacedServer]:
        return self.servers_by(Key.HOST, hosts)
