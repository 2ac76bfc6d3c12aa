"""The servers of a running cloud, with those that are on their way to a host.

A server is first a build request, then a row with a task, and then a settled row.
They are read in that order, so that none slips between two reads.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from nova.compute import vm_states
from oslo_utils import uuidutils

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.model.facts import (
    Key,
    PlacedServer,
    Presence,
    ServerProfile,
    Unreadable,
)
from nova_holistic.scheduler.policies import rows
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.policies.profiles import ProfileReader
from nova_holistic.scheduler.state.locator import ServerLocator

#: Locating an unsettled server costs a call to Placement.
_MAX_UNSETTLED = 8
#: The most values in one database query.
_BATCH = 1000


class ServerFinder:
    def __init__(
        self,
        context: Any,
        hosts: HostFinder,
        locator: ServerLocator,
        profiler: ProfileReader,
        requested: Collection[str],
        booting: Collection[str],
        *,
        exact: bool,
    ) -> None:
        """``requested`` are the servers being scheduled; ``booting`` ones have no row.

        Unless ``exact``, claims are skipped where there are many to look up.
        """
        self._context = context
        self._hosts = hosts
        self._locator = locator
        self._profiler = profiler
        self._requested = requested
        self._booting = booting
        self._is_exact = exact
        self.has_skipped = False
        self._known: dict[str, list[PlacedServer]] = {}
        self._located: set[str] = set()
        #: Each server that may have a claim, with all that is known of it so far.
        self._unsettled: dict[str, ServerProfile] | None = None

    def find(
        self, key: Key | None, values: Collection[str], project: str | None = None
    ) -> list[PlacedServer]:
        by, wanted = key, values
        if key is Key.GROUP:
            by, wanted = Key.ID, rows.memberships(self._context, key, list(values))
        if by is Key.ID:
            ids = filter(uuidutils.is_uuid_like, wanted)
            wanted = [each for each in ids if each not in self._booting]
        if by and not wanted:
            return []
        cells: Collection[str] = self._hosts.cells
        if by is Key.HOST:
            cells = {n.cell for name in wanted for n in self._hosts.nodes(name)}

        self._locate(self._unsettled_matching(by, wanted, project))
        listed = list(wanted)
        for first in range(0, len(listed) or 1, _BATCH):
            batch = listed[first : first + _BATCH]
            for cell, found in self._hosts.ask(
                cells, rows.servers, by, batch, project
            ).items():
                self._record_rows(cell, found)
        self._hosts.require(cells)
        asked = set(values)
        return [
            each
            for places in self._known.values()
            for each in places
            if project in (None, each.server.project)
            and (not key or key.of(each.server, each.host) in asked)
        ]

    def _record_rows(self, cell: str, found: Sequence[Any]) -> None:
        new = [row for row in found if row.host and row.uuid not in self._known]
        resized = {}
        for row, profile in zip(new, self._profiler.of_rows(cell, new), strict=True):
            self._known[row.uuid] = [PlacedServer(profile, row.host)]
            if row.vm_state == vm_states.RESIZED and row.uuid not in self._requested:
                resized[row.uuid] = profile
        self._locate(resized)

    def _read_unsettled(self) -> dict[str, ServerProfile]:
        boots = rows.boots(self._context)
        found = {
            uuid: ServerProfile(project=project) for uuid, project in boots.items()
        }
        for cell, its_rows in self._hosts.ask(
            self._hosts.cells, rows.unsettled
        ).items():
            found |= {each.id: each for each in self._profiler.of_rows(cell, its_rows)}
        # A requested server counts only on the host in its row, whatever it has
        # claimed.
        return {
            uuid: each for uuid, each in found.items() if uuid not in self._requested
        }

    def _unsettled_matching(
        self, key: Key | None, values: Collection[str], project: str | None
    ) -> Mapping[str, ServerProfile]:
        """The unsettled servers that may be among those asked for."""
        if self._unsettled is None:
            self._unsettled = self._read_unsettled()
        asked = set(values)

        def may_match(uuid: str, server: ServerProfile) -> bool:
            if key is Key.ID:
                return uuid in asked
            is_key_known = key is Key.PROJECT or (server.id and key is not Key.HOST)
            return not key or not is_key_known or key.of(server, "") in asked

        matching = {
            uuid: server
            for uuid, server in self._unsettled.items()
            if uuid not in self._located
            and project in (None, server.project)
            and may_match(uuid, server)
        }
        if not self._is_exact and len(matching) > _MAX_UNSETTLED:
            self.has_skipped = True
            return {}
        if key is Key.HOST and len(matching) > len(asked):
            on_hosts = {uuid for name in asked for uuid in self._hosts.consumers(name)}
            matching = {
                uuid: each for uuid, each in matching.items() if uuid in on_hosts
            }
        return matching

    def _locate(self, matching: Mapping[str, ServerProfile]) -> None:
        for uuid, place in self._locator.locate(matching).items() if matching else ():
            if place.state is ServerState.UNKNOWN:
                raise Unreadable(f"the place of server {uuid} is unknown")
            profile: ServerProfile | None = matching[uuid]
            if place.host and not matching[uuid].id:
                profile = self._profiler.of_boot(uuid)
            self._known[uuid] = list(_places(profile, place)) if profile else []
            self._located.add(uuid)


def _places(server: ServerProfile, place: ServerLocation) -> Iterator[PlacedServer]:
    if not place.host:
        return
    if place.destination:
        yield PlacedServer(server, place.host, Presence.LEAVING)
        yield PlacedServer(server, place.destination, Presence.ARRIVING)
    elif place.is_tentative:
        yield PlacedServer(server, place.host, Presence.ARRIVING)
        if place.evacuated_from:
            yield PlacedServer(server, place.evacuated_from, Presence.LEAVING)
    else:
        yield PlacedServer(server, place.host)
