"""Plans that count on no server which Nova refuses to live-migrate.

To learn of a refusal only when its turn comes would be too late: the rest of a group
that must stay in one rack might have left already.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from nova_holistic.live.connection import THREADS
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.failures import Setbacks
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.rebalance.planner import plan
from nova_holistic.rebalance.planning_state import RUNNING
from nova_holistic.snapshot.cloud import Cloud, Server


class VettedPlanner:
    def __init__(
        self,
        refusal: Callable[[str], str | None],
        policy_set: PolicySet,
        setbacks: Setbacks,
    ) -> None:
        """``refusal`` takes a server's id, and gives the reason if it cannot move."""
        self._refusal = refusal
        self._policy_set = policy_set
        self._setbacks = setbacks
        self._asked: set[str] = set()

    def plan(self, cloud: Cloud, wishes: PlanOptions) -> MigrationPlan:
        wishes = dataclasses.replace(wishes, failed_hosts=self._setbacks.failures)
        while True:
            made = plan(self._marked(cloud), self._policy_set, wishes)
            if not (refused := self._ask(move.server for move in made.moves)):
                return made
            # The next plan would turn to their neighbours, which are often alike.
            hosts = {each.host for each in cloud.servers if each.id in refused}
            self._ask(
                each
                for each in self._marked(cloud).servers
                if each.host in hosts and each.status in RUNNING and not each.immovable
            )

    def _marked(self, cloud: Cloud) -> Cloud:
        """A copy, since planning changes it."""
        servers = list(map(copy.copy, cloud.servers))
        for each in servers:
            why = self._setbacks.why_immovable(each.id or "")
            each.immovable = each.immovable or why
        hosts = list(map(copy.copy, cloud.hosts))
        return dataclasses.replace(cloud, servers=servers, hosts=hosts)

    def _ask(self, servers: Iterable[Server]) -> set[str | None]:
        """Returns the ids of those that are newly refused."""
        new = sorted({each.id for each in servers if each.id} - self._asked)
        with ThreadPoolExecutor(THREADS) as pool:
            return set(compress(new, pool.map(self._is_refused, new)))

    def _is_refused(self, server: str) -> bool:
        """Each answer is kept at once, since another question may fail."""
        if reason := self._refusal(server):
            self._setbacks.refused(server, reason)
        self._asked.add(server)
        return bool(reason)
