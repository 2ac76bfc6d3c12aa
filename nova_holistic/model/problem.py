"""What the solver is asked."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from nova_holistic.model.facts import ServerProfile
from nova_holistic.model.groups import Group, Member, Occupancy
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.networks import NetworkNeed


@dataclass(frozen=True, eq=False)
class Option:
    """One way to put a server on a host: one of Placement's candidates."""

    host: Host
    uses: Mapping[Resource, int]

    def room(self, inventories: Mapping[Resource, Inventory], wanted: int) -> int:
        """How many of ``wanted`` servers these inventories have room for."""
        return min(
            [wanted]
            + [
                inventories[resource].free // amount
                for resource, amount in self.uses.items()
                if amount
            ]
        )


@dataclass(frozen=True)
class Binding:
    """Keeps one server inside some domains, or outside them."""

    level: str
    domains: frozenset[str]
    inside: bool
    #: The hint that this came from, as its owner may see it.
    name: str
    is_relaxable: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Preference:
    """What Nova's weighers think of the hosts, for one kind of server."""

    #: Higher is better.
    scores: Mapping[Host, float] = field(default_factory=dict)
    #: How much of its score a host loses with each server that it takes.
    decay: Mapping[Host, float] = field(default_factory=dict)
    #: How many servers each host would get if Nova placed them one by one.
    one_by_one: Mapping[Host, int] = field(default_factory=dict)
    #: Each host's rank by recent build failures and by cell. The safest have none.
    risks: Mapping[Host, int] = field(default_factory=dict)

    def score(self, host: Host, earlier: int = 0) -> float:
        """The host's score after some servers, held level where it would rise."""
        decay = max(0.0, self.decay.get(host, 0.0))
        return self.scores.get(host, 0.0) - earlier * decay

    @cached_property
    def runner_up(self) -> float:
        """The best score of a place that Nova would not choose."""
        scores = (self.score(h, self.one_by_one.get(h, 0)) for h in self.scores)
        return max(scores, default=0.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Kind:
    """Servers that are interchangeable: same flavor, image, hints and so on."""

    options: tuple[Option, ...]
    #: Names it while a decision changes its options and rules: its first server's id.
    key: str = ""
    project: str = ""
    group: Group | None = None
    bindings: tuple[Binding, ...] = ()
    #: One for each routed network. A problem has one reading of each network.
    networks: tuple[NetworkNeed, ...] = ()
    #: The partitions that its servers are in. A constraint sees at most one.
    partitions: frozenset[str] = frozenset()
    preference: Preference = field(default_factory=Preference)
    #: Their group may come to have any size, so they should leave it room to grow.
    may_grow: bool = False
    #: For each host whose domain has too little room for that, by how many servers.
    shortfalls: Mapping[Host, int] = field(default_factory=dict)
    #: Where the server is now, if this is a move.
    source: Host | None = None
    #: For one server of a pattern, the Mbps between it and the servers on each host.
    partners: Mapping[Host, float] = field(default_factory=dict)
    #: The options are all in one zone because the request says so.
    pinned_to_zone: bool = False
    #: What policies see of these servers. With an id, there is just one.
    profile: ServerProfile = field(default_factory=ServerProfile)
    #: In a pattern, the role that they are of, and which of its servers they are.
    role: str = ""
    numbers: Sequence[int] = ()


class RequestRole(enum.Enum):
    #: Its request is in this batch, and will be answered.
    REQUESTED = enum.auto()
    #: A member whose request has yet to arrive; planned for, never claimed for.
    WAITING = enum.auto()
    #: Members that ``holistic:size`` announces and that do not exist yet.
    UNSEEN = enum.auto()


@dataclass(frozen=True, eq=False)
class Request:
    """Servers of one kind, to be placed all or not at all."""

    kind: Kind
    count: int = 1
    role: RequestRole = RequestRole.REQUESTED
    #: ``holistic:size``.
    size: int | None = None
    #: The partition of each server, if its group has partitions.
    partitions: tuple[str, ...] = ()
    #: The request that the solver has split by partition, to make this and others.
    piece_of: "Request | None" = None

    @property
    def whole(self) -> "Request":
        """Requests with the same ``whole`` are placed all or not at all."""
        return self.piece_of or self


class Trial(Protocol):
    """Tries servers on hosts in turn, for what a linear model cannot see."""

    def admit(self, kind: Kind, option: Option) -> bool:
        """Say if one more server fits, and if so, count it from now on."""


class _AcceptAll:
    def admit(self, kind: Kind, option: Option) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    #: Oldest first.
    requests: tuple[Request, ...]
    inventories: Mapping[Resource, Inventory]
    #: Providers where Placement has soundly checked this very placement's room.
    granted: frozenset[str] = frozenset()
    new_trial: Callable[[], Trial] = _AcceptAll
    # These two cost a query, so they are asked only by plugins that need them.
    #: A resource's total less what is reserved, before any allocation ratio.
    physical: Callable[[Resource], float] | None = None
    #: A project's servers that have a host, except any that this decision moves.
    project_servers: Callable[[str], Sequence[Member]] = lambda project: ()
    #: The PolicyEvaluator, if any policy applies. Not for other plugins.
    evaluator: Any = None
    _occupancies: dict[tuple[str, str], Occupancy] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def requested(self) -> tuple[Request, ...]:
        return tuple(r for r in self.requests if r.role is RequestRole.REQUESTED)

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(request.kind for request in self.requests))

    @cached_property
    def groups(self) -> Mapping[Group, frozenset[Kind]]:
        """Each group that gets servers, with their kinds."""
        return {
            kind.group: frozenset(k for k in self.kinds if k.group is kind.group)
            for kind in self.kinds
            if kind.group
        }

    @cached_property
    def projects(self) -> Mapping[str, frozenset[Kind]]:
        """Each project that gets servers, with their kinds."""
        return {
            kind.project: frozenset(k for k in self.kinds if k.project == kind.project)
            for kind in self.kinds
        }

    @cached_property
    def options_on(self) -> Mapping[Host, list[Option]]:
        options: dict[Host, list[Option]] = {}
        for kind in self.kinds:
            for option in kind.options:
                options.setdefault(option.host, []).append(option)
        return options

    def project_occupancy(self, project: str, level: str) -> Occupancy:
        if (project, level) not in self._occupancies:
            servers = self.project_servers(project)
            self._occupancies[project, level] = Occupancy(
                servers, level, allow_for_undo=True
            )
        return self._occupancies[project, level]

    def room(self, option: Option, wanted: int) -> int:
        """How many of ``wanted`` servers fit by this option alone."""
        return option.room(self.inventories, wanted)
