"""What Placement and Nova's filters say of the hosts, for one kind of server."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nova import objects
from nova.scheduler.filters import affinity_filter
from nova.scheduler.weights import affinity

from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Option
from nova_holistic.scheduler.bandwidth import request_groups
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.placement.client import inventories_of
from nova_holistic.scheduler.state.topology import AggregateTopology

# These judge by the request's snapshot of the group, and would hide the policy's
# part in a refusal. The group_policy constraint does their work from fresh rows.
_REPLACED_FILTERS = (
    affinity_filter.ServerGroupAffinityFilter,
    affinity_filter.ServerGroupAntiAffinityFilter,
)


class FilteredHosts:
    """The hosts that have passed, with their options. It is empty until ``add``."""

    def __init__(
        self,
        host_manager: Any,
        spec: Any,
        servers: Sequence[str],
        topology: AggregateTopology,
    ) -> None:
        self.spec = spec
        self.servers = servers
        self._topology = topology
        self.host_manager = copy.copy(host_manager)
        self.host_manager.enabled_filters = [
            each
            for each in host_manager.enabled_filters
            if type(each) not in _REPLACED_FILTERS
        ]
        #: Whether a host that passed might not, once servers are put on it or others.
        self.may_refuse_later = any(
            each.run_filter_for_index(1) for each in self.host_manager.enabled_filters
        )
        #: Placement's answer for the hosts that were added last.
        self.candidates = Candidates({}, {}, None)
        self.clear()

    def clear(self) -> None:
        self.states: dict[Host, Any] = {}
        self.options: dict[Host, list[Option]] = {}
        #: The states that the filters turned down, each with its candidates.
        self.rejected: list[tuple[Any, list[Any]]] = []
        self.allocations: dict[Option, dict[str, Any]] = {}
        self.inventories: dict[Resource, Inventory] = {}
        self._selections: dict[tuple[Option, tuple[str, ...]], Any] = {}

    def weigh_no_members(self) -> None:
        """Skip the weigher that reads every instance, for a group with no members."""
        self.host_manager.weighers = [
            each
            for each in self.host_manager.weighers
            if type(each) is not affinity.ServerGroupSoftAntiAffinityWeigher
        ]

    def leave_out_cells(self, is_left_out: Callable[[str], bool]) -> None:
        """``is_left_out`` is given a cell's UUID."""
        hosts = self.host_manager
        hosts.enabled_cells = [
            c for c in hosts.enabled_cells if not is_left_out(c.uuid)
        ]

    @property
    def destination(self) -> Any:
        spec = self.spec
        return spec.requested_destination if "requested_destination" in spec else None

    @property
    def cells(self) -> Sequence[Any]:
        """The cells that Nova takes hosts from, for this request."""
        asked = self.destination
        if asked and "cell" in asked and asked.cell and not asked.allow_cross_cell_move:
            return [asked.cell]
        return list(self.host_manager.enabled_cells)

    def read_states(self, context: Any, providers: Sequence[str]) -> list[Any]:
        read = self.host_manager.get_host_states_by_uuids
        return list(read(context.elevated(), providers, self.spec))

    def add(self, states: Sequence[Any], candidates: Candidates) -> list[Host]:
        """Filter some hosts, and return those that pass. Filters write on states."""
        self.candidates = candidates
        for provider, summary in candidates.summaries.items():
            for resource_class, inventory in inventories_of(summary).items():
                self.inventories[Resource(provider, resource_class)] = inventory
        for state in states:
            state.limits = dict(state.limits)
            state.allocation_candidates = list(
                candidates.by_provider.get(state.uuid, ())
            )
        offered = [state for state in states if state.allocation_candidates]
        if not offered:
            # Otherwise Nova would log that the first filter had removed every host.
            return []
        passed = set(self.host_manager.get_filtered_hosts(offered, self.spec, 0) or ())
        self.rejected += (
            (each, candidates.by_provider[each.uuid])
            for each in offered
            if each not in passed
        )
        hosts = []
        # Hosts come out of a set; sorted, the same cloud gives the same model.
        for state in sorted(passed, key=lambda s: (s.host, s.nodename)):
            host = self._topology.host(state.host, state.uuid, state.cell_uuid)
            if options := list(self._options(host, state)):
                self.states[host], self.options[host] = state, options
                hosts.append(host)
        return hosts

    def _options(self, host: Host, state: Any) -> Iterator[Option]:
        classes: set[str] = set()
        for request in state.allocation_candidates:
            uses = {
                Resource(provider, resource_class): amount
                for provider, allocation in request["allocations"].items()
                for resource_class, amount in allocation["resources"].items()
            }
            # For pinned CPUs Nova appends VCPU candidates, meant only for hosts that
            # report no PCPU. It always claims a host's first, so others must match.
            classes = classes or {resource.resource_class for resource in uses}
            if classes != {resource.resource_class for resource in uses}:
                continue
            option = Option(host, uses)
            self.allocations[option] = request
            yield option

    def selection(self, option: Option, spec: Any) -> Any:
        """``spec`` is that of the request that gets it, which has ports of its own."""
        requesters = tuple(request_groups.requesters(spec))
        if (option, requesters) not in self._selections:
            self._selections[option, requesters] = objects.Selection.from_host_state(
                self.states[option.host],
                request_groups.renamed(
                    self.allocations[option],
                    request_groups.requesters(self.spec),
                    requesters,
                ),
                self.candidates.version,
            )
        return self._selections[option, requesters]
