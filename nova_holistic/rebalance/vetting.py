"""Plans that count on no server which Nova refuses to live-migrate.

To learn of a refusal only when its turn comes would be too late: the rest of a group
that must stay in one rack might have left already.
"""

import copy
import dataclasses
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from nova_holistic.live.connection import THREADS
from nova_holistic.offline.cloud import Cloud
from nova_holistic.policy.rulebook import Rulebook
from nova_holistic.rebalance.migrations import Migrations
from nova_holistic.rebalance.plan import Plan, Wishes
from nova_holistic.rebalance.planner import plan
from nova_holistic.rebalance.setbacks import Setbacks


class VettedPlanner:
    def __init__(
        self, migrations: Migrations, rulebook: Rulebook, setbacks: Setbacks
    ) -> None:
        self._migrations = migrations
        self._rulebook = rulebook
        self._setbacks = setbacks
        self._asked: set[str] = set()

    def plan(self, cloud: Cloud, wishes: Wishes) -> Plan:
        wishes = dataclasses.replace(wishes, barred=self._setbacks.failures)
        while True:
            made = plan(self._marked(cloud), self._rulebook, wishes)
            if not (refused := self._ask([move.server.id for move in made.moves])):
                return made
            # The next plan would turn to their neighbours, which are often alike.
            hosts = {each.host for each in cloud.servers if each.id in refused}
            self._ask([each.id for each in cloud.servers if each.host in hosts])

    def _marked(self, cloud: Cloud) -> Cloud:
        """A copy, since planning changes it."""
        servers = list(map(copy.copy, cloud.servers))
        for each in servers:
            why = self._setbacks.why_immovable(each.id or "")
            each.immovable = each.immovable or why
        hosts = list(map(copy.copy, cloud.hosts))
        return dataclasses.replace(cloud, servers=servers, hosts=hosts)

    def _ask(self, servers: Collection[str | None]) -> set[str]:
        """Returns those that are newly refused."""
        unknown = {s for s in servers if s and not self._setbacks.why_immovable(s)}
        new = sorted(unknown - self._asked)
        self._asked.update(new)
        with ThreadPoolExecutor(THREADS) as pool:
            answers = zip(new, pool.map(self._migrations.refusal, new), strict=True)
            refusals = {server: reason for server, reason in answers if reason}
        for server, reason in refusals.items():
            self._setbacks.refused(server, reason)
        return set(refusals)
