"""The links of the patterns on record, between the servers that they have now."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nova_holistic.model import traffic
from nova_holistic.model.traffic import Flow
from nova_holistic.store.database import Row
from nova_holistic.store.records import Records
from nova_holistic.store.tables import HOLDING


def is_coming(pattern: Row) -> bool:
    """Whether its plan still counts. Its status may be stale, but its expiry is not."""
    return bool(pattern.status in HOLDING and time.time() < pattern.expires)


class Links:
    """One reading of the records. A hold stands for its server until that boots."""

    def __init__(self, records: Records, patterns: Sequence[Row]) -> None:
        keys = [each.id for each in patterns]
        # Holds first: a server is a member, with a claim, before its hold ends.
        holds = {hold.id: hold for hold in (records.holds(keys) if keys else ())}
        members = [
            m for m in (records.members(keys) if keys else ()) if m.hold in holds
        ]
        coming = {each.id for each in patterns if is_coming(each)}
        held = {
            hold.server or hold.id: hold
            for hold in holds.values()
            if hold.is_held and hold.pattern in coming
        }
        self.servers = [member.server for member in members]
        #: The host of each hold, by the id of its server if it has one, or its own.
        self.held: dict[str, str] = {key: hold.host for key, hold in held.items()}

        roles = defaultdict(list)
        for key, hold in (held | {m.server: holds[m.hold] for m in members}).items():
            roles[hold.pattern, hold.role].append(key)
        planned = Counter((hold.pattern, hold.role) for hold in holds.values())
        self.flows: list[Flow] = []
        for pattern in patterns:
            for first, second, mbps in pattern.plan["links"]:
                ends, within = (
                    [(pattern.id, first), (pattern.id, second)],
                    first == second,
                )
                one, other = (roles[end] for end in ends)
                # Each pair keeps the share that it had in the plan.
                now = traffic.pairs(len(one), len(other), within)
                then = traffic.pairs(planned[ends[0]], planned[ends[1]], within)
                if now and then:
                    self.flows.append(Flow(pattern.name, one, other, mbps * now / then))


def for_audit(records: Records, patterns: Sequence[Row]) -> Iterator[dict[str, Any]]:
    links = Links(records, patterns)
    for flow in links.flows:
        ends = (*flow.one, *flow.other)
        yield {
            "pattern": flow.pattern,
            "roles": [flow.one, flow.other],
            "mbps": flow.mbps,
            "held": {key: links.held[key] for key in ends if key in links.held},
        }
