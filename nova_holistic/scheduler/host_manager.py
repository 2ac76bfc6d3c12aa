"""Nova's host manager, without the parts whose cost grows with the cloud."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from types import SimpleNamespace
from typing import Any

from nova import context as nova_context
from nova import objects
from oslo_log import log as logging

from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.compat.nova_internals import HookedHostManager, as_objects
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.shadow.stock_hosts import StockHosts

LOG = logging.getLogger(__name__)


class HostManager(HookedHostManager):
    """Reads only the hosts asked for, and their instances only if a filter looks.

    It keeps no cache of instances. Nova's has a server on its old host for a while
    after a live migration.
    """

    #: Once the cloud counts as large, the index is refreshed in the background.
    is_large = False
    #: The manager sets it. In a small cloud, only the requests that use it refresh it.
    index: HostIndex

    def __init__(self) -> None:
        #: Rises with each change to an aggregate.
        self.aggregates_version = 0
        self._aggregates_lock = threading.Lock()
        #: Nova decides with this one in shadow mode. It is told all that this is told.
        self.stock = StockHosts()
        super().__init__()

    def refresh_cells_caches(self) -> None:
        super().refresh_cells_caches()
        self.stock.tell("refresh_cells_caches")

    def load_aggregates(self) -> None:
        """Only while no request is served."""
        self.stock.forget()
        self.aggs_by_id.clear()
        self.host_aggregates_map.clear()
        self.update_aggregates(database.aggregates(nova_context.get_admin_context()))

    def update_aggregates(self, aggregates: Any) -> None:
        is_many = isinstance(aggregates, list | objects.AggregateList)
        with self._aggregates_lock:
            for aggregate in aggregates if is_many else [aggregates]:
                before = self._hosts_of(aggregate)
                self.aggs_by_id[aggregate.id] = aggregate
                self._move(aggregate.id, before, set(aggregate.hosts))
            self.stock.tell("update_aggregates", aggregates)

    def delete_aggregate(self, aggregate: Any) -> None:
        with self._aggregates_lock:
            before = self._hosts_of(aggregate)
            # First, so that nothing that is kept for the new version has it.
            self.aggs_by_id.pop(aggregate.id, None)
            self._move(aggregate.id, before, set())
            self.stock.tell("delete_aggregate", aggregate)

    def _hosts_of(self, aggregate: Any) -> set[str]:
        known = self.aggs_by_id.get(aggregate.id)
        return set(known.hosts) if known else set()

    def _move(self, aggregate: int, before: set[str], after: set[str]) -> None:
        # New sets, since a request may be going through the old ones.
        of_host = self.host_aggregates_map
        for host in before ^ after:
            ids = of_host[host]
            of_host[host] = ids | {aggregate} if host in after else ids - {aggregate}
        self.aggregates_version += 1

    def update_instance_info(self, *args: Any) -> None:
        self.stock.tell("update_instance_info", *args)

    def delete_instance_info(self, *args: Any) -> None:
        self.stock.tell("delete_instance_info", *args)

    def sync_instance_info(self, *args: Any) -> None:
        self.stock.tell("sync_instance_info", *args)

    def get_host_states_by_uuids(
        self, context: Any, compute_uuids: Sequence[str] | None, spec_obj: Any
    ) -> Any:
        if compute_uuids is None and spec_obj and spec_obj.force_hosts:
            # A rebuild, for which Nova would load every host and then keep one.
            compute_uuids = [
                node.uuid
                for host in spec_obj.force_hosts
                for node in self.get_compute_nodes_by_host_or_node(context, host, None)
            ]
        states = list(
            super().get_host_states_by_uuids(context, compute_uuids, spec_obj)
        )
        by_cell = defaultdict(list)
        for state in states:
            by_cell[state.cell_uuid].append(state)
        for cell, its_states in by_cell.items():
            mapping = self.cells.get(cell) or spec_obj.requested_destination.cell
            cell_instances = _CellInstances(
                context, mapping, {state.host for state in its_states}
            )
            for state in its_states:
                state.instances = _Instances(cell_instances, state.host)
        return iter(states)

    def read_nodes(
        self, context: Any, cells: Sequence[Any], uuids: Sequence[str]
    ) -> tuple[dict[str, Sequence[Any]], dict[str, Any]]:
        """Compute nodes by cell, and their services by host."""
        table = self.index.labels.table
        if all(uuid in table.row_of for uuid in uuids):
            # So that a cell which is down delays only the requests that need it.
            codes = {table.cells[table.row_of[uuid]] for uuid in uuids}
            cells = [
                cell
                for cell in cells
                if self.index.cell_code(cell.uuid) in codes
                # In a small cloud the index may not have seen a node change cells.
                or not (self.is_large or self.index.is_unresponsive(cell.uuid))
            ]
        answers = nova_context.scatter_gather_cells(
            context, cells, nova_context.CELL_TIMEOUT, _read_nodes, uuids
        )
        nodes, services = {}, {}
        for cell, answer in answers.items():
            if nova_context.is_cell_failure_sentinel(answer):
                LOG.warning("Cannot read the hosts of cell %s", cell)
                self.index.mark_unresponsive(cell, answer)
                continue
            rows, nodes[cell], its_services = answer
            services.update({service.host: service for service in its_services})
            if self.is_large:
                self.index.observe(cell, rows)
        return nodes, services


def _read_nodes(context: Any, uuids: Sequence[str]) -> tuple[Any, Any, Any]:
    nodes, services = database.nodes_with_services(context, uuids)
    return (
        [SimpleNamespace(**node) for node in nodes],
        as_objects(context, objects.ComputeNode, nodes),
        as_objects(context, objects.Service, services),
    )


class _CellInstances:
    """The instances on some hosts of one cell, read when the first is asked for."""

    def __init__(self, context: Any, cell: Any, hosts: Collection[str]) -> None:
        self._context = context
        self._cell = cell
        self._hosts = hosts
        # Not a cached_property, whose one lock would make all requests take turns.
        self._instances: dict[str, dict[str, Any]] | None = None

    def on(self, host: str) -> dict[str, Any]:
        """By UUID, with None for an object that is yet to be made."""
        if self._instances is None:
            with nova_context.target_cell(self._context, self._cell) as self._context:
                read = objects.InstanceList.get_uuids_by_hosts
                found = read(self._context, list(self._hosts))
            self._instances = {h: dict.fromkeys(found.get(h, ())) for h in self._hosts}
        return self._instances[host]

    def stub(self, uuid: str) -> Any:
        return objects.Instance(self._context, uuid=uuid)


class _Instances(MutableMapping[str, Any]):
    """A host's instances by UUID. Few filters ask, and fewer look past the keys."""

    def __init__(self, cell_instances: _CellInstances, host: str) -> None:
        self._cell_instances = cell_instances
        self._host = host

    @property
    def _instances(self) -> dict[str, Any]:
        return self._cell_instances.on(self._host)

    def __getitem__(self, uuid: str) -> Any:
        if self._instances[uuid] is None:
            self._instances[uuid] = self._cell_instances.stub(uuid)
        return self._instances[uuid]

    def __contains__(self, uuid: object) -> bool:
        return uuid in self._instances

    def __setitem__(self, uuid: str, instance: Any) -> None:
        self._instances[uuid] = instance

    def __delitem__(self, uuid: str) -> None:
        del self._instances[uuid]

    def __iter__(self) -> Iterator[str]:
        return iter(self._instances)

    def __len__(self) -> int:
        return len(self._instances)
