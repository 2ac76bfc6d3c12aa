"""Suggesting ``rebalance --make-room`` where a cloud has the room, but in pieces.

Only the rebalancer can tell whether there are such moves. This rules out the cases in
which there are clearly none.
"""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker
from nova_holistic.solver.advice import Suggestion

#: In a larger cloud, only so many hosts are looked at.
_MOST_HOSTS = 1000
#: The servers of so many hosts, those nearest to one more place, are tried elsewhere.
_MOST_SOURCES = 20

Amounts = Mapping[str, int]


def suggestions(worker: Worker, request: NovaRequest) -> list[dict[str, Any]]:
    """For a request that was refused for lack of room."""
    queries = worker.queries(request.context, request.spec)
    if not (queries and queries[0].is_flat) or queries[0].tree:
        return []
    size, count = queries[0].amounts, len(request.servers)
    empty, free = _room(worker, request, queries[0].for_any_room())
    total = {name: sum(each[name] for each in free.values()) for name in size}
    is_scattered = (
        _places(size, free.values())
        < count
        <= min(_places(size, [total]), _places(size, empty))
    )
    if not (is_scattered and _can_any_move(worker, request, size, free)):
        return []
    # The rebalancer counts the room of every zone, and may find enough as it is.
    anywhere = Query(tuple(filter(_is_not_zone, queries[0].parameters)))
    if anywhere != queries[0]:
        _, free = _room(worker, request, anywhere)
        if _places(size, free.values()) >= count:
            return []
    value = f"{request.spec.flavor.name}={count}"
    text = (
        "The room is there, but scattered over hosts. To look for moves that "
        f"gather it, run: nova-holistic rebalance --make-room {shlex.quote(value)}"
    )
    return [Suggestion("make_room", value, text, "")._asdict()]


def _is_not_zone(parameter: tuple[str, str]) -> bool:
    """Nova asks for a zone, or for a project's hosts, by their aggregates."""
    key, value = parameter
    return key != "member_of" or value.startswith("!")


def _room(
    worker: Worker, request: NovaRequest, query: Query
) -> tuple[list[Amounts], dict[str, Amounts]]:
    """The capacities of the hosts that match, and by UUID what each has free."""
    classes = query.amounts.keys()
    query = Query((*query.parameters, ("limit", str(_MOST_HOSTS))))
    _, summaries, _ = worker.placement.get_allocation_candidates(request.context, query)
    stocks = {
        uuid: each["resources"]
        for uuid, each in (summaries or {}).items()
        if classes <= each["resources"].keys()
    }
    return [{c: each[c]["capacity"] for c in classes} for each in stocks.values()], {
        uuid: {c: each[c]["capacity"] - each[c]["used"] for c in classes}
        for uuid, each in stocks.items()
    }


def _places(size: Amounts, hosts: Iterable[Amounts]) -> int:
    return sum(max(0, min(each[c] // n for c, n in size.items())) for each in hosts)


def _can_any_move(
    worker: Worker, request: NovaRequest, size: Amounts, free: Mapping[str, Amounts]
) -> bool:
    def shortfall(uuid: str) -> float:
        """The share of a server that the host lacks for one more."""
        places = _places(size, [free[uuid]])
        return max(places + 1 - free[uuid][c] / n for c, n in size.items())

    for source in sorted(free, key=shortfall)[:_MOST_SOURCES]:
        path = f"/resource_providers/{source}/allocations"
        found = worker.placement.read(request.context, path) or {"allocations": {}}
        for claim in found["allocations"].values():
            needed = {c: n for c, n in claim["resources"].items() if c in size}
            others = (each for uuid, each in free.items() if uuid != source)
            if needed and _places(needed, others):
                return True
    return False
