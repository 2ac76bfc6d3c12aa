"""What Placement and Nova's filters say of the hosts, for one kind of server."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from nova import objects
from nova.scheduler.filters import affinity_filter

from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Option
from nova_holistic.scheduler.nova_internals import Candidates
from nova_holistic.scheduler.topology import Topology

# These judge by the request's snapshot of the group, and would hide the policy's
# part in a refusal. The group_policy constraint does their work from fresh rows.
_REPLACED_FILTERS = (
    affinity_filter.ServerGroupAffinityFilter,
    affinity_filter.ServerGroupAntiAffinityFilter,
)


class Survey:
    def __init__(
        self,
        host_manager: Any,
        context: Any,
        spec: Any,
        servers: Sequence[str],
        candidates: Candidates,
        topology: Topology,
    ) -> None:
        self.spec = spec
        self.servers = servers
        self.candidates = candidates
        self.host_manager = copy.copy(host_manager)
        self.host_manager.enabled_filters = [
            each
            for each in host_manager.enabled_filters
            if type(each) not in _REPLACED_FILTERS
        ]

        self.states: dict[Host, Any] = {}
        self.options: dict[Host, list[Option]] = {}
        self.allocations: dict[Option, dict[str, Any]] = {}
        # Hosts come out of a set; sorted, the same cloud gives the same model.
        for state in sorted(self._filter(context), key=lambda s: (s.host, s.nodename)):
            host = topology.host(state.host, state.uuid, state.cell_uuid)
            self.states[host] = state
            self.options[host] = list(self._options(host, state))

    def _filter(self, context: Any) -> list[Any]:
        providers = list(self.candidates.summaries)
        states = list(
            self.host_manager.get_host_states_by_uuids(
                context.elevated(), providers, self.spec
            )
        )
        for state in states:
            offered = self.candidates.by_provider.get(state.uuid, ())
            state.allocation_candidates = list(offered)
        return list(self.host_manager.get_filtered_hosts(states, self.spec, 0) or ())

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

    @cached_property
    def inventories(self) -> dict[Resource, Inventory]:
        return {
            Resource(provider, resource_class): Inventory(
                each["capacity"], each["used"]
            )
            for provider, summary in self.candidates.summaries.items()
            for resource_class, each in summary["resources"].items()
        }

    @cached_property
    def scratch_spec(self) -> Any:
        """A copy for trials, since consuming a host writes on the spec."""
        return self.spec.obj_clone()

    def selection(self, option: Option) -> Any:
        return objects.Selection.from_host_state(
            self.states[option.host], self.allocations[option], self.candidates.version
        )
