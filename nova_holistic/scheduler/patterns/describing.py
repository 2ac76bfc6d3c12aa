"""Plans and patterns as the API is told of them, and as they are recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nova_holistic.decision.pattern_rules import domains_of
from nova_holistic.model import traffic
from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.traffic import Flow, Places
from nova_holistic.patterns.pattern import SERVER, Pattern, Role, qualified_name
from nova_holistic.patterns.placing.joint import PatternPlan
from nova_holistic.patterns.placing.traffic import as_flows
from nova_holistic.scheduler.patterns import growth, totals
from nova_holistic.scheduler.patterns.membership import planned_partition
from nova_holistic.scheduler.patterns.pattern_links import Links
from nova_holistic.scheduler.rpc import server_locations, stored_groups
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row


def plan(
    pattern: Pattern, outcome: PatternPlan, levels: Sequence[str]
) -> dict[str, Any]:
    """What is recorded of a pattern, besides its holds."""
    roles = pattern.roles
    sizes = {
        (role.name, volume.name): volume.size for role, volume in pattern.volumes()
    }

    return {
        "parameters": dict(pattern.parameters),
        "parameter_defaults": dict(pattern.parameter_defaults),
        "unstored_parameters": list(pattern.unstored_parameters),
        "not_held": [each.as_answer() for each in pattern.not_held],
        "ties": [list(tie) for tie in pattern.ties],
        "links": [list(link) for link in pattern.links],
        "traffic": {
            level: round(traffic.crossing(*flows(pattern, outcome, level)), 3)
            for level in levels
        },
        "volumes": [
            {
                "name": name.strip("[]"),
                "server": roles[role].server(nth),
                "size": sizes[role, name],
                "locality": dict(pool.labels),
            }
            for (role, nth, name), pool in outcome.pools.items()
        ],
        "components": {n: roles[c.server].size for n, c in pattern.components.items()},
    }


def flows(
    pattern: Pattern, outcome: PatternPlan, level: str
) -> tuple[list[Flow], Places]:
    """Its links, and its servers' domains, as planned."""
    domains = {
        name: [outcome.servers[name, n].host.domain(level) for n in range(role.size)]
        for name, role in pattern.roles.items()
    }
    return as_flows(pattern.links, domains)


def fit(
    pattern: Pattern, outcome: PatternPlan, levels: Sequence[str]
) -> dict[str, Any]:
    partitions = outcome.partitions
    servers = [
        {
            "name": role.server(nth),
            "role": name,
            "partition": partitions.get((name, nth)),
            "locality": _locality(outcome.servers[name, nth].host, levels),
        }
        for name, role in pattern.roles.items()
        for nth in range(role.size)
    ]
    kept = plan(pattern, outcome, levels)
    return {"servers": servers} | {
        k: kept[k] for k in ("not_held", "volumes", "traffic")
    }


def volume_ties(
    pattern: Pattern, outcome: PatternPlan, role: Role, nth: int
) -> Iterator[list[Any]]:
    """The domains that volumes keep a server in or out of. Volumes never move."""
    for volume in role.volumes:
        for other, level, together in volume.relations:
            if other == SERVER:
                domain = outcome.pools[role.name, nth, volume.name].labels[level]
                word = "near" if together else "apart from"
                name = f"{qualified_name(role, volume)} {word} its server by {level}"
                yield [name, level, together, [domain]]
    for tie in (each for each in pattern.ties if role.name in each.parties):
        if domains := {
            pool.labels[tie.level]
            for (owner, _, name), pool in outcome.pools.items()
            if f"{owner}.{name}" in tie.parties
        }:
            yield [str(tie), tie.level, tie.together, sorted(domains)]


def summary(pattern: Row) -> dict[str, Any]:
    keys = ("id", "name", "project", "status", "created", "changed", "expires", "stack")
    # Plans of earlier releases lack the last two.
    return {key: getattr(pattern, key) for key in keys} | {
        key: pattern.plan.get(key, {})
        for key in (
            "components",
            "parameters",
            "parameter_defaults",
            "unstored_parameters",
        )
    }


def in_full(worker: Worker, context: Any, pattern: Row) -> dict[str, Any]:
    levels, state = worker.settings.levels, NovaState(worker, context)
    places = totals.places(worker, context, pattern)
    built = defaultdict(list)
    for hold, server, _ in places:
        if server and hold.terms["group"]:
            built[hold.terms["group"]].append(server)
    # Not from the holds, since a stored rule may have set them.
    partitions: dict[str, str] = {}
    for members in built.values():
        group = server_locations.group_of(context, members[0])
        partitions |= stored_groups.partitions_of(worker, context, group, members)
    servers = [
        {
            "name": _name(hold, server),
            "role": hold.role,
            "id": server,
            "partition": partitions.get(server) if server else planned_partition(hold),
            "held": hold.is_held,
            "locality": host and _locality(state.host(host), levels),
        }
        for hold, server, host in places
    ]
    links = Links(worker.records, [pattern])
    # A server that is moving counts where it still is.
    hosts = {k: h[:1] for k, h in links.hosts(state).items()}
    crossing = {
        level: round(traffic.crossing(links.flows, domains_of(state, hosts, level)), 3)
        for level in levels
    }
    found = {
        "not_held": pattern.plan.get("not_held", []),
        "volumes": pattern.plan["volumes"],
        "traffic": crossing,
        "servers": servers,
    }
    return summary(pattern) | found


def _name(hold: Row, server: str | None) -> str:
    """A server past the planned count has no number, so its id tells it apart."""
    is_further = isinstance(hold, growth.StandIn)
    return f"{hold.role}-{str(server)[:8]}" if is_further else str(hold.name)


def _locality(host: Host, levels: Sequence[str]) -> dict[str, str | None]:
    return {
        each: host.name if each == HOST else host.labels.get(each) for each in levels
    }
