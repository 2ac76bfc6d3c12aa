"""Plans whose moves Nova and the scheduler have been asked about beforehand.

To learn of a refusal only when the move's turn comes would be too late: the rest of a
group that must stay in one rack might have left already.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from nova_holistic.live.connection import THREADS
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.dry_runs import MoveDryRuns
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.rebalance.planner import plan
from nova_holistic.rebalance.planning_state import RUNNING
from nova_holistic.snapshot.cloud import Cloud, Server, Topic


class ConfirmingPlanner:
    """Plans again until no server and no move of the plan is refused."""

    def __init__(
        self,
        refusal: Callable[[str], str | None],
        policy_set: PolicySet,
        history: FailureHistory,
    ) -> None:
        """``refusal`` takes a server's id, and gives the reason if it cannot move."""
        self._refusal = refusal
        self._policy_set = policy_set
        self._history = history
        self._asked: set[str] = set()

    def plan(
        self, cloud: Cloud, options: PlanOptions, dry_runs: MoveDryRuns
    ) -> MigrationPlan:
        while True:
            failed = {key: dict(hosts) for key, hosts in dry_runs.refused_hosts.items()}
            for key, hosts in self._history.failures.items():
                failed.setdefault(key, {}).update(hosts)
            options = dataclasses.replace(options, failed_hosts=failed)
            made = plan(self._marked(cloud, dry_runs), self._policy_set, options)
            if refused := self._ask(move.server for move in made.moves):
                # The next plan would turn to their neighbours, which are often alike.
                sources = {each.host for each in cloud.servers if each.id in refused}
                self._ask(
                    each
                    for each in self._marked(cloud, dry_runs).servers
                    if each.host in sources
                    and each.status in RUNNING
                    and not each.immovable
                )
            elif dry_runs.confirm(made.moves):
                others = [each for each in made.left_out if each.what != Topic.NUMA_PCI]
                return dataclasses.replace(made, left_out=others + dry_runs.omissions)

    def _marked(self, cloud: Cloud, dry_runs: MoveDryRuns) -> Cloud:
        """Copies the cloud for the planner, with all refusals written on it."""
        servers = list(map(copy.copy, cloud.servers))
        for each in servers:
            why = self._history.why_immovable(each.id or "")
            each.immovable = each.immovable or why
        hosts = list(map(copy.copy, cloud.hosts))
        marked = dataclasses.replace(cloud, servers=servers, hosts=hosts)
        dry_runs.restrict(marked)
        return marked

    def _ask(self, servers: Iterable[Server]) -> set[str | None]:
        """Asks Nova about the servers. Returns the ids of those newly refused."""
        new = sorted({each.id for each in servers if each.id} - self._asked)
        with ThreadPoolExecutor(THREADS) as pool:
            return set(compress(new, pool.map(self._is_refused, new)))

    def _is_refused(self, server: str) -> bool:
        """Each answer is recorded at once, since another question may fail."""
        if reason := self._refusal(server):
            self._history.record_refusal(server, reason)
        self._asked.add(server)
        return bool(reason)
