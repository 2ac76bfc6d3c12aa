"""The present hosts and rules of the patterns on record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nova.compute import vm_states

from nova_holistic.model.facts import Key
from nova_holistic.model.ties import MODES, RoleTie
from nova_holistic.scheduler.patterns import pattern_links
from nova_holistic.scheduler.policies import rows
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row


def places(
    worker: Worker, context: Any, patterns: Sequence[Row]
) -> list[tuple[Row, str | None, str | None]]:
    """Each hold, with its server and its host: the real one, or else the planned."""
    records, keys = worker.records, [each.id for each in patterns]
    holds, members = records.holds(keys), records.members(keys)
    hold_of, built = {each.server: each.hold for each in members}, {}
    if members:
        cells = worker.host_manager.cells.values()
        answers = worker.locator(context).ask(
            cells, rows.servers, Key.ID, list(hold_of)
        )
        built = {
            hold_of[row.uuid]: row
            for answer in answers.values()
            for row in answer
            if row.host or row.vm_state == vm_states.SHELVED_OFFLOADED
        }
    coming = {each.id for each in patterns if pattern_links.is_coming(each)}
    return [
        (hold, built[hold.id].uuid, built[hold.id].host)
        if hold.id in built
        else (hold, None, hold.host if hold.pattern in coming else None)
        for hold in holds
    ]


def for_audit(worker: Worker) -> dict[str, Any]:
    """The holds' consumers, and the ties and links as a cloud file has them."""
    patterns = {each.id: each for each in worker.records.not_deleted()}
    holds = {hold.id: hold for hold in worker.records.holds(patterns)}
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
