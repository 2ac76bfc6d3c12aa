"""Saying why servers have nowhere to go, and what would change that."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nova_holistic.decision.outcome import Refused
from nova_holistic.decision.request import Operation
from nova_holistic.model import faults
from nova_holistic.model.hints import DIFFERENT_FROM
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.plan import Cause
from nova_holistic.model.rules import Rule, hint_name
from nova_holistic.model.text import some
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState


class Obstacle(NamedTuple):
    """What keeps a server where it is. Both texts are for operators."""

    reason: str
    remedy: str = ""
    #: It will go away by itself, as a task does.
    is_temporary: bool = False


def suitable_hosts(state: SnapshotState, server: Server) -> Mask:
    """The hosts of its cell that could take a placed server, if they were empty."""
    return state.inventory.suits(server, state.node_of(server).cell)


def confinement(state: SnapshotState, server: Server) -> str:
    """Such as "segment r1 of network prod", if that keeps the server off any host."""
    if not server.networks:
        return ""
    hosts = state.inventory.passes_filters(server, state.node_of(server).cell)
    is_confined = (hosts & ~state.segments.reach(server)).any()
    return state.segments.describe(server.networks) if is_confined else ""


def with_confinement(state: SnapshotState, server: Server, reason: str) -> str:
    where = confinement(state, server)
    return f"{server.name} must stay on {where}, and {reason}" if where else reason


def lack_of_hosts(state: SnapshotState, server: Server, hosts: Mask) -> Obstacle | None:
    """None if one of the hosts, which are all that the server may use, has room."""
    if not hosts.any():
        return _no_host(state, server)
    if (hosts & state.inventory.has_room(server)).any():
        return None
    host, short = _nearest_to_room(state, server, hosts)
    nearest = f"the nearest, {host}, lacks {short}"
    if where := confinement(state, server):
        return Obstacle(
            f"{server.name} must stay on {where}, where no host that suits it has "
            f"room: {nearest}",
            f"free {short} on {host}, or add a host to that segment",
        )
    return Obstacle(
        f"no host that suits {server.name} has room: {nearest}",
        f"free {short} on {host}, or add a host",
    )


def refusal_by_rule(
    scheduler: SnapshotScheduler, server: Server, operation: Operation
) -> Obstacle | None:
    """The rules under which the scheduler finds no host for the server, if any."""
    outcome = scheduler.check(server, operation)
    if not isinstance(outcome, Refused):
        return None
    state, of_networks = scheduler.state, (faults.ON_NETWORK, faults.ON_SEGMENT)
    causes = outcome.refusal.causes if outcome.refusal else ()
    if not (causes := tuple(each for each in causes if each.rule not in of_networks)):
        reason = f"the scheduler refuses {server.name}: {outcome.reason}"
        return Obstacle(with_confinement(state, server, reason))
    rules = " together with ".join(_rule_name(state, server, each) for each in causes)
    remedy = "enable, add or free a host that the rule allows"
    if server.group and all(each.origin for each in causes):
        option = {Operation.EVACUATION: "set relax_rules_on_evacuate"}
        remedy += ", or " + option.get(operation, "list its group in relaxed_groups")
    reason = f"{rules} rules out each host with room for {server.name}"
    return Obstacle(with_confinement(state, server, reason), remedy)


def _rule_name(state: SnapshotState, server: Server, cause: Cause) -> str:
    """As an operator may see it, with values and with other servers' names."""
    if isinstance(cause.origin, Rule):
        return cause.origin.in_full
    for level, others in state.avoided_by(server).items():
        name = hint_name(level, DIFFERENT_FROM)
        if cause.rule != name and cause.rule.endswith(name):
            return f"{name} of {some((each.name for each in others), 3)}"
    return cause.rule


def lack_of_resources(
    state: SnapshotState, servers: Iterable[Server], hosts: Mask
) -> str | None:
    """What the hosts together lack for the servers, as words that follow "are"."""
    inventory, demand = state.inventory, Counter[str]()
    for server in servers:
        demand.update(inventory.wanted(server))
    free = {name: int(inventory.free(name)[hosts].clip(0).sum()) for name in demand}
    short = (
        f"{needed - free[name]:,} {name} short ({free[name]:,} free, {needed:,} needed)"
        for name, needed in demand.items()
        if needed > free[name]
    )
    return " and ".join(short) or None


def lack_of_places(
    state: SnapshotState, server: Server, servers: Iterable[Server], hosts: Mask
) -> str | None:
    """Proof that the hosts cannot hold those of the servers that are as large."""
    inventory = state.inventory
    size = inventory.wanted(server).items()
    as_large = sum(
        all(inventory.wanted(each).get(name, 0) >= n for name, n in size)
        for each in servers
    )
    if as_large <= (places := int(inventory.room(server)[hosts].sum())):
        return None
    return (
        f"{as_large:,} servers need at least {_amounts(size)} each, and the other "
        f"hosts have room for {places:,}"
    )


def _no_host(state: SnapshotState, server: Server) -> Obstacle:
    inventory = state.inventory
    hosts = inventory.is_open & inventory.in_cell(state.node_of(server).cell)
    hosts[state.row[server]] = False
    if not hosts.any():
        reason = f"no other host in the cell of {server.name} is up and enabled"
        return Obstacle(reason, "enable or add a host")
    if (
        server.zone
        and not (hosts & inventory.domains(ZONE).hosts_in([server.zone])).any()
    ):
        return Obstacle(
            f"{server.name} is pinned to the zone {server.zone}, which has no other "
            "host in service",
            f"enable or add a host in {server.zone}",
        )
    if where := confinement(state, server):
        is_alone = not (hosts & state.segments.reach(server)).any()
        return Obstacle(
            f"{server.name} must stay on {where}, where no other host "
            + ("is in service" if is_alone else "in service suits it"),
            "enable or add a host on that segment, or give the server another port",
        )
    return Obstacle(
        f"no other host in service has the size, traits and aggregates that "
        f"{server.name} needs",
        f"enable or add a host like {server.host}",
    )


def _nearest_to_room(
    state: SnapshotState, server: Server, hosts: Mask
) -> tuple[str, str]:
    """The host that lacks the smallest share of the server, and what it lacks."""
    inventory = state.inventory
    wanted = inventory.wanted(server)
    short = {name: n - inventory.free(name) for name, n in wanted.items()}
    shares = np.max([short[name] / n for name, n in wanted.items()], axis=0)
    row = int(np.argmin(np.where(hosts, shares, np.inf)))
    lacking = ((name, int(each[row])) for name, each in short.items() if each[row] > 0)
    return state.nodes[row].name, _amounts(lacking)


def _amounts(amounts: Iterable[tuple[str, int]]) -> str:
    return " and ".join(f"{amount:,} {name}" for name, amount in amounts)
