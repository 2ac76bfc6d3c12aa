"""Carries out ``rebalance --apply``: reads the cloud, plans, migrates, and repeats.

A run that is interrupted is continued by running it again.
"""

import dataclasses
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from nova_holistic.live.service import CloudError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.confirmed_plans import RefusalFinder, confirmed_plan
from nova_holistic.rebalance.dispatch import MigrationLimits, MoveResult, dispatch
from nova_holistic.rebalance.dry_runs import MoveDryRuns
from nova_holistic.rebalance.migrations import (
    Migrations,
    MoveFailed,
    MoveRejected,
    ServerRefused,
)
from nova_holistic.rebalance.plan import MigrationPlan, Move, PlanOptions
from nova_holistic.snapshot.cloud import Cloud, Node
from nova_holistic.snapshot.state import SnapshotState

#: The run gives up after this many attempts in a row that move no server.
_MOST_FAILED_ATTEMPTS = 10
#: Seconds after which a plan is made afresh, since the load will have changed.
_PLAN_LIFETIME = 900
#: Seconds before a cloud that did not answer is read again.
_RETRY_DELAY = 5

#: Shows a cloud's plan and its results as they come, and passes the results on.
Reporter = Callable[[Cloud, MigrationPlan, Iterator[MoveResult]], Iterator[MoveResult]]


class PlanRunner:
    """Makes a plan's moves, and plans again whenever one of them is not made."""

    def __init__(
        self,
        migrations: Migrations,
        read: Callable[[], Cloud],
        policy_set: PolicySet,
        options: PlanOptions,
        limits: MigrationLimits,
        finder: RefusalFinder,
    ) -> None:
        self._migrations = migrations
        self._read = read
        self._policy_set = policy_set
        self._options = options
        self._limits = limits
        self._finder, self._history = finder, finder.history
        self._cooling_down = set(options.cooling_down)
        self.results: list[MoveResult] = []
        #: Whether the last plan was carried out in full.
        self.is_complete = False

    def run(self, report: Reporter, may_go_on: Callable[[], bool]) -> MigrationPlan:
        """Returns the last plan. No move starts once ``may_go_on`` says False."""
        self._migrations.finish_earlier_run()
        failed_attempts = 0
        while True:
            try:
                cloud = self._read()
            except CloudError:
                failed_attempts += 1
                if not self.results or failed_attempts >= _MOST_FAILED_ATTEMPTS:
                    raise
                time.sleep(_RETRY_DELAY)
                continue
            if not self.results:
                self._history.expire(cloud)
            drained = self._drained(cloud)
            if (enabled := {n.name for n in drained if n.enabled}) and may_go_on():
                self._migrations.services.disable(enabled)
                # A server may have been booted there meanwhile.
                cloud = self._read()
            dry_runs = MoveDryRuns(self._migrations.api, cloud)
            try:
                plan = self._plan(cloud, dry_runs)
            except CloudError as error:
                # Nova has not said whether it would move some server.
                failed_attempts += 1
                if error.is_denial or failed_attempts >= _MOST_FAILED_ATTEMPTS:
                    raise
                time.sleep(_RETRY_DELAY)
                continue
            results = list(
                report(cloud, plan, self._dispatch(plan, cloud, dry_runs, may_go_on))
            )
            self._record(plan, results)
            made = sum(not each.error for each in results)
            # A refusal leaves the server unharmed, and must not use up the attempts of
            # the other servers. The run still ends: each is tried only a few times.
            is_harmless = results and all(
                isinstance(each.error, ServerRefused | MoveRejected) for each in results
            )
            if made:
                failed_attempts = 0
            elif not is_harmless:
                failed_attempts += 1
            self.is_complete = made == len(plan.moves)
            if self.is_complete and self._has_newcomers(plan, drained):
                self.is_complete, failed_attempts = False, failed_attempts + 1
            gives_up = failed_attempts >= _MOST_FAILED_ATTEMPTS
            if self.is_complete or gives_up or not may_go_on():
                return plan

    def _has_newcomers(self, plan: MigrationPlan, drained: Sequence[Node]) -> bool:
        """Nova may retry a failed build on a host that has been disabled since."""
        servers = self._migrations.servers_on({node.name for node in drained})
        return bool(servers - {each.server.id for each in plan.stuck})

    def _record(self, plan: MigrationPlan, results: Sequence[MoveResult]) -> None:
        self.results += results
        # A server that waits on a spare host still has a move to make.
        last_moves = {move.server.id: move for move in plan.moves}
        for move, error in results:
            attempt = (server := move.server.id or ""), move.method
            if isinstance(error, MoveFailed):
                self._history.record_failure(attempt, move.destination, str(error))
            elif isinstance(error, ServerRefused):
                self._history.record_refusal(attempt, str(error))
            has_arrived = not error and last_moves[server] is move
            if has_arrived and self._options.cools_down_after_move:
                self._cooling_down.add(server)

    def _drained(self, cloud: Cloud) -> list[Node]:
        state = SnapshotState(cloud)
        return [state.nodes[row] for row in state.rows_in(self._options.drain)]

    def _plan(self, cloud: Cloud, dry_runs: MoveDryRuns) -> MigrationPlan:
        max_moves = self._options.max_moves
        if max_moves is not None:
            max_moves -= sum(not each.error for each in self.results)
        options = dataclasses.replace(
            self._options, max_moves=max_moves, cooling_down=self._cooling_down
        )

        def plan_without(hosts: Collection[str]) -> MigrationPlan:
            chosen = dataclasses.replace(options, excluded_hosts=hosts)
            return confirmed_plan(
                cloud, self._policy_set, chosen, self._finder, dry_runs
            )

        without = plan_without(failing := self._history.failing_hosts())
        if not (failing and without.unmended):
            return without
        # The fault may be the servers' own, so a failing host is still a last resort.
        plan = plan_without(())
        return plan if len(plan.unmended) < len(without.unmended) else without

    def _dispatch(
        self,
        plan: MigrationPlan,
        cloud: Cloud,
        dry_runs: MoveDryRuns,
        may_go_on: Callable[[], bool],
    ) -> Iterator[MoveResult]:
        # The scheduler enforces a policy's errors but not its warnings. With warnings,
        # a server that is new on the destination therefore calls for a new plan.
        known = {s.id or "" for s in cloud.servers} if self._policy_set.warns else None
        expiry = time.monotonic() + _PLAN_LIFETIME

        def check(move: Move) -> None:
            self._migrations.check(move, known)
            dry_runs.check(move)

        def is_current() -> bool:
            return time.monotonic() < expiry and may_go_on()

        return dispatch(plan.moves, self._migrations, self._limits, check, is_current)
