"""The compute hosts as policies see them: from the index, or else from the cells."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nova_holistic.model.facts import Unreadable
from nova_holistic.model.hosts import BASIC
from nova_holistic.scheduler.index.table import Column
from nova_holistic.scheduler.policies import rows
from nova_holistic.scheduler.worker import Worker


class _Node(NamedTuple):
    uuid: str
    cell: str
    #: The node's total of each basic resource class.
    totals: Sequence[float]


class HostFinder:
    """Reads hosts, and queries cells. A cell that fails is not asked again."""

    def __init__(self, worker: Worker, context: Any) -> None:
        self._placement, self._context = worker.placement, context
        self._locator = worker.locator(context)
        hosts = worker.host_manager
        self._index: Any = hosts.index if hosts.is_large else None
        index = self._index
        self.cells: Mapping[str, Any] = dict(worker.host_manager.cells)
        self._unresponsive = {
            cell for cell in self.cells if index and index.is_unresponsive(cell)
        }
        self._nodes: dict[str, list[_Node]] = defaultdict(list)
        self._has_read_all = False

    def ask(self, cells: Iterable[str], read: Any, *args: Any) -> dict[str, Any]:
        """Run ``read`` in these cells, and return the answers of those that respond."""
        asked = [self.cells[cell] for cell in cells if cell not in self._unresponsive]
        answers = self._locator.ask(asked, read, *args)
        self._unresponsive.update(
            cell.uuid for cell in asked if cell.uuid not in answers
        )
        return answers

    def require(self, cells: Iterable[str]) -> None:
        """Raise Unreadable if any of these cells has failed to answer."""
        if unresponsive := self._unresponsive.intersection(cells):
            raise Unreadable(f"cell {min(unresponsive)} does not answer")

    def names(self) -> Iterable[str]:
        if self._index:
            return [name for name in self._index.labels.rows_named if self.nodes(name)]
        self._read_all()
        self.require(self.cells)
        return [name for name, nodes in self._nodes.items() if nodes]

    def nodes(self, name: str) -> Sequence[_Node]:
        if not self._index:
            self._read_all()
        elif name not in self._nodes:
            self._nodes[name] = self._indexed(name)
            if not self._nodes[name]:
                # The host may be newer than the index.
                self._read([name])
        return self._nodes[name]

    def totals(self, name: str, in_full: bool) -> Mapping[str, int]:
        totals = Counter[str]()
        for node in self.nodes(name):
            if not in_full:
                totals.update(dict(zip(BASIC, map(int, node.totals), strict=True)))
                continue
            tree = self._placement.providers(self._context, f"in_tree={node.uuid}")
            for provider in tree:
                path = f"/resource_providers/{provider}/inventories"
                found = self._placement.read(self._context, path) or {}
                totals.update(
                    {
                        c: each["total"]
                        for c, each in found.get("inventories", {}).items()
                    }
                )
        return +totals

    def consumers(self, name: str) -> Iterable[str]:
        """The consumers that have an allocation on the host."""
        for node in self.nodes(name):
            path = f"/resource_providers/{node.uuid}/allocations"
            yield from (self._placement.read(self._context, path) or {}).get(
                "allocations", ()
            )

    def _indexed(self, name: str) -> list[_Node]:
        labels = self._index.labels
        table, totals = labels.table, slice(Column.TOTAL, Column.TOTAL + len(BASIC))
        return [
            _Node(table.uuids[row], cell, table.columns[totals, row].tolist())
            for row in labels.rows_named.get(name, ())
            if table.columns[Column.IS_LIVE, row]
            for cell in self.cells
            if self._index.cell_code(cell) == table.cells[row]
        ]

    def _read_all(self) -> None:
        if not self._has_read_all:
            self._has_read_all = True
            self._read(None)

    def _read(self, names: Collection[str] | None) -> None:
        for cell, found in self.ask(self.cells, rows.nodes, names).items():
            for name, uuid, *totals in found:
                self._nodes[name].append(_Node(uuid, cell, totals))
