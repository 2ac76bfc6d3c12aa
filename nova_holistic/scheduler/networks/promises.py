"""The addresses that claimed servers and holds have yet to take from Neutron.

A server gets its address only when its host binds its port. Until then, a row in the
store stands for it. A decision writes its rows after its claim, and then reads the
others' to verify. So of two decisions that race, at least one sees the other.

Nobody tells the scheduler that a build has ended, so a row outlives its use. To count
it then is safe, but may cost a refusal. ``outstanding`` leaves those that count.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from oslo_log import log as logging

from nova_holistic.decision.locations import ServerState
from nova_holistic.model import neutron
from nova_holistic.model.networks import Pool, Segments
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Request
from nova_holistic.scheduler.networks.client import NeutronClient
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.locator import ServerLocator
from nova_holistic.store import addresses
from nova_holistic.store.addresses import Promise
from nova_holistic.store.database import ERRORS, Database

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def recorded(
    store: Database, placed: Mapping[NovaRequest, Request], plan: Plan
) -> Iterator[None]:
    """Record the plan's addresses, and take them back if the block raises."""
    promises = [
        Promise(
            network=need.network.id,
            consumer=consumer,
            hold=request.hold_taken,
            host=assignment.option.host.name,
            addresses=need.addresses,
            ports=sum(
                nic.network == need.network.id
                and (nic.needs_address or any(nic.subnets))
                for nic in request.nics or ()
            ),
        )
        for request, r in placed.items()
        for consumer, assignment in zip(request.servers, plan.placed[r], strict=True)
        for need in r.kind.networks
        if need.addresses
    ]
    decision = None
    try:
        decision = addresses.add(store, promises) if promises else None
    except ERRORS:
        LOG.exception("Cannot record the addresses that the servers will take")
    try:
        yield
    except Exception:
        if decision:
            with contextlib.suppress(*ERRORS):
                addresses.remove(store, decision)
        raise


def read(store: Database, network: str, besides: Collection[str]) -> list[Promise]:
    try:
        found = addresses.on_network(store, network)
    except ERRORS:
        LOG.exception("Cannot read the addresses that unfinished builds will take")
        return []
    return [each for each in found if each.consumer not in besides]


def by_host(promises: Sequence[Promise], segments: Segments) -> Counter[str]:
    """A server counts once with its hold, and once if it was decided twice."""
    distinct: dict[tuple[str, Pool], Promise] = {}
    for each in promises:
        key = (each.hold or each.consumer, segments.pool(each.host))
        if key not in distinct or each.addresses > distinct[key].addresses:
            distinct[key] = each
    total = Counter[str]()
    for each in distinct.values():
        total[each.host] += each.addresses
    return total


def unfinished(locator: ServerLocator, promises: Sequence[Promise]) -> list[Promise]:
    """Those of holds, and of servers that may yet have their ports bound."""
    servers = locator.locate({each.consumer for each in promises if not each.is_held})
    return [
        each
        for each in promises
        if each.is_held
        or servers[each.consumer].is_building
        or servers[each.consumer].state is ServerState.UNKNOWN
    ]


def bound_ports(
    client: NeutronClient, promises: Sequence[Promise]
) -> set[tuple[str, str]]:
    """Each of these servers' ports that has its address, as a server and a port."""
    servers = sorted({each.consumer for each in promises if not each.is_held})
    if not servers:
        return set()
    query = {"network_id": promises[0].network, "fields": neutron.PORT_FIELDS}
    read = partial(client.having, "ports", "device_id", servers, **query)
    ports = client.in_time(read)
    return {(port["device_id"], port["id"]) for port in ports if port["fixed_ips"]}


def outstanding(
    promises: Sequence[Promise], bound: Collection[tuple[str, str]]
) -> list[Promise]:
    """The promises, less the addresses that Neutron counts already."""
    have = Counter(server for server, _ in bound)
    return [
        each._replace(addresses=left)
        for each in promises
        if (left := min(each.addresses, each.ports - have[each.consumer])) > 0
    ]


def purge(store: Database, locator: ServerLocator) -> None:
    old = addresses.old_enough_to_remove(store)
    kept = {each.consumer for each in unfinished(locator, old)}
    addresses.remove_old(store, {each.consumer for each in old} - kept)
