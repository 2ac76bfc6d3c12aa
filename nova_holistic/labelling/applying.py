"""Applies changes to the aggregates, in an order that lets a rerun finish the work."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from nova_holistic.labelling.changes import LabelChange, ManagedAggregate
from nova_holistic.live.service import CloudError, Service

#: With these statuses Nova rejects only one change, for example a new zone for a host
#: that has servers.
_REFUSALS = (400, 404, 409)


class FailedChange(NamedTuple):
    subject: str
    reason: str


def apply(
    compute: Service,
    changes: Iterable[LabelChange],
    managed: Iterable[ManagedAggregate],
) -> list[FailedChange]:
    """Apply changes one at a time: Nova broadcasts whole aggregates, in any order."""
    failures = []
    for change in changes:
        failures += attempt(change.host, partial(_relabel, compute, change))
    for aggregate in managed:
        if aggregate.id is not None and not aggregate.hosts:
            path = f"/os-aggregates/{aggregate.id}"
            failures += attempt(aggregate.name, partial(compute.call, "DELETE", path))
    return failures


def attempt(subject: str, step: Callable[[], object]) -> list[FailedChange]:
    """Return the step's failure if Nova refuses only it. Raise any other error."""
    try:
        step()
    except CloudError as error:
        if error.status not in _REFUSALS:
            raise CloudError(f"{error}. Run it again to go on.") from None
        return [FailedChange(subject, str(error))]
    return []


def act(compute: Service, aggregate_id: int | None, **action: object) -> None:
    compute.call("POST", f"/os-aggregates/{aggregate_id}/action", action)


def _relabel(compute: Service, change: LabelChange) -> None:
    host = {"host": change.host}
    if change.joins:
        _create_and_mark(compute, change.joins)
    # Remove the host first, because Nova does not let a host be in two zones.
    for aggregate in change.leaves:
        act(compute, aggregate.id, remove_host=host)
        aggregate.hosts.discard(change.host)
    if change.joins:
        act(compute, change.joins.id, add_host=host)
        change.joins.hosts.add(change.host)


def _create_and_mark(compute: Service, aggregate: ManagedAggregate) -> None:
    if aggregate.id is None:
        body = {"aggregate": {"name": aggregate.name}}
        aggregate.id = compute.call("POST", "/os-aggregates", body)["aggregate"]["id"]
    if not aggregate.is_marked:
        act(compute, aggregate.id, set_metadata={"metadata": aggregate.metadata})
        aggregate.is_marked = True
