"""The present hosts and rules of the patterns on record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nova.compute import vm_states

from nova_holistic.model.facts import Key
from nova_holistic.model.ties import MODES, RoleTie
from nova_holistic.scheduler.patterns import growth, pattern_links
from nova_holistic.scheduler.policies import rows
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row


def places(
    worker: Worker, context: Any, pattern: Row
) -> list[tuple[Row, str | None, str | None]]:
    """Each hold, with its server and its host: the real one, or else the planned.

    A server past its role's planned count is listed with the role's stand-in.
    """
    records, keys = worker.records, [pattern.id]
    holds, members = growth.by_id(records.holds(keys)), records.members(keys)
    hold_of, built = {each.server: each.hold for each in members}, defaultdict(list)
    if members:
        cells = worker.host_manager.cells.values()
        answers = worker.locator(context).ask(
            cells, rows.servers, Key.ID, list(hold_of)
        )
        for row in (row for answer in answers.values() for row in answer):
            if row.host or row.vm_state == vm_states.SHELVED_OFFLOADED:
                built[hold_of[row.uuid]].append((row.uuid, row.host))
    is_coming, found = pattern_links.is_coming(pattern), list[Any]()
    for hold in holds.values():
        if isinstance(hold, growth.StandIn):
            found += ((hold, *each) for each in sorted(built[hold.id]))
        elif built[hold.id]:
            found.append((hold, *built[hold.id][-1]))
        else:
            found.append((hold, None, hold.host if is_coming else None))
    return found


def for_audit(worker: Worker) -> dict[str, Any]:
    """The holds' consumers, and the ties and links as a cloud file has them."""
    patterns = {each.id: each for each in worker.records.not_deleted()}
    holds = growth.by_id(worker.records.holds(patterns))
    members = defaultdict(list)
    for member in worker.records.members(patterns):
        if hold := holds.get(member.hold):
            members[member.pattern].append((member.server, hold))
    return {
        "links": list(pattern_links.for_audit(worker.records, patterns.values())),
        "holds": [key for key, hold in holds.items() if hold.is_held],
        "ties": [
            tie for key, its in members.items() for tie in _ties(patterns[key], its)
        ],
    }


def _ties(pattern: Row, members: Sequence[tuple[str, Row]]) -> Iterator[dict[str, Any]]:
    def entry(name: str, level: str, together: bool) -> dict[str, Any]:
        mode = MODES[not together].value
        return {"name": name, "pattern": pattern.name, "level": level, "rule": mode}

    for tie in (RoleTie(*each) for each in pattern.plan["ties"]):
        roles = [[s for s, h in members if h.role == name] for name in tie.parties]
        yield entry(str(tie), tie.level, tie.together) | {
            "roles": list(filter(None, roles))
        }
    for server, hold in members:
        for name, level, together, domains in hold.terms["volumes"]:
            yield entry(name, level, together) | {
                "roles": [[server]],
                "domains": domains,
            }
