"""The traffic of patterns' links, and the load that it puts on the racks' uplinks.

A link's traffic is shared evenly among the pairs of its servers. A server with no
host sends nothing, and the other pairs keep their shares. So shelving or deleting a
server, which the scheduler cannot refuse, never raises a load.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model.hosts import RACK, Host
from nova_holistic.model.problem import Binding

#: The property of an aggregate that limits the uplink of its hosts' rack.
UPLINK = "uplink_mbps"
#: How a refusal names the uplink rule.
UPLINKS = "the uplinks of the racks"
#: In Mbps. A load may pass its limit by this much, because the solver rounds.
SLACK = 0.1

#: Each server's domain. A server that is moving has all those where it may end. A
#: server with no host is missing, or has none.
Places = Mapping[str, Collection[str]]


class Flow(NamedTuple):
    """The traffic of one link of a pattern, between the servers of two roles."""

    pattern: str
    one: Sequence[str]
    #: Equal to ``one`` for a link within a role.
    other: Sequence[str]
    #: The total over all the pairs of servers.
    mbps: float

    @property
    def is_within_role(self) -> bool:
        return self.one == self.other

    @property
    def pair_mbps(self) -> float:
        count = pairs(len(self.one), len(self.other), self.is_within_role)
        return self.mbps / count if count else 0


def pairs(one: int, other: int, is_within_role: bool) -> int:
    """The ordered pairs that share a link's traffic, given the sizes of its roles."""
    return one * (other - is_within_role)


def limit(values: Iterable[str]) -> float:
    """The lowest of some values of ``uplink_mbps``. Non-numbers are ignored."""

    def number(text: str) -> float:
        try:
            return float(text) if float(text) >= 0 else math.inf
        except ValueError:
            return math.inf

    return min(map(number, values), default=math.inf)


def limits(hosts: Iterable[Host]) -> dict[str, float]:
    """For each rack that has a limit, the lowest that any of these hosts gives it."""
    found: dict[str, float] = {}
    for host in hosts:
        if host.is_labelled(RACK):
            rack, mbps = host.domain(RACK), limit(host.properties.get(UPLINK, ()))
            if mbps < found.get(rack, math.inf):
                found[rack] = mbps
    return found


def loads(flows: Iterable[Flow], places: Places) -> dict[str, float]:
    """The Mbps that cross each domain's edge. For a rack, that is its uplink's load.

    If a of one role's A servers are in a domain, and b of the other's B, then
    a (B - b) + b (A - a) pairs cross its edge. Where servers are moving, this gives
    the most that each link can come to.
    """
    found: dict[str, float] = defaultdict(float)
    for flow in flows:
        one, other = _Role(flow.one, places), _Role(flow.other, places)
        is_within_role, rate = flow.is_within_role, flow.pair_mbps
        for domain in one.possible.keys() | other.possible.keys():
            counts = itertools.product(one.counts(domain), other.counts(domain))
            found[domain] += rate * max(
                a * (other.size - b) + b * (one.size - a)
                for a, b in counts
                if a == b or not is_within_role
            )
    return dict(found)


def crossing(flows: Iterable[Flow], places: Places) -> float:
    """The Mbps that go from one domain to another."""
    return sum(loads(flows, places).values()) / 2


def worsened(
    before: Mapping[str, float], after: Mapping[str, float], limits: Mapping[str, float]
) -> list[str]:
    """The racks that a change takes over their limits, or further over.

    So an overload that exists already forbids only what adds to it.
    """
    return [
        rack
        for rack, mbps in after.items()
        if mbps > max(limits.get(rack, math.inf), before.get(rack, 0)) + SLACK
    ]


def partners(server: str, flows: Iterable[Flow]) -> dict[str, float]:
    """The Mbps between a server and each server that it is linked to."""
    found: dict[str, float] = defaultdict(float)
    for flow in flows:
        for mine, others in ((flow.one, flow.other), (flow.other, flow.one)):
            for other in others if server in mine else ():
                found[other] += flow.pair_mbps
    found.pop(server, None)
    return dict(found)


def by_domain(mbps: Mapping[Host, float], level: str) -> Counter[str]:
    """The traffic of the hosts in each domain of a level, in whole kbps."""
    found = Counter[str]()
    for host, amount in mbps.items():
        found[host.domain(level)] += round(1000 * amount)
    return found


def binding(
    server: str, flows: Sequence[Flow], places: Places, limits: Mapping[str, float]
) -> list[Binding]:
    """The racks that a server may move to, if the uplinks rule any out.

    ``places`` gives racks, and has the server in the rack that it is leaving.
    """
    own_flows = [flow for flow in flows if server in flow.one or server in flow.other]
    before, own = loads(flows, places), loads(own_flows, places)

    def with_server_in(rack: str) -> dict[str, float]:
        new = loads(own_flows, {**places, server: [rack]})
        return {r: before.get(r, 0) - own.get(r, 0) + new[r] for r in new}

    allowed = {r for r in own if not worsened(before, with_server_in(r), limits)}
    # In any rack that has no server of these links, the traffic is the same.
    elsewhere = with_server_in("")
    added = elsewhere.pop("", 0)
    if worsened(before, elsewhere, limits):
        return [Binding(RACK, frozenset(allowed), True, UPLINKS, is_relaxable=True)]
    others = {r: before.get(r, 0) + added for r in limits if r not in own}
    closed = frozenset({*worsened(before, others, limits), *(own.keys() - allowed)})
    return [Binding(RACK, closed, False, UPLINKS, is_relaxable=True)] if closed else []


class _Role:
    """How many of a role's servers have a host, and how many each domain may get."""

    def __init__(self, servers: Sequence[str], places: Places) -> None:
        placed = [set(places[each]) for each in servers if places.get(each)]
        self.size = len(placed)
        self.possible = Counter(domain for each in placed for domain in each)
        self._certain = Counter(min(each) for each in placed if len(each) == 1)

    def counts(self, domain: str) -> range:
        return range(self._certain[domain], self.possible[domain] + 1)
