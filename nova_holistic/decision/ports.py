"""All that the scheduling cycle knows of a cloud.

A boot, a move, a dry run, a pattern and a simulation run the same cycle. They differ
only in their requests and in the ports that their ``Backend`` gives it. ``scheduler/``
has the ports over Nova, and ``snapshot/`` has those over a cloud file.

Only a ``Reserver`` may change the cloud.
"""

import abc
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from nova_holistic.decision.locations import Locations
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model.facts import Facts, ServerProfile
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hints import Hints
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.networks import NetworkNeed, RoutedNetwork
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding, Kind, Problem, Request, Trial
from nova_holistic.model.rules import Mode, Rule
from nova_holistic.model.settings import Settings
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.shortlist.arrays import Integers
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.solver.solver import Solver

#: A backend's own subclass of SchedulingRequest.
R = TypeVar("R", bound=SchedulingRequest)
R_contra = TypeVar("R_contra", bound=SchedulingRequest, contravariant=True)


class GroupRecord(NamedTuple):
    policy: Mode
    max_per_host: int
    members: Collection[str]
    #: Rules that are stated for the group itself, such as its stored rules.
    rules: tuple[Rule, ...] = ()


class MemberSpec(NamedTuple):
    """What a server was created with, as far as its group is concerned."""

    #: Rises with each server that is created.
    serial: int
    hints: Hints
    #: Equal for servers that were asked for alike.
    likeness: Hashable
    #: An admin forced it onto its host.
    is_forced: bool = False


class CloudState(Protocol):
    """Where hosts and servers are.

    A host must keep its domains for the life of this object. Servers and groups must
    be read afresh at each call, because verification relies on that to see a race.
    """

    def host(self, name: str) -> Host: ...

    def hosts_in(self, level: str, domain: str) -> Collection[str]: ...

    def domains(self, level: str) -> Collection[str]:
        """The name of every domain of a level other than ``host``."""

    def unavailable_hosts(self) -> frozenset[str]:
        """The hosts that are down or disabled."""

    def is_up(self, host: str) -> bool: ...

    def locate(self, servers: Collection[str]) -> Locations:
        """An entry for each id. One that is unknown is GONE, and has no project."""

    def locate_project(self, project: str, besides: Collection[str]) -> Locations: ...

    def with_alternates(self, servers: Locations) -> Locations:
        """The same servers, each with the hosts that Nova may still send it to."""
        return servers

    def group(self, group: str) -> GroupRecord:
        """Raises StoreUnavailable if its stored rules cannot be read."""

    def partitions(self, group: str) -> Mapping[str, str]:
        """The partitions that are on record for the group's members, by server."""
        return {}

    def naming(self, server: str, project: str) -> Mapping[str, Hints]:
        """The hints of at least those of the project's servers that name this one."""

    def member_specs(self, servers: Collection[str]) -> Mapping[str, MemberSpec]:
        """Servers that do not exist are left out."""

    def likenesses(self, servers: Collection[str]) -> Mapping[str, Hashable]:
        """Of those waiting members whose requests say more than their MemberSpecs.

        Each is the ``likeness`` of the member's request.
        """
        return {}

    def request_of(self, server: str) -> Any:
        """The backend's request for a member that will be placed later, or None."""


class PatternRules(Protocol):
    """What a deployed pattern asks of one of its servers."""

    def bindings(self, state: CloudState) -> Iterable[Binding]:
        """Its pins, its rules with other roles and volumes, and the uplinks' limits.

        Raises InvalidHint if they cannot be checked now.
        """

    def partners(self, state: CloudState) -> Mapping[Host, float]:
        """The Mbps between the server and each host that it has links to."""

    def expected_members(
        self, state: CloudState, members: Locations
    ) -> Iterable[Member]:
        """The members of its group that have not booted yet, on their planned hosts."""
        return ()


class PolicyFacts(Protocol):
    """The policies that concern a batch, and the cloud as they see it."""

    policy_set: PolicySet

    def profile(self, request: Any, server: str) -> ServerProfile:
        """Of one server of the request; of any of them if ``server`` is empty."""

    def read(self, exact: bool) -> Facts:
        """Unless it is ``exact``, the reading may skip claims that are slow to find."""

    def has_skipped_claims(self, facts: Facts) -> bool:
        return False

    def evaluator(self, facts: Facts) -> PolicyEvaluator:
        return PolicyEvaluator(self.policy_set, facts)


class NetworkState(Protocol[R_contra]):
    """The routed networks that servers are to be on, and their free addresses.

    The addresses that this decision's own servers will take never count as promised.
    """

    def needs(self, request: R_contra) -> tuple[NetworkNeed, ...]:
        """Those of each one of the request's servers.

        All requests must get the same reading of a network, until ``reread``.
        """

    def reread(self, plan: Plan) -> bool:
        """Read again, if the plan's places or refusals rest on doubtful figures.

        Returns whether it did, so that the plan must be made again.
        """
        return False

    def after_claim(self, network: RoutedNetwork) -> RoutedNetwork:
        """The same reading, with whatever other decisions have been promised since."""
        return network


class Demand(NamedTuple):
    """What an attempt is about to ask of its CandidateSource."""

    kinds: int
    groups: Collection[Group]
    #: ``holistic:size`` announces members that no request is for.
    has_unseen_members: bool
    has_policies: bool
    project_servers: Callable[[str], Sequence[Member]]


class CandidateSource(Protocol[R_contra]):
    """Finds the hosts that each kind of server may take, rules aside.

    A kind is known by its ``key``, since the cycle replaces it when a rule changes.
    """

    @property
    def offers_whole_cloud(self) -> bool:
        """False if it may have left hosts out. No rule is relaxed in that case."""
        return True

    def begin(self, demand: Demand) -> None:
        """Called once, before any kind is added."""
        return

    def add(
        self, key: str, request: R_contra, servers: Sequence[str]
    ) -> Collection[str]:
        """Take on a kind: these servers, which are all like those of the request.

        Returns the names of the hosts that it might offer them.
        """

    def offer(self, kind: Kind, competitors: int) -> Kind:
        """The kind with its options and its preference among them.

        ``competitors`` is the number of servers that the hosts should have room for.
        This is called before every solve, so it must be cheap if nothing has changed.
        """

    def searching(self) -> AbstractContextManager[None]:
        """Surrounds the rounds of offers and solves that lead to one plan."""
        return nullcontext()

    def prepare(self, kinds: Sequence[Kind]) -> None:
        """Called before each round of offers for a solve, with every kind."""
        return

    def room(self, kind: Kind, competitors: int) -> tuple[RuleMasks, Integers] | None:
        """What the rules say of each host, and how many such servers it may take.

        This covers the hosts that the latest offer left out, too. None if the source
        has no choice of domains.
        """
        return None

    def inventories(self) -> Mapping[Resource, Inventory]:
        """Of every resource that the latest offers use."""

    def physical(self, resource: Resource) -> float:
        """The resource's total less what is reserved, before any allocation ratio."""

    def new_trial(self) -> Trial:
        """Tries servers in turn on filters whose verdict depends on earlier ones."""

    def widen(
        self, plan: Plan, kinds: Sequence[Kind], leads: Callable[[], list[str] | None]
    ) -> bool:
        """Whether the offers will change, so that the plan must be made again.

        ``leads`` gives the hosts that policies point to, or None if policies give no
        reason to look further.
        """
        return False

    def qualify(self, plan: Plan) -> Plan:
        """Reword the refusals that do not speak for the whole cloud."""
        return plan

    def exclude(self, plan: Plan) -> bool:
        """The plan's room has gone. Whether it can offer the next best at once."""
        return False

    def any_safer(
        self, kind: Kind, names: Collection[str], than: Collection[Host]
    ) -> bool:
        """Whether Nova's safety weighers prefer a named host to one of these."""
        risks = kind.preference.risks
        worst = max(risks.get(host, 0) for host in than)
        named = (option.host for option in kind.options if option.host.name in names)
        return any(risks.get(host, 0) < worst for host in named)


class Conflict(Exception):
    """The cloud has changed since it was read, so the cycle must start again."""


class HostFull(Conflict):
    """A provider has less room than it had, or is gone. Nothing was written."""


class StoreUnavailable(Exception):
    """A group's stored rules or partitions cannot be read or written."""


class CannotReserve(Exception):
    """These requests must be refused. The others are decided again."""

    def __init__(self, requests: Sequence[SchedulingRequest], reason: str) -> None:
        super().__init__(reason)
        self.requests = requests


class Reservation(NamedTuple):
    #: The plan, with only those alternates that may be given.
    plan: Plan
    #: The problem with its room read again after the write, less the plan's own use.
    #: None if no other writer can have raced with this one.
    afterwards: Problem | None = None
    #: For the operator's log.
    note: str = ""


class Reserver(Protocol[R]):
    def reserve(
        self, requests: Mapping[R, Request], plan: Plan, problem: Problem
    ) -> AbstractContextManager[Reservation]:
        """Take the room of all the requests, or take none and raise Conflict.

        The cycle verifies the plan inside the block. If the block raises, the room
        must be given back. Leaving the block may raise too, after giving it back.
        """


@dataclass(frozen=True)
class Ports(Generic[R]):
    state: CloudState
    candidates: CandidateSource[R]
    reserver: Reserver[R]
    #: None if no policy concerns these requests.
    policies: PolicyFacts | None = None
    #: None if no request can be on a routed network.
    networks: NetworkState[R] | None = None


class Backend(abc.ABC, Generic[R]):
    """Serves one cycle."""

    #: Errors of the ports that may pass, and so are worth another attempt.
    outages: tuple[type[Exception], ...] = ()

    def __init__(self, settings: Settings, solver: Solver) -> None:
        self.settings = settings
        self.solver = solver

    @abc.abstractmethod
    def ports(self, requests: Sequence[R], record: DecisionRecord) -> Ports[R]:
        """A new reading of the cloud, for one attempt at these requests."""

    def solve(self, problem: Problem, alternates: int) -> Plan:
        """A pattern overrides this, to add constraints of its own."""
        return self.solver.solve(problem, alternates)

    def chosen_by(self, problem: Problem, plan: Plan) -> Mapping[str, str]:
        """``Solver.chosen_by``, for a backend that logs its decisions."""
        return {}

    def back_off(self) -> bool:
        """Pause after a conflict or an outage. False if it is time to give up."""
        return False

    def fall_back(self) -> bool:
        """Before a refusal: whether the next attempt will have more to offer."""
        return False
