"""Plans whose moves Nova and the scheduler have been asked about beforehand.

To learn of a refusal only when the move's turn comes would be too late: the rest of a
group that must stay in one rack might have left already.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress

from nova_holistic.live.connection import THREADS
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.dry_runs import MoveDryRuns
from nova_holistic.rebalance.failures import Attempt, FailureHistory
from nova_holistic.rebalance.mobility import RUNNING
from nova_holistic.rebalance.plan import Method, MigrationPlan, PlanOptions
from nova_holistic.rebalance.planner import plan
from nova_holistic.snapshot.cloud import Cloud, Server, Topic


class RefusalFinder:
    """Asks about each server once for each method, and records Nova's refusals."""

    def __init__(
        self, refusal: Callable[[str, Method], str | None], history: FailureHistory
    ) -> None:
        """``refusal`` takes a server's id, and gives the reason if it cannot move."""
        self._refusal, self.history = refusal, history
        #: A refusal is kept only in the history, so that it can expire.
        self._accepted: set[Attempt] = set()

    def ask(self, attempts: Iterable[tuple[Server, Method]]) -> set[str]:
        """Returns the ids of the servers that are newly refused."""
        known = self._accepted | self.history.refusals.keys()
        wanted = dict.fromkeys((s.id, method) for s, method in attempts if s.id)
        new = [each for each in wanted if each not in known]
        with ThreadPoolExecutor(THREADS) as pool:
            return {key for key, _ in compress(new, pool.map(self._is_refused, new))}

    def _is_refused(self, attempt: Attempt) -> bool:
        """Each answer is recorded at once, since another question may fail."""
        if reason := self._refusal(*attempt):
            self.history.record_refusal(attempt, reason)
        else:
            self._accepted.add(attempt)
        return bool(reason)


def confirmed_plan(
    cloud: Cloud,
    policy_set: PolicySet,
    options: PlanOptions,
    finder: RefusalFinder,
    dry_runs: MoveDryRuns,
) -> MigrationPlan:
    """Plans again until no server and no move of the plan is refused."""
    history = finder.history
    while True:
        failed = {key: dict(hosts) for key, hosts in dry_runs.refused_hosts.items()}
        for key, hosts in history.failures.items():
            failed.setdefault(key, {}).update(hosts)
        options = replace(options, failed_hosts=failed, refusals=history.refusals)
        dry_runs.restrict(copy := cloud.copy())
        made = plan(copy, policy_set, options)
        if refused := finder.ask((move.server, move.method) for move in made.moves):
            # The next plan would turn to their neighbours, which are often alike.
            sources = {each.host for each in cloud.servers if each.id in refused}
            finder.ask(
                (each, Method.LIVE)
                for each in cloud.servers
                if each.host in sources
                and each.status in RUNNING
                and not each.immovable
            )
        elif dry_runs.confirm(made.moves):
            left_out = made.left_out
            if not (options.survive or options.make_room):
                # Those goals also judge servers that do not move.
                left_out = [each for each in left_out if each.what != Topic.NUMA_PCI]
            return replace(made, left_out=[*left_out, *dry_runs.omissions])
