"""Every rule that binds one server, and whether it holds where the server is."""

import dataclasses
from collections.abc import Iterable, Iterator

from oslo_utils import uuidutils

from nova_holistic.constraints.limit_types import constraint_for
from nova_holistic.decision import locations, references
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.locations import Locations, MustWait, ServerState
from nova_holistic.model import hints, traffic
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hints import Reference
from nova_holistic.model.hosts import HOST, RACK, ZONE
from nova_holistic.model.limits import project_limits
from nova_holistic.model.rules import IN
from nova_holistic.model.text import some
from nova_holistic.scheduler.patterns import pattern_links
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import groups, policy_verdicts, stored_groups
from nova_holistic.scheduler.rpc.verdicts import (
    UNLABELLED,
    UNREADABLE,
    UNSETTLED,
    RuleVerdict,
)
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker

_NO_HOST = "The server has no host."
_BOOT_ONLY = "It binds only the server's boot."
_FOREIGN = "It names a server that is deleted, or is not one of yours."
_PARTNER_DOWN = "It names a server on a host that is down, and so does not bind now."


class ServerRules:
    def __init__(
        self, worker: Worker, request: NovaRequest, for_operator: bool
    ) -> None:
        """``request`` is the server's stored request, as a move from its host."""
        self._worker, self._request, self._for_operator = worker, request, for_operator
        self._server = server = request.servers[0]
        self._state = state = NovaState(worker, request.context, [request])
        self._place = state.with_alternates(state.locate([server]))[server]
        self._host = self._place.destination or self._place.host
        self._members = None
        if request.group:
            self._members = GroupState(state, worker.settings, request.group)

    @property
    def partition(self) -> str | None:
        settled = (
            stored_groups.settled_partitions(self._members) if self._members else {}
        )
        return settled.get(self._server)

    def verdicts(self) -> Iterator[RuleVerdict]:
        if self._members:
            yield from groups.judge(self._state, self._members, self._request.project)
        yield from self._references()
        yield from self._host_hints()
        yield from self._zone()
        yield from self._pattern()
        yield from self._project_limit()
        yield from policy_verdicts.of_server(
            self._worker,
            self._state,
            self._request,
            self._for_operator,
            self._doubt(HOST, {}),
        )

    def _domain(self, level: str, host: str | None = None) -> str:
        return self._state.host(host or self._host or "").domain(level)

    def _doubt(self, level: str, others: Locations) -> str | None:
        """Why a rule about this server and the others cannot be said to hold."""
        servers = {**others, self._server: self._place}
        if any(each.state is ServerState.UNKNOWN for each in servers.values()):
            return UNREADABLE
        if not self._host:
            return _NO_HOST
        return UNSETTLED if groups.is_unsettled(self._state, servers, level) else None

    def _judged(
        self,
        stated: RuleVerdict,
        holds: bool,
        detail: str,
        others: Locations | None = None,
    ) -> RuleVerdict:
        if doubt := self._doubt(stated.level, others or {}):
            return dataclasses.replace(stated, note=doubt)
        return stated.kept() if holds else stated.broken(detail, moves=1)

    def _beside(
        self, stated: RuleVerdict, inside: bool, named: Locations, binding: Locations
    ) -> RuleVerdict:
        """``binding`` are those of the named servers whose places count."""
        level, own = stated.level, self._domain(stated.level)
        sharing = [
            uuid
            for uuid, each in binding.items()
            if self._domain(level, each.destination or each.host) == own
        ]
        company = f"{'with' if sharing else 'without'} {some(sharing or binding)}"
        verdict = self._judged(
            stated,
            not binding or bool(sharing) == inside,
            f"The server is in {own}, {company}.",
            self._state.with_alternates(named),
        )
        names = filter(None, (each.destination or each.host for each in named.values()))
        hosts = list(map(self._state.host, names))
        if not (verdict.holds and hosts):
            return verdict
        if inside and own not in (each.domain(level) for each in hosts):
            return dataclasses.replace(stated, note=_PARTNER_DOWN)
        hosts.append(self._state.host(self._host or ""))
        if not inside and groups.may_share_domain(hosts, level):
            return dataclasses.replace(stated, note=UNLABELLED)
        return verdict

    def _references(self) -> Iterator[RuleVerdict]:
        for each in self._request.hints.references:
            stated = RuleVerdict(
                rule=f"{each}={','.join(each.targets)}",
                # A flavor's servers and the names of domains are not the tenant's.
                for_tenant=str(each),
                level=each.level,
                source=each.source.name.lower(),
                server=self._server,
            )
            if each.key == IN:
                yield dataclasses.replace(stated, hard=False, note=_BOOT_ONLY)
            else:
                yield self._reference(stated, each)
        for each in references.from_other_servers(self._state, self._request):
            # Nova keeps the request of a deleted server until that is archived.
            located = self._state.locate(each.targets).items()
            if left := [uuid for uuid, x in located if x.state is not ServerState.GONE]:
                stated = RuleVerdict(
                    rule=f"{each} of {some(left)}",
                    level=each.level,
                    source="other_server",
                    server=left[0],
                )
                yield self._reference(stated, each)

    def _reference(self, stated: RuleVerdict, reference: Reference) -> RuleVerdict:
        try:
            binding = references.binding_servers(self._state, self._request, reference)
        except MustWait:
            return dataclasses.replace(stated, note=UNSETTLED)
        located = self._state.locate(reference.targets).items()
        named = {uuid: x for uuid, x in located if x.project == self._request.project}
        return self._beside(stated, reference.key == hints.SAME_AS, named, binding)

    def _host_hints(self) -> Iterator[RuleVerdict]:
        """Nova's own hints, each of which binds only if its filter is enabled."""
        spec, project = self._request.spec, self._request.project
        filters = self._worker.host_manager.enabled_filters
        stored = (spec.scheduler_hints if "scheduler_hints" in spec else None) or {}
        for hint, name in hints.HOST_HINTS.items():
            if not (
                stored.get(hint) and any(type(f).__name__ == name for f in filters)
            ):
                continue
            targets = [x.lower() for x in stored[hint] if uuidutils.is_uuid_like(x)]
            stated = RuleVerdict(
                rule=f"{hint}={some(targets)}",
                level=HOST,
                source="hint",
                can_be_mended=False,
                server=self._server,
            )
            named = self._state.locate(set(targets) - {self._server})
            # Nova lets the hint name any server, but a tenant must not learn where
            # another's is, nor whether it exists.
            if not self._for_operator and any(
                each.project != project for each in named.values()
            ):
                yield dataclasses.replace(stated, note=_FOREIGN)
            else:
                binding = {uuid: each for uuid, each in named.items() if each.host}
                yield self._beside(stated, hint == "same_host", named, binding)

    def _zone(self) -> Iterator[RuleVerdict]:
        if self._request.is_pinned_to_zone:
            zone, own = self._request.spec.availability_zone, self._domain(ZONE)
            stated = RuleVerdict(
                rule=f"availability_zone={zone}",
                for_tenant="availability_zone",
                level=ZONE,
                source="request",
                can_be_mended=False,
            )
            yield self._judged(stated, own == zone, f"The server is in {own}.")

    def _pattern(self) -> Iterator[RuleVerdict]:
        token, request = self._request.hints.hold, self._request
        pattern = token and PatternMembership.of(self._worker, token, request)
        if not pattern:
            return
        try:
            bindings = list(pattern.bindings(self._state))
        except InvalidHint:
            yield RuleVerdict(
                rule="the pattern's rules", level="", source="pattern", note=UNREADABLE
            )
            return
        # The binding of the uplinks says only where a move would make them worse.
        for each in (each for each in bindings if each.name != traffic.UPLINKS):
            own = self._domain(each.level)
            stated = RuleVerdict(rule=each.name, level=each.level, source="pattern")
            verdict = self._judged(
                stated,
                each.domains == {own} if each.inside else own not in each.domains,
                f"It is in {own}, and the others in {some(sorted(each.domains))}.",
            )
            is_labelled = self._state.host(self._host or "").is_labelled(each.level)
            if verdict.holds and not (each.inside or is_labelled):
                verdict = dataclasses.replace(stated, note=UNLABELLED)
            yield verdict
        yield from self._uplinks(each.name for each in pattern.partners(self._state))

    def _uplinks(self, partner_hosts: Iterable[str]) -> Iterator[RuleVerdict]:
        racks = {self._domain(RACK, host) for host in partner_hosts}
        if not (racks and (limits := pattern_links.uplink_limits(self._worker))):
            return
        racks.add(self._domain(RACK))
        loads = pattern_links.uplink_loads(self._worker.records, self._state)
        # Traffic within one rack crosses no uplink.
        crossed = racks if len(racks) > 1 else ()
        over = sorted(r for r in traffic.worsened({}, loads, limits) if r in crossed)
        stated = RuleVerdict(rule=traffic.UPLINKS, level=RACK, source="pattern")
        yield self._judged(stated, not over, f"It overloads that of {some(over)}.")

    def _project_limit(self) -> Iterator[RuleVerdict]:
        settings, state = self._worker.settings, self._state
        if not settings.max_racks_per_project:
            return
        servers = state.with_alternates(state.locate_project(self._request.project, ()))
        members = groups.in_one_place(
            locations.as_members(servers.values(), state.host)
        )
        for limit in project_limits(
            settings, self._request.project, lambda _, level: Occupancy(members, level)
        ):
            stated = RuleVerdict(
                rule=f"max_racks_per_project={limit.number}",
                for_tenant=f"this cloud's {limit.level} limit per project",
                level=limit.level,
                source="project",
                has_secret_number=True,
                can_be_mended=False,
            )
            if moves := constraint_for(limit).fewest_moves(limit.occupancy):
                used = some(sorted(limit.occupancy.counts))
                yield stated.broken(f"The project is in {used}.", moves)
            else:
                yield self._judged(stated, True, "", servers)
