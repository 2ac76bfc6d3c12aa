"""Reads of many rows, for which Nova's own calls would build an object for each."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models


@api_db.context_manager.reader
def request_specs(context: Any, servers: Collection[str]) -> dict[str, Any]:
    """Each server's stored RequestSpec, as the primitive that Nova saved."""
    table = api_models.RequestSpec.__table__
    query = sa.select(table.c.instance_uuid, table.c.spec).where(
        table.c.instance_uuid.in_(servers)
    )
    return {server: json.loads(spec) for server, spec in context.session.execute(query)}


@cell_db.pick_context_manager_reader
def servers_with_shares(context: Any, servers: Collection[str]) -> set[str]:
    column = models.ShareMapping.__table__.c.instance_uuid
    return set(context.session.scalars(sa.select(column).where(column.in_(servers))))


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
