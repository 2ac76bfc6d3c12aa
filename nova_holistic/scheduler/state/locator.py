"""Where servers are, or are going, read afresh from Nova and Placement."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from oslo_utils import timeutils

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.model.leaks import EVACUATION, UNFINISHED
from nova_holistic.scheduler.compat import database
from nova_holistic.store.alternates import LIFETIME

_COLD = ("migration", "resize")


class Departure(NamedTuple):
    """How a server that is about to be moved leaves its host, if it has one."""

    source: str | None = None
    is_evacuation: bool = False
    #: As ``ServerLocation.resize``.
    resize: str | None = None


class ServerLocator:
    """Keeps nothing between calls."""

    def __init__(
        self, context: Any, placement: Any, servicegroup: Any, cells: Iterable[Any]
    ) -> None:
        self._servicegroup = servicegroup
        self._context = context.elevated()
        self._placement = placement
        self._cells = list(cells)

    def has_booted(self, server: str) -> bool:
        """Whether scheduling it is a move: only the first decision gives it a cell."""
        return bool(self.booted([server]))

    def booted(self, servers: Collection[str]) -> set[str]:
        return set(database.have_cells(self._context, list(servers)))

    def cells_of(self, servers: Collection[str]) -> dict[str, Any]:
        mappings = self._mappings(servers)
        return {m.instance_uuid: m.cell_mapping for m in mappings if m.cell_mapping}

    def read(self, cell: Any, read: Callable[..., Any], *args: Any) -> Any:
        """Call ``read`` with a context for the cell. None if it gives no answer."""
        return self.ask([cell], read, *args).get(cell.uuid)

    def departure(self, server: str) -> Departure:
        """From its cell alone: Placement may be down, or hold a leaked claim for it."""
        cell = self.cells_of([server]).get(server)
        rows = cell and self.read(cell, _read_cell, [server])
        instance, migration = (rows or {}).get(server, (None, None))
        if not (migration and instance.host):
            return Departure(instance.host if instance else None)
        if migration.migration_type == EVACUATION:
            return Departure(instance.host, instance.host == migration.source_compute)
        return Departure(_source(instance, migration), resize=_resize(migration))

    def of_project(
        self, project: str, besides: Collection[str]
    ) -> dict[str, ServerLocation]:
        mappings = objects.InstanceMappingList.get_by_project_id(self._context, project)
        live = {m.instance_uuid for m in mappings if not m.queued_for_delete}
        return self.locate(live.difference(besides))

    def locate(self, servers: Collection[str]) -> dict[str, ServerLocation]:
        found = dict.fromkeys(servers, ServerLocation(ServerState.GONE))
        mappings = []
        for mapping in self._mappings(servers):
            if not (mapping.cell_mapping and mapping.cell_mapping.is_cell0()):
                mappings.append(mapping)
            elif not mapping.queued_for_delete:
                found[mapping.instance_uuid] = ServerLocation(
                    ServerState.GONE, mapping.project_id
                )
        mapped = [mapping for mapping in mappings if mapping.cell_mapping]
        cells = {m.cell_mapping.uuid: m.cell_mapping for m in mapped}.values()
        uuids = [mapping.instance_uuid for mapping in mapped]
        rows = self.ask(cells, _read_cell, uuids)

        unsettled = {}
        for mapping in mappings:
            uuid, project = mapping.instance_uuid, mapping.project_id
            if not mapping.cell_mapping:
                unsettled[uuid] = (project, None, None)
            elif (cell := rows.get(mapping.cell_mapping.uuid)) is None:
                if not mapping.queued_for_delete:
                    found[uuid] = ServerLocation(ServerState.UNKNOWN, project)
            elif uuid in cell:
                instance, migration = cell[uuid]
                if instance.host and instance.launched_at and not migration:
                    found[uuid] = ServerLocation(
                        ServerState.PLACED, project, instance.host
                    )
                else:
                    unsettled[uuid] = (project, instance, migration)

        # One call each, so Placement is asked only where the cell cannot tell.
        claims = self._claimed_hosts(unsettled)
        for uuid, (project, instance, migration) in unsettled.items():
            claimed = claims[uuid]
            if claimed is None:
                found[uuid] = ServerLocation(ServerState.UNKNOWN, project)
            elif migration and instance.host:
                moving = self._moving(project, instance, migration, claimed)
                found[uuid] = dataclasses.replace(moving, resize=_resize(migration))
            elif claimed:
                found[uuid] = _on_any(
                    sorted(claimed),
                    project,
                    is_tentative=not instance
                    or instance.vm_state != vm_states.BUILDING,
                    is_building=not instance or _is_building(instance),
                )
            else:
                found[uuid] = self._unclaimed(uuid, project, instance)
        return found

    def any_finished(self, servers: Collection[str]) -> bool:
        """Whether the build or resize of one of these can no longer change host.

        It is for polling, so it makes no call to Placement where it can avoid one.
        """
        cells = self.cells_of(servers)
        if len(cells) < len(servers):
            found = self.locate(set(servers) - cells.keys()).values()
            if not all(s.is_building or s.state is ServerState.WAITING for s in found):
                return True
        distinct = {cell.uuid: cell for cell in cells.values()}.values()
        rows = self.ask(distinct, _read_cell, list(cells))
        for uuid, cell in cells.items():
            instance, migration = rows.get(cell.uuid, {}).get(uuid, (None, None))
            if not (instance and (_is_building(instance) or _resize(migration))):
                return True
        return False

    def are_deleted(self, servers: Collection[str]) -> bool:
        return all(mapping.queued_for_delete for mapping in self._mappings(servers))

    def is_up(self, host: str) -> bool:
        try:
            # Its own cell alone, so that a cell which is down costs no time.
            cell = objects.HostMapping.get_by_host(self._context, host).cell_mapping
        except exception.HostMappingNotFound:
            return False
        service = self.read(cell, objects.Service.get_by_compute_host, host)
        return bool(service and self._servicegroup.service_is_up(service))

    def down_or_disabled_hosts(self) -> frozenset[str]:
        """The hosts that are down or disabled."""
        cells = self.ask(
            self._cells, database.down_or_disabled_hosts, self._servicegroup
        )
        return frozenset().union(*cells.values())

    def _mappings(self, servers: Collection[str]) -> Any:
        if not servers:
            return []
        return objects.InstanceMappingList.get_by_instance_uuids(
            self._context, list(servers)
        )

    def ask(self, cells: Iterable[Any], read: Any, *args: Any) -> dict[str, Any]:
        """The answers of the cells that give one."""
        answers = nova_context.scatter_gather_cells(
            self._context, list(cells), nova_context.CELL_TIMEOUT, read, *args
        )
        return {
            cell: answer
            for cell, answer in answers.items()
            if not nova_context.is_cell_failure_sentinel(answer)
        }

    def _claimed_hosts(self, servers: Iterable[str]) -> dict[str, set[str] | None]:
        """The hosts of each server's allocation; None if they cannot be named."""
        read = self._placement.get_allocs_for_consumer
        providers = {uuid: read(self._context, uuid)["allocations"] for uuid in servers}
        wanted = list({provider for each in providers.values() for provider in each})
        nodes = objects.ComputeNodeList.get_all_by_uuids
        cells = self.ask(self._cells, nodes, wanted) if wanted else {}
        # Child and sharing providers match no node, and so drop out.
        hosts = {node.uuid: node.host for cell in cells.values() for node in cell}
        return {
            uuid: ({hosts[p] for p in each if p in hosts} or None) if each else set()
            for uuid, each in providers.items()
        }

    def _moving(
        self, project: str, instance: Any, migration: Any, claimed: set[str]
    ) -> ServerLocation:
        if migration.migration_type == EVACUATION:
            return self._evacuating(project, instance, migration, claimed)
        source = _source(instance, migration)
        # The source's allocation is under the migration's UUID, so it is not here.
        return _on_any([source, *sorted(claimed - {source})], project)

    def _evacuating(
        self, project: str, instance: Any, migration: Any, claimed: set[str]
    ) -> ServerLocation:
        """An evacuation counts at its destination alone, once it has one."""
        source = migration.source_compute
        if instance.host != source:
            # It has arrived, or a later evacuation has overtaken this record.
            return ServerLocation(ServerState.PLACED, project, instance.host)
        if migration.dest_compute in claimed - {source}:
            return ServerLocation(
                ServerState.PLACED, project, migration.dest_compute, None, source
            )
        ends = claimed - {source}
        if ends:
            # The sources of earlier evacuations stay claimed until they restart.
            filters = {"instance_uuid": instance.uuid, "status": "done"}
            read = objects.MigrationList.get_by_filters
            for earlier in self.ask(self._cells, read, filters).values():
                ends -= {each.source_compute for each in earlier}
        return _on_any(
            sorted(ends) or [source],
            project,
            evacuated_from=source,
            is_tentative=bool(ends),
        )

    def _unclaimed(self, uuid: str, project: str, instance: Any) -> ServerLocation:
        if instance:
            failed = instance.vm_state == vm_states.ERROR and not instance.launched_at
            state = ServerState.GONE if failed else ServerState.HOSTLESS
            return ServerLocation(state, project, is_building=_is_building(instance))
        try:
            objects.BuildRequest.get_by_instance_uuid(self._context, uuid)
        except exception.BuildRequestNotFound:
            # Since its mapping was read, it may have got a cell and lost its host.
            if self.has_booted(uuid):
                return self.locate([uuid])[uuid]
            return ServerLocation(ServerState.GONE, project)
        return ServerLocation(ServerState.WAITING, project)


def _is_building(instance: Any) -> bool:
    return instance.vm_state == vm_states.BUILDING and _is_recent(instance)


def _source(instance: Any, migration: Any) -> str:
    is_under_way = instance.task_state or instance.vm_state == vm_states.RESIZED
    source: str = (is_under_way and migration.source_compute) or instance.host
    return source


def _resize(migration: Any) -> str | None:
    """Its UUID, if it is one that the conductor may still give another destination."""
    is_cold = migration and migration.migration_type in _COLD
    if is_cold and migration.status == "pre-migrating" and _is_recent(migration):
        return str(migration.uuid)
    return None


def _is_recent(row: Any) -> bool:
    return not timeutils.is_older_than(row.created_at, LIFETIME.total_seconds())


def _on_any(hosts: list[str], project: str, **fields: Any) -> ServerLocation:
    """A server that may end on any of the hosts.

    A retried move keeps what a killed worker claimed, and so has a spare end.
    """
    if len(hosts) > 2:
        return ServerLocation(ServerState.UNKNOWN, project, **fields)
    destination = hosts[1] if len(hosts) == 2 else None
    return ServerLocation(ServerState.PLACED, project, hosts[0], destination, **fields)


def _read_cell(context: Any, uuids: list[str]) -> dict[str, tuple[Any, Any]]:
    """Each undeleted instance, with its latest unfinished migration or None."""
    # Migrations first: one that ends between the reads has updated the instance.
    latest = {
        m.instance_uuid: m for m in database.migrations(context, uuids, UNFINISHED)
    }
    filters = {"uuid": uuids, "deleted": False, "soft_deleted": True}
    read = objects.InstanceList.get_by_filters
    instances = read(context, filters, expected_attrs=[])
    if missing := (latest.keys() & uuids) - {each.uuid for each in instances}:
        # A cross-cell resize hides one copy as it moves the mapping to the other.
        filters |= {"uuid": list(missing), "hidden": True}
        instances = [*instances, *read(context, filters, expected_attrs=[])]
    for each in instances:
        # A revert is on record as done before the server is back on its source.
        if each.task_state == task_states.RESIZE_REVERTING and each.uuid not in latest:
            filters = {"instance_uuid": each.uuid, "status": "reverted"}
            reverted = objects.MigrationList.get_by_filters(context, filters)
            latest[each.uuid] = max(reverted, key=lambda m: m.id, default=None)
    return {each.uuid: (each, latest.get(each.uuid)) for each in instances}
