"""Evacuating a cloud file's failed hosts, and booting its hostless servers."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from nova_holistic.decision.outcome import Placed, Refused
from nova_holistic.decision.request import Operation
from nova_holistic.model import faults
from nova_holistic.model.text import some
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot import flavors
from nova_holistic.snapshot.cloud import Node, Server
from nova_holistic.snapshot.evacuation_order import EvacuationPlanner, OrderStatus
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState

#: The statuses in which Nova's API accepts an evacuation.
_EVACUABLE = ("ACTIVE", "SHUTOFF", "ERROR")


class ServerResult(NamedTuple):
    server: Server
    outcome: Placed | Refused
    #: The host that failed. None for a boot.
    source: str | None = None
    #: The evacuation would be refused, or would relax a rule, if its host were named.
    scheduler_chooses: bool = False
    #: The servers on the new host whose ``different_host`` hint names this one. Nova
    #: checks only the hints of the server that moves, so it allows that.
    breaks_hint_of: Sequence[str] = ()

    @property
    def is_placed(self) -> bool:
        return isinstance(self.outcome, Placed)

    @property
    def partition(self) -> str | None:
        return self.server.partition if self.is_placed else None

    @property
    def relaxed(self) -> list[str]:
        outcome = self.outcome
        return list(map(str, outcome.relaxed)) if isinstance(outcome, Placed) else []

    @property
    def reason(self) -> str:
        return self.outcome.reason if isinstance(self.outcome, Refused) else ""

    @property
    def rules(self) -> list[str]:
        """A minimal set of rules under which the server does not fit."""
        refusal = self.outcome.refusal if isinstance(self.outcome, Refused) else None
        return [cause.rule for cause in refusal.causes] if refusal else []

    @property
    def needs_reset(self) -> bool:
        """Whether an admin must set the server to ERROR before Nova evacuates it."""
        status = (self.server.status or _EVACUABLE[0]).upper()
        return bool(self.source) and status not in _EVACUABLE


class Simulation:
    """Moves the servers of the state that it is given."""

    def __init__(
        self, state: SnapshotState, policy_set: PolicySet, time_limit: float
    ) -> None:
        self._state = state
        settings = dataclasses.replace(state.settings, time_limit=time_limit)
        self._scheduler = SnapshotScheduler(state, policy_set, settings)
        #: In the order of the decisions.
        self.results: list[ServerResult] = []

    def evacuate(self, failed: Collection[Node]) -> OrderStatus:
        """Evacuate these nodes, which must be down, a server at a time as Nova does."""
        state, scheduler = self._state, self._scheduler
        stranded = [each for each in state.row if state.node_of(each) in failed]
        evacuees = self._without_hopeless(stranded)
        planner = EvacuationPlanner(scheduler, evacuees)
        steps, status = planner.plan()
        self.results += (
            self._evacuate(step.server, step.destination) for step in steps
        )
        for server in (each for each in evacuees if state.node_of(each) in failed):
            outcome = scheduler.check(server, Operation.EVACUATION)
            self.results.append(self._result(server, outcome, server.host))
        return status if len(evacuees) == len(stranded) else OrderStatus.NONE

    def _evacuate(self, server: Server, row: int) -> ServerResult:
        """Take one step of the plan, as the operator will: naming the host."""
        check, host = self._scheduler.check, self._state.inventory.hosts[row]
        named = check(server, Operation.EVACUATION, row)
        result = ServerResult(server, named, server.host)
        if isinstance(named, Refused) or named.relaxed:
            # A group may leave a rack that is full, but a request for one host does
            # not show the scheduler that the rack is full.
            free = check(server, Operation.EVACUATION)
            if (
                isinstance(free, Placed)
                and free.assignments[0].option.host == host
                and (isinstance(named, Refused) or not free.relaxed)
            ):
                result = ServerResult(server, free, server.host, scheduler_chooses=True)
        self._state.move(server, row)
        avoiding = [
            other.name
            for other in self._state.residents[row]
            for hint in self._state.host_hints(other)
            if not hint.inside and server in hint.targets and other is not server
        ]
        return result._replace(breaks_hint_of=avoiding)

    def boot(self) -> None:
        """Boot the servers that have no host. Those of one group are one batch."""
        state = self._state
        requests = [each for each in state.cloud.servers if each.is_request]
        for ready in state.after_their_targets(self._without_hopeless(requests)):
            for batch in self._batches(ready):
                outcomes = self._scheduler.schedule(
                    [[s] for s in batch], Operation.BOOT
                )
                self.results += map(self._result, batch, outcomes)

    def _result(
        self, server: Server, outcome: Placed | Refused, source: str | None = None
    ) -> ServerResult:
        """A refusal is worded for a tenant. This adds the segments, for an operator."""
        result, segments = ServerResult(server, outcome, source), self._state.segments
        if isinstance(outcome, Placed):
            return result
        reason = outcome.reason
        if faults.ON_SEGMENT in result.rules:
            ports = [each for each in server.networks if each.segment]
            reason += f" It must stay on {segments.describe(ports)}."
        if faults.ADDRESSES in result.rules and (full := segments.short_of(server)):
            reason += f" Too few are free on {some(full, 5)}."
        return result._replace(outcome=dataclasses.replace(outcome, reason=reason))

    def _batches(self, servers: Iterable[Server]) -> Iterable[Sequence[Server]]:
        state, batches = self._state, dict[object, list[Server]]()
        for server in servers:
            # A pattern's rules and links depend on where its other servers are.
            is_alone = server in state.role_rules or server in state.network.flows_of
            key = server if is_alone else server.group or server
            batches.setdefault(key, []).append(server)
        return batches.values()

    def _without_hopeless(self, servers: Iterable[Server]) -> list[Server]:
        """Refuse the servers that never get as far as the scheduler's decision."""
        others = []
        for server in servers:
            source = self._state.node_of(server) if server.host else None
            if reason := why_never_scheduled(server, source):
                self.results.append(ServerResult(server, Refused(reason), server.host))
            else:
                others.append(server)
        return others


def why_never_scheduled(server: Server, source: Node | None) -> str | None:
    """Why a boot, or an evacuation from ``source``, cannot even begin."""
    if flavors.has_unknown_size(server):
        return f"Its size is unknown: the file has no flavor {server.flavor}."
    if source and source.is_bare_metal:
        return "Nova cannot evacuate a server on bare metal."
    if source and "hw:tpm_version" in server.extra_specs:
        return "Nova cannot evacuate a server that has an emulated TPM."
    if source and server.not_evacuable:
        return f"Nova cannot evacuate this server: {server.not_evacuable}."
    return None
