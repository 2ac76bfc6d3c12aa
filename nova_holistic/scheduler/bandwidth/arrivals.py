"""Letting a group's members learn of each other's guaranteed bandwidth.

Nova stores a RequestSpec without its ports. So all that is known of a waiting member's
ports is in its own call to the scheduler, which may reach another worker. Each such
call records its ports until it is answered, for the others' look-ahead.
"""

import contextlib
import time
from collections.abc import Collection, Iterator
from typing import Any

from nova import objects
from oslo_log import log as logging
from oslo_serialization import jsonutils

from nova_holistic.decision.locations import ServerState
from nova_holistic.scheduler.bandwidth import request_groups
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.waiting import BuildWaiter
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import port_requests
from nova_holistic.store.database import ERRORS, Database, Row

LOG = logging.getLogger(__name__)

#: The fields of a RequestSpec that come from its ports, and that Nova does not store.
_FIELDS = (
    "requested_networks",
    "requested_resources",
    "request_level_params",
    "network_metadata",
)
#: How long a boot waits for the calls of members that Nova has accepted already.
_MOST_SECONDS = 5.0
_PAUSE_SECONDS = 0.2


@contextlib.contextmanager
def announced(
    worker: Worker, waiter: BuildWaiter, request: NovaRequest
) -> Iterator[None]:
    """Decide on the request in this block. Most requests have nothing to announce."""
    # A pattern's servers need no look-ahead, because their bandwidth is held.
    is_member = request.is_boot and request.group and not request.pattern
    if not (is_member and request_groups.has_guarantees(request.spec)):
        yield
        return
    with _recorded(worker.store, request):
        with waiter.waiting(request.project) as may_wait:
            if may_wait:
                _wait_for_others(worker, request)
        yield


@contextlib.contextmanager
def _recorded(store: Database, request: NovaRequest) -> Iterator[None]:
    """A boot goes on without the record, since looking ahead only improves a plan."""
    spec, server = request.spec, request.servers[0]
    ports = objects.RequestSpec(**{k: getattr(spec, k) for k in _FIELDS if k in spec})
    try:
        text = jsonutils.dumps(ports.obj_to_primitive())
        port_requests.add(store, server, request.likeness, text)
    except ERRORS as error:
        LOG.warning("Cannot record its ports: %s", error, instance_uuid=server)
    try:
        yield
    finally:
        # Otherwise it is purged later. It is read only while its server waits.
        with contextlib.suppress(*ERRORS):
            port_requests.remove(store, server)


def _wait_for_others(worker: Worker, request: NovaRequest) -> None:
    """Wait until no other member is on its way to the scheduler."""
    locator, until = worker.locator(request.context), time.monotonic() + _MOST_SECONDS
    coming = set(request.spec.instance_group.members or ()) - set(request.servers)
    while time.monotonic() < until:
        coming -= read(worker.store, coming).keys()
        coming = {
            uuid
            for uuid, server in locator.locate(coming).items()
            if server.state is ServerState.WAITING and uuid not in worker.just_refused
        }
        if not coming:
            break
        time.sleep(_PAUSE_SECONDS)


def read(store: Database, servers: Collection[str]) -> dict[str, Row]:
    try:
        rows = port_requests.of_servers(store, servers) if servers else ()
    except ERRORS as error:
        LOG.warning("Cannot read the ports of waiting members: %s", error)
        return {}
    return {row.server: row for row in rows}


def restore(spec: Any, record: Row) -> None:
    """Give a stored RequestSpec the ports that it had in its call."""
    ports = objects.RequestSpec.obj_from_primitive(jsonutils.loads(record.ports))
    for name in (each for each in _FIELDS if each in ports):
        setattr(spec, name, getattr(ports, name))
