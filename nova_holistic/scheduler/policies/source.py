"""The PolicyFacts port over Nova."""

from collections.abc import Sequence
from typing import Self

from nova_holistic.decision.ports import PolicyFacts
from nova_holistic.model.facts import Facts, ServerProfile
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.scheduler.policies.facts import LiveFacts
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.policies.profiles import ProfileReader, owner
from nova_holistic.scheduler.policies.server_finder import ServerFinder
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker


class NovaPolicyFacts(PolicyFacts):
    @classmethod
    def of(
        cls, worker: Worker, state: NovaState, requests: Sequence[NovaRequest]
    ) -> Self | None:
        """None if no policy is about these servers."""
        if not (policies := worker.policy_store.policy_set):
            return None
        policies = policies.concerning([owner(each.spec) for each in requests])
        return cls(worker, state, requests, policies) if policies else None

    def __init__(
        self,
        worker: Worker,
        state: NovaState,
        requests: Sequence[NovaRequest],
        policy_set: PolicySet,
    ) -> None:
        self.policy_set = policy_set
        self._state, self._requests = state, requests
        self._context = context = requests[0].context.elevated()
        self._hosts = HostFinder(worker, context)
        readings = worker.policy_store.meters.readings
        self._profiler = ProfileReader(context, self._hosts, policy_set.needs, readings)

    def profile(self, request: NovaRequest, server: str) -> ServerProfile:
        return self._profiler.of_request(request.spec, server)

    def read(self, exact: bool) -> LiveFacts:
        context, state = self._context, self._state
        requested = {server for each in self._requests for server in each.servers}
        servers = ServerFinder(
            context,
            self._hosts,
            state.locator,
            self._profiler,
            requested,
            requested if self._requests[0].is_boot else set(),
            exact=exact,
        )
        needs = self.policy_set.needs
        return LiveFacts(context, self._hosts, state.topology, servers, needs)

    def has_skipped_claims(self, facts: Facts) -> bool:
        return isinstance(facts, LiveFacts) and facts.servers.has_skipped
