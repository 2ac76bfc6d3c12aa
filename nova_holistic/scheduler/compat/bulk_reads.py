"""Reads of many rows, for which Nova's own calls would build an object for each."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from nova.compute import vm_states
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models

_DATA = "nova_object.data"
_INSTANCES = models.Instance.__table__
#: The instances that Nova's API lists. A move between cells keeps a hidden copy.
_IS_LISTED = sa.and_(
    _INSTANCES.c.deleted == 0,
    _INSTANCES.c.vm_state.is_distinct_from(vm_states.SOFT_DELETED),
    _INSTANCES.c.hidden.is_not(True),
)


@api_db.context_manager.reader
def request_specs(context: Any, servers: Collection[str]) -> dict[str, Any]:
    """The fields of each server's stored RequestSpec, as primitives."""
    table = api_models.RequestSpec.__table__
    query = sa.select(table.c.instance_uuid, table.c.spec).where(
        table.c.instance_uuid.in_(servers)
    )
    rows = context.session.execute(query)
    return {server: json.loads(spec)[_DATA] for server, spec in rows}


@api_db.context_manager.reader
def servers_by_cell(context: Any, servers: Collection[str]) -> dict[int, list[str]]:
    """These servers, by the id of the CellMapping that they have."""
    columns = api_models.InstanceMapping.__table__.c
    query = sa.select(columns.cell_id, columns.instance_uuid).where(
        columns.instance_uuid.in_(servers), columns.cell_id.is_not(None)
    )
    return _grouped(context, query)


@cell_db.pick_context_manager_reader
def attachments(context: Any, servers: Collection[str]) -> Sequence[Any]:
    """Each instance's project, its ports as JSON, and whether it has a share."""
    caches = models.InstanceInfoCache.__table__
    shares = models.ShareMapping.__table__.c
    ports = sa.case((caches.c.id.is_(None), "[]"), else_=caches.c.network_info)
    query = (
        sa.select(
            *_INSTANCES.c["uuid", "project_id"],
            ports.label("network_info"),
            _INSTANCES.c.uuid.in_(sa.select(shares.instance_uuid)).label("has_share"),
        )
        .outerjoin(caches, caches.c.instance_uuid == _INSTANCES.c.uuid)
        .where(_INSTANCES.c.uuid.in_(servers), _IS_LISTED)
    )
    return list(context.session.execute(query))


@cell_db.pick_context_manager_reader
def node_descriptions(context: Any) -> Sequence[Any]:
    """The names and the hardware of each compute node that Nova can schedule to."""
    nodes, services = models.ComputeNode.__table__.c, models.Service.__table__.c
    devices = models.PciDevice.__table__.c
    with_devices = sa.select(devices.compute_node_id).where(devices.deleted == 0)
    with_service = sa.select(services.host).where(
        services.binary == "nova-compute", services.deleted == 0
    )
    query = sa.select(
        *nodes["uuid", "host", "hypervisor_hostname"],
        *nodes["hypervisor_type", "hypervisor_version", "supported_instances"],
        nodes.numa_topology.is_not(None).label("has_numa"),
        nodes.id.in_(with_devices).label("has_pci"),
    ).where(
        nodes.deleted == 0,
        nodes.free_disk_gb.is_not(None),
        nodes.host.in_(with_service),
    )
    return list(context.session.execute(query.order_by(nodes.id)))


@cell_db.pick_context_manager_reader
def nodes_below(context: Any, below: int, limit: int) -> Sequence[Mapping[str, Any]]:
    """The compute nodes that have a service, each with that service's state."""
    nodes, services = models.ComputeNode.__table__.c, models.Service.__table__.c
    query = sa.select(
        *nodes["id", "uuid", "hypervisor_hostname"],
        *nodes["hypervisor_type", "hypervisor_version"],
        *services["host", "binary", "topic", "disabled", "forced_down"],
        *services["last_seen_up", "created_at"],
    ).where(
        nodes.deleted == 0,
        nodes.host == services.host,
        services.binary == "nova-compute",
        services.deleted == 0,
    )
    return list(_page(context, query, below, limit).mappings())


@api_db.context_manager.reader
def hosts_mapped_to(context: Any, cell_id: int, hosts: Collection[str]) -> set[str]:
    columns = api_models.HostMapping.__table__.c
    query = sa.select(columns.host).where(
        columns.cell_id == cell_id, columns.host.in_(hosts)
    )
    return set(context.session.scalars(query))


@cell_db.pick_context_manager_reader
def instances_below(
    context: Any, below: int, limit: int, metadata_keys: Collection[str]
) -> list[dict[str, Any]]:
    """Some fields of each instance, with its flavor's, and with this metadata."""
    extra = models.InstanceExtra.__table__
    query = (
        sa.select(
            *_INSTANCES.c["id", "uuid", "display_name", "created_at", "image_ref"],
            *_INSTANCES.c["project_id", "user_id", "host", "node"],
            *_INSTANCES.c["vm_state", "task_state", "locked_by"],
            extra.c.flavor,
        )
        .outerjoin(extra, extra.c.instance_uuid == _INSTANCES.c.uuid)
        .where(_IS_LISTED)
    )
    flavor_of = cache(lambda text: text and json.loads(text)["cur"][_DATA])
    rows = _page(context, query, below, limit).mappings().all()
    metadata = _metadata(context, [row["uuid"] for row in rows], metadata_keys)
    return [
        dict(row, flavor=flavor_of(row["flavor"]), metadata=metadata[row["uuid"]])
        for row in rows
    ]


@api_db.context_manager.reader
def build_requests_below(context: Any, below: int, limit: int) -> list[dict[str, Any]]:
    """As ``instances_below``. A field that has not been set yet is missing."""
    columns = api_models.BuildRequest.__table__.c
    query = sa.select(*columns["id", "created_at", "instance"]).where(
        columns.instance.is_not(None)
    )
    found = []
    for key, created_at, text in _page(context, query, below, limit):
        fields = json.loads(text)[_DATA]
        flavor = fields["flavor"][_DATA]
        found.append(dict(fields, id=key, created_at=created_at, flavor=flavor))
    return found


@api_db.context_manager.reader
def groups_below(context: Any, below: int, limit: int) -> Sequence[Any]:
    groups = api_models.InstanceGroup.__table__
    policies = api_models.InstanceGroupPolicy.__table__
    query = sa.select(
        *groups.c["id", "uuid", "name", "project_id"], *policies.c["policy", "rules"]
    ).outerjoin(policies, policies.c.group_id == groups.c.id)
    return list(_page(context, query, below, limit))


@api_db.context_manager.reader
def group_members(context: Any, group_ids: Collection[int]) -> dict[int, list[str]]:
    """A deleted server is a member until it is archived."""
    columns = api_models.InstanceGroupMember.__table__.c
    query = sa.select(columns.group_id, columns.instance_uuid)
    return _grouped(context, query.where(columns.group_id.in_(group_ids)))


def _page(context: Any, query: Any, below: int, limit: int) -> Any:
    """The newest rows whose ids are below the given one."""
    ids = query.selected_columns.id
    page = query.where(ids < below).order_by(ids.desc()).limit(limit)
    return context.session.execute(page)


def _metadata(
    context: Any, servers: Collection[str], keys: Collection[str]
) -> dict[str, dict[str, str]]:
    columns = models.InstanceMetadata.__table__.c
    query = sa.select(*columns["instance_uuid", "key", "value"]).where(
        columns.instance_uuid.in_(servers),
        columns.deleted == 0,
        sa.func.lower(columns.key).in_(keys),
    )
    found = defaultdict[str, dict[str, str]](dict)
    for server, key, value in context.session.execute(query):
        found[server][key] = value
    return found


def _grouped(context: Any, query: Any) -> dict[int, list[str]]:
    """The values of the query's second column, by those of its first."""
    found = defaultdict(list)
    for key, value in context.session.execute(query):
        found[key].append(value)
    return found
