"""How many hosts each stage of a decision removed."""

from collections import Counter
from typing import Any

from nova_holistic.model.problem import Request
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.candidates.source import NovaCandidates
from nova_holistic.scheduler.index.starter import count_nodes
from nova_holistic.scheduler.worker import Worker

_ELSEWHERE = "requested host"


def stages(
    worker: Worker, candidates: NovaCandidates, request: Request
) -> list[dict[str, Any]]:
    filtered = candidates.filtered[request.kind.key]
    servers = max(request.count, request.size or 0)
    passing, allowed = candidates.count_hosts(request.kind, servers)
    filters = Counter(_first_refusing(filtered, *each) for each in filtered.rejected)
    offered = passing + filters.total()
    left = max(offered, count_nodes(worker.host_manager))
    removed = {"placement": left - offered}
    if _ELSEWHERE in filters:
        removed[_ELSEWHERE] = filters[_ELSEWHERE]
    for each in filtered.host_manager.enabled_filters:
        removed[type(each).__name__] = filters[type(each).__name__]
    removed["rules"] = passing - allowed
    rows = []
    for stage, count in removed.items():
        left -= count
        rows.append({"stage": stage, "removed": count, "left": left})
    return rows


def _first_refusing(filtered: FilteredHosts, state: Any, candidates: list[Any]) -> str:
    """The name of the first filter that turns a host down."""
    state.allocation_candidates = list(candidates)
    for each in filtered.host_manager.enabled_filters:
        if not list(each.filter_all([state], filtered.spec) or ()):
            return type(each).__name__
    return _ELSEWHERE
