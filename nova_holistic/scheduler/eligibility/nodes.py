"""The compute nodes, grouped so that most filters need to see only a few of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from nova import context as nova_context
from nova import objects
from oslo_config import cfg

from nova_holistic.scheduler.compat import bulk_reads
from nova_holistic.wire import RequestError

#: The HostStates that are read, and held in memory, at one time.
_PAGE = 1000


class NodeProfile(NamedTuple):
    """Nodes of one cell that have the same aggregates and the same hypervisor."""

    #: The database row and the HostState of one of them.
    node: Any
    state: Any
    uuids: frozenset[str]


class ComputeNodes:
    """One reading of every cell's nodes."""

    def __init__(self, host_manager: Any, context: Any) -> None:
        self._host_manager = host_manager
        self._context = context
        self._cells = dict(host_manager.cells)
        answers = nova_context.scatter_gather_cells(
            context,
            list(self._cells.values()),
            nova_context.CELL_TIMEOUT,
            bulk_reads.node_descriptions,
        )
        self._rows = {
            cell: rows
            for cell, rows in answers.items()
            if not nova_context.is_cell_failure_sentinel(rows)
        }
        self._profiles: dict[str, list[NodeProfile]] = {}
        rows = [row for of_cell in self._rows.values() for row in of_cell]
        nodes_of = Counter(row.host for row in rows)
        #: By UUID, the name of the node's host, or its own if the host has several.
        self.names: dict[str, str] = {
            row.uuid: row.host if nodes_of[row.host] == 1 else row.hypervisor_hostname
            for row in rows
        }
        self.answering_cells = list(self._rows)
        self.silent_cells = [cell for cell in self._cells if cell not in self._rows]

    def describe(self, uuids: frozenset[str]) -> dict[str, list[str]]:
        """Names these nodes as ``hosts``, or the rest as ``excluded`` if fewer.

        The rest cannot be named while a cell does not answer.
        """
        if not self.silent_cells and 2 * len(uuids) > len(self.names):
            return {
                "excluded": sorted(
                    map(self.names.__getitem__, self.names.keys() - uuids)
                )
            }
        return {"hosts": sorted(map(self.names.__getitem__, uuids))}

    def profiles(self, cell: str) -> list[NodeProfile]:
        if cell not in self._profiles:
            self._profiles[cell] = self._group(cell)
        return self._profiles[cell]

    def states(self, cell: str, uuids: Sequence[str]) -> Iterator[list[Any]]:
        """Yields Nova's HostStates for these nodes, a page at a time."""
        destination = objects.Destination(cell=self._cells[cell])
        spec = objects.RequestSpec(requested_destination=destination)
        read = self._host_manager.get_host_states_by_uuids
        for first in range(0, len(uuids), _PAGE):
            # Nova logs a cell's failure, and returns no host.
            if not (
                page := list(read(self._context, uuids[first : first + _PAGE], spec))
            ):
                raise RequestError(
                    HTTPStatus.SERVICE_UNAVAILABLE, f"Cell {cell} does not answer."
                )
            yield page

    def _group(self, cell: str) -> list[NodeProfile]:
        aggregates = self._host_manager.host_aggregates_map
        isolated = set(cfg.CONF.filter_scheduler.isolated_hosts)
        alike = defaultdict(list)
        for row in self._rows[cell]:
            alike[
                frozenset(aggregates.get(row.host, ())),
                row.host in isolated,
                (row.hypervisor_type, row.hypervisor_version, row.supported_instances),
                (row.has_numa, row.has_pci),
            ].append(row)
        by_first = {rows[0].uuid: rows for rows in alike.values()}
        return [
            NodeProfile(rows[0], state, frozenset(row.uuid for row in rows))
            for page in self.states(cell, list(by_first))
            for state in page
            if (rows := by_first.get(state.uuid))
        ]
