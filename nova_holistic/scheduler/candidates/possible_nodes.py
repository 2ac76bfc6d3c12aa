"""What Nova's own filters will say of each node, as far as the index can tell."""

from collections.abc import Collection
from typing import Any

import numpy as np
from nova.scheduler.filters import (
    affinity_filter,
    aggregate_image_properties_isolation,
    aggregate_instance_extra_specs,
    aggregate_multitenancy_isolation,
    compute_filter,
    numa_topology_filter,
    pci_passthrough_filter,
    type_filter,
)

from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.index.table import Column
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.shortlist.arrays import UNLIMITED, Integers, Mask

#: These look at nothing of a host but its aggregates.
_AGGREGATE_FILTERS = (
    aggregate_image_properties_isolation.AggregateImagePropertiesIsolation,
    aggregate_instance_extra_specs.AggregateInstanceExtraSpecsFilter,
    aggregate_multitenancy_isolation.AggregateMultiTenancyIsolation,
    type_filter.AggregateTypeAffinityFilter,
)


class PossibleNodes:
    """For one kind of server. Once the index has caught up, it rules out no more than
    Nova would, so a request may be refused on it.
    """

    def __init__(
        self,
        index: HostIndex,
        filtered: FilteredHosts,
        state: NovaState,
        tree: str | None,
    ) -> None:
        """``tree`` is the one root provider that the query is limited to, if any."""
        self._index, self._filtered, self._tree = index, filtered, tree
        self._filters = {type(f): f for f in filtered.host_manager.enabled_filters}
        self._only_hosts = self._beside(state)
        #: Set once a host has been turned down. Until then it would waste time.
        self.filters_aggregates = False
        self._aggregate_masks: dict[NodeAggregates, Mask] = {}

    @property
    def home_cell(self) -> int | None:
        """The cell of a server that moves."""
        destination = self._filtered.destination
        if destination and "cell" in destination and destination.cell:
            return self._index.cell_code(destination.cell.uuid)
        return None

    def room(self, labels: NodeAggregates) -> Integers:
        """The most servers that the filters may let onto each node."""
        table, spec = labels.table, self._filtered.spec
        room = UNLIMITED * self._mask(labels)
        bounds = []
        if numa_topology_filter.NUMATopologyFilter in self._filters:
            bounds.append(table.numa.room(spec, table.pci.cells(spec)))
        if pci_passthrough_filter.PciPassthroughFilter in self._filters:
            bounds.append(table.pci.room(spec))
        for most in bounds:
            if most is not None:
                np.minimum(room, most, out=room)
        return room

    def _mask(self, labels: NodeAggregates) -> Mask:
        table, spec = labels.table, self._filtered.spec
        cells = [cell.uuid for cell in self._filtered.cells]
        mask: Mask = self._index.answering(cells, table) & (
            table.columns[Column.IS_LIVE] > 0
        )
        if compute_filter.ComputeFilter in self._filters:
            mask &= self._index.up_and_enabled(len(table))
        if self._tree:
            mask &= np.arange(len(table)) == table.row_of.get(self._tree, -1)
        asked = self._filtered.destination
        if asked and "host" in asked and asked.host:
            mask &= table.hosts.hosts_in([asked.host])
        if spec.ignore_hosts:
            mask &= ~table.hosts.hosts_in(spec.ignore_hosts)
        if self._only_hosts is not None:
            mask &= table.hosts.hosts_in(self._only_hosts)
        if self.filters_aggregates and self._filters.keys() & _AGGREGATE_FILTERS:
            if labels not in self._aggregate_masks:
                self._aggregate_masks[labels] = labels.passing(self._passes_aggregates)
            mask &= self._aggregate_masks[labels]
        return mask

    def _passes_aggregates(self, sample: Any) -> bool:
        return all(
            self._filters[each].host_passes(sample, self._filtered.spec)
            for each in _AGGREGATE_FILTERS
            if each in self._filters
        )

    def _beside(self, state: NovaState) -> Collection[str] | None:
        """The only hosts that Nova's ``same_host`` hint could accept."""
        if affinity_filter.SameHostFilter not in self._filters:
            return None
        if not (
            targets := (self._filtered.spec.scheduler_hints or {}).get("same_host")
        ):
            return None
        servers = state.locate(targets).values()
        ends = ((s.host, s.destination, s.evacuated_from) for s in servers)
        return {host for hosts in ends for host in hosts if host}
