"""Nova's own query of the whole cloud, which in a large one is the last resort."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from nova.scheduler.client import report

from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.shortlist.arrays import UNLIMITED


def ask(
    placement: PlacementClient, context: Any, queries: Sequence[Query]
) -> Candidates:
    by_provider = defaultdict(list)
    summaries: dict[str, dict[str, Any]] = {}
    for query in queries:
        offered, summary, _ = placement.get_allocation_candidates(context, query)
        summaries |= summary or {}
        for candidate in offered or ():
            for provider in candidate["allocations"]:
                by_provider[provider].append(candidate)
    return Candidates(dict(by_provider), summaries, report.SAME_SUBTREE_VERSION)


def room(candidates: Candidates, root: str) -> int:
    """An upper bound on the number of servers that a host can take."""
    candidate, *others = candidates.by_provider[root]
    most = UNLIMITED
    for provider, allocation in () if others else candidate["allocations"].items():
        for name, amount in allocation["resources"].items():
            held = candidates.summaries[provider]["resources"][name]
            most = min(most, (held["capacity"] - held["used"]) // amount)
    return most


def narrowed(candidates: Candidates, roots: Sequence[str]) -> Candidates:
    by_provider = {root: candidates.by_provider.get(root, []) for root in roots}
    summaries = {
        provider: candidates.summaries[provider]
        for offered in by_provider.values()
        for candidate in offered
        for provider in candidate["allocations"]
    }
    return Candidates(by_provider, summaries, candidates.version)
