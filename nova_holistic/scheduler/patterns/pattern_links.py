"""The links of the patterns on record, between the servers that they have now."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nova_holistic.decision.locations import ServerState
from nova_holistic.decision.pattern_rules import domains_of
from nova_holistic.decision.ports import CloudState
from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK, properties_of
from nova_holistic.model.traffic import Flow
from nova_holistic.scheduler.patterns import growth
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row
from nova_holistic.store.records import Records
from nova_holistic.store.tables import HOLDING


def is_coming(pattern: Row) -> bool:
    """Whether its plan still counts. Its status may be stale, but its expiry is not."""
    return bool(pattern.status in HOLDING and time.time() < pattern.expires)


class Links:
    """One reading of the records. A hold stands for its server until that boots."""

    def __init__(
        self, records: Records, patterns: Iterable[Row], joining: Mapping[str, str] = {}
    ) -> None:
        """``joining`` are servers that count as members, by the id of each one's hold.

        A dry run records no member, so its server would otherwise have no links.
        """
        patterns = [each for each in patterns if each.plan["links"]]
        keys = [each.id for each in patterns]
        # Holds first: a server is a member, with a claim, before its hold ends.
        stored = records.holds(keys) if keys else ()
        holds = growth.by_id(stored)
        hold_of = {m.server: m.hold for m in (records.members(keys) if keys else ())}
        hold_of |= {server: hold for hold, server in joining.items()}
        members = {server: holds[h] for server, h in hold_of.items() if h in holds}
        coming = {each.id for each in patterns if is_coming(each)}
        held = {
            hold.server or joining.get(hold.id, hold.id): hold
            for hold in holds.values()
            if hold.is_held and hold.pattern in coming
        }
        self.servers = list(members)
        #: Those whose cells gave ``hosts`` no answer.
        self.unreadable: set[str] = set()
        #: The host of each hold, by the id of its server if it has one, or its own.
        self.held: dict[str, str] = {key: hold.host for key, hold in held.items()}

        roles = defaultdict(list)
        for key, hold in (held | members).items():
            roles[hold.pattern, hold.role].append(key)
        planned = Counter((hold.pattern, hold.role) for hold in stored)
        self.flows: list[Flow] = []
        for pattern in patterns:
            for first, second, mbps in pattern.plan["links"]:
                ends, within = (
                    [(pattern.id, first), (pattern.id, second)],
                    first == second,
                )
                one, other = (roles[end] for end in ends)
                # Each pair keeps its planned share, also in a role that has grown.
                now = traffic.pairs(len(one), len(other), within)
                then = traffic.pairs(planned[ends[0]], planned[ends[1]], within)
                if now and then:
                    self.flows.append(Flow(pattern.name, one, other, mbps * now / then))

    def hosts(self, state: CloudState) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for uuid, server in state.locate(self.servers).items():
            if server.state is ServerState.UNKNOWN:
                self.unreadable.add(uuid)
            # If its claim is undone, it is back on the host that it was leaving.
            left = server.evacuated_from if server.is_tentative else None
            found[uuid] += filter(None, (left, server.host, server.destination))
        for key, host in self.held.items():
            found[key].append(host)
        return found


def uplink_loads(records: Records, state: CloudState) -> dict[str, float]:
    """By rack, in Mbps, of every pattern."""
    links = Links(records, records.not_deleted())
    return traffic.loads(links.flows, domains_of(state, links.hosts(state)))


def uplink_limits(worker: Worker) -> dict[str, float]:
    """As ``traffic.limits``, but from the aggregates, since hosts may be too many."""
    topology = AggregateTopology(worker.host_manager, worker.settings.levels)
    of_host: dict[str, float] = {}
    for aggregate in topology.having(traffic.UPLINK) if topology.has(RACK) else ():
        mbps = traffic.limit(properties_of([aggregate.metadata])[traffic.UPLINK])
        for host in aggregate.hosts:
            of_host[host] = min(mbps, of_host.get(host, math.inf))
    found: dict[str, float] = {}
    for aggregate in topology.having(RACK) if of_host else ():
        mbps = min(
            (of_host.get(h, math.inf) for h in aggregate.hosts), default=math.inf
        )
        for rack in properties_of([aggregate.metadata])[RACK]:
            if mbps < found.get(rack, math.inf):
                found[rack] = mbps
    return found


def for_audit(records: Records, patterns: Iterable[Row]) -> Iterator[dict[str, Any]]:
    links = Links(records, patterns)
    for flow in links.flows:
        ends = (*flow.one, *flow.other)
        yield {
            "pattern": flow.pattern,
            "roles": [flow.one, flow.other],
            "mbps": flow.mbps,
            "held": {key: links.held[key] for key in ends if key in links.held},
        }
