"""Trying servers on hosts with Nova's own filters."""

import copy
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.model.hosts import Host
from nova_holistic.model.problem import Kind, Option
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.compat import nova_internals


class FilterTrial:
    """Runs the real filters on copies of the hosts, consuming as Nova does."""

    def __init__(self, filtered_hosts: Mapping[str, FilteredHosts]) -> None:
        """``filtered_hosts`` is by the key of each kind."""
        self._filtered_hosts = filtered_hosts
        self.states: dict[Host, Any] = {}
        self._taken: list[str] = []
        self._counts: Counter[FilteredHosts] = Counter()
        self._specs: dict[FilteredHosts, Any] = {}
        self._always_passes = not any(
            each.may_refuse_later for each in filtered_hosts.values()
        )

    def admit(self, kind: Kind, option: Option) -> bool:
        if self._always_passes:
            return True
        filtered = self._filtered_hosts[kind.key]
        # Until something is consumed, the first filtering still stands.
        if fits := not self._taken or self.passes(filtered, option):
            self.consume(filtered, option)
        return fits

    def passes(self, filtered: FilteredHosts, option: Option) -> bool:
        if not filtered.may_refuse_later:
            return True
        state, spec = self._state(filtered, option), self._spec(filtered, option)
        # Past index 0, Nova leaves out the filters that consumption cannot affect.
        return bool(filtered.host_manager.get_filtered_hosts([state], spec, 1))

    def consume(self, filtered: FilteredHosts, option: Option) -> None:
        state, spec = self._state(filtered, option), self._spec(filtered, option)
        nova_internals.consume(state, spec, spec.instance_uuid)
        self._taken.append(state.host)
        self._counts[filtered] += 1

    def _state(self, filtered: FilteredHosts, option: Option) -> Any:
        original = filtered.states[option.host]
        if option.host not in self.states:
            state = self.states[option.host] = copy.copy(original)
            # The original is the host manager's own cache, shared by all requests.
            state.instances = ChainMap({}, original.instances)
            if original.pci_stats is not None and original.pci_stats.pools:
                state.pci_stats = copy.deepcopy(original.pci_stats)
        state = self.states[option.host]
        state.limits = dict(original.limits)
        state.allocation_candidates = [filtered.allocations[option]]
        return state

    def _spec(self, filtered: FilteredHosts, option: Option) -> Any:
        original = filtered.spec
        if filtered not in self._specs:
            # Consuming a host writes on the spec.
            self._specs[filtered] = _copy_of(original)
        spec = self._specs[filtered]
        nth = self._counts[filtered]
        is_real = nth < len(filtered.servers)
        spec.instance_uuid = (
            filtered.servers[nth] if is_real else uuidutils.generate_uuid()
        )
        if "numa_topology" in original and original.numa_topology:
            spec.numa_topology = original.numa_topology.obj_clone()
        if group := spec.instance_group:
            # Consuming has added those that this spec took, but not other kinds'.
            group.hosts.extend(self._taken[len(group.hosts) - len(_hosts(original)) :])
        mappings = filtered.allocations[option].get("mappings", {})
        for requested in spec.requested_resources or ():
            requested.provider_uuids = mappings[requested.requester_id]
        return spec


def _copy_of(spec: Any) -> Any:
    scratch = spec.obj_clone()
    if spec.instance_group:
        scratch.instance_group.hosts = list(_hosts(spec))
    return scratch


def _hosts(spec: Any) -> Sequence[str]:
    group = spec.instance_group
    return ("hosts" in group and group.hosts) or ()
