"""Building the solver's Problem from tickets and the state of the cloud."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from nova import exception, objects
from oslo_log import log as logging

from nova_holistic.decision.groups import GroupState, as_members
from nova_holistic.decision.policy_check import PolicyCheck
from nova_holistic.decision.references import Resolver
from nova_holistic.decision.timings import DecisionRecord, Stage
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.facts import ServerProfile
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Option, Problem, Request, RequestRole
from nova_holistic.scheduler.candidates.filter_trial import FilterTrial
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.indexed import IndexedCandidates
from nova_holistic.scheduler.candidates.weighing import weigh
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.placement.client import OUTAGES
from nova_holistic.scheduler.request import (
    INTERNAL_ERROR,
    INVALID_HINT,
    Answer,
    NovaRequest,
)
from nova_holistic.scheduler.state import reschedules
from nova_holistic.scheduler.state.locator import ServerLocation
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.shares import Shares

LOG = logging.getLogger(__name__)

# Look-ahead only improves a plan, and each kind costs a query to Placement.
_MOST_WAITING = 200
_MOST_WAITING_KINDS = 4
#: After so many lost claims, a decision no longer believes the index.
_CREDIT = 2


class ProblemBuilder:
    """One reading of the cloud. A ticket that cannot be briefed is refused."""

    def __init__(
        self,
        worker: Worker,
        tickets: Sequence[NovaRequest],
        topology: AggregateTopology,
        group: Group | None,
        *,
        unlimited: bool,
        record: DecisionRecord,
        is_held: bool = False,
    ) -> None:
        """If it ``is_held``, the one candidate is room that is the server's already."""
        self.is_held = is_held
        self._worker = worker
        self._record = record
        self.topology = topology
        self.group = group
        self._unlimited = unlimited
        self._context = tickets[0].context
        self.locator = worker.locator(self._context)
        self._in_hand = {server for ticket in tickets for server in ticket.servers}
        self._is_dry_run = tickets[0].is_dry_run
        self._in_project = functools.cache(self.read_project)
        self._project_servers = functools.cache(
            lambda project: as_members(self._in_project(project).values(), topology)
        )
        self.surveys: dict[Kind, FilteredHosts] = {}
        self.requests: dict[NovaRequest, Request] = {}
        self._waiting: list[Request] = []
        #: The server being moved, where rules make its present place matter.
        self.mover: ServerLocation | None = None
        #: What has been given up to find a place, for the log.
        self.concessions: list[str] = ["It takes its hold."] * is_held
        #: The names of the bindings among that.
        self.unbound: set[str] = set()

        sizes = (t.hints.size or 0 for t in tickets if t.is_boot)
        self._unseen = max(sizes, default=0) - len(group.members) if group else 0
        #: In a large cloud, what finds the hosts that the solver gets to see.
        self.party: IndexedCandidates | None = None
        if (index := worker.host_manager.index) and not is_held:
            self.party = IndexedCandidates(
                worker,
                index,
                self._context,
                self._project_servers,
                # No claim would check the room for members that are yet to come.
                trusting=record.conflicts < _CREDIT
                and self._unseen <= len(self._in_hand),
                alternates=max(ticket.alternates for ticket in tickets),
            )
        #: If there are policies, what they are judged by.
        self.hearing = PolicyCheck.of(
            worker, tickets, topology, exact=record.conflicts > 0
        )
        #: The surveys of servers in hand, each with whether it is the only one.
        self._weighed: dict[FilteredHosts, bool] = {}

        alike: dict[str, list[NovaRequest]] = {}
        for ticket in tickets:
            likeness = ticket.likeness if tickets[1:] else ""
            if self.hearing and self.hearing.distinguishes(ticket):
                likeness = ticket.servers[0]
            alike.setdefault(likeness, []).append(ticket)
        kinds = {}
        if self.party and len(alike) > 1 and self._may_share_out:
            self.party.shares = Shares(len(self._in_hand))
        for each in alike.values():
            if kind := self._kind_or_refuse(each, alone=len(alike) == 1):
                kinds.update(dict.fromkeys(each, kind))
        for ticket in (each for each in tickets if each in kinds):
            size = ticket.hints.size if ticket.is_boot and group else None
            self.requests[ticket] = Request(
                kinds[ticket], len(ticket.servers), size=size
            )
        if self.party and self.party.shares and not self.party.shares.are_fair:
            self._shortlist_again()

    @property
    def _may_share_out(self) -> bool:
        servers = len(self._in_hand)
        has_more_to_it = self.hearing or self._counts_projects or self._unseen > servers
        if has_more_to_it or "wishes" not in self._worker.configuration.settings.costs:
            return False
        return bool(self.group and Shares.suit(self.group, servers))

    def look_ahead(self, roster: GroupState, waiting: Sequence[str]) -> None:
        kinds: dict[str, Kind | None] = {
            roster.stored[ticket.servers[0]].likeness: request.kind
            for ticket, request in self.requests.items()
            if ticket.servers[0] in roster.stored
        }
        most_kinds = len(kinds) + _MOST_WAITING_KINDS
        for server in waiting[:_MOST_WAITING]:
            likeness = roster.stored[server].likeness
            if likeness not in kinds and len(kinds) < most_kinds:
                kinds[likeness] = self._waiting_kind(server)
            if kind := kinds.get(likeness):
                self._waiting.append(Request(kind, role=RequestRole.WAITING))
        if self._waiting:
            self._shortlist_again()

    def solve(self) -> Plan:
        """In a large cloud, solve until the shortlists are borne out or exhausted."""
        alternates = max(ticket.alternates for ticket in self.requests)
        while True:
            with self._record.stage(Stage.SOLVE):
                plan = self._worker.solver.solve(self.problem(), alternates)
            self._record.method = plan.method
            if plan.refused and self.hearing and self.hearing.make_exact():
                continue
            if not self.party:
                return plan
            if not (
                self._follow_leads(plan) or self.party.reconsider(plan, self.surveys)
            ):
                return self.party.qualify(plan, self.surveys)
            self._shortlist_again()

    def _follow_leads(self, plan: Plan) -> bool:
        """The index knows nothing of policies, so they point to hosts themselves."""
        assert self.party
        if not self.hearing or (leads := self.hearing.leads(plan)) is None:
            return False
        self.party.follow(leads)
        return True

    def problem(self) -> Problem:
        known: dict[Resource, Inventory] = {}
        estimated: dict[Resource, Inventory] = {}
        for survey in self.surveys.values():
            believed = self.party.believed_by(survey) if self.party else ()
            for resource, seen in survey.inventories.items():
                figures = estimated if resource.provider in believed else known
                earlier = figures.get(resource, seen)
                figures[resource] = seen if seen.free <= earlier.free else earlier
        inventories = estimated | known
        return Problem(
            requests=(*self.requests.values(), *self._waiting),
            inventories=inventories,
            new_trial=lambda: FilterTrial(self.surveys),
            physical=lambda r: self._worker.physical(self._context, r, inventories[r]),
            project_servers=self._project_servers,
            evaluator=self.hearing and self.hearing.evaluator(self.surveys),
        )

    def any_safer(
        self, kind: Kind, names: Collection[str], than: Collection[Host]
    ) -> bool:
        """Whether the safety weighers prefer a named host to one of these."""
        if self.party:
            return self.party.any_safer(self.surveys[kind], names, than)
        risks = kind.preference.risks
        worst = max(risks.get(host, 0) for host in than)
        named = (option.host for option in kind.options if option.host.name in names)
        return any(risks.get(host, 0) < worst for host in named)

    def amend(self, change: Callable[[Kind], Kind]) -> None:
        """Change the rules of every kind of server."""
        self._replace(change)
        self._shortlist_again()

    def _shortlist_again(self) -> None:
        if self.party:
            self.party.shares = None
            self._replace(lambda kind: self._with_hosts(kind, self.surveys[kind]))

    def _replace(self, change: Callable[[Kind], Kind]) -> None:
        changed = {kind: change(kind) for kind in self.surveys}
        self.surveys = {changed[kind]: survey for kind, survey in self.surveys.items()}

        def amended(request: Request) -> Request:
            return dataclasses.replace(request, kind=changed[request.kind])

        self.requests = {t: amended(request) for t, request in self.requests.items()}
        self._waiting = list(map(amended, self._waiting))

    def regroup(self, group: Group) -> None:
        self.group = group
        self.amend(lambda kind: dataclasses.replace(kind, group=group))

    def strike(self, option: Option) -> None:
        """Rule out a place that Placement would not give."""
        self._replace(
            lambda kind: dataclasses.replace(
                kind, options=tuple(each for each in kind.options if each is not option)
            )
        )

    def _kind_or_refuse(
        self, tickets: Sequence[NovaRequest], alone: bool
    ) -> Kind | None:
        try:
            return self._kind(tickets, alone)
        except InvalidHint as error:
            answer = Answer(fault=str(error), causes=INVALID_HINT)
        except reschedules.MustWait as wait:
            for ticket in tickets:
                ticket.wait_for(wait.servers)
            return None
        except OUTAGES:
            raise
        except Exception:
            # Such as a filter choking on its own hint, which is no fault of the rest.
            LOG.exception(
                "Cannot survey the hosts", instance_uuid=tickets[0].servers[0]
            )
            answer = Answer(fault=INTERNAL_ERROR)
        for ticket in tickets:
            ticket.answer = answer
        return None

    def _kind(self, tickets: Sequence[NovaRequest], alone: bool) -> Kind:
        ticket = tickets[-1]
        servers = [server for each in tickets for server in each.servers]
        if self._counts_projects:
            in_project = self._in_project(ticket.spec.project_id)
            if awaited := reschedules.unpredictable(in_project):
                raise reschedules.MustWait(awaited)
        survey = self._survey(ticket.context, ticket.spec, servers, ticket)
        resolver = Resolver(self.locator, self.topology, self._worker.store)
        names: Collection[str] = {host.name for host in survey.states}
        if self.party:
            names = self.party.index.labels.table.hosts.by_name
        bindings = tuple(resolver.bindings(ticket, names))
        partners = {}
        if ticket.pattern:
            partners = ticket.pattern.partners(self.locator, self.topology)
            bindings += tuple(ticket.pattern.bindings(self.locator, self.topology))
        source = None
        if not ticket.is_boot and (self.group or bindings or self._counts_projects):
            (self.mover,) = self.locator.locate(servers).values()
            name = self.mover.evacuated_from or self.mover.host
            source = self.topology.host(name) if name else None
        self._weighed[survey] = alone
        return self._register(
            survey, bindings=bindings, source=source, partners=partners
        )

    @property
    def _counts_projects(self) -> bool:
        return bool(self._worker.configuration.settings.max_racks_per_project)

    def _waiting_kind(self, server: str) -> Kind | None:
        context = self._context.elevated()
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(context, server)
            if spec.instance_group:
                spec.instance_group.hosts = []
            return self._register(self._survey(context, spec, [server], None))
        except exception.RequestSpecNotFound:
            return None
        except Exception:
            LOG.exception(
                "Cannot plan ahead for a waiting member", instance_uuid=server
            )
            return None

    def _survey(
        self,
        context: Any,
        spec: Any,
        servers: Sequence[str],
        ticket: NovaRequest | None,
    ) -> FilteredHosts:
        worker = self._worker
        survey = FilteredHosts(worker.host_manager, spec, servers, self.topology)
        if self.party:
            if self.party.shares:
                survey.weigh_no_members()
            queries = ticket and ticket.queries
            self.party.enlist(survey, context, queries or worker.queries(context, spec))
            return survey
        candidates = (ticket and ticket.candidates) or nova_internals.find_candidates(
            worker.host_manager,
            worker.placement,
            context,
            spec,
            unlimited=self._unlimited,
        )
        survey.add(survey.read_states(context, list(candidates.summaries)), candidates)
        return survey

    def _register(self, survey: FilteredHosts, **fields: Any) -> Kind:
        spec = survey.spec
        kind = Kind(
            options=(),
            project=spec.project_id,
            pinned_to_zone=bool("availability_zone" in spec and spec.availability_zone),
            profile=self.hearing.profile(spec, survey.servers)
            if self.hearing
            else ServerProfile(),
            **self._traits(survey),
            **fields,
        )
        kind = self._with_hosts(kind, survey)
        self.surveys[kind] = survey
        return kind

    def _traits(self, survey: FilteredHosts) -> dict[str, Any]:
        return {"group": self.group}

    def _competitors(self, kind: Kind) -> int:
        """The servers that its shortlist must have room for."""
        return max(len(self._in_hand) + len(self._waiting), self._unseen)

    def _with_hosts(self, kind: Kind, survey: FilteredHosts) -> Kind:
        hosts, backdrop = list(survey.options), None
        if self.party:
            hosts, backdrop = self.party.shortlist(
                kind, survey, self._competitors(kind)
            )
        options = tuple(option for host in hosts for option in survey.options[host])
        if set(options) == set(kind.options):
            return kind
        preference = kind.preference
        if survey in self._weighed:
            preference = weigh(survey, hosts, backdrop, alone=self._weighed[survey])
        return dataclasses.replace(kind, options=options, preference=preference)

    def read_project(self, project: str) -> dict[str, ServerLocation]:
        """Its other servers, read afresh."""
        servers = self.locator.of_project(project, besides=self._in_hand)
        if self._is_dry_run:
            return servers
        return reschedules.with_alternates(self._worker.store, servers)
