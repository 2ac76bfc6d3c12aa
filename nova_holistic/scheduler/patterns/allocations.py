"""Holds in Placement."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from nova_holistic.model.ties import HOLDER
from nova_holistic.scheduler.concurrency import each
from nova_holistic.scheduler.placement.client import PlacementFailed
from nova_holistic.scheduler.placement.undo import undo_boot
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row


def entry(allocations: Mapping[str, Any], **fields: Any) -> dict[str, Any]:
    """A hold's entry in a write. Under its tenant's id, quota would count it too."""
    return {
        "allocations": allocations,
        "project_id": HOLDER,
        "user_id": HOLDER,
        **fields,
    }


def delete(worker: Worker, context: Any, consumers: Sequence[str]) -> None:
    if not all(each(partial(undo_boot, context, worker.placement), consumers).values()):
        raise PlacementFailed("Placement did not delete an allocation")


def release(worker: Worker, context: Any, holds: Sequence[Row]) -> None:
    """End the records first, or the periodic task could restore a hold."""
    if held := [hold.id for hold in holds if hold.is_held]:
        worker.records.end_holds(held)
        delete(worker, context, held)
