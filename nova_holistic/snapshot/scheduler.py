"""The scheduling cycle, run on a cloud file."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from nova_holistic.decision import admission
from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.decision.groups import read_groups
from nova_holistic.decision.outcome import Placed, Refused
from nova_holistic.decision.ports import (
    Backend,
    CandidateSource,
    PolicyFacts,
    Ports,
    Reservation,
    Reserver,
)
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.decision.request import Operation
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.facts import Facts, ServerProfile
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Problem, Request
from nova_holistic.model.settings import ESSENTIAL_CONSTRAINTS, Settings
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot.candidates import RequestedHosts, ShortlistedHosts
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.cloud_state import SnapshotRequest
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.solver import Solver

#: The rebalancer and the search for an order of evacuation have their own knowledge of
#: these constraints. They learn of any other only from the cycle's refusals.
MODELLED_CONSTRAINTS = (
    *ESSENTIAL_CONSTRAINTS,
    "oversubscription",
    "project_rack_limit",
)

Requests = Mapping[SnapshotRequest, Request]


class SnapshotScheduler:
    """Answers as the live scheduler would. One object serves any number of requests.

    In each method, ``row`` is the host that an admin names for a move. Without it the
    scheduler chooses.
    """

    def __init__(
        self,
        state: SnapshotState,
        policy_set: PolicySet,
        settings: Settings | None = None,
    ) -> None:
        """By default the settings are those of the cloud file."""
        self.state, self.policy_set = state, policy_set
        self.settings = settings or state.settings
        self.solver = Solver(self.settings)
        self._policies_for = cache(self._policies)

    def schedule(
        self,
        batch: Iterable[Sequence[Server]],
        operation: Operation,
        row: int | None = None,
    ) -> list[Placed | Refused]:
        """Decide on a batch, and move the servers that are placed.

        The batch is one request, or several boots into one group. A request is a list
        of servers that are alike, and that are placed all or not at all.
        """
        return self._run(batch, operation, row, SnapshotReserver(self.state))

    def check(
        self, server: Server, operation: Operation, row: int | None = None
    ) -> Placed | Refused:
        """Decide on one server, and leave it where it is."""
        return self._run([[server]], operation, row, _NoReserver())[0]

    def problem(
        self, server: Server, operation: Operation, rows: Iterable[int]
    ) -> Problem:
        """What the cycle would ask the solver, if the server had only these hosts."""
        requests = [self.state.cloud_state.request([server], operation)]
        candidates = partial(RequestedHosts, self.state, rows)
        backend = SnapshotBackend(self, candidates, _NoReserver())
        ports = backend.ports(requests, record := DecisionRecord(1, 1))
        members = read_groups(ports.state, self.settings, requests)
        groups = {key: each.group() for key, each in members.items()}
        return ProblemBuilder(backend, ports, requests, groups, record).problem()

    def allowed_by_rules(
        self, server: Server, operation: Operation, rows: Iterable[int]
    ) -> list[int]:
        """Those of the hosts that would take the server, if they had the room."""
        options = self.solver.allowed_options(self.problem(server, operation, rows))
        return [self.state.inventory.row_of[each.host.node] for each in options]

    @property
    def has_opaque_rules(self) -> bool:
        """Whether a policy or a plugin, which may go by anything, can refuse a host."""
        plugins = set(self.settings.constraints).difference(MODELLED_CONSTRAINTS)
        return bool(self.policy_set.forbids or plugins)

    def policies(self, requests: Sequence[SnapshotRequest]) -> PolicyFacts | None:
        """None if no policy concerns the owner of any of the requests."""
        owners = frozenset((r.entry.project, r.entry.user or "") for r in requests)
        return self._policies_for(owners)

    def _policies(self, owners: frozenset[tuple[str, str]]) -> PolicyFacts | None:
        profiles = [ServerProfile(project=p, user=user) for p, user in owners]
        policy_set = self.policy_set.concerning(profiles)
        return _SnapshotPolicies(self.state, policy_set) if policy_set else None

    def _run(
        self,
        batch: Iterable[Sequence[Server]],
        operation: Operation,
        row: int | None,
        reserver: Reserver[SnapshotRequest],
    ) -> list[Placed | Refused]:
        state = self.state
        candidates: Callable[[], CandidateSource[SnapshotRequest]]
        if row is None:
            host, candidates = None, partial(ShortlistedHosts, state, operation)
        else:
            host = state.nodes[row].name
            candidates = partial(RequestedHosts, state, [row])
        requests = [state.cloud_state.request(each, operation, host) for each in batch]
        for request in (each for each in requests if each.is_boot):
            self._admit(request)
        SchedulingCycle(requests, SnapshotBackend(self, candidates, reserver)).run()
        # Only an unfinished build can defer a request, and a cloud file has none.
        return [r.outcome for r in requests if isinstance(r.outcome, Placed | Refused)]

    def _admit(self, request: SnapshotRequest) -> None:
        if request.group and not request.hints.size:
            # A group's ``hints`` in a file stand for those of each of its members.
            size = self.state.hints(self.state.groups[request.group]).size
            request.hints = dataclasses.replace(request.hints, size=size)
        try:
            admission.check_boot(
                request.hints, self.settings, has_group=bool(request.group)
            )
        except InvalidHint as error:
            request.outcome = Refused.invalid_hint(error)


class SnapshotBackend(Backend[SnapshotRequest]):
    def __init__(
        self,
        scheduler: SnapshotScheduler,
        candidates: Callable[[], CandidateSource[SnapshotRequest]],
        reserver: Reserver[SnapshotRequest],
    ) -> None:
        super().__init__(scheduler.settings, scheduler.solver)
        self._scheduler = scheduler
        self._candidates, self._reserver = candidates, reserver

    def ports(
        self, requests: Sequence[SnapshotRequest], record: DecisionRecord
    ) -> Ports[SnapshotRequest]:
        return Ports(
            self._scheduler.state.cloud_state,
            self._candidates(),
            self._reserver,
            self._scheduler.policies(requests),
            self._scheduler.state.segments,
        )


class SnapshotReserver(Reserver[SnapshotRequest]):
    """Moves the servers. Nothing else writes to the state, so it cannot lose a race."""

    def __init__(self, state: SnapshotState) -> None:
        self._state = state

    @contextlib.contextmanager
    def reserve(
        self, requests: Requests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        yield Reservation(plan)
        state = self._state
        for ours, request in requests.items():
            group = request.kind.group if ours.is_boot else None
            for key, each in zip(ours.servers, plan.placed[request], strict=True):
                names = group.to_record([key]) if group and group.unrecorded else {}
                dealt = ((state.servers[uuid], name) for uuid, name in names.items())
                recorded = {s: name for s, name in dealt if not s.partition}
                row = state.inventory.row_of[each.option.host.node]
                state.move(state.servers[key], row, recorded)


class _NoReserver(Reserver[SnapshotRequest]):
    def reserve(
        self, requests: Requests, plan: Plan, problem: Problem
    ) -> contextlib.AbstractContextManager[Reservation]:
        return contextlib.nullcontext(Reservation(plan))


class _SnapshotPolicies(PolicyFacts):
    def __init__(self, state: SnapshotState, policy_set: PolicySet) -> None:
        self._state, self.policy_set = state, policy_set

    def profile(self, request: SnapshotRequest, server: str) -> ServerProfile:
        profile = self._state.facts.profile(request.entry)
        return profile if server else dataclasses.replace(profile, id="", name="")

    def read(self, exact: bool) -> Facts:
        return self._state.facts

    def evaluator(self, facts: Facts) -> PolicyEvaluator:
        return self._state.evaluator(self.policy_set)
