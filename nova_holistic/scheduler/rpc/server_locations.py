"""Where servers are running now, by Nova's own records."""

from collections.abc import Collection, Iterator, Mapping
from http import HTTPStatus
from typing import Any

from nova import exception, objects

from nova_holistic.model.hosts import HOST
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError


def by_cell(
    worker: Worker, context: Any, servers: Collection[str], joined: Collection[str] = ()
) -> Iterator[tuple[Any, list[str], list[Any] | None]]:
    """Yields each cell, the UUIDs that are mapped to it, and its undeleted instances.

    The instances are None if the cell does not answer.
    """
    locator = worker.locator(context)
    cells = locator.cells_of(servers)
    for cell in {each.uuid: each for each in cells.values()}.values():
        uuids = [server for server, its in cells.items() if its.uuid == cell.uuid]
        yield cell, uuids, locator.read(cell, _read, uuids, list(joined))


def instances(
    worker: Worker, context: Any, servers: Collection[str], joined: Collection[str] = ()
) -> Iterator[Any]:
    """Yields the instances that are in a cell and are not deleted."""
    for _, _, found in by_cell(worker, context, servers, joined):
        if found is None:
            raise RequestError(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "A server cannot be read now. Try again later.",
            )
        yield from found


def group_of(context: Any, server: str) -> str | None:
    try:
        group = objects.InstanceGroup.get_by_instance_uuid(context.elevated(), server)
    except exception.InstanceGroupNotFound:
        return None
    return str(group.uuid)


def localities(
    worker: Worker,
    context: Any,
    servers: Collection[str],
    partitions: Mapping[str, str] | None,
    with_addresses: bool = False,
) -> list[dict[str, Any]]:
    """Describes the servers that have a host, oldest first.

    ``partitions`` is None if they are not known.
    """
    levels = worker.configuration.settings.levels
    topology = AggregateTopology(worker.host_manager, levels)
    joined = ["info_cache"] if with_addresses else []
    found = instances(worker, context, servers, joined)
    described = []
    for instance in sorted(found, key=lambda each: (each.created_at, each.id)):
        if not instance.host:
            continue
        labels = {**topology.host(instance.host).labels, HOST: instance.host}
        entry = {
            "server": instance.uuid,
            "project": instance.project_id,
            "locality": {level: labels.get(level) for level in levels},
        }
        if partitions is not None:
            entry["partition"] = partitions.get(instance.uuid)
        if with_addresses:
            addresses = [
                ip["address"] for ip in instance.get_network_info().fixed_ips()
            ]
            entry |= {"hostname": instance.hostname, "addresses": addresses}
        described.append(entry)
    return described


def _read(context: Any, uuids: list[str], joined: list[str]) -> list[Any]:
    filters = {"uuid": uuids, "deleted": False}
    return list(
        objects.InstanceList.get_by_filters(context, filters, expected_attrs=joined)
    )
