"""Reads of Nova's databases for which Nova's own calls would load the whole cloud."""

import datetime
import functools
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models
from oslo_config import cfg
from oslo_utils import timeutils

from nova_holistic.scheduler.compat.nova_internals import as_objects

_NODES = models.ComputeNode.__table__
_SERVICES = models.Service.__table__
_MAPPINGS = api_models.InstanceMapping.__table__
_IS_LIVE = _NODES.c.deleted == 0
_IS_COMPUTE = sa.and_(_SERVICES.c.binary == "nova-compute", _SERVICES.c.deleted == 0)

#: What the index keeps of a compute node, but for ``_LEAST_DISK``.
_INDEXED = _NODES.c[
    *("id", "uuid", "host", "deleted", "hypervisor_version", "stats"),
    *("numa_topology", "pci_stats"),
    *("vcpus", "vcpus_used", "cpu_allocation_ratio"),
    *("memory_mb", "free_ram_mb", "ram_allocation_ratio"),
    *("local_gb", "free_disk_gb", "disk_allocation_ratio"),
]
#: It changes as guests write, and so is the reason for most updates of a row.
_LEAST_DISK = _NODES.c.disk_available_least

# Built once: every request runs these, and building takes as long as running.
_GIVEN = sa.bindparam("given", expanding=True, type_=sa.String)
_WHOLE_NODES = sa.select(_NODES).where(_NODES.c.uuid.in_(_GIVEN), _IS_LIVE)
_WHOLE_SERVICES = sa.select(_SERVICES).where(_IS_COMPUTE, _SERVICES.c.host.in_(_GIVEN))
_WITH_CELLS = sa.select(_MAPPINGS.c.instance_uuid).where(
    _MAPPINGS.c.instance_uuid.in_(_GIVEN), _MAPPINGS.c.cell_id.is_not(None)
)


@cell_db.pick_context_manager_reader
def count_nodes(context: Any) -> int:
    query = sa.select(sa.func.count()).where(_IS_LIVE)
    return int(context.session.scalar(query))


@cell_db.pick_context_manager_reader
def nodes_after(context: Any, node_id: int, limit: int) -> Sequence[Any]:
    """The next live nodes in order of id."""
    query = _indexed(_is_mysql(context)).where(_NODES.c.id > node_id, _IS_LIVE)
    return list(context.session.execute(query.order_by(_NODES.c.id).limit(limit)))


@cell_db.pick_context_manager_reader
def nodes_by_id(context: Any, ids: Sequence[int]) -> Sequence[Any]:
    query = _indexed(_is_mysql(context)).where(_NODES.c.id.in_(ids))
    return list(context.session.execute(query))


@cell_db.pick_context_manager_reader
def versions_since(context: Any, since: datetime.datetime) -> Sequence[Any]:
    """The id, version and least free disk of each node that was written since then."""
    stamps = _NODES.c["created_at", "updated_at", "deleted_at"]
    query = _versions(context).where(sa.or_(*(stamp >= since for stamp in stamps)))
    return list(context.session.execute(query))


@cell_db.pick_context_manager_reader
def versions_after(context: Any, node_id: int, limit: int) -> Sequence[Any]:
    """The same for the next nodes in order of id, deleted ones too."""
    query = _versions(context).where(_NODES.c.id > node_id).order_by(_NODES.c.id)
    return list(context.session.execute(query.limit(limit)))


def _is_mysql(context: Any) -> bool:
    return context.session.get_bind().dialect.name in ("mysql", "mariadb")


def _versions(context: Any) -> Any:
    return sa.select(_NODES.c.id, _version(_is_mysql(context)), _LEAST_DISK)


@functools.cache
def _indexed(is_mysql: bool) -> Any:
    return sa.select(*_INDEXED, _LEAST_DISK, _version(is_mysql))


@functools.cache
def _version(is_mysql: bool) -> Any:
    """Changes with any of ``_INDEXED``. With MySQL's checksum, little is sent."""
    texts: list[Any] = [sa.func.coalesce(sa.cast(c, sa.String), "") for c in _INDEXED]
    whole = functools.reduce(lambda text, more: text.concat("|").concat(more), texts)
    return (sa.func.crc32(whole) if is_mysql else whole).label("version")


@cell_db.pick_context_manager_reader
def nodes_with_services(
    context: Any, uuids: Collection[str]
) -> tuple[Sequence[Any], Sequence[Any]]:
    """Whole rows of these nodes, and of their compute services, as dictionaries."""
    run = context.session.execute
    nodes = list(map(dict, run(_WHOLE_NODES, {"given": list(uuids)}).mappings()))
    hosts = list({node["host"] for node in nodes})
    services = run(_WHOLE_SERVICES, {"given": hosts}).mappings()
    return nodes, list(map(dict, services))


@cell_db.pick_context_manager_reader
def down_or_disabled_hosts(context: Any, servicegroup: Any) -> set[str]:
    """The compute hosts that are down or disabled."""
    columns = _SERVICES.c
    query = sa.select(
        *columns[
            *("host", "binary", "topic", "disabled", "forced_down"),
            *("last_seen_up", "created_at"),
        ]
    ).where(_IS_COMPUTE)
    # Other drivers keep their heartbeats elsewhere.
    if cfg.CONF.servicegroup_driver == "db":
        cutoff = timeutils.utcnow() - datetime.timedelta(
            seconds=cfg.CONF.service_down_time
        )
        last_seen = sa.func.coalesce(columns.last_seen_up, columns.created_at)
        query = query.where(
            columns.disabled | columns.forced_down | (last_seen < cutoff)
        )
    return {
        service["host"]
        for service in context.session.execute(query).mappings()
        if service["disabled"] or not servicegroup.service_is_up(service)
    }


@cell_db.pick_context_manager_reader
def migrations(
    context: Any, servers: Collection[str], statuses: Collection[str]
) -> Sequence[Any]:
    """The servers' migrations with these statuses, oldest first."""
    table = models.Migration.__table__
    query = sa.select(table).where(
        table.c.deleted == 0,
        table.c.instance_uuid.in_(servers),
        table.c.status.in_(statuses),
    )
    return list(context.session.execute(query.order_by(table.c.id)))


@api_db.context_manager.reader
def aggregates(context: Any) -> Sequence[Any]:
    """Every aggregate. Nova's own call builds an ORM object for each membership."""
    run = context.session.execute
    hosts, metadata = defaultdict(list), defaultdict[int, dict[str, str]](dict)
    members = api_models.AggregateHost.__table__.c["aggregate_id", "host"]
    for aggregate, host in run(sa.select(*members)):
        hosts[aggregate].append(host)
    properties = api_models.AggregateMetadata.__table__.c[
        "aggregate_id", "key", "value"
    ]
    for aggregate, key, value in run(sa.select(*properties)):
        metadata[aggregate][key] = value
    rows = [
        {**row, "hosts": hosts[row["id"]], "metadetails": metadata[row["id"]]}
        for row in run(sa.select(api_models.Aggregate.__table__)).mappings()
    ]
    return as_objects(context, objects.Aggregate, rows)


@api_db.context_manager.reader
def have_cells(context: Any, servers: Collection[str]) -> set[str]:
    """The servers, among these, that have been given a cell."""
    return set(context.session.scalars(_WITH_CELLS, {"given": list(servers)}))


@api_db.context_manager.reader
def existing_servers(context: Any, servers: Collection[str]) -> set[str]:
    """The servers, among these, that have not been archived."""
    column = _MAPPINGS.c.instance_uuid
    return set(context.session.scalars(sa.select(column).where(column.in_(servers))))


@api_db.context_manager.reader
def existing_groups(context: Any, groups: Collection[str]) -> set[str]:
    column = api_models.InstanceGroup.uuid
    return set(context.session.scalars(sa.select(column).where(column.in_(groups))))


@api_db.context_manager.reader
def servers_mentioning(context: Any, project: str, server: str) -> set[str]:
    """The project's other servers whose stored requests have this UUID anywhere."""
    specs = api_models.RequestSpec.__table__.c
    # A hint may give a UUID in any case, and with any hyphens or underscores.
    text = sa.func.replace(sa.func.replace(sa.func.lower(specs.spec), "-", ""), "_", "")
    query = sa.select(specs.instance_uuid).where(
        _MAPPINGS.c.project_id == project,
        _MAPPINGS.c.instance_uuid == specs.instance_uuid,
        specs.instance_uuid != server,
        # Few requests pass this cheap test, and only those are rewritten for the next.
        specs.spec.ilike("%different%"),
        text.like(f"%{uuid.UUID(server).hex}%"),
    )
    return set(context.session.scalars(query))


@api_db.context_manager.reader
def hosts_by_cell(context: Any) -> dict[str, list[str]]:
    """The names of the mapped hosts, by their cell's UUID."""
    cells, mappings = api_models.CellMapping, api_models.HostMapping
    query = sa.select(cells.uuid, mappings.host).where(mappings.cell_id == cells.id)
    hosts = defaultdict(list)
    for cell, host in context.session.execute(query):
        hosts[cell].append(host)
    return dict(hosts)
