"""Pages of all hypervisors, servers and server groups, for the operator's snapshots.

An entry has the keys of Nova's API that a snapshot reads, with the same values.
"""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from nova import objects, servicegroup, utils
from nova.api.openstack import common

from nova_holistic.scheduler.compat import bulk_reads
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import OPT_OUT_KEYS, RequestError

#: A tenant's hints can be long, and a message queue limits the size of a reply.
_MOST_BYTES = 2**20
#: What a marker calls Nova's API database. A cell's database has the cell's UUID.
_API = "api"
#: Above the id of any row.
_TOP = 2**63 - 1

#: Given an id and a limit, returns the entries below that id, by falling id. An entry
#: is None for a row that is not to be listed.
_Source = Callable[[int, int], Mapping[int, Any]]


class Listings:
    """Reads one page from one database.

    The marker names that database and the last id. So an entry is never missed
    because another was deleted, and any worker can answer for the next page.
    """

    def __init__(self, worker: Worker, context: Any) -> None:
        self._context = context.elevated()
        self._locator = worker.locator(context)

    def page(self, what: str, marker: str | None, limit: int) -> dict[str, Any]:
        sources = self._sources(what)
        name, _, last = (marker or next(iter(sources))).partition(":")
        if name not in sources:
            raise RequestError(HTTPStatus.BAD_REQUEST, "The marker names no cell.")
        found = sources[name](int(last or _TOP), limit)
        ids = _that_fit(found)
        if len(ids) == limit or len(ids) < len(found):
            marker = f"{name}:{ids[-1]}"
        else:
            marker = dict(itertools.pairwise(sources)).get(name)
        return {what: list(filter(None, map(found.get, ids))), "next": marker}

    def _sources(self, what: str) -> dict[str, _Source]:
        if what == "groups":
            return {_API: self._groups}
        # The host manager lacks cell0, and any cell that is newer than the last SIGHUP.
        cells = objects.CellMappingList.get_all(self._context)
        if what == "hypervisors":
            return {each.uuid: partial(self._hypervisors, each) for each in cells}
        # A build request is deleted only once its server is in a cell. So in this
        # order, no server that gets a cell meanwhile is missed.
        in_cells = {each.uuid: partial(self._servers_in, each) for each in cells}
        return {_API: self._servers_without_cells, **in_cells}

    def _groups(self, below: int, limit: int) -> dict[int, Any]:
        rows = bulk_reads.groups_below(self._context, below, limit)
        members = bulk_reads.group_members(self._context, [row.id for row in rows])
        return {row.id: _group(row, members[row.id]) for row in rows}

    def _hypervisors(self, cell: Any, below: int, limit: int) -> dict[int, Any]:
        rows = self._read(cell, bulk_reads.nodes_below, below, limit)
        hosts = {row["host"] for row in rows}
        mapped = bulk_reads.hosts_mapped_to(self._context, cell.id, hosts)
        is_up = servicegroup.API().service_is_up
        return {
            row["id"]: _hypervisor(row, is_up(row)) if row["host"] in mapped else None
            for row in rows
        }

    def _servers_without_cells(self, below: int, limit: int) -> dict[int, Any]:
        return self._servers(
            bulk_reads.build_requests_below(self._context, below, limit)
        )

    def _servers_in(self, cell: Any, below: int, limit: int) -> dict[int, Any]:
        read = bulk_reads.instances_below
        return self._servers(self._read(cell, read, below, limit, OPT_OUT_KEYS))

    def _servers(self, rows: Sequence[Mapping[str, Any]]) -> dict[int, Any]:
        specs = bulk_reads.request_specs(self._context, [row["uuid"] for row in rows])
        return {row["id"]: _server(row, specs.get(row["uuid"], {})) for row in rows}

    def _read(self, cell: Any, read: Callable[..., Any], *args: Any) -> Any:
        if (rows := self._locator.read(cell, read, *args)) is None:
            # Clients repeat a call after 503, and each could wait a minute again.
            status = HTTPStatus.GATEWAY_TIMEOUT
            raise RequestError(status, f"Cell {cell.uuid} does not answer.")
        return rows


def _that_fit(entries: Mapping[int, Any]) -> list[int]:
    """The ids of the first entries, up to the one that fills a reply."""
    ids, size = [], 0
    for key, entry in entries.items():
        ids.append(key)
        if (size := size + len(json.dumps(entry))) >= _MOST_BYTES:
            break
    return ids


def _group(row: Any, members: list[str]) -> dict[str, Any]:
    rules = json.loads(row.rules or "{}")
    return {
        "id": row.uuid,
        "name": row.name,
        "project_id": row.project_id,
        "policy": row.policy,
        "rules": {key: int(value) for key, value in rules.items()},
        "members": members,
    }


def _hypervisor(row: Mapping[str, Any], is_up: bool) -> dict[str, Any]:
    return {
        "id": row["uuid"],
        "hypervisor_hostname": row["hypervisor_hostname"],
        "hypervisor_type": row["hypervisor_type"],
        "hypervisor_version": row["hypervisor_version"],
        "state": "up" if is_up else "down",
        "status": "disabled" if row["disabled"] else "enabled",
        "service": {"host": row["host"]},
    }


def _server(instance: Mapping[str, Any], spec: Mapping[str, Any]) -> dict[str, Any]:
    task_state, image = instance.get("task_state"), instance.get("image_ref")
    metadata = instance.get("metadata") or {}
    return {
        "id": instance["uuid"],
        "name": instance["display_name"],
        "created": utils.isotime(instance["created_at"]),
        "status": common.status_from_state(instance["vm_state"], task_state),
        "tenant_id": instance["project_id"] or "",
        "user_id": instance["user_id"] or "",
        "flavor": _flavor(instance["flavor"]) if instance["flavor"] else {},
        "image": {"id": common.get_id_from_href(image)} if image else "",
        "locked": bool(instance.get("locked_by")),
        "metadata": {k: v for k, v in metadata.items() if k.lower() in OPT_OUT_KEYS},
        "pinned_availability_zone": spec.get("availability_zone"),
        "scheduler_hints": spec.get("scheduler_hints"),
        "OS-EXT-SRV-ATTR:host": instance.get("host"),
        "OS-EXT-SRV-ATTR:hypervisor_hostname": instance.get("node"),
        "OS-EXT-STS:task_state": task_state,
    }


def _flavor(flavor: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "original_name": flavor["name"],
        "vcpus": flavor["vcpus"],
        "ram": flavor["memory_mb"],
        "disk": flavor["root_gb"],
        "ephemeral": flavor["ephemeral_gb"],
        "swap": flavor["swap"],
        "extra_specs": flavor.get("extra_specs", {}),
    }
