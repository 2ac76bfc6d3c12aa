"""Building the solver's Problem for a batch, and searching until the plan stands."""

import dataclasses
import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic

from nova_holistic.decision import locations, references
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.locations import Locations, MustWait
from nova_holistic.decision.outcome import INTERNAL_ERROR, Refused
from nova_holistic.decision.policy_check import PolicyCheck
from nova_holistic.decision.ports import Backend, Demand, Ports, R
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.facts import ServerProfile
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Host
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Problem, Request, RequestRole
from nova_holistic.shortlist import growth

LOG = logging.getLogger(__name__)

# Looking ahead only improves a plan, and each kind costs a query to Placement.
_MOST_WAITING = 200
_MOST_WAITING_KINDS = 4


class ProblemBuilder(Generic[R]):
    """Sorts requests into kinds of interchangeable servers, and gets each its hosts.

    A request whose kind cannot be built, as for an invalid hint, is answered here.
    """

    def __init__(
        self,
        backend: Backend[R],
        ports: Ports[R],
        requests: Sequence[R],
        groups: Mapping[str, Group],
        record: DecisionRecord,
    ) -> None:
        self._backend, self.ports, self._record = backend, ports, record
        self._requested = {server for each in requests for server in each.servers}
        self._in_project = functools.cache(self.read_project)
        self._project_servers = functools.cache(
            lambda project: locations.as_members(
                self._in_project(project).values(), ports.state.host
            )
        )
        #: By id. Relaxation replaces them.
        self.groups = dict(groups)
        self.policies = ports.policies and PolicyCheck(
            ports.policies, exact=record.conflicts > 0
        )
        #: The solver's request for each request that is still to be answered.
        self.requests: dict[R, Request] = {}
        self._waiting: dict[str, Request] = {}
        #: For each kind's key: its group's id, or its own key if it has no group.
        self._competes_in: dict[str, str] = {}
        #: By the same ids: the servers that are known, and those that are announced.
        self._known, self._announced = Counter[str](), Counter[str]()
        #: For each kind's key: a request for such servers.
        self._examples: dict[str, R] = {}
        self._add_all(requests)

    @property
    def kinds(self) -> list[Kind]:
        everyone = (*self.requests.values(), *self._waiting.values())
        return list(dict.fromkeys(each.kind for each in everyone))

    def solve(self) -> Plan:
        """Solve, and solve again for as long as there are other hosts to offer."""
        with self.ports.candidates.searching():
            return self._search()

    def _search(self) -> Plan:
        candidates, policies = self.ports.candidates, self.policies
        networks = self.ports.networks
        alternates = max(each.alternates for each in self.requests)
        while True:
            candidates.prepare(self.kinds)
            self.amend(self._with_hosts)
            self.amend(self._with_shortfalls)
            with self._record.stage(Stage.SOLVE):
                plan = self._backend.solve(self.problem(), alternates)
            self._record.method = plan.method
            if plan.refused and policies and policies.make_exact():
                continue
            leads = functools.partial(policies.leads, plan) if policies else _no_leads
            if candidates.widen(plan, self.kinds, leads):
                continue
            if not (networks and networks.reread(plan)):
                return candidates.qualify(plan)
            self.amend(self._with_networks)

    def problem(self) -> Problem:
        candidates = self.ports.candidates
        return Problem(
            requests=(*self.requests.values(), *self._waiting.values()),
            inventories=candidates.inventories(),
            new_trial=candidates.new_trial,
            physical=candidates.physical,
            project_servers=self._project_servers,
            evaluator=self.policies and self.policies.evaluator(self.kinds),
        )

    def look_ahead(self, members: GroupState, servers: Sequence[str]) -> None:
        """Plan for these members too, so that room is left for them."""
        specs = members.specs
        kinds: dict[Hashable, Kind | None] = {
            specs[request.servers[0]].likeness: solver_request.kind
            for request, solver_request in self.requests.items()
            if request in members.requests and request.servers[0] in specs
            # Another member's addresses need not be on the same segment.
            if not any(need.segments for need in solver_request.kind.networks)
        }
        group, most_kinds = members.requests[0].group, len(kinds) + _MOST_WAITING_KINDS
        assert group
        servers = servers[:_MOST_WAITING]
        if exact := self.ports.state.likenesses(servers):
            own = {request.likeness: r.kind for request, r in self.requests.items()}
            kinds, most_kinds = kinds | own, most_kinds + len(own)
        for server in servers:
            likeness = exact.get(server, specs[server].likeness)
            if likeness not in kinds and len(kinds) < most_kinds:
                kinds[likeness] = self._waiting_kind(server, group)
            if kind := kinds.get(likeness):
                self._waiting[server] = Request(kind, role=RequestRole.WAITING)
                self._known[group] += 1
        self._note_partitions()

    def amend(self, change: Callable[[Kind], Kind]) -> None:
        """Replace every kind of server."""
        changed = {kind: change(kind) for kind in self.kinds}

        def amended(request: Request) -> Request:
            kind = changed[request.kind]
            is_same = kind is request.kind
            return request if is_same else dataclasses.replace(request, kind=kind)

        self.requests = {each: amended(r) for each, r in self.requests.items()}
        self._waiting = {each: amended(r) for each, r in self._waiting.items()}

    def replace_group(self, key: str, group: Group) -> None:
        old, self.groups[key] = self.groups[key], group
        self.amend(
            lambda k: dataclasses.replace(k, group=group) if k.group is old else k
        )
        self._note_partitions()

    def read_project(self, project: str) -> Locations:
        """The project's other servers, read afresh."""
        state = self.ports.state
        return state.with_alternates(state.locate_project(project, self._requested))

    def _add_all(self, requests: Sequence[R]) -> None:
        alike: dict[Hashable, list[R]] = {}
        for request in requests:
            key = request.group or request.servers[0]
            self._known[key] += len(request.servers)
            if size := _size(request):
                missing = size - len(self.groups[key].members)
                self._announced[key] = max(self._announced[key], missing)
            likeness = self._likeness(request) if requests[1:] else None
            alike.setdefault(likeness, []).append(request)
        self.ports.candidates.begin(
            Demand(
                kinds=len(alike),
                groups=list(self.groups.values()),
                has_unseen_members=bool(self._announced - self._known),
                has_policies=bool(self.policies),
                project_servers=self._project_servers,
            )
        )
        kinds = {}
        for each in alike.values():
            if kind := self._kind_or_answer(each):
                kinds.update(dict.fromkeys(each, kind))
        for request in (each for each in requests if each in kinds):
            self.requests[request] = Request(
                kinds[request], len(request.servers), size=_size(request)
            )
        self._note_partitions()

    def _note_partitions(self) -> None:
        """Give each request and each kind the partitions that its group has dealt."""
        if not any(group.partitions for group in self.groups.values()):
            return
        of_kind: dict[Kind, set[str]] = defaultdict(set)

        def noted(request: Request, servers: Sequence[str]) -> Request:
            names = _partitions(request.kind.group, servers)
            of_kind[request.kind].update(names)
            return dataclasses.replace(request, partitions=names)

        self.requests = {r: noted(its, r.servers) for r, its in self.requests.items()}
        self._waiting = {s: noted(its, [s]) for s, its in self._waiting.items()}
        self.amend(lambda k: dataclasses.replace(k, partitions=frozenset(of_kind[k])))

    def _likeness(self, request: R) -> Hashable:
        policies, first = self.ports.policies, request.servers[0]
        is_distinct = not request.is_boot or (
            policies and policies.policy_set.distinguishes(ServerProfile(id=first))
        )
        return first if is_distinct else (request.group, request.likeness)

    def _kind_or_answer(self, requests: Sequence[R]) -> Kind | None:
        servers = [server for each in requests for server in each.servers]
        try:
            return self._kind(requests[-1], servers)
        except MustWait as wait:
            for request in requests:
                request.wait_for(wait.servers)
            return None
        except InvalidHint as error:
            refused = Refused.invalid_hint(error)
        except self._backend.outages:
            raise
        except Exception:
            # A filter may fail on its own hint, which is no fault of other requests.
            LOG.exception("Cannot filter the hosts for %s", servers[0])
            refused = Refused(INTERNAL_ERROR)
        for request in requests:
            request.outcome = refused
        return None

    def _kind(self, request: R, servers: Sequence[str]) -> Kind:
        state, pattern = self.ports.state, request.pattern
        if self._backend.settings.max_racks_per_project and (
            awaited := locations.may_go_anywhere(self._in_project(request.project))
        ):
            raise MustWait(awaited)
        hosts = self.ports.candidates.add(servers[0], request, servers)
        group = self.groups[request.group] if request.group else None
        kind = dataclasses.replace(
            self._bare_kind(request, servers, request.group),
            bindings=(
                *references.to_domains(state, request, hosts, group),
                *references.to_servers(state, request),
                *(pattern.bindings(state) if pattern else ()),
            ),
            partners=pattern.partners(state) if pattern else {},
            source=state.host(request.source) if request.source else None,
        )
        return self._with_hosts(kind)

    def _waiting_kind(self, server: str, group: str) -> Kind | None:
        try:
            if not (request := self.ports.state.request_of(server)):
                return None
            self.ports.candidates.add(server, request, [server])
            return self._with_hosts(self._bare_kind(request, [server], group))
        except Exception:
            LOG.exception("Cannot plan ahead for the waiting member %s", server)
            return None

    def _bare_kind(self, request: R, servers: Sequence[str], group: str | None) -> Kind:
        key, profile = servers[0], ServerProfile()
        self._competes_in[key] = group or key
        if policies := self.ports.policies:
            is_one = len(servers) == 1 and key in self._requested
            profile = policies.profile(request, key if is_one else "")
        its_group = self.groups[group] if group else None
        self._examples[key] = request
        kind = Kind(
            options=(),
            key=key,
            project=request.project,
            group=its_group,
            partitions=frozenset(_partitions(its_group, servers)),
            may_grow=self._may_grow(request, group),
            pinned_to_zone=request.is_pinned_to_zone,
            profile=profile,
            role=request.role,
            numbers=request.numbers,
        )
        return self._with_networks(kind)

    def _may_grow(self, request: R, group: str | None) -> bool:
        """Whether these are new members of a group whose final size is not known."""
        is_sized = group in self._announced or request.pattern or request.role
        # That cost says to keep empty hosts empty, and so empty racks too.
        is_packing = "packing" in self._backend.settings.costs
        return bool(group and request.is_boot and not is_sized and not is_packing)

    def _with_networks(self, kind: Kind) -> Kind:
        if not (networks := self.ports.networks):
            return kind
        needs = networks.needs(self._examples[kind.key])
        return dataclasses.replace(kind, networks=needs)

    def _with_hosts(self, kind: Kind) -> Kind:
        return self.ports.candidates.offer(kind, self._competitors(kind))

    def _with_shortfalls(self, kind: Kind) -> Kind:
        found = self._shortfalls(kind)
        is_same = found == kind.shortfalls
        return kind if is_same else dataclasses.replace(kind, shortfalls=found)

    def _shortfalls(self, kind: Kind) -> dict[Host, int]:
        if not growth.limit_on_growth(kind, self._backend.settings.levels.index):
            return {}
        seen = self.ports.candidates.room(kind, self._competitors(kind))
        if not (short := seen and growth.shortfalls(*seen)):
            return {}
        hosts = (option.host for option in kind.options)
        return {host: number for host in hosts if (number := short.at(host))}

    def _competitors(self, kind: Kind) -> int:
        among = self._competes_in[kind.key]
        return max(self._known[among], self._announced[among])


def _size(request: R) -> int | None:
    """A flavor's ``holistic:size`` means nothing to a server that has no group."""
    return request.hints.size if request.is_boot and request.group else None


def _partitions(group: Group | None, servers: Sequence[str]) -> tuple[str, ...]:
    dealt = group.partitions if group else {}
    return tuple(dealt[server] for server in servers if server in dealt)


def _no_leads() -> None:
    return None
