"""Trying servers on hosts with Nova's own filters."""

import copy
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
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
        self._specs: dict[Survey, Any] = {}
        self._is_moot = not any(each.may_change_mind for each in surveys.values())

    def admit(self, kind: Kind, option: Option) -> bool:
        if self._is_moot:
            return True
        survey = self._surveys[kind]
        # Until something is consumed, the survey's own verdict stands.
        if fits := not self._taken or self.passes(survey, option):
            self.consume(survey, option)
        return fits

    def passes(self, survey: Survey, option: Option) -> bool:
        if not survey.may_change_mind:
            return True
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
            state.instances = ChainMap({}, original.instances)
            if original.pci_stats is not None and original.pci_stats.pools:
                state.pci_stats = copy.deepcopy(original.pci_stats)
        state = self.states[option.host]
        state.limits = dict(original.limits)
        state.allocation_candidates = [survey.allocations[option]]
        return state

    def _spec(self, survey: Survey, option: Option) -> Any:
        original = survey.spec
        if survey not in self._specs:
            # Consuming a host writes on the spec.
            self._specs[survey] = _scratch(original)
        spec = self._specs[survey]
        nth = self._counts[survey]
        is_real = nth < len(survey.servers)
        spec.instance_uuid = (
            survey.servers[nth] if is_real else uuidutils.generate_uuid()
        )
        if "numa_topology" in original and original.numa_topology:
            spec.numa_topology = original.numa_topology.obj_clone()
        if group := spec.instance_group:
            # Consuming has added those that this spec took, but not other kinds'.
            group.hosts.extend(self._taken[len(group.hosts) - len(_hosts(original)) :])
        mappings = survey.allocations[option].get("mappings", {})
        for requested in spec.requested_resources or ():
            requested.provider_uuids = mappings[requested.requester_id]
        return spec


def _scratch(spec: Any) -> Any:
    scratch = spec.obj_clone()
    if spec.instance_group:
        scratch.instance_group.hosts = list(_hosts(spec))
    return scratch


def _hosts(spec: Any) -> Sequence[str]:
    group = spec.instance_group
    return ("hosts" in group and group.hosts) or ()
