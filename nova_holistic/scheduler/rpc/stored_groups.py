"""What the store has on groups, for snapshots, locality and vendordata."""

from collections.abc import Mapping
from typing import Any

from oslo_log import log as logging

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.ports import StoreUnavailable
from nova_holistic.model.partitions import UNNAMED
from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import in_background
from nova_holistic.scheduler.state import group_records
from nova_holistic.scheduler.state.nova_state import DryRunState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import group_rules, partitions

LOG = logging.getLogger(__name__)

#: Nova waits five seconds for vendordata, and a store that is down may not answer.
_GUEST_SECONDS = 3
#: How many ids go into one query.
_BATCH = 1000


def for_snapshot(worker: Worker, context: Any) -> dict[str, dict[str, Any]]:
    """By id, the stored rules and the recorded partitions of each existing group."""
    rules = group_rules.of_all_groups(worker.store)
    members = partitions.of_all_groups(worker.store)
    groups = sorted({*members, *filter(rules.get, rules)})
    # The rows of a deleted group stay until the next purge.
    return {
        group: {"rules": rules.get(group, {}), "partitions": members.get(group, {})}
        for start in range(0, len(groups), _BATCH)
        for group in database.existing_groups(context, groups[start : start + _BATCH])
    }


def settled_partitions(members: GroupState) -> dict[str, str]:
    """By server, the partitions that can no longer change: recorded or named."""
    if not (dealt := members.partitions()):
        return {}
    named = {uuid for uuid, spec in members.specs.items() if spec.hints.partition}
    guessed = members.group().unrecorded.keys() - named
    return {
        s: name for s, name in dealt.items() if s not in guessed and name != UNNAMED
    }


def partitions_of(worker: Worker, context: Any, group: str) -> Mapping[str, str]:
    state = DryRunState(worker, context)
    return settled_partitions(GroupState(state, worker.settings, group))


def for_guests(worker: Worker, context: Any, group: str) -> Mapping[str, str] | None:
    """None if the store cannot be read. A group without partitions costs one query."""
    recorded = in_background(
        lambda: group_records.recorded_partitions(worker.store, group)
    )
    try:
        return recorded.result(_GUEST_SECONDS) and partitions_of(worker, context, group)
    except (StoreUnavailable, TimeoutError) as error:
        LOG.warning("Leaving partitions out of vendordata: %r", error)
        return None
