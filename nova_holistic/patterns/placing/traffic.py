"""Traffic between roles: a cost by distance, and a limit on each rack's uplink.

A link's traffic is shared evenly among the pairs of its servers. With a[d] and b[d]
of its two roles in domain d, a[d] * b[d] of the pairs stay within d.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from nova_holistic.model import traffic
from nova_holistic.model.hosts import HOST, RACK, Host
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, Cost, Model, Row
from nova_holistic.model.traffic import Flow, Places
from nova_holistic.patterns.pattern import Link, Pattern
from nova_holistic.patterns.placing.formula import FormulaConstraint, servers_of

#: The weight of the busiest pair. Whole weights keep the solver's sums exact.
_SCALE = 1000

#: The servers of a role in each domain.
Counts = Mapping[str, Amount]


def uplink(host: Host) -> float:
    """Return the lowest uplink limit that the host's aggregates give its rack."""
    return min(traffic.limits([host]).values(), default=math.inf)


def pair_mbps(link: Link, one: int, other: int) -> float:
    """Return the Mbps for each ordered pair of servers, given the roles' sizes."""
    pairs = traffic.pairs(one, other, link.one == link.other)
    return link.mbps / pairs if pairs else 0


def as_flows(
    links: Iterable[Link], domains: Mapping[str, Sequence[str]]
) -> tuple[list[Flow], Places]:
    """Convert links to flows. ``domains`` lists the domains of each role's servers."""
    servers = {
        role: {f"{role}.{nth}": [domain] for nth, domain in enumerate(its)}
        for role, its in domains.items()
    }
    flows = [
        Flow("", list(servers[link.one]), list(servers[link.other]), link.mbps)
        for link in links
    ]
    return flows, {key: at for each in servers.values() for key, at in each.items()}


class TrafficCost(Cost):
    """Charges traffic by the number of levels above the host that it crosses."""

    def __init__(
        self,
        pattern: Pattern,
        levels: Sequence[str],
        loads: Callable[[], Mapping[str, float]],
        uplinks: Callable[[], Mapping[str, float]],
    ) -> None:
        """``loads`` and ``uplinks`` are those of ``PatternInputs``."""
        self._sizes = sizes = {name: role.size for name, role in pattern.roles.items()}
        self._levels = [level for level in levels if level != HOST]
        self._loads, self._limits = loads, uplinks
        self._rates: dict[tuple[str, str], float] = defaultdict(float)
        for link in pattern.links:
            if rate := pair_mbps(link, sizes[link.one], sizes[link.other]):
                self._rates[min(link[:2]), max(link[:2])] += rate

    def aims(self, layout: Layout) -> Iterator[Amount]:
        unit = max(self._rates.values(), default=0) / _SCALE
        kept: list[Amount] = []
        for level in self._levels:
            counts = self._counts(layout, level)
            for pair, rate in self._rates.items():
                weight = max(1, round(rate / unit))
                shared = (d for d in counts[pair[0]] if d in counts[pair[1]])
                kept += (weight * self._pairs(layout, pair, counts, d) for d in shared)
        yield -layout.total(kept)

    def constraints(self) -> Iterator[Constraint]:
        if self._rates and RACK in self._levels:
            cause = Cause(traffic.UPLINKS, "Try less traffic.")
            yield FormulaConstraint(cause, self._uplinks)

    def _counts(self, layout: Layout, level: str) -> dict[str, Counts]:
        roles = {role for pair in self._rates for role in pair}
        counts: dict[str, Counts] = {r: servers_of(layout, r, level) for r in roles}
        # A role with only one domain has all its servers there. A constant keeps the
        # products linear.
        return {
            role: each if len(each) > 1 else dict.fromkeys(each, self._sizes[role])
            for role, each in counts.items()
        }

    def _uplinks(self, layout: Layout) -> Iterator[Row]:
        hosts = layout.problem.options_on
        racks = {host.domain(RACK) for host in hosts}
        known = {**traffic.limits(hosts), **self._limits()}
        limits = {rack: limit for rack, limit in known.items() if rack in racks}
        counts = self._counts(layout, RACK) if limits else {}
        # The check of a plan is more lenient than the MILP, to allow for rounding.
        slack = traffic.SLACK / 100 if isinstance(layout, Model) else traffic.SLACK
        for rack, limit in limits.items():
            load = layout.total(
                rate * self._leaving(layout, pair, counts, rack)
                for pair, rate in self._rates.items()
            )
            yield load <= max(0, limit - self._loads().get(rack, 0)) + slack

    def _leaving(
        self,
        layout: Layout,
        pair: tuple[str, str],
        counts: Mapping[str, Counts],
        d: str,
    ) -> Amount:
        a, b = (counts[role].get(d, 0) for role in pair)
        ends = a * self._sizes[pair[1]] + b * self._sizes[pair[0]]
        return ends - 2 * self._pairs(layout, pair, counts, d)

    def _pairs(
        self,
        layout: Layout,
        pair: tuple[str, str],
        counts: Mapping[str, Counts],
        d: str,
    ) -> Amount:
        """Return at most a[d] * b[d]. Both callers gain from the highest value."""
        a, b = (counts[role].get(d, 0) for role in pair)
        if isinstance(a, int) or isinstance(b, int):
            return a * b
        assert isinstance(layout, Model)
        (few, a), (many, b) = sorted(
            (
                (int(min(self._sizes[role], layout.most(each))), each)
                for role, each in zip(pair, (a, b), strict=True)
            ),
            key=lambda each: each[0],
        )
        # Write the smaller count in binary. Each bit times the other count is linear.
        bits = [a] if few <= 1 else [layout.binary() for _ in range(few.bit_length())]
        if few > 1:
            layout.require(a == layout.total(2**k * bit for k, bit in enumerate(bits)))
        shares = [layout.number(0, many) for _ in bits]
        for bit, share in zip(bits, shares, strict=True):
            layout.require(share <= many * bit)
            layout.require(share <= b)
        product = layout.total(2**k * share for k, share in enumerate(shares))
        if few > 1:
            layout.require(product <= few * b)
        return product
