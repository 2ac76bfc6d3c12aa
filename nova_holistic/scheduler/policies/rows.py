"""The queries of Nova's databases that policies need."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from nova.compute import vm_states
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models

from nova_holistic.model.facts import Key

_INSTANCES = models.Instance.__table__
_EXTRAS = models.InstanceExtra.__table__
_NODES = models.ComputeNode.__table__
_BUILDS = api_models.BuildRequest.__table__
_GIVEN = sa.bindparam("given", expanding=True, type_=sa.String)

_SERVERS = sa.select(
    *_INSTANCES.c[
        *("uuid", "display_name", "host", "vm_state", "project_id", "user_id"),
        *("image_ref", "vcpus", "memory_mb"),
    ]
).where(_INSTANCES.c.deleted == 0, _INSTANCES.c.hidden.is_not(True))
_COLUMNS = {
    Key.ID: _INSTANCES.c.uuid,
    Key.HOST: _INSTANCES.c.host,
    Key.USER: _INSTANCES.c.user_id,
    Key.PROJECT: _INSTANCES.c.project_id,
    Key.IMAGE: _INSTANCES.c.image_ref,
}
_SERVERS_BY = {key: _SERVERS.where(c.in_(_GIVEN)) for key, c in _COLUMNS.items()}
# A union, since a database would use no index for one query with OR.
_UNSETTLED = sa.union_all(
    _SERVERS.where(_INSTANCES.c.task_state > ""),
    _SERVERS.where(
        _INSTANCES.c.host.is_(None), _INSTANCES.c.vm_state == vm_states.BUILDING
    ),
)
_MIGRATIONS = models.Migration.__table__
_UNCONFIRMED = sa.select(_MIGRATIONS.c.instance_uuid).where(
    _MIGRATIONS.c.deleted == 0,
    _MIGRATIONS.c.source_compute.in_(_GIVEN),
    _MIGRATIONS.c.status.in_(("finished", "confirming")),
)
_BOOTS = sa.select(*_BUILDS.c["instance_uuid", "project_id"])


@cell_db.pick_context_manager_reader
def servers(
    context: Any, key: Key | None, values: Collection[str], project: str | None = None
) -> Sequence[Any]:
    """The servers with these values of the key.

    By host, this includes those that have left it in a move that may yet be reverted.
    """
    run, given = context.session.execute, {"given": list(values)}
    query = _SERVERS_BY[key] if key else _SERVERS
    if project:
        query = query.where(_INSTANCES.c.project_id == project)
    found = list(run(query, given))
    if key is Key.HOST and (left := list(run(_UNCONFIRMED, given).scalars())):
        found += run(_SERVERS_BY[Key.ID], {"given": left})
    return found


@cell_db.pick_context_manager_reader
def unsettled(context: Any) -> Sequence[Any]:
    """The servers that may have a claim on a host other than that of their row."""
    return list(context.session.execute(_UNSETTLED))


@cell_db.pick_context_manager_reader
def flavors(context: Any, uuids: Collection[str]) -> dict[str, str]:
    """Each server's own copy of its flavor, as JSON."""
    query = sa.select(*_EXTRAS.c["instance_uuid", "flavor"])
    found = context.session.execute(query.where(_EXTRAS.c.instance_uuid.in_(uuids)))
    return dict(found.all())


@cell_db.pick_context_manager_reader
def nodes(context: Any, hosts: Collection[str] | None) -> Sequence[Any]:
    query = sa.select(*_NODES.c["host", "uuid", "vcpus", "memory_mb", "local_gb"])
    query = query.where(_NODES.c.deleted == 0)
    if hosts is not None:
        query = query.where(_NODES.c.host.in_(hosts))
    return list(context.session.execute(query))


@api_db.context_manager.reader
def boots(context: Any) -> dict[str, str]:
    """The project of each server that is in no cell yet."""
    return dict(context.session.execute(_BOOTS).all())


@api_db.context_manager.reader
def memberships(context: Any, key: Key, values: Collection[str]) -> dict[str, str]:
    """The group of each server, by the ids of the servers or of the groups."""
    member, group = api_models.InstanceGroupMember, api_models.InstanceGroup
    column = group.uuid if key is Key.GROUP else member.instance_uuid
    query = sa.select(member.instance_uuid, group.uuid)
    query = query.where(member.group_id == group.id, column.in_(values))
    return dict(context.session.execute(query).all())
