"""Sorts the enabled filters by what they read, so that each runs as seldom as it can.

No filter is restated here. A filter that is not named in this module comes from
outside Nova, and may read anything.
"""

import bisect
import copy
from collections.abc import Callable, Sequence
from typing import Any

from nova import objects
from nova.scheduler.filters import (
    affinity_filter,
    aggregate_image_properties_isolation,
    aggregate_instance_extra_specs,
    aggregate_multitenancy_isolation,
    all_hosts_filter,
    compute_capabilities_filter,
    compute_filter,
    image_props_filter,
    io_ops_filter,
    isolated_hosts_filter,
    json_filter,
    metrics_filter,
    num_instances_filter,
    numa_topology_filter,
    pci_passthrough_filter,
    type_filter,
)

#: These judge a host's present state, or where other servers are. They are not run.
_LEFT_ASIDE = (
    compute_filter.ComputeFilter,
    affinity_filter.SameHostFilter,
    affinity_filter.DifferentHostFilter,
    affinity_filter.ServerGroupAffinityFilter,
    affinity_filter.ServerGroupAntiAffinityFilter,
)
#: These limit a counter of the HostState. The limit is reported as a capacity.
_COUNTERS = {
    num_instances_filter.NumInstancesFilter: "num_instances",
    num_instances_filter.AggregateNumInstancesFilter: "num_instances",
    io_ops_filter.IoOpsFilter: "num_io_ops",
    io_ops_filter.AggregateIoOpsFilter: "num_io_ops",
}
#: These judge room, unless the host has no such hardware at all.
_FITS = {
    numa_topology_filter.NUMATopologyFilter: "has_numa",
    pci_passthrough_filter.PciPassthroughFilter: "has_pci",
}
#: These read only what the nodes of a ``NodeProfile`` have in common.
_BY_PROFILE = (
    aggregate_image_properties_isolation.AggregateImagePropertiesIsolation,
    aggregate_instance_extra_specs.AggregateInstanceExtraSpecsFilter,
    aggregate_multitenancy_isolation.AggregateMultiTenancyIsolation,
    all_hosts_filter.AllHostsFilter,
    image_props_filter.ImagePropertiesFilter,
    isolated_hosts_filter.IsolatedHostsFilter,
    type_filter.AggregateTypeAffinityFilter,
)
#: These read more of a node, but only for the requests that pass this test.
_BY_NODE: dict[type, Callable[[Any], bool]] = {
    compute_capabilities_filter.ComputeCapabilitiesFilter: lambda spec: any(
        ":" not in key or key.startswith("capabilities:")
        for key in spec.flavor.extra_specs
    ),
    json_filter.JsonFilter: lambda spec: "query" in spec.scheduler_hints,
    affinity_filter.SimpleCIDRAffinityFilter: lambda spec: (
        "build_near_host_ip" in spec.scheduler_hints
    ),
    metrics_filter.MetricsFilter: lambda spec: True,
}
_NOT_BY_NODE = {*_LEFT_ASIDE, *_COUNTERS, *_FITS, *_BY_PROFILE}
#: A limit this high is reported as no limit.
_UNLIMITED = 2**24


class SortedFilters:
    """The enabled filters. Types are matched exactly: a subclass may read more."""

    def __init__(self, enabled: Sequence[Any]) -> None:
        self._enabled = enabled
        self.has_out_of_tree = any(
            type(each) not in {*_NOT_BY_NODE, *_BY_NODE} for each in enabled
        )
        self.has_capacities = any(type(each) in _COUNTERS for each in enabled)

    def for_profile(self, node: Any) -> list[Any]:
        """The filters to run on one node in place of all that have its profile."""
        return [
            each
            for each in self._enabled
            if type(each) in _BY_PROFILE
            or (type(each) in _FITS and not getattr(node, _FITS[type(each)]))
        ]

    def for_each_node(self, spec: Any) -> list[Any]:
        """The filters that have to see every node for this request."""
        return [
            each
            for each in self._enabled
            if type(each) not in _NOT_BY_NODE
            and (type(each) not in _BY_NODE or _BY_NODE[type(each)](spec))
        ]

    def for_fit(self) -> list[Any]:
        """The filters that judge NUMA and PCI fit."""
        return [each for each in self._enabled if type(each) in _FITS]

    def capacity(self, state: Any, counter: str) -> int | None:
        """The lowest value of a HostState's counter at which a filter refuses it."""
        filters = [f for f in self._enabled if _COUNTERS.get(type(f)) == counter]
        state, spec = copy.copy(state), objects.RequestSpec()

        def is_refused(count: int) -> bool:
            setattr(state, counter, count)
            return not all(each.host_passes(state, spec) for each in filters)

        if not is_refused(_UNLIMITED):
            return None
        return bisect.bisect_left(range(_UNLIMITED), True, key=is_refused)


def passing(filters: Sequence[Any], states: Sequence[Any], spec: Any) -> list[Any]:
    """The states that pass all these filters.

    Placement has offered no candidate, so each state gets one that claims nothing.
    """
    for state in states:
        state.allocation_candidates = [{"allocations": {}, "mappings": {}}]
    passed = list(states)
    for each in filters:
        # A filter returns None to stop the request.
        passed = list(each.filter_all(passed, spec) or ()) if passed else []
    return passed
