"""Nova's own query of the whole cloud, which in a large one is the last resort."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from nova.scheduler.client import report
from oslo_log import log as logging

from nova_holistic.model.hosts import BASIC
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.index.table import NodeTable
from nova_holistic.scheduler.placement.client import PlacementClient
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.shortlist.arrays import UNLIMITED

LOG = logging.getLogger(__name__)


def ask(
    placement: PlacementClient, context: Any, queries: Sequence[Query], table: NodeTable
) -> Candidates:
    amounts = queries[0].amounts
    with_room = {
        name: np.count_nonzero(table.room_in(name, amounts[name]) >= 1)
        for name in amounts.keys() & BASIC
    }
    order = sorted(with_room, key=lambda name: (with_room[name], name))
    if queries[0].is_flat and not with_room[scarcest := order[0]]:
        # Check this class alone first. Nova's query would scan every host's traits.
        wanted = f"resources={scarcest}:{amounts[scarcest]}"
        if not placement.providers(context, wanted):
            return Candidates({}, {}, None)

    LOG.info("Asking Placement about the whole cloud")
    by_provider = defaultdict(list)
    summaries: dict[str, dict[str, Any]] = {}
    for query in queries:
        offered, summary, _ = placement.get_allocation_candidates(
            context, query.scarcest_first(order)
        )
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
