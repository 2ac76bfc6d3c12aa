"""What the store has on groups, for snapshots, locality and vendordata."""

from collections.abc import Collection, Mapping
from typing import Any

from nova import exception, objects
from oslo_log import log as logging

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.locations import Locations, ServerLocation, ServerState
from nova_holistic.decision.ports import StoreUnavailable
from nova_holistic.model.partitions import UNNAMED
from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import in_background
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


def partitions_of(
    worker: Worker, context: Any, group: str | None, servers: Collection[str]
) -> Mapping[str, str]:
    """The settled partitions of these members, and perhaps of others of the group."""
    if not group:
        return {}
    state = _UnlocatedState(worker, context)
    # Most groups have no partitions, and need not be read whole to find that out.
    if state.partitions(group).keys().isdisjoint(servers) and not any(
        spec.hints.partition for spec in state.member_specs(servers).values()
    ):
        return {}
    try:
        return settled_partitions(GroupState(state, worker.settings, group))
    except exception.InstanceGroupNotFound:
        return {}


def for_locality(
    worker: Worker, context: Any, group: str | None, servers: Collection[str]
) -> Mapping[str, str] | None:
    """None if the store cannot be read. The servers' places do not depend on it."""
    try:
        return partitions_of(worker, context, group, servers)
    except StoreUnavailable as error:
        LOG.warning("Leaving partitions out of an answer: %r", error)
        return None


def for_guests(
    worker: Worker, context: Any, group: str, servers: Collection[str]
) -> Mapping[str, str] | None:
    """As ``for_locality``, but None too if that takes too long."""
    found = in_background(lambda: for_locality(worker, context, group, servers))
    try:
        return found.result(_GUEST_SECONDS)
    except TimeoutError:
        LOG.warning("Leaving partitions out of vendordata, since they came too late")
        return None


class _UnlocatedState(DryRunState):
    """Tells only which members count, and asks no cell and no Placement.

    A settled partition does not depend on where anything is. To locate the members
    would cost a call to Placement for each one that is being built, and their guests
    ask at just that time.
    """

    def locate(self, servers: Collection[str]) -> Locations:
        found = dict.fromkeys(servers, ServerLocation(ServerState.GONE))
        read = objects.InstanceMappingList.get_by_instance_uuids
        for mapping in read(self._context, list(servers)) if servers else ():
            cell = mapping.cell_mapping
            if not (mapping.queued_for_delete or (cell and cell.is_cell0())):
                state = ServerState.HOSTLESS if cell else ServerState.WAITING
                found[mapping.instance_uuid] = ServerLocation(state, mapping.project_id)
        return found
