"""A deployed pattern's rules for one server, given where its other servers are.

In each function, ``source`` is the host that the server leaves or was to boot on.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nova_holistic.decision.ports import CloudState
from nova_holistic.model import ties, traffic
from nova_holistic.model.hosts import RACK, Host
from nova_holistic.model.problem import Binding
from nova_holistic.model.traffic import Flow

#: For each server or hold of some flows, the hosts that it is on or may end on.
FlowHosts = Mapping[str, Sequence[str]]


def closed_domain(state: CloudState, source: str | None, level: str) -> str | None:
    """The host's domain, if every host of that is down or disabled.

    Servers that must stay together may leave such a domain one at a time, because
    the rest will have to follow, and one of them has to be the first.
    """
    if not source or source not in (unavailable := state.unavailable_hosts()):
        return None
    domain = state.host(source).domain(level)
    return domain if unavailable.issuperset(state.hosts_in(level, domain)) else None


def role_bindings(
    state: CloudState,
    name: str,
    level: str,
    together: bool,
    partner_hosts: Iterable[str],
    source: str | None,
) -> list[Binding]:
    """Keeps the server with the servers on some hosts, or apart from them."""
    domains = {state.host(host).domain(level) for host in partner_hosts}
    if together:
        domains -= {closed_domain(state, source, level)}
    return ties.binding(name, level, together, domains)


def linked_hosts(
    state: CloudState,
    server: str,
    flows: Sequence[Flow],
    hosts: FlowHosts,
    source: str | None,
) -> FlowHosts:
    """The same hosts, without the server's partners in a rack that it must leave."""
    if not (closed := closed_domain(state, source, RACK)):
        return hosts
    partners = traffic.partners(server, flows)
    return {
        key: [
            name
            for name in names
            if key not in partners or state.host(name).domain(RACK) != closed
        ]
        for key, names in hosts.items()
    }


def domains_of(
    state: CloudState, hosts: FlowHosts, level: str = RACK
) -> traffic.Places:
    return {
        key: {state.host(name).domain(level) for name in names}
        for key, names in hosts.items()
    }


def partner_traffic(
    state: CloudState, server: str, flows: Sequence[Flow], hosts: FlowHosts
) -> dict[Host, float]:
    """The Mbps between the server and each host of those that it is linked to."""
    found: dict[Host, float] = defaultdict(float)
    for partner, mbps in traffic.partners(server, flows).items():
        for name in (ends := hosts.get(partner, ())):
            found[state.host(name)] += mbps / len(ends)
    return dict(found)
