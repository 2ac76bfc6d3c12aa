"""Building the solver's Problem from tickets and the state of the cloud."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from nova import exception, objects
from oslo_log import log as logging

from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Problem, Request, Role
from nova_holistic.scheduler import nova_internals
from nova_holistic.scheduler.placement import OUTAGES
from nova_holistic.scheduler.references import Resolver
from nova_holistic.scheduler.roster import Roster, as_members
from nova_holistic.scheduler.survey import Survey
from nova_holistic.scheduler.ticket import INTERNAL_ERROR, Ticket
from nova_holistic.scheduler.topology import Topology
from nova_holistic.scheduler.trial import FilterTrial
from nova_holistic.scheduler.weighing import weigh
from nova_holistic.scheduler.whereabouts import Server
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

# Look-ahead only improves a plan, and each kind costs a query to Placement.
_MOST_WAITING = 200
_MOST_WAITING_KINDS = 4


class Briefing:
    """One reading of the cloud. A ticket that cannot be briefed is refused."""

    def __init__(
        self,
        worker: Worker,
        tickets: Sequence[Ticket],
        topology: Topology,
        group: Group | None,
        *,
        unlimited: bool,
    ) -> None:
        self._worker = worker
        self.topology = topology
        self.group = group
        self._unlimited = unlimited
        self._context = tickets[0].context
        self.locator = worker.locator(self._context)
        self._in_hand = {server for ticket in tickets for server in ticket.servers}
        self._project_servers = functools.cache(self.read_project)
        self.surveys: dict[Kind, Survey] = {}
        self.requests: dict[Ticket, Request] = {}
        self._waiting: list[Request] = []
        #: The server being moved, where rules make its present place matter.
        self.mover: Server | None = None
        #: What has been given up to find a place, for the log.
        self.concessions: list[str] = []

        alike: dict[str, list[Ticket]] = {}
        for ticket in tickets:
            alike.setdefault(ticket.likeness if tickets[1:] else "", []).append(ticket)
        kinds = {}
        for each in alike.values():
            if kind := self._kind_or_refuse(each, alone=len(alike) == 1):
                kinds.update(dict.fromkeys(each, kind))
        for ticket in (each for each in tickets if each in kinds):
            size = ticket.hints.size if ticket.is_boot and group else None
            self.requests[ticket] = Request(
                kinds[ticket], len(ticket.servers), size=size
            )

    def look_ahead(self, roster: Roster, waiting: Sequence[str]) -> None:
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
                self._waiting.append(Request(kind, role=Role.WAITING))

    def problem(self) -> Problem:
        inventories: dict[Resource, Inventory] = {}
        for survey in self.surveys.values():
            for resource, seen in survey.inventories.items():
                earlier = inventories.get(resource, seen)
                inventories[resource] = min(seen, earlier, key=lambda each: each.free)
        return Problem(
            requests=(*self.requests.values(), *self._waiting),
            inventories=inventories,
            new_trial=lambda: FilterTrial(self.surveys),
            physical=lambda r: self._worker.physical(self._context, r, inventories[r]),
            project_servers=self._project_servers,
        )

    def amend(self, change: Callable[[Kind], Kind]) -> None:
        """Change every kind of server, without asking Nova again."""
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
        self.amend(
            lambda kind: dataclasses.replace(
                kind, options=tuple(each for each in kind.options if each is not option)
            )
        )

    def _kind_or_refuse(self, tickets: Sequence[Ticket], alone: bool) -> Kind | None:
        try:
            return self._kind(tickets, alone)
        except InvalidHint as error:
            fault = str(error)
        except OUTAGES:
            raise
        except Exception:
            # Such as a filter choking on its own hint, which is no fault of the rest.
            LOG.exception(
                "Cannot survey the hosts", instance_uuid=tickets[0].servers[0]
            )
            fault = INTERNAL_ERROR
        for ticket in tickets:
            ticket.refuse(fault)
        return None

    def _kind(self, tickets: Sequence[Ticket], alone: bool) -> Kind:
        ticket = tickets[-1]
        servers = [server for each in tickets for server in each.servers]
        survey = self._survey(ticket.context, ticket.spec, servers, ticket.candidates)
        resolver = Resolver(self.locator, self.topology)
        bindings = tuple(resolver.bindings(ticket, {h.name for h in survey.states}))
        source = None
        if not ticket.is_boot and (self.group or bindings or self._counts_projects):
            (self.mover,) = self.locator.locate(servers).values()
            name = self.mover.evacuated_from or self.mover.host
            source = self.topology.host(name) if name else None
        preference = weigh(survey, len(servers), alone=alone)
        return self._register(
            survey, bindings=bindings, source=source, preference=preference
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
        candidates: nova_internals.Candidates | None,
    ) -> Survey:
        hosts = self._worker.host_manager
        candidates = candidates or nova_internals.find_candidates(
            hosts, self._worker.placement, context, spec, unlimited=self._unlimited
        )
        return Survey(hosts, context, spec, servers, candidates, self.topology)

    def _register(self, survey: Survey, **fields: Any) -> Kind:
        spec = survey.spec
        kind = Kind(
            options=tuple(survey.allocations),
            project=spec.project_id,
            group=self.group,
            pinned_to_zone=bool("availability_zone" in spec and spec.availability_zone),
            **fields,
        )
        self.surveys[kind] = survey
        return kind

    def read_project(self, project: str, doubting: bool = False) -> tuple[Member, ...]:
        servers = self.locator.of_project(project, besides=self._in_hand)
        return as_members(servers.values(), self.topology, doubting=doubting)
