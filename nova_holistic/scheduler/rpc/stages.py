"""How many hosts each stage of a decision removed."""

from collections import Counter
from functools import cache, partial
from typing import Any

from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.problem import Request
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.index.starter import count_nodes
from nova_holistic.scheduler.worker import Worker
from nova_holistic.shortlist.arrays import Domains
from nova_holistic.shortlist.rule_masks import RuleMasks

_ELSEWHERE = "requested host"


def stages(
    worker: Worker, context: Any, briefing: ProblemBuilder, request: Request
) -> list[dict[str, Any]]:
    survey = briefing.surveys[request.kind]
    if briefing.party:
        passing, allowed = briefing.party.census(survey)
    else:
        hosts = list(survey.states)
        guidance = RuleMasks(
            request.kind,
            max(request.count, request.size or 0),
            0,
            cache(partial(Domains.of, hosts)),
            worker.configuration.settings,
            briefing.problem().project_occupancy,
        )
        passing, allowed = len(hosts), int(guidance.allowed.sum())

    filters = Counter(_culprit(survey, *each) for each in survey.rejected)
    offered = passing + filters.total()
    left = max(offered, count_nodes(worker.host_manager))
    names = [type(each).__name__ for each in survey.host_manager.enabled_filters]
    rows = []
    for stage, removed in (
        ("placement", left - offered),
        *[(_ELSEWHERE, filters[_ELSEWHERE])] * (_ELSEWHERE in filters),
        *((name, filters[name]) for name in dict.fromkeys(names)),
        ("rules", passing - allowed),
    ):
        left -= removed
        rows.append({"stage": stage, "removed": removed, "left": left})
    return rows


def _culprit(survey: FilteredHosts, state: Any, candidates: list[Any]) -> str:
    """The first filter that turns a host down."""
    state.allocation_candidates = list(candidates)
    for each in survey.host_manager.enabled_filters:
        if not list(each.filter_all([state], survey.spec) or ()):
            return type(each).__name__
    return _ELSEWHERE
