"""What a server's pattern asks of its boot, and of every move after."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from nova_holistic.model import ties, traffic
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Member
from nova_holistic.model.hints import HOLD
from nova_holistic.model.hosts import RACK, Host
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import spell
from nova_holistic.model.ties import RoleTie
from nova_holistic.scheduler.patterns import pattern_links
from nova_holistic.scheduler.state.locator import (
    ServerLocation,
    ServerLocator,
    ServerState,
)
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.store.database import Row
from nova_holistic.store.records import Records
from nova_holistic.store.tables import UNSEEN, Status

_UNREADABLE = (
    "The place of a server of the pattern cannot be read now, so the pattern's rules "
    "cannot be checked. Try again later."
)


class PatternMembership:
    """Each call reads the records afresh."""

    def __init__(
        self, records: Records, pattern: Row, hold: Row, server: str, is_boot: bool
    ) -> None:
        self._records = records
        self._pattern = pattern
        self.hold = hold
        self._server = server
        self._is_boot = is_boot
        #: Set for a boot that cannot take its hold.
        self.is_displaced = False

    @classmethod
    def of(
        cls,
        records: Records,
        token: str,
        spec: Any,
        servers: Sequence[str],
        is_boot: bool,
    ) -> Self | None:
        """None for a move of one whose pattern has been deleted."""
        hold = records.hold(token)
        pattern = hold and records.pattern(hold.pattern)
        is_gone = not pattern or pattern.status in (*UNSEEN, Status.DELETING)
        if not (hold and pattern) or is_gone or pattern.project != spec.project_id:
            if is_boot:
                raise InvalidHint(f"{spell(HOLD)} names no hold of yours.")
            return None
        if len(servers) > 1:
            raise InvalidHint(f"{spell(HOLD)} is for one server.")
        return cls(records, pattern, hold, servers[0], is_boot)

    def expected(
        self,
        members: Mapping[str, ServerLocation],
        locator: ServerLocator,
        topology: AggregateTopology,
    ) -> list[Member]:
        """The rest of its group that is still to come, where the plan has it.

        A rule such as ``spread`` need not hold of the few that happen to boot first.
        """
        if not self._is_boot:
            return []
        # Those whose hosts are lost will be placed again too, and so anchor nothing.
        lost = locator.unfit_hosts() if self.is_displaced else ()

        def is_coming(hold: Row) -> bool:
            state = members[hold.server].state if hold.server in members else None
            return state is ServerState.WAITING or (
                hold.is_held and state is not ServerState.PLACED
            )

        return [
            Member(topology.host(hold.host))
            for hold in self._records.holds([self._pattern.id])
            if hold.id != self.hold.id
            and hold.terms["group"] == self.hold.terms["group"]
            and is_coming(hold)
            and hold.host not in lost
        ]

    def bindings(
        self, locator: ServerLocator, topology: AggregateTopology
    ) -> Iterator[Binding]:
        terms = self.hold.terms
        for level, domains in terms["pins"] if self._is_boot else ():
            yield Binding(level, frozenset(domains), True, "the pattern's pin")
        for name, level, together, domains in terms["volumes"]:
            if topology.has(level):
                yield from ties.binding(name, level, together, domains)
        stated = (RoleTie(*each) for each in self._pattern.plan["ties"])
        mine = [
            t for t in stated if self.hold.role in t.parties and topology.has(t.level)
        ]
        hosts = (
            self._hosts(locator, {p for tie in mine for p in tie.parties})
            if mine
            else []
        )
        for tie in mine:
            partners = set(tie.parties) - (
                {self.hold.role} if not tie.together else set()
            )
            domains = {
                topology.host(host).domain(tie.level)
                for role, host in hosts
                if role in partners
            }
            if tie.together:
                domains -= self._forsaken(locator, topology, tie.level)
            yield from ties.binding(str(tie), tie.level, tie.together, domains)
        if self._is_moving_traffic and (
            limits := pattern_links.uplink_limits(topology)
        ):
            links = pattern_links.Links(self._records, self._records.living())
            racks = pattern_links.places(
                self._linked(links, locator, topology), topology
            )
            if links.unreadable & traffic.partners(self._server, links.flows).keys():
                raise InvalidHint(_UNREADABLE)
            yield from traffic.binding(self._server, links.flows, racks, limits)

    def partners(
        self, locator: ServerLocator, topology: AggregateTopology
    ) -> dict[Host, float]:
        """The Mbps between its server and each host of those that it is linked to."""
        if not self._is_moving_traffic:
            return {}
        links = pattern_links.Links(self._records, [self._pattern])
        hosts = self._linked(links, locator, topology)
        found: dict[Host, float] = defaultdict(float)
        for partner, mbps in traffic.partners(self._server, links.flows).items():
            for name in (ends := hosts.get(partner, ())):
                found[topology.host(name)] += mbps / len(ends)
        return dict(found)

    @property
    def _is_moving_traffic(self) -> bool:
        """A boot on its hold adds nothing, since its traffic counts there already."""
        is_linked = any(
            self.hold.role in ends for *ends, _ in self._pattern.plan["links"]
        )
        return is_linked and (self.is_displaced or not self._is_boot)

    def _linked(
        self,
        links: pattern_links.Links,
        locator: ServerLocator,
        topology: AggregateTopology,
    ) -> pattern_links.Hosts:
        """With its own server where it comes from, even once its claim is made."""
        hosts = links.hosts(locator)
        source = (
            links.held.get(self._server) if self._is_boot else self._source(locator)
        )
        hosts[self._server] = [source] if source else []
        if topology.has(RACK) and (lost := self._forsaken(locator, topology, RACK)):
            # Its partners there must follow, and one of them has to be the first.
            for key in traffic.partners(self._server, links.flows):
                hosts[key] = [
                    h for h in hosts[key] if topology.host(h).domain(RACK) not in lost
                ]
        return hosts

    def _source(self, locator: ServerLocator) -> str | None:
        """The host that it is leaving, or was to boot on. A shelved server has none."""
        if self._is_boot:
            return str(self.hold.host)
        (own,) = locator.locate([self._server]).values()
        return own.evacuated_from or (None if own.is_tentative else own.host)

    def _hosts(self, locator: ServerLocator, roles: set[str]) -> list[tuple[str, str]]:
        """Every host that another server of these roles is on, or may come to."""
        key = [self._pattern.id]
        # Holds first: a server is a member, with a claim, before its hold ends.
        holds = {h.id: h for h in self._records.holds(key) if h.role in roles}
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
        for uuid, server in locator.locate(members).items():
            if server.state is ServerState.UNKNOWN:
                raise InvalidHint(_UNREADABLE)
            found += (
                (members[uuid], h) for h in (server.host, server.destination) if h
            )
        return found

    def _forsaken(
        self, locator: ServerLocator, topology: AggregateTopology, level: str
    ) -> set[str]:
        """Its own domain, if all of that is down or disabled. The rest will follow."""
        host = self._source(locator)
        if not host or host not in (unfit := locator.unfit_hosts()):
            return set()
        domain = topology.host(host).domain(level)
        return {domain} if unfit.issuperset(topology.hosts_in(level, domain)) else set()
