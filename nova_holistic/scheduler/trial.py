"""Trying servers on hosts with Nova's own filters."""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.model.hosts import Host
from nova_holistic.model.problem import Kind, Option
from nova_holistic.scheduler import nova_internals
from nova_holistic.scheduler.survey import Survey


class FilterTrial:
    """Runs the real filters on copies of the hosts, consuming as Nova does."""

    def __init__(self, surveys: Mapping[Kind, Survey]) -> None:
        self._surveys = surveys
        self.states: dict[Host, Any] = {}
        self._taken: list[str] = []
        self._counts: Counter[Survey] = Counter()

    def admit(self, kind: Kind, option: Option) -> bool:
        survey = self._surveys[kind]
        # Until something is consumed, the survey's own verdict stands.
        if fits := not self._taken or self.passes(survey, option):
            self.consume(survey, option)
        return fits

    def passes(self, survey: Survey, option: Option) -> bool:
        state, spec = self._state(survey, option), self._spec(survey, option)
        # Past index 0, Nova leaves out the filters that consumption cannot affect.
        return bool(survey.host_manager.get_filtered_hosts([state], spec, 1))

    def consume(self, survey: Survey, option: Option) -> None:
        state, spec = self._state(survey, option), self._spec(survey, option)
        nova_internals.consume(state, spec, spec.instance_uuid)
        self._taken.append(state.host)
        self._counts[survey] += 1

    def _state(self, survey: Survey, option: Option) -> Any:
        original = survey.states[option.host]
        if option.host not in self.states:
            state = self.states[option.host] = copy.copy(original)
            # The original is the host manager's own cache, shared by all requests.
            state.instances = dict(original.instances)
            if original.pci_stats is not None and original.pci_stats.pools:
                state.pci_stats = copy.deepcopy(original.pci_stats)
        state = self.states[option.host]
        state.limits = dict(original.limits)
        state.allocation_candidates = [survey.allocations[option]]
        return state

    def _spec(self, survey: Survey, option: Option) -> Any:
        original, spec = survey.spec, survey.scratch_spec
        nth = self._counts[survey]
        is_real = nth < len(survey.servers)
        spec.instance_uuid = (
            survey.servers[nth] if is_real else uuidutils.generate_uuid()
        )
        if "numa_topology" in original and original.numa_topology:
            spec.numa_topology = original.numa_topology.obj_clone()
        if group := original.instance_group:
            hosts = group.hosts if "hosts" in group else None
            spec.instance_group.hosts = [*(hosts or ()), *self._taken]
        mappings = survey.allocations[option].get("mappings", {})
        for requested in spec.requested_resources or ():
            requested.provider_uuids = mappings[requested.requester_id]
        return spec
