"""A dry run of a server's move to a named host."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from nova import exception, objects

from nova_holistic.access import PolicyEnforcer
from nova_holistic.model import faults
from nova_holistic.model.typos import quote_input
from nova_holistic.scheduler.eligibility.host_filters import SortedFilters, passing
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import dry_run, server_locations, specs
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError


def run(
    worker: Worker,
    access: PolicyEnforcer,
    context: Any,
    server: str,
    host: str,
    after: Sequence[str],
) -> dict[str, Any]:
    """``after`` are servers that will have moved to the same host by then."""
    request = _request(worker, context, server, host)
    # Before the dry run, whose prefilters write on the spec.
    spec = request.spec.obj_clone()
    outcome = dry_run.run(worker, access, request, explain=False)
    if outcome["fits"] and after:
        earlier = [_request(worker, context, each, host).spec for each in after]
        if not _fits_after(worker, context.elevated(), spec, earlier):
            return {"fits": False, "reason": faults.NO_ROOM, "hosts": []}
    return outcome


def _request(worker: Worker, context: Any, server: str, host: str) -> NovaRequest:
    found = server_locations.instances(worker, context, [server], ["info_cache"])
    if not ((instance := next(found, None)) and instance.host):
        raise RequestError(HTTPStatus.CONFLICT, f"Server {server} has no host.")
    try:
        objects.HostMapping.get_by_host(context.elevated(), host)
    except exception.HostMappingNotFound:
        raise RequestError(
            HTTPStatus.BAD_REQUEST, f"There is no host {quote_input(host)}."
        ) from None
    return specs.of_move(worker, context, instance, host)


def _fits_after(
    worker: Worker, context: Any, spec: Any, earlier: Sequence[Any]
) -> bool:
    """Puts the servers on the host in turn, as Nova does with a multi-create."""
    manager, destination = worker.host_manager, spec.requested_destination
    filters = SortedFilters(manager.enabled_filters).for_fit()
    nodes = manager.get_compute_nodes_by_host_or_node(
        context, destination.host, None, cell=destination.cell
    )
    uuids = [node.uuid for node in nodes]
    states = list(manager.get_host_states_by_uuids(context, uuids, spec))
    for each in earlier:
        for state in passing(filters, states, each)[:1]:
            # Without an allocation there are no providers to map the groups to.
            each.requested_resources = []
            state.consume_from_request(each)
    return bool(passing(filters, states, spec))
