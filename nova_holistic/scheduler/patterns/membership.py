"""What a server's pattern asks of its boot, and of every move after."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Self

from nova_holistic.decision import pattern_rules
from nova_holistic.decision.locations import Locations, ServerState
from nova_holistic.decision.pattern_rules import FlowHosts
from nova_holistic.decision.ports import CloudState, PatternRules
from nova_holistic.decision.request import SchedulingRequest
from nova_holistic.model import ties, traffic
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Member
from nova_holistic.model.hints import HOLD
from nova_holistic.model.hosts import Host
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode, hint_name
from nova_holistic.model.ties import RoleTie
from nova_holistic.scheduler.patterns import growth, pattern_links
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row
from nova_holistic.store.tables import UNSEEN, Status

_UNREADABLE = (
    "The place of a server of the pattern cannot be read now, so the pattern's rules "
    "cannot be checked. Try again later."
)


def planned_partition(hold: Row) -> str | None:
    """None if its group has no partitions. Holds of earlier releases lack the key."""
    name: str | None = hold.terms.get("partition")
    return name


def coming_members(
    state: CloudState, members: Locations, holds: Iterable[Row]
) -> list[Member]:
    """The servers of these holds that ``members`` has no place for yet."""

    def is_coming(hold: Row) -> bool:
        now = members[hold.server].state if hold.server in members else None
        return now is ServerState.WAITING or (
            hold.is_held and now is not ServerState.PLACED
        )

    return [
        Member(state.host(hold.host), partition=planned_partition(hold))
        for hold in filter(is_coming, holds)
    ]


class PatternMembership(PatternRules):
    """Each call reads the records afresh, so that verification sees a race."""

    def __init__(
        self, worker: Worker, pattern: Row, hold: Row, request: SchedulingRequest
    ) -> None:
        self._worker, self._records = worker, worker.records
        self._pattern = pattern
        self._request, self._named_partition = request, request.hints.partition
        self._server, self._is_boot = request.servers[0], request.is_boot
        #: True while its boot is tried on the host that is held for it.
        self.takes_hold = False
        self._use(hold)

    def _use(self, hold: Row) -> None:
        """A boot that names no partition gets the one that was planned for its hold."""
        request = self._request
        #: For a server past its role's planned count, the role's stand-in.
        self.hold = hold
        #: The host that it is leaving, or was to boot on. A shelved server has none.
        self._source: str | None = hold.host if self._is_boot else request.source
        self._partition = self._named_partition or planned_partition(hold)
        if self._is_boot:
            request.hints = dataclasses.replace(
                request.hints, partition=self._partition
            )

    @classmethod
    def of(cls, worker: Worker, token: str, request: SchedulingRequest) -> Self | None:
        """None for a move of a server whose pattern has been deleted."""
        server = request.servers[0]
        hold = growth.hold_of(worker.records, token, server, request.is_boot)
        pattern = hold and worker.records.pattern(hold.pattern)
        is_gone = not pattern or pattern.status in (*UNSEEN, Status.DELETING)
        if not (hold and pattern) or is_gone or pattern.project != request.project:
            if request.is_boot:
                raise InvalidHint(f"{hint_name(HOLD)} names no hold of yours.")
            return None
        if len(request.servers) > 1:
            raise InvalidHint(f"{hint_name(HOLD)} is for one server.")
        return cls(worker, pattern, hold, request)

    def join(self, state: CloudState) -> None:
        """Record its boot. It may get another hold than it was admitted on, or none."""
        token, records = str(self._request.hints.hold), self._records
        self._use(growth.join(records, token, self._server, self.hold))
        if isinstance(self.hold, growth.StandIn):
            members = records.members([self._pattern.id])
            further = [each for each in members if each.hold == self.hold.id]
            growth.forget_deleted(records, state, further)

    def expected_members(self, state: CloudState, members: Locations) -> list[Member]:
        if not self._is_boot:
            return []
        # Those whose hosts are lost will be placed again too, so they bind nobody.
        lost = () if self.takes_hold else state.unavailable_hosts()
        holds = (hold for hold in self._others_of_group() if hold.host not in lost)
        return coming_members(state, members, holds)

    def bindings(self, state: CloudState) -> Iterator[Binding]:
        terms, levels = self.hold.terms, self._worker.settings.levels
        for level, domains in terms["pins"] if self._is_boot else ():
            yield Binding(level, frozenset(domains), True, "the pattern's pin")
        for name, level, together, domains in terms["volumes"]:
            if level in levels:
                yield from ties.binding(name, level, together, domains)
        if not self._is_boot:
            yield from self._held_for_other_partitions(state)
        stated = (RoleTie(*each) for each in self._pattern.plan["ties"])
        mine = [t for t in stated if self.hold.role in t.parties and t.level in levels]
        roles = {role for tie in mine for role in tie.parties}
        hosts = self._hosts(state, roles) if roles else []
        for tie in mine:
            partners = [
                host
                for role, host in hosts
                if role in tie.parties and (tie.together or role != self.hold.role)
            ]
            yield from pattern_rules.role_bindings(
                state, str(tie), tie.level, tie.together, partners, self._source
            )
        if self._is_moving_traffic:
            yield from self._uplink_bindings(state)

    def partners(self, state: CloudState) -> dict[Host, float]:
        if not self._is_moving_traffic:
            return {}
        links = self._links([self._pattern])
        hosts = self._linked_hosts(state, links)
        return pattern_rules.partner_traffic(state, self._server, links.flows, hosts)

    def _others_of_group(self) -> list[Row]:
        pattern, group = self._pattern, self.hold.terms["group"]
        holds = list(self._records.holds([pattern.id]))
        # A group from outside is named by its id, and other patterns may use it too.
        if group and group == self._request.group:
            of_project = self._records.holds_of_project(pattern.project)
            holds += (each for each in of_project if each.pattern != pattern.id)
        return [h for h in holds if h.id != self.hold.id and h.terms["group"] == group]

    def _held_for_other_partitions(self, state: CloudState) -> Iterator[Binding]:
        """A move must leave these domains to the servers that have yet to boot.

        They cannot count as members, as they do for a boot: they may never come, and
        a rule such as ``min_domains`` would then be left broken by the move.
        """
        # Holds of earlier releases lack the key.
        if not (self.hold.terms.get("partition_levels") and self._request.group):
            return
        own = self._partition or state.partitions(self._request.group).get(self._server)
        hosts = {
            hold.host
            for hold in self._others_of_group()
            if hold.is_held and planned_partition(hold) != own
        }
        hosts -= state.unavailable_hosts() if hosts else set()
        for level in self.hold.terms["partition_levels"]:
            if level in self._worker.settings.levels:
                domains = (state.host(name).domain(level) for name in hosts)
                name = f"{hint_name(level)}={Mode.PARTITION}"
                yield from ties.binding(name, level, False, domains)

    @property
    def _is_moving_traffic(self) -> bool:
        """A boot on its hold adds nothing, since its traffic counts there already."""
        links = self._pattern.plan["links"]
        return not self.takes_hold and any(self.hold.role in ends for *ends, _ in links)

    def _uplink_bindings(self, state: CloudState) -> list[Binding]:
        if not (limits := pattern_links.uplink_limits(self._worker)):
            return []
        links = self._links(self._records.not_deleted())
        racks = pattern_rules.domains_of(state, self._linked_hosts(state, links))
        if links.unreadable & traffic.partners(self._server, links.flows).keys():
            raise InvalidHint(_UNREADABLE)
        return traffic.binding(self._server, links.flows, racks, limits)

    def _links(self, patterns: Iterable[Row]) -> pattern_links.Links:
        joining = {self.hold.id: self._server} if self._is_boot else {}
        return pattern_links.Links(self._records, patterns, joining)

    def _linked_hosts(self, state: CloudState, links: pattern_links.Links) -> FlowHosts:
        hosts, server = links.hosts(state), self._server
        # The server counts where it comes from, even once its claim is made.
        origin = links.held.get(server) if self._is_boot else self._source
        hosts[server] = [origin] if origin else []
        return pattern_rules.linked_hosts(
            state, server, links.flows, hosts, self._source
        )

    def _hosts(self, state: CloudState, roles: set[str]) -> list[tuple[str, str]]:
        """Every host that another server of these roles is on, or may come to."""
        key = [self._pattern.id]
        # Holds first: a server is a member, with a claim, before its hold ends.
        holds = growth.by_id(h for h in self._records.holds(key) if h.role in roles)
        found = [
            (hold.role, hold.host)
            for hold in holds.values()
            if hold.is_held and hold.id != self.hold.id
        ]
        members = {
            each.server: holds[each.hold].role
            for each in self._records.members(key)
            if each.hold in holds and each.server != self._server
        }
        for uuid, server in state.locate(members).items():
            if server.state is ServerState.UNKNOWN:
                raise InvalidHint(_UNREADABLE)
            found += (
                (members[uuid], h) for h in (server.host, server.destination) if h
            )
        return found
