"""The policies' part in one reading of the cloud."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Self

from nova_holistic.model.facts import ServerProfile, Unreadable
from nova_holistic.model.plan import Plan, Refusal
from nova_holistic.model.problem import Kind
from nova_holistic.policy.census import ServerCache
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.plugins import Errors, adds_warnings
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.world import Arrival
from nova_holistic.scheduler.policies.facts import LiveFacts
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.policies.profiles import Profiler, owner
from nova_holistic.scheduler.policies.server_finder import ServerFinder
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker

#: How often a large cloud is searched further. A refusal then goes on as any does.
_TRIES_FOR_WARNINGS, _TRIES_FOR_ERRORS = 1, 2
_MOST_DETAILED = 3


class PolicyCheck:
    @classmethod
    def of(
        cls,
        worker: Worker,
        tickets: Sequence[NovaRequest],
        topology: AggregateTopology,
        exact: bool,
    ) -> Self | None:
        """None if no policy is about these servers."""
        if not (policy_set := worker.policy_store.policy_set):
            return None
        policy_set = policy_set.concerning([owner(ticket.spec) for ticket in tickets])
        return cls(worker, tickets, topology, policy_set, exact) if policy_set else None

    def __init__(
        self,
        worker: Worker,
        tickets: Sequence[NovaRequest],
        topology: AggregateTopology,
        policy_set: PolicySet,
        exact: bool,
    ) -> None:
        self._worker = worker
        self._topology = topology
        self._policy_set = policy_set
        self._context = tickets[0].context.elevated()
        self._in_hand = {server for ticket in tickets for server in ticket.servers}
        self._unborn = self._in_hand if tickets[0].is_boot else set()
        self._directory = HostFinder(worker, self._context)
        self._profiler = Profiler(
            self._context,
            self._directory,
            policy_set.needs,
            worker.policy_store.meters.readings,
        )
        self._tries = 0
        self._begin(exact)

    def distinguishes(self, ticket: NovaRequest) -> bool:
        return self._policy_set.distinguishes(ServerProfile(id=ticket.servers[0]))

    def profile(self, spec: Any, servers: Sequence[str]) -> ServerProfile:
        is_one = len(servers) == 1 and servers[0] in self._in_hand
        return self._profiler.of_request(spec, servers[0] if is_one else "")

    def evaluator(self, kinds: Iterable[Kind]) -> PolicyEvaluator:
        self._judge.expect({o.host.name for kind in kinds for o in kind.options})
        return self._judge

    def afresh(self) -> PolicyEvaluator | None:
        """To verify by, with every claim that has been made by now."""
        if not self._policy_set.forbids:
            return None
        return PolicyEvaluator(self._policy_set, self._read(exact=True))

    def make_exact(self) -> bool:
        """Whether claims were passed over, which from now on are not."""
        if not (self._facts.servers.has_skipped and self._policy_set.forbids):
            return False
        self._begin(exact=True)
        return True

    def leads(self, plan: Plan) -> list[str] | None:
        """The hosts that policies point to, if they make a wider search worthwhile."""
        if any(Errors.cause in refusal.causes for refusal in plan.refused.values()):
            most = _TRIES_FOR_ERRORS
        else:
            most = _TRIES_FOR_WARNINGS * adds_warnings(self._judge, plan)
        if self._tries >= most:
            return None
        self._tries += 1
        return [*self._policy_set.strings, *self._census.hosts_found()]

    def detail(self, refusal: Refusal, kind: Kind) -> str:
        """For the operator: what one server would do on some of its hosts."""
        if Errors.cause not in refusal.causes:
            return ""
        hosts = dict.fromkeys(option.host.name for option in kind.options)
        try:
            return "".join(
                f" On {host} it would add or worsen {row}."
                for host in list(hosts)[:_MOST_DETAILED]
                for row, _ in islice(
                    self._judge.violations([Arrival(kind.profile, host)]), 1
                )
            )
        except Unreadable as error:
            return f" The policies cannot be checked: {error}."

    def _begin(self, exact: bool) -> None:
        self._facts = self._read(exact)
        self._census = ServerCache(self._facts)
        self._judge = PolicyEvaluator(self._policy_set, self._census)

    def _read(self, exact: bool) -> LiveFacts:
        context, directory = self._context, self._directory
        locator = self._worker.locator(context)
        servers = ServerFinder(
            context,
            directory,
            locator,
            self._profiler,
            self._in_hand,
            self._unborn,
            exact=exact,
        )
        return LiveFacts(
            context, directory, self._topology, servers, self._policy_set.needs
        )
