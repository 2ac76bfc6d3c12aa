"""The scheduling cycle's ports, over the cloud as it was when Nova decided."""

import copy
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, cast

from oslo_utils import timeutils

from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.ports import GroupRecord, Ports
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model.facts import Key, PlacedServer, Unreadable
from nova_holistic.scheduler.backend import DryRunBackend
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.candidates.whole_query import WholeQueryCandidates
from nova_holistic.scheduler.policies.facts import LiveFacts
from nova_holistic.scheduler.policies.server_finder import ServerFinder
from nova_holistic.scheduler.policies.source import NovaPolicyFacts
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.shadow.findings import Dropped
from nova_holistic.scheduler.shadow.history import History
from nova_holistic.scheduler.shadow.networks import EarlierNetworks
from nova_holistic.scheduler.shadow.observation import Observation
from nova_holistic.scheduler.state.nova_state import DryRunState, NovaState
from nova_holistic.scheduler.worker import Worker

#: The index may overstate a host's room. Each such attempt corrects it.
_MOST_ATTEMPTS = 3


class EarlierBackend(DryRunBackend):
    """Has servers where they were then, and looks for hosts as a real request would."""

    def __init__(
        self, worker: Worker, request: NovaRequest, seen: Observation, history: History
    ) -> None:
        super().__init__(worker, [request])
        self._seen, self._history = seen, history
        self._tries = 0

    def ports(
        self, requests: Sequence[NovaRequest], record: DecisionRecord
    ) -> Ports[NovaRequest]:
        (request,) = requests
        self._tries += 1
        state = _EarlierState(self._worker, request, self._seen, self._history)
        self.candidates = self._candidates(state, requests, record.conflicts)
        if policies := _EarlierPolicyFacts.of(self._worker, state, requests):
            policies.history = self._history
        chosen = [each.service_host for each in self._seen.selections]
        networks = EarlierNetworks(self._worker, request, self._seen.started, chosen)
        return Ports(state, self.candidates, self._reserver(state), policies, networks)

    def back_off(self) -> bool:
        return self._tries < _MOST_ATTEMPTS


class ObservedBackend(EarlierBackend):
    """Also has the hosts, and their room, that Nova saw."""

    #: If set, only these nodes are considered.
    nodes: Collection[str] | None = None

    def _candidates(
        self, state: NovaState, requests: Sequence[NovaRequest], conflicts: int
    ) -> NovaCandidates:
        candidates = _ObservedCandidates(self._worker, state, requests)
        candidates.seen, candidates.nodes = self._seen, self.nodes
        return candidates


class _ObservedCandidates(WholeQueryCandidates):
    seen: Observation
    nodes: Collection[str] | None

    def _find(
        self, key: str, request: NovaRequest, filtered: FilteredHosts
    ) -> Collection[str]:
        seen, nodes = self.seen, self.nodes
        states = [each for each in seen.states if nodes is None or each.uuid in nodes]
        filtered.add(list(map(self._as_if_now, states)), seen.candidates)
        return {state.host for state in seen.states}

    def _as_if_now(self, state: Any) -> Any:
        """ComputeFilter would take a host for down, since its heartbeat has aged."""
        state = copy.copy(state)
        if heartbeat := state.service.get("last_seen_up"):
            age = timeutils.utcnow() - self.seen.answered
            state.service = {**state.service, "last_seen_up": heartbeat + age}
        return state


class _EarlierState(DryRunState):
    def __init__(
        self, worker: Worker, request: NovaRequest, seen: Observation, history: History
    ) -> None:
        super().__init__(worker, request.context, [request])
        self._seen, self._history = seen, history
        self._named = {t for each in request.hints.references for t in each.targets}

    def locate(self, servers: Collection[str]) -> Locations:
        return self._history.rewind(super().locate(servers), self._named)

    def locate_project(self, project: str, besides: Collection[str]) -> Locations:
        return self._history.rewind(super().locate_project(project, besides))

    def group(self, group: str) -> GroupRecord:
        record, seen = super().group(group), self._seen
        if seen.is_boot and seen.selections:
            return record
        # A move or a refusal makes no row that members' rows could be ordered by.
        known = {*(seen.spec.instance_group.members or ()), *seen.servers}
        return record._replace(members=known.intersection(record.members))

    def request_of(self, server: str) -> None:
        return None


class AnsweredState(_EarlierState):
    """Has the request's own servers on the hosts that Nova chose."""

    def locate(self, servers: Collection[str]) -> Locations:
        found, seen = dict(super().locate(servers)), self._seen
        for uuid, chosen in zip(seen.servers, seen.selections, strict=True):
            if uuid in found:
                found[uuid] = ServerLocation(
                    ServerState.PLACED, seen.spec.project_id, chosen.service_host
                )
        return found


class _EarlierPolicyFacts(NovaPolicyFacts):
    history: History

    def read(self, exact: bool) -> LiveFacts:
        facts, (request,) = super().read(exact), self._requests
        servers = _EarlierServers(facts.servers, self.history, request)
        facts.servers = cast(ServerFinder, servers)
        return facts


@dataclasses.dataclass
class _EarlierServers:
    """Stands in for a ServerFinder."""

    finder: ServerFinder
    history: History
    request: NovaRequest

    @property
    def has_skipped(self) -> bool:
        return self.finder.has_skipped

    def find(
        self, key: Key | None, values: Collection[str], project: str | None = None
    ) -> list[PlacedServer]:
        try:
            found = self.finder.find(key, values, project)
            if key is Key.HOST and self.request.source in values:
                # Its row may have the destination by now.
                found += self.finder.find(Key.ID, self.request.servers, project)
        except Unreadable:
            # A policy that cannot be checked counts as broken, but not by Nova.
            self.history.doubt = Dropped.ERROR
            raise
        now = {
            each.server.id: ServerLocation(
                ServerState.PLACED, each.server.project, each.host
            )
            for each in found
        }
        earlier, placed = self.history.rewind(now), {}
        for each in found:
            uuid = each.server.id
            if earlier[uuid] is now[uuid]:
                placed[uuid, each.host] = each
            elif host := earlier[uuid].host:
                placed[uuid, host] = PlacedServer(each.server, host)
        return [
            each
            for each in placed.values()
            if key is not Key.HOST or each.host in values
        ]
